"""The built-in SED engine: CIGALE's Bayesian analysis, for one rounded redshift at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from deconfuse.core.filters import Filter, make_top_hat_filter
from deconfuse.core.photometry import Photometry
from deconfuse.errors import InputError
from deconfuse.sed.builtin.reference_fit import Measurements, Moments, ReferenceFit
from deconfuse.sed.builtin.simd_fit import SimdFit
from deconfuse.sed.estimates import MIN_RELATIVE_ERROR, EstimateAccumulator
from deconfuse.sed.interface import REDSHIFT_DECIMALS, is_valid_wavelength, screen_sources
from deconfuse.sed.models import ModelGrid
from deconfuse.sed.projection import Projection
from deconfuse.utils.progress import track_progress


@dataclass(frozen=True)
class BuiltinEngine:
    """An `SedEngine` that needs no external program.

    Parameters
    ----------
    models : ModelGrid
        The models, and the conventions of the fit.
    extra_error : float
        The fraction of each flux that is added to its error in quadrature.
    method : type
        `SimdFit`, or the slow `ReferenceFit` that it is tested against.
    """

    models: ModelGrid
    extra_error: float = 0.1
    method: type[SimdFit] | type[ReferenceFit] = SimdFit

    def check_filters(self, filters: Sequence[Filter]) -> None:
        """Raise InputError if a filter lies beyond the models' wavelengths; see `SedEngine.check_filters`."""
        max_wavelength = self.models.wavelength[-1]
        for band in filters:
            if band.wavelength[0] > max_wavelength:
                raise InputError(
                    f"The filter {band.name} lies beyond the models, which end at {max_wavelength / 1e3:g} µm and "
                    "have no radio emission. Remove the band."
                )

    def fit(self, photometry: Photometry, predict: dict[str, Filter], micron: np.ndarray | None = None) -> pd.DataFrame:
        """Fit every source; see `SedEngine.fit` for the parameters, units and columns."""
        conventions = self.models.conventions
        results = EstimateAccumulator(photometry, screen_sources(photometry, conventions), predict, micron)
        keys = pd.DataFrame(
            {
                "redshift": photometry.redshift.round(REDSHIFT_DECIMALS),
                "micron": 0 if micron is None else np.where(is_valid_wavelength(micron), micron, 0),
            }
        )
        groups = keys[results.is_fittable].groupby(["redshift", "micron"]).groups
        for (redshift, group_micron), index in track_progress(groups.items(), "redshifts fitted"):
            rows = index.to_numpy()
            filters = [*photometry.filters, *predict.values()]
            if group_micron:
                filters.append(make_top_hat_filter(group_micron))
            projection = self.models.project(filters, redshift)
            if not projection.grid_indices.size:
                results.mark_unfitted(rows, "too_distant")
                continue
            estimates, chi2 = self._compute_estimates(projection, photometry.take(rows))
            if micron is not None and not group_micron:
                estimates = np.insert(estimates, len(predict), np.nan, axis=1)
            results.add_fits(rows, estimates, chi2, conventions)
        return results.build_table()

    def compute_best_spectrum(self, source: Photometry) -> tuple[np.ndarray, np.ndarray]:
        """Compute the spectrum of the best model.

        Parameters
        ----------
        source : Photometry
            One source that can be fitted.

        Returns
        -------
        micron, flux : ndarray, shape (wavelength,)
            The observed wavelength in µm, and the flux in mJy.
        """
        redshift = source.redshift[0].round(REDSHIFT_DECIMALS)
        projection = self.models.project(source.filters, redshift)
        moments = self._compute_moments(projection, source)
        grid_index = projection.grid_indices[moments.stellar_index[0]]
        micron, flux = self.models.compute_spectrum(grid_index, moments.setting_index[0], redshift)
        return micron, flux * moments.scale

    @np.errstate(over="ignore", invalid="ignore")  # an overflow makes the source's whole result NaN
    def _compute_estimates(self, projection: Projection, photometry: Photometry) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean, error and best value as shape (source, quantity, 3), and χ²."""
        moments = self._compute_moments(projection, photometry)
        variance = np.maximum(moments.mean_square - moments.mean**2, 0)
        error = np.maximum(np.sqrt(variance), MIN_RELATIVE_ERROR * moments.mean)
        best_models = projection.compute_models(moments.stellar_index, moments.setting_index)
        best_values = best_models[:, len(photometry.filters) :] * moments.scale[:, None]
        best_agn_fraction = projection.infrared_settings.agn_fraction[moments.setting_index]
        estimates = np.stack([moments.mean, error, np.column_stack([best_values, best_agn_fraction])], axis=-1)
        is_finite = np.isfinite(estimates).all(axis=(1, 2))
        return estimates, np.where(is_finite, moments.chi2, np.nan)

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def _compute_moments(self, projection: Projection, photometry: Photometry) -> Moments:
        conventions = self.models.conventions
        is_usable, error = conventions.select_measurements(photometry)
        is_limit = is_usable & photometry.is_limit
        flux = np.where(is_usable, photometry.flux, 0)
        extra_error = np.where(is_limit, 0, self.extra_error * flux)
        sigma = np.where(is_usable, np.hypot(error, extra_error), np.inf)
        chi2_offset = np.zeros(len(flux))
        for row in np.flatnonzero(is_limit.any(axis=1)):
            chi2_offset[row] = conventions.compute_limit_offset(sigma[row, is_limit[row]])

        def compute_threshold(min_chi2: np.ndarray) -> np.ndarray:
            return conventions.compute_chi2_threshold(min_chi2 + chi2_offset, is_usable.sum(axis=1)) - chi2_offset

        fit_sources = self.method(projection, len(photometry.filters))
        moments = fit_sources(Measurements(flux, 1 / sigma, is_limit), compute_threshold)
        return moments._replace(chi2=moments.chi2 + chi2_offset)
