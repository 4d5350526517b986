"""A job's tile results, appended as they finish so that a restarted job resumes after the last complete tile."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from deconfuse.core.tables import from_records, to_records
from deconfuse.deblend.summaries import BandResult, TileResult
from deconfuse.utils.files import write_atomically


def append_tile_result(file: BinaryIO, tile: int, band_results: list[BandResult]) -> None:
    """Append one tile as consecutive `.npy` arrays: its index and band count, then the fields of each band."""
    np.save(file, [tile, len(band_results)])
    for result in band_results:
        for array in result._replace(sources=to_records(result.sources), pixels=to_records(result.pixels)):
            np.save(file, array)
    file.flush()


def read_checkpoint(path: Path) -> Iterator[TileResult]:
    """Yield the tiles of a finalized checkpoint."""
    with path.open("rb") as file:
        while file.peek(1):
            yield _read_tile_result(file)


def resume_checkpoint(file: BinaryIO) -> dict[int, range]:
    """Truncate a checkpoint after its last complete tile, and return the byte range of each tile."""
    byte_ranges = {}
    offset = file.seek(0)
    try:
        while True:
            tile, _ = _read_tile_result(file)
            byte_ranges[tile] = range(offset, file.tell())
            offset = file.tell()
    except (EOFError, ValueError):  # the end of the file, or a partly written array
        file.truncate(offset)
        file.seek(offset)
    return byte_ranges


def finalize_checkpoint(file: BinaryIO, path: Path) -> None:
    """Copy the tiles to `path` in index order, so that the output does not depend on which tiles were retried."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as output:
        for _, byte_range in sorted(resume_checkpoint(file).items()):
            file.seek(byte_range.start)
            output.write(file.read(len(byte_range)))


def _read_tile_result(file: BinaryIO) -> TileResult:
    tile, band_count = np.load(file)
    return int(tile), [_read_band_result(file) for _ in range(band_count)]


def _read_band_result(file: BinaryIO) -> BandResult:
    band, sources, flux, noise, pixels, divergences = (np.load(file) for _ in BandResult._fields)
    return BandResult(str(band), from_records(sources), flux, noise, from_records(pixels), int(divergences))
