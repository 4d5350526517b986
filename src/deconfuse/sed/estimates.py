"""Assembly of the result table that every SED engine returns."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from deconfuse.core.photometry import Photometry
from deconfuse.sed.conventions import Conventions
from deconfuse.sed.interface import AT_WAVELENGTH, REDSHIFT_DECIMALS, get_estimate_columns
from deconfuse.sed.models import PROPERTY_UNITS

MIN_RELATIVE_ERROR = 0.05
PROPERTY_NAMES = (*PROPERTY_UNITS, "agn_fraction")
MEAN, ERROR, BEST = range(3)


class EstimateAccumulator:
    """Collects the fits of groups of sources. `status` is the table of `screen_sources`."""

    def __init__(
        self, photometry: Photometry, status: pd.DataFrame, predicted_bands: Iterable[str], micron: np.ndarray | None
    ) -> None:
        self._flux_names = list(predicted_bands)
        if micron is not None:
            self._flux_names.append(AT_WAVELENGTH)
        self._names = [*self._flux_names, *PROPERTY_NAMES]
        self._redshift = photometry.redshift
        self._status = status.copy()
        self._estimates = np.full((len(photometry), len(self._names), 3), np.nan)
        self._chi2 = np.full(len(photometry), np.nan)

    @property
    def is_fittable(self) -> np.ndarray:
        """Whether each source is still without an `unfitted` reason."""
        return self._status["unfitted"].to_numpy() == ""

    def mark_unfitted(self, rows: np.ndarray, reason: str) -> None:
        """Record `reason` for `rows`, which are indices or a mask."""
        self._status.loc[rows, "unfitted"] = reason

    def add_fits(self, rows: np.ndarray, estimates: np.ndarray, chi2: np.ndarray, conventions: Conventions) -> None:
        """Store `estimates`, shape (row, quantity, 3), rescaled from the rounded redshift to each source's."""
        redshift, flux_count = self._redshift[rows], len(self._flux_names)
        flux_factor, property_factor = conventions.compute_redshift_factors(redshift, redshift.round(REDSHIFT_DECIMALS))
        self._estimates[rows], self._chi2[rows] = estimates, chi2
        self._estimates[rows, :flux_count] *= flux_factor[:, None, None]
        self._estimates[rows, flux_count:-1] *= property_factor[:, None, None]

    def build_table(self) -> pd.DataFrame:
        """Return the result of `SedEngine.fit`, with NaN in every estimate of an unfitted source."""
        self.mark_unfitted(self.is_fittable & ~np.isfinite(self._chi2), "poor_fit")
        # With mostly negative measurements, the best scale of every model is zero.
        stellar_mass = self._estimates[:, self._names.index("stellar_mass"), MEAN]
        self.mark_unfitted(self.is_fittable & (stellar_mass <= 0), "undetected")
        is_fitted = self.is_fittable
        columns = get_estimate_columns(self._names)
        values = np.where(is_fitted[:, None], self._estimates.reshape(len(is_fitted), len(columns)), np.nan)
        status = self._status.assign(chi2=np.where(is_fitted, self._chi2, np.nan))
        return pd.concat([pd.DataFrame(values, columns=columns), status], axis=1)
