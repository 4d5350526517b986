"""Sky positions of sources."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from deconfuse.core.constants import RADIANS_PER_ARCSEC


@dataclass(frozen=True, eq=False)
class Positions:
    """ICRS coordinates in degrees, each of shape (source,). NaN marks a missing position."""

    ra: np.ndarray
    dec: np.ndarray

    @classmethod
    def from_table(cls, table: Any) -> Self:
        """Return the positions in the columns `ra` and `dec` of a table, data frame or record array."""
        return cls(np.asarray(table["ra"], float), np.asarray(table["dec"], float))

    @classmethod
    def from_vectors(cls, vectors: np.ndarray) -> Self:
        """Return the directions of Cartesian vectors of shape (source, 3)."""
        x, y, z = vectors.T
        return cls(np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y))))

    def __len__(self) -> int:
        return len(self.ra)

    def take(self, rows: np.ndarray | slice) -> Self:
        """Return the positions at `rows`."""
        return type(self)(self.ra[rows], self.dec[rows])

    @property
    def is_known(self) -> np.ndarray:
        return np.isfinite(self.ra) & np.isfinite(self.dec)

    @cached_property
    def vectors(self) -> np.ndarray:
        """Cartesian vectors of shape (source, 3), scaled so that small distances between them are in arcseconds."""
        ra, dec = np.radians(self.ra), np.radians(self.dec)
        return np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)]) / RADIANS_PER_ARCSEC

    def to_healpix(self, order: int) -> np.ndarray:
        """Return nested HEALPix indices, with -1 for a missing position."""
        import healpy  # slow to import

        cells = healpy.ang2pix(2**order, np.nan_to_num(self.ra), np.nan_to_num(self.dec), nest=True, lonlat=True)
        return np.where(self.is_known, cells, -1)
