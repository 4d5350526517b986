"""Reader of the posterior draws of one prior."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

import h5py
import numpy as np
import pandas as pd
from astropy.table import Column

from deconfuse.errors import InputError, format_suggestion
from deconfuse.io.outputs.results import check_format

if TYPE_CHECKING:
    import xarray

SourceIds = Sequence[Any] | np.ndarray


class Posterior:
    """The posterior draws in a `posterior.h5` file. Use it as a context manager, which closes the file.

    The sources of one tile were drawn jointly, and tiles are independent. Only the requested sources are read.

    Parameters
    ----------
    path : path-like or binary file
        The file `<prior>/posterior.h5` of a run.

    Raises
    ------
    InputError
        If deconfuse did not write the file, or a later release did. Methods raise it for an unknown band or id.
    """

    def __init__(self, path: Path | str | IO[bytes]) -> None:
        self._file = h5py.File(path)
        check_format(self._file.attrs, path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def bands(self) -> list[str]:
        """The names of the bands, such as "spire_250"."""
        return list(self._file["flux"])

    @cached_property
    def ids(self) -> pd.Index:
        """The catalogue `id` of every fitted source, in the file's order."""
        ids = self._file["id"][:]
        return pd.Index(np.char.decode(ids, "utf-8") if ids.dtype.kind == "S" else ids)

    def flux(self, band: str, ids: SourceIds | None = None) -> np.ndarray:
        """Read flux draws.

        Parameters
        ----------
        band : str
            One of `bands`.
        ids : array-like, optional
            Catalogue ids in any order. By default, all of `ids`.

        Returns
        -------
        ndarray, shape (source, chain, draw)
            Fluxes in mJy, in the order of `ids`. NaN for a source that has no flux in `band`.
        """
        dataset = self._get_dataset("flux", band)
        if ids is None:
            return dataset[:]
        # h5py requires strictly increasing indices.
        unique_rows, inverse = np.unique(self._find_rows(ids), return_inverse=True)
        return dataset[unique_rows][inverse]

    def total(self, band: str, ids: SourceIds) -> np.ndarray:
        """Compute draws of a group's summed flux, whose spread accounts for the blending within the group.

        Parameters
        ----------
        band : str
            One of `bands`.
        ids : array-like
            The catalogue ids of the group. A repeated id counts once.

        Returns
        -------
        ndarray, shape (chain * draw,)
            Summed fluxes in mJy. NaN if a member has no flux in `band`.
        """
        return self.flux(band, np.unique(ids)).sum(axis=0, dtype=float).ravel()

    def noise(self, band: str, source: Any) -> tuple[np.ndarray, np.ndarray]:
        """Read the noise parameters of a source's tile.

        Parameters
        ----------
        band : str
            One of `bands`.
        source : int or str
            A catalogue id.

        Returns
        -------
        background, confusion : ndarray, shape (chain, draw)
            The background level and the residual confusion noise, in mJy/beam.
        """
        (row,) = self._find_rows([source])
        background, confusion = self._get_dataset("noise", band)[self._file["tile"][row]]
        return background, confusion

    def chunks(self, size: int = 50_000) -> Iterator[tuple[pd.Index, dict[str, np.ndarray]]]:
        """Iterate over all sources in bounded memory.

        Parameters
        ----------
        size : int
            The maximum number of sources per chunk.

        Yields
        ------
        ids : pandas.Index, shape (source,)
            The chunk's catalogue ids.
        fluxes : dict of str to ndarray, shape (source, chain, draw)
            The draws of each band, in mJy.
        """
        if size < 1:
            raise InputError(f"Invalid chunk `size` {size}; expected at least 1.")
        for start in range(0, len(self.ids), size):
            rows = slice(start, start + size)
            yield self.ids[rows], {band: dataset[rows] for band, dataset in self._file["flux"].items()}

    def to_arviz(self, ids: SourceIds) -> "xarray.Dataset":
        """Convert the draws of some sources to the layout that ArviZ's functions accept.

        Parameters
        ----------
        ids : array-like
            Catalogue ids.

        Returns
        -------
        xarray.Dataset
            One variable per band, in mJy, with the dimensions (chain, draw, source).
        """
        import xarray  # slow to import

        variables = {
            band: (("chain", "draw", "source"), np.moveaxis(self.flux(band, ids), 0, -1)) for band in self.bands
        }
        return xarray.Dataset(variables, {"source": list(ids)})

    def _get_dataset(self, group: str, band: str) -> h5py.Dataset:
        if band not in self.bands:
            raise InputError(f"The posterior has no band {band!r}. {format_suggestion(band, self.bands)}")
        return self._file[group][band]

    def _find_rows(self, ids: SourceIds) -> np.ndarray:
        rows = self.ids.get_indexer(Column(ids).tolist())  # Column decodes a FITS table's text and byte order
        if (rows < 0).any():
            raise InputError(f"The posterior has no source with the id {list(ids)[rows.argmin()]!r}.")
        return rows
