"""The SIMD fit against the reference fit, and the selection of sources and measurements."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from runs import SMALL_GRID

from deconfuse.core.filters import load_filter
from deconfuse.core.photometry import Photometry
from deconfuse.errors import InputError
from deconfuse.sed.builtin.engine import BuiltinEngine
from deconfuse.sed.builtin.reference_fit import ReferenceFit
from deconfuse.sed.builtin.simd_fit import SimdFit
from deconfuse.sed.conventions import CONVENTIONS
from deconfuse.sed.grid import load_grid
from deconfuse.sed.models import ModelGrid
from deconfuse.sed.templates import load_templates

NAMES = "galex_NUV subaru_suprimecam_B hsc_i vista_vircam_J vista_vircam_Ks spitzer_irac_ch2 spitzer_irac_ch4"
FILTERS = tuple(map(load_filter, [*NAMES.split(), "herschel_spire_250"]))
SPIRE = {"spire_500": load_filter("herschel_spire_500")}
COMPARED = [
    name + suffix for name in ("spire_500", "stellar_mass", "sfr", "dust_luminosity") for suffix in ("", "_err")
]


def build_engine(grid):
    return BuiltinEngine(ModelGrid(load_grid(grid), load_templates(), CONVENTIONS["current"]))


@pytest.fixture(scope="module")
def engine():
    return build_engine(SMALL_GRID)


def simulate_photometry(engine, rng, redshift, significance, count=3, limits=False):
    """Return models with 15 % scatter, noise, missing values and optional upper limits."""
    projection = engine.models.project(FILTERS, redshift)
    indices = rng.integers([len(projection.grid_indices), len(projection.infrared_settings.weight)], size=(count, 2)).T
    flux = projection.compute_models(*indices)[:, : len(FILTERS)] * 1e10 * rng.lognormal(0, 0.15, (count, len(FILTERS)))
    error = flux[:, [4]] / significance * np.array([0.3, 0.2, 0.3, 1, 1, 1, 5, 1000])
    flux = np.where(rng.random(flux.shape) < 0.1, np.nan, rng.normal(flux, error))
    is_limit = limits & (flux < error) & (np.arange(len(FILTERS)) % 2 == 1)
    return Photometry(FILTERS, np.where(is_limit, 2 * error, flux), error, is_limit, np.full(count, redshift))


def assert_matches_reference(engine, photometry):
    simd_results, reference_results = (
        variant.fit(photometry, SPIRE) for variant in (engine, replace(engine, method=ReferenceFit))
    )
    assert simd_results["unfitted"].equals(reference_results["unfitted"])
    np.testing.assert_allclose(simd_results[COMPARED], reference_results[COMPARED], rtol=1e-3)
    np.testing.assert_allclose(simd_results["chi2"], reference_results["chi2"], rtol=1e-6, atol=1e-4)


@given(st.integers(0, 999), st.floats(0.05, 4), st.floats(0.3, 3), st.booleans())
def test_simd_fit_matches_reference(engine, seed, redshift, log_significance, limits):
    assert_matches_reference(
        engine, simulate_photometry(engine, np.random.default_rng(seed), redshift, 10**log_significance, limits=limits)
    )


@pytest.mark.parametrize("significance", [2, 300])
def test_simd_fit_matches_reference_on_paper_grid(significance):
    engine = build_engine({})
    assert_matches_reference(engine, simulate_photometry(engine, np.random.default_rng(0), 1.3, significance, 2))


@given(st.floats(-6, 6))
def test_fit_scales_with_fluxes(engine, decades):
    photometry = simulate_photometry(engine, np.random.default_rng(0), 1.0, 20)
    scaled = replace(photometry, flux=photometry.flux * 10**decades, error=photometry.error * 10**decades)
    expected = engine.fit(photometry, SPIRE)[COMPARED] * 10**decades
    np.testing.assert_allclose(engine.fit(scaled, SPIRE)[COMPARED], expected, rtol=1e-3)


def test_fit_reports_invalid_redshifts(engine):
    redshift = np.array([-1, 0, -99, np.nan, 9, 0.001, 1])
    fits = engine.fit(
        replace(simulate_photometry(engine, np.random.default_rng(0), 1.0, 20, 7), redshift=redshift), SPIRE
    )
    assert fits["unfitted"].to_list() == [*["no_redshift"] * 4, "too_distant", "", ""]
    assert fits["spire_500"].notna().to_list() == [False] * 5 + [True] * 2


@pytest.mark.parametrize(("redshift", "is_fitted"), [(0.5, True), (2.5, False)])
def test_fit_uses_negative_flux_unless_below_lyman_limit(engine, redshift, is_fitted):
    photometry = simulate_photometry(engine, np.random.default_rng(1), redshift, 20, 1).take(np.zeros(2, int))
    photometry.flux[:, 0] = -photometry.error[0, 0], np.nan
    negative, missing = engine.fit(photometry, SPIRE)["spire_500"]
    assert (negative != missing) == is_fitted


@pytest.mark.parametrize("conventions", CONVENTIONS.values(), ids=CONVENTIONS)
@pytest.mark.parametrize(("flux", "error"), [(np.inf, 1), (-np.inf, 1), (np.nan, 1), (1, np.inf), (np.inf, np.nan)])
def test_select_measurements_excludes_non_finite_values(conventions, flux, error):
    values = np.array([[flux, 1]]), np.array([[error, 1]])
    photometry = Photometry(FILTERS[2:4], *values, np.zeros((1, 2), bool), np.ones(1))
    assert conventions.select_measurements(photometry)[0].tolist() == [[False, True]]


@pytest.mark.parametrize("method", [SimdFit, ReferenceFit])
@pytest.mark.parametrize("row", [0, 2])
@pytest.mark.parametrize(("flux", "error"), [(1e200, 1e-200), (1, 1e-320), (1e300, 1e299)])
def test_fit_gives_nan_only_to_the_source_that_overflows(engine, method, row, flux, error):
    engine = replace(engine, extra_error=0, method=method)
    photometry = simulate_photometry(engine, np.random.default_rng(0), 1.0, 20)
    expected = engine.fit(photometry, SPIRE).drop(row)
    photometry.flux[row], photometry.error[row] = flux, error
    results = engine.fit(photometry, SPIRE)
    assert results.loc[row, "unfitted"] == "poor_fit"
    assert results.drop(columns=["bands", "unfitted"]).loc[row].isna().all()
    np.testing.assert_allclose(results.drop(row)[COMPARED], expected[COMPARED], rtol=1e-12, equal_nan=False)


def test_fit_gives_nan_flux_at_invalid_wavelength(engine):
    photometry = simulate_photometry(engine, np.random.default_rng(0), 1.0, 20, 4)
    results = engine.fit(photometry, SPIRE, np.array([870, np.nan, np.inf, 0]))
    assert results["flux_at_wavelength"].notna().to_list() == [True, False, False, False]
    np.testing.assert_allclose(results[COMPARED], engine.fit(photometry, SPIRE)[COMPARED], rtol=1e-5)


def test_project_refuses_non_finite_model_fluxes(engine):
    with pytest.raises(InputError, match="non-finite values for hsc_i"):
        engine.models.project([replace(FILTERS[2], calibration=np.nan)], 1.0)
