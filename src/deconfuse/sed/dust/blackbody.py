"""A modified black body, F_ν ∝ ν^β B_ν(T), fitted to far-infrared bands."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

from deconfuse.core.filters import Filter
from deconfuse.core.photometry import Photometry
from deconfuse.errors import InputError
from deconfuse.sed.interface import MIN_BAND_COUNT
from deconfuse.sed.quadrature import compute_trapezoid_weights

_HC_OVER_K = 14387.768775  # µm K
_LOG_TEMPERATURE_STEP = 0.04  # in ln T
# Trial temperatures in each round of the search. The first spans the whole range, since χ² can have several minima.
_TRIAL_COUNTS = (65, *[9] * 6)


def fit_blackbody(
    photometry: Photometry,
    micron: np.ndarray,
    beta: float = 1.5,
    temperatures: tuple[float, float] = (10, 150),
) -> pd.DataFrame:
    """Fit a modified black body to every source by least squares.

    Parameters
    ----------
    photometry : Photometry
        Fluxes and errors in mJy, shape (source, band). Upper limits and non-finite values are excluded.
    micron : ndarray, shape (source,)
        The observed wavelength in µm at which each source's flux is inferred.
    beta : float
        The emissivity index.
    temperatures : tuple of float
        The minimum and maximum rest-frame temperature in K.

    Returns
    -------
    DataFrame
        One row per source: `inferred` (mJy), `temperature` (rest frame, K) and `chi2`. The row is NaN without a
        redshift or with fewer than two bands. If the best amplitude is zero, as with negative fluxes, `inferred` is
        zero and `temperature` is NaN.
    """
    if not 0 < temperatures[0] <= temperatures[1] < np.inf:
        raise InputError(f"Invalid `temperatures`: {temperatures}; expected two positive numbers, lowest first.")
    is_usable = np.isfinite(photometry.flux) & np.isfinite(photometry.error) & (photometry.error > 0)
    is_usable &= ~photometry.is_limit
    is_fitted = np.isfinite(photometry.redshift) & (photometry.redshift > 0) & (is_usable.sum(axis=1) >= MIN_BAND_COUNT)
    results = pd.DataFrame(np.nan, index=range(len(photometry)), columns=["inferred", "temperature", "chi2"])
    if not is_fitted.any():
        return results

    sources, is_usable = photometry.take(is_fitted), is_usable[is_fitted]
    error = np.where(is_usable, sources.error, 1)
    significance = np.where(is_usable, sources.flux, 0) / error
    log_inverse_sigma = np.where(is_usable, -np.log(error), -np.inf)
    # The observed spectrum depends only on T / (1 + z), so one table serves every source.
    lower, upper = np.log(np.divide.outer(temperatures, 1 + sources.redshift))
    log_band_fluxes = _tabulate_log_band_fluxes(sources.filters, beta, lower.min(), upper.max())

    rows = np.arange(len(sources))
    for trial_count in _TRIAL_COUNTS:
        trials = np.linspace(lower, upper, trial_count)
        shapes, log_norm = _normalise_log_vectors(log_band_fluxes(trials) + log_inverse_sigma)
        # At the best amplitude, χ² is |data|² minus the square of this projection, if it is positive.
        signal = (shapes * significance).sum(axis=-1)
        best_trial = signal.argmax(axis=0)
        lower, upper = (
            trials[np.maximum(best_trial - 1, 0), rows],
            trials[np.minimum(best_trial + 1, trial_count - 1), rows],
        )

    observed_temperature, amplitude = np.exp(trials[best_trial, rows]), np.maximum(signal[best_trial, rows], 0)
    inferred = amplitude * np.exp(
        _compute_log_spectrum(micron[is_fitted], observed_temperature, beta) - log_norm[best_trial, rows]
    )
    temperature = np.where(amplitude > 0, observed_temperature * (1 + sources.redshift), np.nan)
    chi2 = ((significance - amplitude[:, None] * shapes[best_trial, rows]) ** 2).sum(axis=1)
    values = np.column_stack([inferred, temperature, chi2])
    results.loc[is_fitted] = np.where(np.isfinite(chi2)[:, None], values, np.nan)
    return results


def _compute_log_spectrum(micron: np.ndarray, kelvin: np.ndarray, beta: float) -> np.ndarray:
    """Return ln F_ν up to a constant; F_ν itself underflows in the Wien tail of a cold, distant source."""
    exponent = _HC_OVER_K / (micron * kelvin)
    return -(3 + beta) * np.log(micron) - exponent - np.log(-np.expm1(-exponent))


def _tabulate_log_band_fluxes(filters: Sequence[Filter], beta: float, lower: float, upper: float) -> CubicSpline:
    """Return a spline of ln(quoted flux) in each band, against ln T from `lower` to `upper`."""
    log_kelvin = _LOG_TEMPERATURE_STEP * np.arange(
        lower // _LOG_TEMPERATURE_STEP - 2, upper // _LOG_TEMPERATURE_STEP + 4
    )
    columns = []
    for band in filters:
        weight = compute_trapezoid_weights(band.wavelength) * band.energy_response / band.wavelength**2
        spectra = _compute_log_spectrum(band.wavelength / 1e3, np.exp(log_kelvin)[:, None], beta)
        columns.append(logsumexp(spectra, axis=1, b=band.calibration * weight / weight.sum()))
    return CubicSpline(log_kelvin, np.column_stack(columns))


def _normalise_log_vectors(log_vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return exp(`log_vectors`) normalised along the last axis, and ln of its original norm."""
    peak = log_vectors.max(axis=-1)
    vectors = np.exp(log_vectors - peak[..., None])
    length = np.linalg.norm(vectors, axis=-1)
    return vectors / length[..., None], peak + np.log(length)
