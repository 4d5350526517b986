"""Absorption by the intergalactic medium: Meiksin (2006), in CIGALE's form."""

import numpy as np
from scipy.special import factorial

from deconfuse.sed.components.attenuation import LYMAN_LIMIT

# The optical depths of the Lyman lines of upper levels 3 to 9, relative to Lyman α.
_LINE_DEPTH_RATIOS = np.array([0.348, 0.179, 0.109, 0.0722, 0.0508, 0.0373, 0.0283])


def compute_igm_transmission(rest_wavelength: np.ndarray, redshift: float) -> np.ndarray:
    """Return the transmitted fraction at each rest wavelength in nm."""
    is_absorbed = rest_wavelength < LYMAN_LIMIT * 4 / 3
    one_plus_z = 1 + redshift
    scaled_wavelength = rest_wavelength[is_absorbed] * one_plus_z / LYMAN_LIMIT
    continuum_depth = np.where(
        scaled_wavelength < one_plus_z, _compute_continuum_depth(scaled_wavelength, one_plus_z), 0
    )
    optical_depth = np.zeros(len(rest_wavelength))
    optical_depth[is_absorbed] = _compute_line_depth(scaled_wavelength, one_plus_z) + continuum_depth
    # The approximation diverges at short wavelengths, so CIGALE damps it below 70 nm.
    return np.exp(-optical_depth) * np.minimum(1, (rest_wavelength / 70) ** 2)


def _compute_line_depth(scaled_wavelength: np.ndarray, one_plus_z: float) -> np.ndarray:
    """Return the optical depth of the Lyman series, at observed wavelengths in units of the Lyman limit."""
    scale, power = (0.00211, 3.7) if one_plus_z <= 5 else (0.00058, 4.5)
    level = np.arange(2, 31)[:, None]
    absorber_one_plus_z = scaled_wavelength * (1 - 1 / level**2)
    slope = np.where((level[1:8] <= 5) & (absorber_one_plus_z[1:8] >= 4), 1 / 6, 1 / 3)
    low_level_depths = scale * one_plus_z**power * _LINE_DEPTH_RATIOS[:, None] * (absorber_one_plus_z[1:8] / 4) ** slope
    high_level_depths = low_level_depths[-1] * 720 / (level[8:] * (level[8:] ** 2 - 1))
    line_depths = np.vstack([scale * absorber_one_plus_z[0] ** power, low_level_depths, high_level_depths])
    return np.where(absorber_one_plus_z < one_plus_z, line_depths, 0).sum(axis=0)


def _compute_continuum_depth(scaled_wavelength: np.ndarray, one_plus_z: float) -> np.ndarray:
    """Return the Lyman continuum's optical depth, from optically thin gas and Lyman limit systems."""
    order = np.arange(10)[:, None]
    terms = (-1.0) ** order / (factorial(order) * (2 * order - 1))
    powers = one_plus_z ** (2.5 - 3 * order) * scaled_wavelength ** (3 * order) - scaled_wavelength**2.5
    series = 2 * terms * powers / (6 * order - 5)
    constant = 0.2788 - 1 / np.e - terms[:9].sum()
    leading_term = constant * (one_plus_z * scaled_wavelength**1.5 - scaled_wavelength**2.5)
    limit_system_depth = 0.25 * (leading_term - series[1:].sum(axis=0))
    thin_gas_depth = 0.805 * scaled_wavelength**3 * (1 / scaled_wavelength - 1 / one_plus_z)
    return thin_gas_depth + limit_system_depth
