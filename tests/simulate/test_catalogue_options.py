"""The options that change the catalogue, and the independence of their random streams."""

import astropy.units as u
import numpy as np
import pytest
from astropy.cosmology import WMAP7
from astropy.stats import mad_std
from astropy.table import Table

from deconfuse.config.schema import parse_settings
from deconfuse.io.inputs.catalogue import SourceCatalogue
from deconfuse.simulate import Scenario, config, simulate


@pytest.fixture(scope="module")
def baseline():
    return simulate(Scenario())


@pytest.fixture(scope="module")
def variant():
    map_options = {"pixel_averaged": True, "offset": (2, 1), "resampling": 2, "matched_filter": True, "error_scale": 2}
    return simulate(Scenario(resolved=0.2, radio=True, artifacts=True, **map_options))


def assert_columns_equal(actual, expected, names):
    for name in names:
        assert np.array_equal(actual[name], expected[name], equal_nan=True), name


def write_and_parse(field, directory):
    field.write(directory)
    return parse_settings(config(field.scenario, directory))


def test_options_leave_galaxies_and_other_random_streams_unchanged(baseline, variant):
    assert_columns_equal(variant.truth, baseline.truth, baseline.truth.colnames)
    assert_columns_equal(variant.alma, baseline.alma, baseline.alma.colnames)
    is_clean = ~variant.truth["artifact"][variant.truth["listed"]]
    names = [name for name in baseline.catalogue.colnames if not name.startswith("published")]
    assert_columns_equal(variant.catalogue[is_clean], baseline.catalogue[is_clean], names)


def test_resolved_gives_radii_to_bright_nearby_galaxies(variant, tmp_path):
    listed = variant.truth[variant.truth["listed"]]
    discs = listed[listed["radius"] > 0]
    assert len(discs) == 13
    assert 3 <= discs["radius"].min() < 8 < discs["radius"].max() <= 25
    assert discs["axis_ratio"].min() < 0.6
    assert discs["redshift"].max() < 0.5 and discs["spire_250"].min() > 5
    assert np.array_equal(variant.catalogue["radius"], listed["radius"])
    assert write_and_parse(variant, tmp_path).catalogue.radius == "radius"
    assert (tmp_path / "spire_250_psf.fits").exists()


def test_radio_fluxes_follow_infrared_correlation_except_for_agn(variant):
    galaxies = variant.truth[variant.truth["is_galaxy"] & (variant.truth["stellar_mass"] > 1e10)]
    redshift = galaxies["redshift"].data.astype(float)
    sphere_area = 4 * np.pi * WMAP7.luminosity_distance(redshift) ** 2
    radio_luminosity = galaxies["radio_flux"].quantity * sphere_area / (1 + redshift) ** 0.2
    infrared_luminosity = galaxies["dust_luminosity"].quantity.astype(float) / (3.75 * u.THz)
    q = np.log10((infrared_luminosity / radio_luminosity).to_value(u.one))
    is_radio_loud = galaxies["radio_loud"].data
    assert np.median(q[~is_radio_loud]) == pytest.approx(2.64, abs=0.04)
    assert mad_std(q[~is_radio_loud]) == pytest.approx(0.26, abs=0.03)
    assert 0.01 < is_radio_loud.mean() < 0.06 and np.median(q[is_radio_loud]) < 2


def test_radio_columns_have_stated_noise_and_omit_non_detections(variant):
    flux, error = variant.catalogue["radio_flux"].data, variant.catalogue["radio_flux_err"].data
    true_flux = variant.truth["radio_flux"][variant.truth["listed"]].data
    assert np.isnan(flux[true_flux < 0.001]).all() and np.nanmin(flux / error) >= 5
    assert np.std(((flux - true_flux) / error)[true_flux > 0.025]) == pytest.approx(1, abs=0.2)


def test_radio_sources_file_lists_detections_absent_from_catalogue(variant, tmp_path):
    variant.write(tmp_path)
    radio_sources = Table.read(tmp_path / "radio_sources.fits")
    assert radio_sources.colnames == ["id", "ra", "dec", "flux"] and len(radio_sources) > 2
    truth = variant.truth[radio_sources["id"] - 1]
    assert not truth["listed"].any()
    assert_columns_equal(radio_sources, truth, ["id", "ra", "dec"])
    assert np.allclose(radio_sources["flux"].quantity, truth["radio_flux"].quantity, atol=10 * u.uJy)


def test_artifacts_give_ten_galaxies_extreme_photometry_that_is_readable(variant, tmp_path):
    photometry = SourceCatalogue(write_and_parse(variant, tmp_path).catalogue).photometry
    is_artifact = variant.truth["artifact"][variant.truth["listed"]].data
    flux, error = photometry.flux[is_artifact], photometry.error[is_artifact]
    assert is_artifact.sum() == 10
    assert ((abs(flux) > 1e4) | (error < 1e-19) | (error > 1e4)).any(axis=1).all()
    extremes = [np.nanmin(flux), np.nanmax(flux), np.nanmin(error), np.nanmax(error)]
    assert extremes == pytest.approx([-1e5, 1e5, 1e-20, 1e5], rel=1e-5, abs=0)


def test_five_bands_measure_same_galaxies_in_ugriz(baseline, tmp_path):
    field = simulate(Scenario(bands=5))
    assert_columns_equal(field.truth, baseline.truth, ["ra", "dec", "listed", "scored"])
    photometry = SourceCatalogue(write_and_parse(field, tmp_path).catalogue).photometry
    assert [curve.name for curve in photometry.filters] == [f"sdss_{band}0" for band in "ugriz"]
    is_bright = baseline.catalogue["i"] > 3
    assert np.nanmedian(field.catalogue["i"][is_bright] / baseline.catalogue["i"][is_bright]) == pytest.approx(1, 0.06)


def test_zero_bands_give_positions_only(baseline, tmp_path):
    field = simulate(Scenario(bands=0))
    assert field.catalogue.colnames == ["id", "ra", "dec"]
    assert_columns_equal(field.truth, baseline.truth, ["ra", "dec", "listed", "scored"])
    settings = write_and_parse(field, tmp_path)
    assert not (settings.catalogue.bands or settings.catalogue.redshift or settings.external or settings.validation)
    assert np.array_equal(SourceCatalogue(settings.catalogue).positions.dec, baseline.catalogue["dec"])
