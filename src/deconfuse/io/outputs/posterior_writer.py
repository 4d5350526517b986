"""Incremental writer of posterior.h5."""

from collections.abc import Sequence

import h5py
import numpy as np

from deconfuse.core.constants import CHAIN_COUNT
from deconfuse.io.outputs.results import Provenance, build_header_cards

_ROWS_PER_CHUNK = 64


class PosteriorWriter:
    """Appends one tile at a time to an open HDF5 file. `ids` is indexed by catalogue row; `draws` is per chain."""

    def __init__(
        self, file: h5py.File, ids: np.ndarray, bands: Sequence[str], draws: int, provenance: Provenance
    ) -> None:
        self._file, self._ids = file, ids
        self._rows_by_tile: list[np.ndarray] = []
        self._tiles: list[int] = []
        file.attrs.update(build_header_cards(provenance))
        self._datasets = {
            band: (
                self._create_dataset(f"flux/{band}", (CHAIN_COUNT, draws), "mJy"),
                self._create_dataset(f"noise/{band}", (2, CHAIN_COUNT, draws), "mJy/beam"),
            )
            for band in bands
        }

    def add(self, tile: int, bands: dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]) -> None:
        """Append a tile.

        `bands` holds, for each band that covers the tile, the catalogue rows (source,), their flux draws
        (source, chain, draw) and the noise draws (2, chain, draw). Other bands and sources get NaN.
        """
        tile_rows = np.unique(_concatenate_rows([rows for rows, _, _ in bands.values()]))
        if not tile_rows.size:
            return
        for band, (flux_dataset, noise_dataset) in self._datasets.items():
            start = len(flux_dataset)
            flux_dataset.resize(start + len(tile_rows), axis=0)
            noise_dataset.resize(len(self._tiles) + 1, axis=0)
            if band in bands:
                rows, flux, noise = bands[band]
                tile_flux = np.full((len(tile_rows), *flux_dataset.shape[1:]), np.nan, np.float32)
                tile_flux[np.searchsorted(tile_rows, rows)] = flux
                flux_dataset[start:] = tile_flux
                noise_dataset[-1] = noise
        self._rows_by_tile.append(tile_rows)
        self._tiles.append(tile)

    def finish(self) -> None:
        """Write the index datasets, after the last tile."""
        ids = self._ids[_concatenate_rows(self._rows_by_tile)]
        source_counts = [len(rows) for rows in self._rows_by_tile]
        self._file["id"] = np.char.encode(ids, "utf-8") if ids.dtype.kind == "U" else ids
        self._file["tile"] = np.repeat(np.arange(len(self._tiles)), source_counts)
        self._file["healpix"] = np.array(self._tiles, int)

    def _create_dataset(self, name: str, row_shape: tuple[int, ...], unit: str) -> h5py.Dataset:
        """Create an empty dataset that can grow along its first axis."""
        dataset = self._file.create_dataset(
            name,
            (0, *row_shape),
            np.float32,
            maxshape=(None, *row_shape),
            chunks=(_ROWS_PER_CHUNK, *row_shape),
            fillvalue=np.nan,
        )
        dataset.attrs["unit"] = unit
        return dataset


def _concatenate_rows(row_arrays: list[np.ndarray]) -> np.ndarray:
    """Concatenate any number of index arrays, including none."""
    return np.concatenate([[], *row_arrays]).astype(int)
