import astropy.units as u
import numpy as np
import pytest
from astropy.modeling.physical_models import BlackBody
from hypothesis import given
from hypothesis import strategies as st

from deconfuse.core.filters import load_filter, make_top_hat_filter
from deconfuse.core.photometry import Photometry
from deconfuse.errors import InputError
from deconfuse.sed.dust.blackbody import fit_blackbody

MICRON = np.array([250.0, 350, 500])
NARROW = tuple(map(make_top_hat_filter, MICRON))


def compute_spectrum(micron, kelvin, redshift, beta=1.5):
    rest = micron / (1 + redshift)
    return rest**-beta * BlackBody(kelvin * u.K)(rest * u.um).value


def make_photometry(flux, redshift, error=1.0, filters=NARROW):
    flux = np.array(flux, float, ndmin=2)
    return Photometry(
        filters, flux, error * np.ones(flux.shape), np.zeros(flux.shape, bool), redshift * np.ones(len(flux))
    )


@given(st.floats(12, 120), st.floats(0.05, 6), st.floats(1, 2.5), st.sampled_from([870, 1250, 3000]))
def test_fit_blackbody_recovers_exact_spectrum(kelvin, redshift, beta, micron):
    flux = compute_spectrum(np.r_[MICRON, micron], kelvin, redshift, beta)
    flux *= 30 / flux[:3].max()
    fit = fit_blackbody(make_photometry(flux[:3], redshift), np.array([micron]), beta).iloc[0]
    assert (fit["inferred"], fit["temperature"]) == pytest.approx((flux[3], kelvin), rel=1e-3)


def test_fit_blackbody_follows_herschel_flux_convention():
    """Herschel quotes the flux at 250 µm, say, of the source with constant νF_ν that gives the same signal."""
    bands = tuple(load_filter(f"herschel_spire_{micron:.0f}") for micron in MICRON)
    scale, flux = 30 / compute_spectrum(250, 20, 2), []
    for band, nominal in zip(bands, MICRON, strict=True):
        micron = band.wavelength / 1e3
        signal = np.trapezoid(band.response / micron * scale * compute_spectrum(micron, 20, 2), micron)
        flux.append(signal / np.trapezoid(band.response / nominal, micron))
    fit = fit_blackbody(make_photometry(flux, 2, filters=bands), np.array([870])).iloc[0]
    assert (fit["inferred"], fit["temperature"]) == pytest.approx((scale * compute_spectrum(870, 20, 2), 20), rel=1e-4)


def test_fit_blackbody_matches_brute_force_on_noisy_fluxes():
    rng = np.random.default_rng(1)
    flux, error, redshift = rng.normal(6, 6, (60, 3)), rng.uniform(1, 4, (60, 3)), rng.uniform(0.1, 5, 60)
    fits = fit_blackbody(make_photometry(flux, redshift, error), np.full(60, 870))
    kelvin = np.geomspace(10, 150, 8000)[:, None]
    for row, fit in fits.iterrows():
        models = compute_spectrum(np.r_[MICRON, 870], kelvin, redshift[row])
        shapes, data = models[:, :3] / error[row], flux[row] / error[row]
        amplitude = np.maximum(shapes @ data / (shapes**2).sum(axis=1), 0)
        chi2 = ((data - amplitude[:, None] * shapes) ** 2).sum(axis=1)
        assert fit["chi2"] == pytest.approx(chi2.min(), abs=1e-3)
        assert fit["inferred"] == pytest.approx((amplitude * models[:, 3])[chi2.argmin()], rel=3e-3)


def test_fit_blackbody_excludes_missing_values_and_limits():
    flux = compute_spectrum(np.r_[MICRON, 870], 30, 1) / compute_spectrum(250, 30, 1)
    sources = make_photometry([flux[:3]] * 5, np.array([1, 1, 1, np.nan, 0]))
    sources.flux[:3, 0] = np.nan, 100, np.nan
    sources.is_limit[1, 0] = sources.is_limit[2, 1] = True
    inferred = fit_blackbody(sources, np.full(5, 870))["inferred"]
    np.testing.assert_allclose(inferred, [flux[3], flux[3], np.nan, np.nan, np.nan], rtol=1e-3)
    assert fit_blackbody(sources.take(np.array([3])), np.array([870])).isna().all(axis=None)


def test_fit_blackbody_infers_zero_from_negative_fluxes():
    fit = fit_blackbody(make_photometry([-1, -2, -2], 1), np.array([870]))
    np.testing.assert_allclose(fit, [[0, np.nan, 9]])


def test_fit_blackbody_respects_temperature_range():
    steep = make_photometry([100, 10, 1], 1)
    assert fit_blackbody(steep, np.array([870]))["temperature"][0] == pytest.approx(150)
    assert fit_blackbody(steep, np.array([870]), temperatures=(35, 35))["temperature"][0] == pytest.approx(35)
    with pytest.raises(InputError, match="lowest first"):
        fit_blackbody(steep, np.array([870]), temperatures=(150, 10))
