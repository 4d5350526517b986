"""Reader of footprints in IVOA Multi-Order Coverage maps."""

from pathlib import Path

import numpy as np
from astropy.io import fits

from deconfuse.core.constants import MAX_HEALPIX_ORDER
from deconfuse.errors import InputError
from deconfuse.io.inputs.files import open_fits, translate_read_errors

_TEXT_FORMATS = {".json": "json", ".txt": "ascii", ".ascii": "ascii"}
_RANGE_ORDER_BY_BYTE_COUNT = {2: 5, 4: 13, 8: MAX_HEALPIX_ORDER}  # the order at which integers of each size count
_ORDERING_BY_COLUMN = {"UNIQ": "NUNIQ", "NPIX": "NUNIQ", "RANGE": "RANGE"}
_CELL_COUNT = 12 * 4**MAX_HEALPIX_ORDER


def read_moc(path: Path) -> np.ndarray:
    """Return a spatial MOC as `Footprint.ranges`."""
    from mocpy import MOC  # slow to import

    with translate_read_errors(path):
        if text_format := _TEXT_FORMATS.get(path.suffix.casefold()):
            moc = MOC.from_string(path.read_text(), text_format)
        else:
            # mocpy's own FITS reader requires optional cards, and cannot decompress.
            with open_fits(path) as hdus:
                moc = MOC.from_depth29_ranges(MAX_HEALPIX_ORDER, _read_ranges(hdus, path).astype(np.uint64))
    if moc.empty():
        raise InputError(f"The MOC {path} is empty.")
    return moc.to_depth29_ranges.astype(np.int64).ravel()


def _read_ranges(hdus: fits.HDUList, path: Path) -> np.ndarray:
    """Return the start and stop of each cell or range at `MAX_HEALPIX_ORDER`, with the shape (range, 2)."""
    table = next((hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU)), None)
    if table is None or len(table.columns) != 1 or table.data.field(0).dtype.kind not in "iu":
        raise InputError(f"{path} is not a MOC: expected a binary table with one column of HEALPix indices.")
    for keyword, expected in (("MOCDIM", "SPACE"), ("COORDSYS", "C")):
        if (value := str(table.header.get(keyword, expected))).upper() != expected:
            raise InputError(f"{path} has {keyword} = {value!r}; expected {expected!r}, for a spatial MOC in ICRS.")
    column = table.data.field(0)
    indices = column.astype(np.int64).ravel()
    ordering = table.header.get("ORDERING") or _ORDERING_BY_COLUMN.get(table.columns[0].name.upper())
    if str(ordering).upper() == "NUNIQ":
        ranges = _convert_nuniq_to_ranges(indices)
    elif str(ordering).upper() == "RANGE":
        range_order = _RANGE_ORDER_BY_BYTE_COUNT[column.dtype.itemsize]
        ranges = indices.reshape(-1, 2) << 2 * (MAX_HEALPIX_ORDER - range_order)
    else:
        raise InputError(f"{path} is not a MOC: its ORDERING is {ordering!r}; expected 'NUNIQ' or 'RANGE'.")
    starts, stops = ranges.T
    if not ((starts >= 0) & (starts < stops) & (stops <= _CELL_COUNT)).all():
        raise InputError(f"The MOC {path} has indices that are not valid HEALPix cells in {ordering} ordering.")
    return ranges


def _convert_nuniq_to_ranges(nuniq: np.ndarray) -> np.ndarray:
    """Decode indices of the form 4 · 4**order + cell."""
    first_indices = 4 * 4 ** np.arange(MAX_HEALPIX_ORDER + 1)
    orders = np.searchsorted(first_indices, nuniq, side="right") - 1
    cells = nuniq - first_indices[orders]
    return np.column_stack([cells, cells + 1]) << 2 * (MAX_HEALPIX_ORDER - orders[:, None])
