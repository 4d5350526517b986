"""Writer of footprints as IVOA Multi-Order Coverage maps."""

from pathlib import Path

import numpy as np

from deconfuse.core.constants import MAX_HEALPIX_ORDER
from deconfuse.io.outputs.results import Provenance, build_header_cards
from deconfuse.utils.files import write_atomically


def write_moc(path: Path, ranges: np.ndarray, provenance: Provenance) -> None:
    """Write `Footprint.ranges` at the lowest HEALPix order that represents them exactly."""
    from mocpy import MOC  # slow to import

    bound_bits = int(np.bitwise_or.reduce(ranges))
    trailing_zero_count = (bound_bits & -bound_bits).bit_length() - 1
    order = max(0, MAX_HEALPIX_ORDER - trailing_zero_count // 2)
    moc = MOC.from_depth29_ranges(order, ranges.reshape(-1, 2).astype(np.uint64))
    hdus = moc.serialize("fits", v1_compatible=True)
    hdus[1].header.update(build_header_cards(provenance))
    with write_atomically(path) as temporary_path:
        hdus.writeto(temporary_path)
