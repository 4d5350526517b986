"""An analytic AGN, in place of the models of Fritz et al. (2006), which cannot be shipped.

A power-law disc heats shells of dust, from sublimation outwards. Seen face-on, the disc and the shells are
unobscured. Seen edge-on, the disc is hidden and each shell is attenuated by the dust outside it.
"""

import numpy as np

GEOMETRY = {"r_ratio": 60.0, "beta": -0.5, "gamma": 0.0, "opening_angle": 100.0}
_DISC_TO_TORUS_RATIO = 3.0
_SUBLIMATION_TEMPERATURE = 1500.0  # K
_HC_OVER_K = 14387.77  # µm K
_MAX_EXPONENT = 700  # below the overflow of exp


def _compute_opacity(micron: np.ndarray) -> np.ndarray:
    """Return the opacity relative to 9.7 µm: a power-law continuum and two silicate bands."""
    continuum = 0.2 * (micron / 5) ** -1.7
    silicate_bands = 0.93 / (1 + (np.log(micron / 9.7) / 0.11) ** 2) + 0.35 / (1 + (np.log(micron / 18) / 0.25) ** 2)
    return continuum + np.where(micron > 3, silicate_bands, 0) / (1 + (micron / 40) ** 2)


def compute_agn_spectrum(tau: float, psy: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the wavelengths in nm, and L_λ per unit of thermal luminosity.

    `tau` is the equatorial optical depth at 9.7 µm, and `psy` the viewing angle from the equator in degrees.
    """
    micron = np.geomspace(0.01, 1000, 400)
    is_face_on = psy > GEOMETRY["opening_angle"] / 2
    radius = np.geomspace(1, GEOMETRY["r_ratio"], 40)[:, None]
    column_density = radius ** (1 + GEOMETRY["beta"])
    inner_depth = tau * (column_density - column_density[0]) / (column_density[-1] - column_density[0])
    temperature = _SUBLIMATION_TEMPERATURE / np.sqrt(radius) / (1 + inner_depth) ** 0.4
    planck = micron**-5 / np.expm1(np.minimum(_HC_OVER_K / (micron * temperature), _MAX_EXPONENT))
    shell_spectra = planck / (1 + (micron / 25) ** 2)
    shell_spectra /= np.trapezoid(shell_spectra, micron)[:, None]
    # The re-emitted luminosity falls with radius, and more slowly in a thick torus.
    shell_spectra *= radius ** (-0.8 / tau**0.2)
    if not is_face_on:
        shell_spectra *= np.exp(-(tau - inner_depth) * _compute_opacity(micron))
    spectrum = shell_spectra.sum(axis=0)
    spectrum /= np.trapezoid(spectrum, micron)
    if is_face_on:
        slope = np.select([micron < 0.05, micron < 0.1, micron < 10], [2, 0.8, -0.5], -3)
        disc = np.exp(np.cumsum(slope * np.gradient(np.log(micron)))) / micron
        spectrum += _DISC_TO_TORUS_RATIO * disc / np.trapezoid(disc, micron)
    return micron * 1e3, spectrum / 1e3
