"""Whether each photometric band can be fitted, by an outlier-resistant fit of a sample to a small model grid."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.stats import binom

from deconfuse.core.photometry import Photometry
from deconfuse.sed.conventions import CONVENTIONS
from deconfuse.sed.grid import Grid, load_grid
from deconfuse.sed.models import ModelGrid
from deconfuse.sed.templates import load_templates

# Fixed, so that the test depends on neither the SED engine nor a user's narrow grid.
_GRID: Grid = {
    "sfh2exp": {
        "tau_main": [200, 1000, 5000],
        "tau_burst": [9000],
        "f_burst": [0, 0.02, 0.3],
        "age": [200, 700, 2000, 7000],
        "burst_age": [30],
    },
    "dustatt_calzleit": {"E_BVs_young": [0, 0.1, 0.2, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0]},
    "dl2014": {"qpah": [2.5], "umin": [10]},
    "fritz2006": {"tau": [1], "psy": [0.001, 89.99], "fracAGN": [0, 0.3]},
}
_MAX_REDSHIFT = 6
_REDSHIFT_STEP = 0.04  # in ln(1 + z)
_MAX_REDSHIFT_COUNT, _MAX_SOURCES_PER_REDSHIFT = 16, 12
_MIN_SIGNAL_TO_NOISE = 5
_MIN_BAND_COUNT = 4
# The tolerated residual in dex, by rest wavelength in µm. Elsewhere, the intergalactic medium or dust dominates.
_WAVELENGTH_EDGES = np.array([0.13, 0.25, 2.5, 6.0])
_TOLERANCES = np.array([np.inf, 0.5, 0.2, 0.5, np.inf])
_LYMAN_LIMIT = 0.0912  # µm; the Milky Way is opaque below it
_MAX_OUTLIER_RATE = 0.2  # of a good band, with stars, blends and wrong redshifts
_FALSE_ALARM_PROBABILITY = 1e-4  # per band, at that rate


def find_unfittable_bands(photometry: Photometry, is_galaxy: np.ndarray, columns: Sequence[str]) -> str | None:
    """Return a description of the bands that no model fits in most galaxies, or None."""
    for column, curve in zip(columns, photometry.filters, strict=True):
        if curve.micron < _LYMAN_LIMIT:
            return (
                f"the filter of {column!r} is at {curve.micron:.2g} µm, below the Lyman limit, where no model has "
                "flux. Check the wavelength unit of its curve."
            )
    residuals, is_outlier = compute_residuals(photometry, is_galaxy)
    source_counts, outlier_counts = np.isfinite(residuals).sum(axis=0), is_outlier.sum(axis=0)
    is_significant = binom.sf(outlier_counts - 1, source_counts, _MAX_OUTLIER_RATE) < _FALSE_ALARM_PROBABILITY
    bad_bands = np.flatnonzero(is_significant & (outlier_counts > source_counts / 2))
    if not bad_bands.size:
        return None
    descriptions = [
        f"{columns[band]!r} at {photometry.filters[band].micron:.2g} µm (in {outlier_counts[band]} of "
        f"{source_counts[band]} galaxies; the median is {10 ** np.nanmedian(residuals[:, band]):.2g} times the model)"
        for band in bad_bands.tolist()
    ]
    return (
        f"no SED model fits {', '.join(descriptions)}. Check for exchanged columns or filters, the fluxes' `unit`, "
        "and the wavelength unit of filter curves."
    )


def compute_residuals(photometry: Photometry, is_galaxy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return log10(flux / best model) of a sample, NaN where untested, and which are outliers; shape (source, band)."""
    wavelengths = np.array([curve.micron for curve in photometry.filters])
    is_detected = (photometry.flux > _MIN_SIGNAL_TO_NOISE * photometry.error) & ~photometry.is_limit
    has_redshift = (photometry.redshift > 0) & (photometry.redshift < _MAX_REDSHIFT)
    candidates = np.flatnonzero(is_galaxy & has_redshift & (is_detected.sum(axis=1) >= _MIN_BAND_COUNT))
    redshift_bins = (np.log1p(photometry.redshift[candidates]) / _REDSHIFT_STEP).astype(int)
    bins, counts = np.unique(redshift_bins, return_counts=True)

    residuals, tolerances = [], []
    for redshift_bin in bins[np.argsort(-counts, kind="stable")[:_MAX_REDSHIFT_COUNT]]:
        redshift = np.expm1((redshift_bin + 0.5) * _REDSHIFT_STEP)
        band_tolerances = _TOLERANCES[np.searchsorted(_WAVELENGTH_EDGES, wavelengths / (1 + redshift))]
        log_models = _compute_log_models(photometry, redshift)
        rows = candidates[redshift_bins == redshift_bin]
        for row in rows[:: int(np.ceil(len(rows) / _MAX_SOURCES_PER_REDSHIFT))]:
            is_tested = is_detected[row] & np.isfinite(band_tolerances)
            if is_tested.sum() >= _MIN_BAND_COUNT:
                residual = np.full(len(wavelengths), np.nan)
                log_flux = np.log10(photometry.flux[row, is_tested])
                residual[is_tested] = _fit_source(log_flux, log_models[:, is_tested], band_tolerances[is_tested])
                residuals.append(residual)
                tolerances.append(band_tolerances)
    all_residuals, all_tolerances = np.reshape([residuals, tolerances], (2, -1, len(wavelengths)))
    return all_residuals, np.abs(all_residuals) > all_tolerances


def _fit_source(log_flux: np.ndarray, log_models: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """Return the residuals of the best model. The Cauchy loss keeps one bad band from shifting the others."""
    residuals = log_flux - log_models
    residuals -= np.median(residuals, axis=1, keepdims=True)
    return residuals[np.log1p((2 * residuals / tolerances) ** 2).sum(axis=1).argmin()]


def _compute_log_models(photometry: Photometry, redshift: float) -> np.ndarray:
    """Return log10 of the flux of every model, shape (model, band)."""
    projection = _build_models().project(photometry.filters, redshift)
    shape = len(projection.absorbed), len(projection.infrared_settings.weight)
    stellar_indices, setting_indices = np.indices(shape).reshape(2, -1)
    fluxes = projection.compute_models(stellar_indices, setting_indices)[:, : len(photometry.filters)]
    return np.log10(np.maximum(fluxes, np.finfo(float).tiny))


@cache
def _build_models() -> ModelGrid:
    return ModelGrid(load_grid(_GRID), load_templates(), CONVENTIONS["current"])
