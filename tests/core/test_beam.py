import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from scipy.special import erf

from deconfuse.core.bands import BANDS
from deconfuse.core.beam import Beam, build_instrument_beam
from deconfuse.core.beam_profiles import Gaussian

STEP = 1.5  # arcsec
Y, X = STEP * np.mgrid[-150:151, -150:151]
PSF_Y, PSF_X = 6.0 * np.mgrid[-12:13, -12:13]
BEAMS = {
    "circular": Beam.from_fwhm(18),
    "elliptical": Beam.from_gaussian(Gaussian(1, 24, 16, 0.5), "header"),
    "instrument": build_instrument_beam("spire_250", 6),
    "image": Beam.from_image(np.exp2(-4 * ((PSF_X / 24) ** 2 + (PSF_Y / 18) ** 2)), 6),
}
for_each_beam = pytest.mark.parametrize("beam", BEAMS.values(), ids=BEAMS)


@for_each_beam
@pytest.mark.parametrize("factor", [0.9, 1.3])
def test_scale_width_preserves_integral(beam, factor):
    scaled = beam.scale_width(factor)
    assert scaled.profile.evaluate(X, Y).sum() == pytest.approx(beam.profile.evaluate(X, Y).sum(), rel=1e-4)
    assert (scaled.fwhm, scaled.peak) == pytest.approx((factor * beam.fwhm, beam.peak / factor**2))
    assert (scaled.origin, scaled.solid_angle) == (beam.origin, beam.solid_angle)


@for_each_beam
@pytest.mark.parametrize("extra_fwhm", [0, 5, 40])
def test_broaden_matches_numerical_convolution(beam, extra_fwhm):
    expected = gaussian_filter(beam.profile.evaluate(X, Y), extra_fwhm / 2.35482 / STEP, truncate=6)
    np.testing.assert_allclose(beam.broaden(extra_fwhm).profile.evaluate(X, Y), expected, atol=1e-4)


@for_each_beam
def test_support_radius_bounds_response_and_keeps_core(beam):
    broadened = beam.broaden(60)
    response = broadened.compute_response(X, Y)
    assert not response[np.hypot(X, Y) > broadened.support_radius].any()
    assert response.sum() > 0.97 * broadened.profile.evaluate(X, Y).sum()
    assert broadened.support_radius <= 2.001 * broadened.fwhm


@given(st.floats(0.1, 1 / 2.5))
def test_average_over_pixel_matches_exact_pixel_integral(pixel_size):
    sigma, offsets = 1 / 2.35482, np.linspace(0, 1.5, 16)
    upper, lower = (erf((offsets + sign * pixel_size / 2) / (sigma * np.sqrt(2))) for sign in (1, -1))
    expected = (upper - lower) * sigma * np.sqrt(np.pi / 2) / pixel_size
    response = Beam.from_fwhm(1).average_over_pixel(pixel_size).profile.evaluate(offsets, offsets[:, None])
    np.testing.assert_allclose(response, np.outer(expected, expected), atol=1.5e-3)


@pytest.mark.parametrize("band", BANDS)
def test_build_instrument_beam_has_band_width_and_solid_angle(band):
    beam = build_instrument_beam(band, pixel_size=0)
    fwhm = BANDS[band].fwhm
    assert beam.compute_response(np.array([0, fwhm / 2]), 0) == pytest.approx([1, 0.5])
    radius = np.linspace(0, 10 * fwhm, 2000)
    integral = np.trapezoid(2 * np.pi * radius * beam.profile.evaluate(radius, 0), radius)
    assert integral == pytest.approx(BANDS[band].solid_angle, rel=1e-4)
    assert beam.support_radius <= 2.001 * fwhm


@pytest.mark.parametrize(("micron", "pixel_size"), [(250, 6), (350, 8), (500, 12)])
def test_build_instrument_beam_recovers_flux_of_measured_psf(shared, micron, pixel_size):
    measured = Beam.from_image(fits.getdata(shared / f"real/gama09/s{micron}_psf.fits").astype(float), pixel_size)
    beam = build_instrument_beam(f"spire_{micron}", pixel_size)
    data, model = measured.compute_response(X, Y), beam.compute_response(X, Y)
    assert 0.94 < beam.peak < 0.96
    assert (data * model).sum() / (model**2).sum() == pytest.approx(1, abs=0.04)
    is_wing = np.abs(np.hypot(X, Y) / beam.fwhm - 1.7) < 0.25
    assert 0.5 < model[is_wing].mean() / data[is_wing].mean() < 2


@pytest.mark.parametrize(("method", "value"), [("scale_width", 0), ("scale_width", np.nan), ("broaden", np.nan)])
def test_beam_transformations_reject_invalid_width(method, value):
    with pytest.raises(ValueError, match="expected a finite value"):
        getattr(BEAMS["circular"], method)(value)
