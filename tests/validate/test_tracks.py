import astropy.units as u
import numpy as np
import pytest
from astropy.cosmology import WMAP7

from deconfuse.sed.templates import Spectrum
from deconfuse.validate.tracks import compute_limiting_luminosity, compute_observed_flux

REDSHIFTS = np.array([0.1, 3])
WAVELENGTH = np.geomspace(1e2, 1e7, 5000)
# With λLλ constant, the observed νFν is λLλ over the sphere of the luminosity distance.
FLAT_SPECTRUM = Spectrum(WAVELENGTH, 1e37 / WAVELENGTH)
SPHERE_AREAS = 4 * np.pi * WMAP7.luminosity_distance(REDSHIFTS) ** 2
FREQUENCY = (250 * u.um).to(u.Hz, u.spectral())


def test_compute_observed_flux_matches_analytic_flat_spectrum():
    expected = (1e37 * u.W / SPHERE_AREAS / FREQUENCY).to_value(u.mJy)
    assert compute_observed_flux(FLAT_SPECTRUM, 250, REDSHIFTS) == pytest.approx(expected, rel=1e-4)


def test_compute_limiting_luminosity_matches_analytic_flat_spectrum():
    expected = (24 * u.mJy * FREQUENCY * SPHERE_AREAS * np.log(1100 / 3)).to_value(u.solLum)
    assert compute_limiting_luminosity(FLAT_SPECTRUM, 250, 24, REDSHIFTS) == pytest.approx(expected, rel=1e-3)
