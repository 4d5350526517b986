"""Attenuation laws.

Each returns magnitudes of shape (2, wavelength), for young and for old stars, at wavelengths in nm. The parameters have
the names of CIGALE's, since they are config keys.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.polynomial import polyval

LYMAN_LIMIT = 91.2  # nm
_B_WAVELENGTH, _V_WAVELENGTH = 440.0, 550.0  # nm


def _compute_starburst_curve(wavelength: np.ndarray) -> np.ndarray:
    """Return k(λ) of Leitherer et al. (2002) below 150 nm, and of Calzetti et al. (2000) above."""
    wavenumber = 1000 / wavelength  # 1/µm
    return np.select(
        [wavelength <= LYMAN_LIMIT, wavelength < 150, wavelength < 630],
        [
            0.0,
            polyval(wavenumber, [5.472, 0.671, -0.009218, 0.002620]),
            4.05 + 2.659 * polyval(wavenumber, [-2.156, 1.509, -0.198, 0.011]),
        ],
        np.maximum(0, 4.05 + 2.659 * (1.040 * wavenumber - 1.857)),
    )


def compute_calzetti_leitherer_attenuation(
    wavelength: np.ndarray,
    E_BVs_young: float,
    E_BVs_old_factor: float,
    uv_bump_wavelength: float,
    uv_bump_width: float,
    uv_bump_amplitude: float,
    powerlaw_slope: float,
) -> np.ndarray:
    """Return the starburst law, tilted by a power law and with a Drude profile for the UV bump."""

    def compute_curve(nm: np.ndarray, slope: float) -> np.ndarray:
        width_term = (nm * uv_bump_width) ** 2
        bump = uv_bump_amplitude * width_term / ((nm**2 - uv_bump_wavelength**2) ** 2 + width_term)
        return _compute_starburst_curve(nm) * (nm / _V_WAVELENGTH) ** slope + bump

    # Tilting the curve must leave E(B-V) as it is.
    b_and_v = np.array([_B_WAVELENGTH, _V_WAVELENGTH])
    normalisation = np.diff(compute_curve(b_and_v, 0)) / np.diff(compute_curve(b_and_v, powerlaw_slope))
    return np.outer(
        [E_BVs_young, E_BVs_young * E_BVs_old_factor], compute_curve(wavelength, powerlaw_slope) * normalisation
    )


def compute_charlot_fall_attenuation(
    wavelength: np.ndarray, Av_ISM: float, mu: float, slope_ISM: float, slope_BC: float
) -> np.ndarray:
    """Return the two power laws of Charlot & Fall (2000); only young stars lie in birth clouds."""
    diffuse = Av_ISM * (wavelength / _V_WAVELENGTH) ** slope_ISM
    birth_clouds = Av_ISM * (1 / mu - 1) * (wavelength / _V_WAVELENGTH) ** slope_BC
    return np.where(wavelength > LYMAN_LIMIT, [diffuse + birth_clouds, diffuse], 0.0)


# The keys are the module names in configs.
ATTENUATIONS: dict[str, Callable[..., np.ndarray]] = {
    "dustatt_calzleit": compute_calzetti_leitherer_attenuation,
    "dustatt_modified_CF00": compute_charlot_fall_attenuation,
}
