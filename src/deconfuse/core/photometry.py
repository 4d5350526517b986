"""Multi-band photometry: the input of an SED fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from deconfuse.core.filters import Filter


@dataclass(frozen=True)
class Photometry:
    """The measured fluxes of a set of sources.

    Attributes
    ----------
    filters : tuple of Filter
        One filter per band.
    flux, error : ndarray, shape (source, band)
        Flux and 1σ error in mJy. NaN marks a missing value.
    is_limit : ndarray of bool, shape (source, band)
        Whether `flux` is an upper limit.
    redshift : ndarray, shape (source,)
        NaN marks a missing value.
    """

    filters: tuple[Filter, ...]
    flux: np.ndarray
    error: np.ndarray
    is_limit: np.ndarray
    redshift: np.ndarray

    def __len__(self) -> int:
        return len(self.redshift)

    def take(self, rows: np.ndarray) -> Self:
        """Return the sources at `rows` in double precision. A whole catalogue is held in single precision."""
        flux, error = self.flux[rows].astype(float), self.error[rows].astype(float)
        return type(self)(self.filters, flux, error, self.is_limit[rows], self.redshift[rows])

    def select_bands(self, bands: list[int]) -> Self:
        """Return the bands at these indices."""
        filters = tuple(self.filters[band] for band in bands)
        return type(self)(filters, self.flux[:, bands], self.error[:, bands], self.is_limit[:, bands], self.redshift)

    def append_bands(self, filters: tuple[Filter, ...], flux: np.ndarray, error: np.ndarray) -> Self:
        """Return a copy with further bands, whose `flux` and `error` have the shape (source, len(filters))."""
        return type(self)(
            self.filters + filters,
            np.hstack([self.flux, flux]),
            np.hstack([self.error, error]),
            np.hstack([self.is_limit, np.zeros(flux.shape, bool)]),
            self.redshift,
        )
