"""Fluxes at arbitrary wavelengths, interpolated between narrow filters of a fixed set."""

import numpy as np

from deconfuse.core.filters import Filter, make_top_hat_filter
from deconfuse.sed.interface import is_valid_wavelength

_FILTERS_PER_DECADE = 40  # a fixed set keeps CIGALE's database small


def build_bracketing_filters(micron: np.ndarray) -> list[Filter]:
    """Return the narrow filters on both sides of each wavelength in µm."""
    lower_steps = np.floor(_FILTERS_PER_DECADE * np.log10(micron[is_valid_wavelength(micron)]))
    return [
        make_top_hat_filter(10 ** (step / _FILTERS_PER_DECADE)) for step in np.union1d(lower_steps, lower_steps + 1)
    ]


def interpolate_fluxes(filters: list[Filter], fluxes: list[np.ndarray], micron: np.ndarray) -> np.ndarray:
    """Interpolate `fluxes`, shape (filter, source, 3), to each source's wavelength as a power law."""
    estimates = np.full((len(micron), 3), np.nan)
    rows = np.flatnonzero(is_valid_wavelength(micron))
    if rows.size:
        position = np.interp(np.log(micron[rows]), np.log([band.micron for band in filters]), np.arange(len(filters)))
        lower = np.minimum(position.astype(int), len(filters) - 2)
        fraction, clipped = (position - lower)[:, None], np.maximum(fluxes, 0)
        estimates[rows] = clipped[lower, rows] ** (1 - fraction) * clipped[lower + 1, rows] ** fraction
    return estimates
