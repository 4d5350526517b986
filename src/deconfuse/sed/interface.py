"""The interface of the SED engines."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pandas as pd

from deconfuse.core.filters import Filter
from deconfuse.core.photometry import Photometry
from deconfuse.sed.conventions import Conventions

AT_WAVELENGTH = "flux_at_wavelength"
REDSHIFT_DECIMALS = 2
MAX_REDSHIFT = 20
MIN_BAND_COUNT = 2


class SedEngine(Protocol):
    """A fitter of model SEDs to broad-band photometry."""

    def check_filters(self, filters: Sequence[Filter]) -> None:
        """Check that the engine can compute fluxes in `filters`.

        Parameters
        ----------
        filters : sequence of Filter
            Every band that will be fitted or predicted.

        Raises
        ------
        InputError
            If a filter or the model grid is unsupported.
        """

    def fit(self, photometry: Photometry, predict: dict[str, Filter], micron: np.ndarray | None = None) -> pd.DataFrame:
        """Fit every source, and estimate its properties and its fluxes in other bands.

        Parameters
        ----------
        photometry : Photometry
            Fluxes and errors in mJy, shape (source, band). A non-finite flux or error is a missing value.
        predict : dict of str to Filter
            The bands to predict, by output column name.
        micron : ndarray, shape (source,), optional
            An observed wavelength in µm per source. The flux there is named `AT_WAVELENGTH`, and is NaN unless the
            wavelength is finite and positive.

        Returns
        -------
        DataFrame
            One row per source. Each flux (mJy), each property of `PROPERTY_UNITS` and `agn_fraction` has three
            columns: the likelihood-weighted mean `x`, its error `x_err`, and the best model's value `x_best`.
            `chi2` is the best model's χ², and `bands` the number of fitted measurements. `unfitted` is "" for a
            fitted source; otherwise it is the reason, and the estimates and `chi2` are NaN.
        """


def screen_sources(photometry: Photometry, conventions: Conventions) -> pd.DataFrame:
    """Return the columns `bands` and `unfitted`, with the reasons that are known before fitting."""
    is_usable, _ = conventions.select_measurements(photometry)
    band_count = is_usable.sum(axis=1)
    is_positive_detection = is_usable & ~photometry.is_limit & (photometry.flux > 0)
    conditions = {
        "no_redshift": ~(photometry.redshift > 0),
        "too_distant": photometry.redshift > MAX_REDSHIFT,
        "too_few_bands": band_count < MIN_BAND_COUNT,
        "undetected": ~is_positive_detection.any(axis=1),
    }
    return pd.DataFrame({"bands": band_count, "unfitted": np.select(list(conditions.values()), list(conditions), "")})


def is_valid_wavelength(micron: np.ndarray) -> np.ndarray:
    """Return whether each wavelength is finite and positive."""
    return np.isfinite(micron) & (micron > 0)


def get_estimate_columns(names: Sequence[str]) -> list[str]:
    """Return the column names of the mean, the error and the best value of each quantity."""
    return [name + suffix for name in names for suffix in ("", "_err", "_best")]
