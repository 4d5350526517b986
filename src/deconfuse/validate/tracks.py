"""The flux and the limiting luminosity of one spectrum as functions of redshift."""

import numpy as np

from deconfuse.sed.conventions import compute_luminosity_distance
from deconfuse.sed.models import SOLAR_LUMINOSITY
from deconfuse.sed.templates import SPEED_OF_LIGHT, Spectrum

_INFRARED_WAVELENGTHS = np.geomspace(3e3, 1.1e6, 2000)  # nm, in the rest frame
_MILLIJANSKY_PER_SI = 1e29  # mJy in 1 W/m²/Hz


def compute_observed_flux(spectrum: Spectrum, micron: float, redshift: np.ndarray) -> np.ndarray:
    """Return the flux in mJy at the observed wavelength `micron`, for each redshift."""
    wavelength = 1e3 * micron  # nm
    luminosity_per_nm = np.interp(wavelength / (1 + redshift), *spectrum) / (1 + redshift)
    luminosity_per_hz = luminosity_per_nm * wavelength**2 / SPEED_OF_LIGHT
    return _MILLIJANSKY_PER_SI * luminosity_per_hz / (4 * np.pi * compute_luminosity_distance(redshift) ** 2)


def compute_limiting_luminosity(spectrum: Spectrum, micron: float, flux: float, redshift: np.ndarray) -> np.ndarray:
    """Return the rest-frame 3–1100 µm luminosity, in solar units, at which the spectrum has `flux` mJy."""
    luminosity_per_nm = np.interp(_INFRARED_WAVELENGTHS, *spectrum, left=0, right=0)
    infrared_luminosity = np.trapezoid(luminosity_per_nm, _INFRARED_WAVELENGTHS) / SOLAR_LUMINOSITY
    return infrared_luminosity * flux / compute_observed_flux(spectrum, micron, redshift)
