"""The fit in double-precision numpy over the expanded grid: the reference for the SIMD fit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from deconfuse.sed.projection import Projection

NEWTON_ITERATION_COUNT = 12
_INACTIVE_LIMIT = 40  # in widths above the model, where a limit adds nothing to χ²
_MIN_CURVATURE = 1e-300

# Maps each source's minimum χ² to the χ² from which its models are excluded.
ThresholdFunction = Callable[[np.ndarray], np.ndarray]


class Measurements(NamedTuple):
    """The fitted photometry; every array has shape (source, band)."""

    flux: np.ndarray  # mJy
    inverse_sigma: np.ndarray  # 1/mJy; zero for a missing value
    is_limit: np.ndarray

    def take(self, rows: np.ndarray | list[int]) -> "Measurements":
        """Return the sources at `rows`."""
        return Measurements(*(values[rows] for values in self))


class Moments(NamedTuple):
    """The likelihood-weighted moments and the best model of each source. All floats are NaN if its fit failed."""

    mean: np.ndarray  # (source, quantity): the projection's unfitted quantities, then the AGN fraction
    mean_square: np.ndarray  # (source, quantity)
    stellar_index: np.ndarray  # (source,)
    setting_index: np.ndarray  # (source,)
    scale: np.ndarray  # (source,), in solar masses formed
    chi2: np.ndarray  # (source,)


def compute_chi2(models: np.ndarray, measurements: Measurements) -> tuple[np.ndarray, np.ndarray]:
    """Return χ² of each model at its best non-negative scale s, and s.

    χ²(s) = Σ_detections ((f − s m) / σ)² − 2 Σ_limits ln Φ((f − s m) / σ). `models` has shape (model, band), and
    `measurements` has one source, or one per model.
    """
    flux, inverse_sigma, is_limit = measurements
    inverse_variance = np.where(is_limit, 0, inverse_sigma**2)
    curvature = (models**2 * inverse_variance).sum(axis=1) + _MIN_CURVATURE
    scale = np.maximum((models * flux * inverse_variance).sum(axis=1), 0) / curvature
    limit_chi2: float | np.ndarray = 0.0
    band_has_limit = is_limit.any(axis=0)
    if band_has_limit.any():
        whitened_models = models[:, band_has_limit] * np.where(is_limit, inverse_sigma, 0)[:, band_has_limit]
        whitened_limits = np.where(is_limit, flux * inverse_sigma, _INACTIVE_LIMIT)[:, band_has_limit]
        scale = _refit_scale(scale, curvature, whitened_limits, whitened_models)
        limit_chi2 = -2 * log_ndtr(whitened_limits - scale[:, None] * whitened_models).sum(axis=1)
    return ((flux - scale[:, None] * models) ** 2 * inverse_variance).sum(axis=1) + limit_chi2, scale


def _refit_scale(free_scale: np.ndarray, curvature: np.ndarray, limits: np.ndarray, models: np.ndarray) -> np.ndarray:
    """Minimise χ² with the upper limits by Newton's method, which cannot overshoot from `free_scale`."""
    scale = free_scale
    for _ in range(NEWTON_ITERATION_COUNT):
        residual = limits - scale[:, None] * models
        hazard = np.exp(-(residual**2) / 2 - log_ndtr(residual)) / np.sqrt(2 * np.pi)
        gradient = curvature * (scale - free_scale) + (models * hazard).sum(axis=1)
        hessian = curvature + (models**2 * hazard * (hazard + residual)).sum(axis=1)
        scale = np.maximum(scale - gradient / hessian, 0)
    return scale


class ReferenceFit:
    """Fits sources to the first `band_count` quantities of a projection."""

    def __init__(self, projection: Projection, band_count: int) -> None:
        settings = projection.infrared_settings
        shape = len(projection.absorbed), len(settings.weight)
        self._stellar_indices, self._setting_indices = np.indices(shape).reshape(2, -1)
        models = projection.compute_models(self._stellar_indices, self._setting_indices)
        self._band_fluxes, self._quantities = models[:, :band_count].copy(), models[:, band_count:].copy()
        self._prior_weight = settings.weight[self._setting_indices]
        self._agn_fraction = settings.agn_fraction[self._setting_indices]

    def __call__(self, measurements: Measurements, compute_threshold: ThresholdFunction) -> Moments:
        """Return the moments under the weights exp(−χ²/2), over the models below the threshold."""
        source_count, results = len(measurements.flux), []
        for row in range(source_count):
            chi2, scale = compute_chi2(self._band_fluxes, measurements.take([row]))
            best = chi2.argmin()
            if not np.isfinite(chi2[best]):
                missing_moments = np.full(self._quantities.shape[1] + 1, np.nan)
                results.append((missing_moments, missing_moments, 0, 0, np.nan, np.nan))
                continue
            is_included = chi2 < compute_threshold(np.full(source_count, chi2[best]))[row]
            is_included[best] = True  # at a very large χ², the threshold rounds to the minimum
            weight = self._prior_weight[is_included] * np.exp((chi2[best] - chi2[is_included]) / 2)
            weight /= weight.sum()
            quantities = self._quantities[is_included] * scale[is_included, None]
            values = np.column_stack([quantities, self._agn_fraction[is_included]])
            best_indices = self._stellar_indices[best], self._setting_indices[best]
            results.append((weight @ values, weight @ values**2, *best_indices, scale[best], chi2[best]))
        return Moments(*map(np.array, zip(*results, strict=True)))
