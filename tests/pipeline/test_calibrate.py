import logging
from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from runs import Run

from deconfuse import Field, read_map, read_table
from deconfuse.core.bands import BANDS
from deconfuse.core.beam import Beam, build_instrument_beam
from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap
from deconfuse.deblend.source_index import SourceIndex
from deconfuse.errors import InputError
from deconfuse.io.outputs.results import read_calibrations
from deconfuse.pipeline.calibrate import calibrate_maps
from deconfuse.simulate import Scenario, config, simulate

BAND = "spire_250"
NOMINAL_FWHM = BANDS[BAND].fwhm
AVERAGED_FWHM = np.sqrt(NOMINAL_FWHM**2 + 8 * np.log(2) * 6**2 / 12)


def simulate_field(directory, settings=(), **options):
    """Return the Field of a small simulation with one map, and its true fluxes in the catalogue's order."""
    mock = simulate(Scenario(**{"side": 6, "density": 20, "maps": [BAND], "bands": 5} | options))
    mock.write(directory)
    truth = mock.truth.to_pandas().set_index("id").loc[mock.catalogue["id"]]
    return Field(config(mock.scenario, directory) | dict(settings)), truth[BAND].where(truth["scored"]).to_numpy()


def build_point_source_field(true_beam, stated_beam, source_count=150, band=BAND, **settings):
    """Return a Field of a rotated map at a high declination, with sources 3″ east and 2″ south of their positions."""
    rng, wcs = np.random.default_rng(0), WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.crpix = ["RA---TAN", "DEC--TAN"], [30, 65], [35, 35]
    wcs.wcs.cd = np.array([[-0.8, 0.6], [0.6, 0.8]]) * BANDS[band].fwhm / 3 / 3600
    sky = SkyMap(band, rng.normal(0, 2, (70, 70)), np.full((70, 70), 2.0), wcs, true_beam)
    listed = sky.to_sky(*rng.uniform(0, 69, (2, source_count)))
    apparent = Positions(listed.ra + 3 / 3600 / np.cos(np.radians(listed.dec)), listed.dec - 2 / 3600)
    image = sky.image + sky.render_sources(apparent, rng.lognormal(2.5, 0.8, source_count))
    catalogue = Table({"id": np.arange(source_count), "ra": listed.ra, "dec": listed.dec})
    return Field(settings, catalogue, [replace(sky, image=image - image.mean(), beam=stated_beam)])


def calibrate_without_input_checks(field, threads=1):
    return calibrate_maps(field.settings, field.maps, field._footprint, SourceIndex(field._source_records), threads)


@pytest.mark.parametrize(("pixel_averaged", "true_fwhm"), [(True, AVERAGED_FWHM), (False, NOMINAL_FWHM)])
def test_calibrate_recovers_the_width_at_a_fixed_integral(tmp_path, pixel_averaged, true_fwhm):
    calibration = simulate_field(tmp_path, pixel_averaged=pixel_averaged, side=8)[0].calibrate()[BAND]
    assert calibration.fwhm == pytest.approx(true_fwhm, rel=0.014)  # the two cases differ by 2.5 %
    assert calibration.peak * calibration.fwhm**2 == pytest.approx(NOMINAL_FWHM**2, rel=1e-6)
    assert calibration.noise_scale == pytest.approx(1, abs=0.06)
    assert not calibration.is_noise_correlated


def test_calibrate_recovers_an_offset_of_most_of_a_beam(tmp_path):
    field, _ = simulate_field(tmp_path, offset=(12, -9))
    calibration = field.calibrate()[BAND]
    assert (calibration.east, calibration.north) == pytest.approx((12, -9), abs=0.5)


@pytest.mark.parametrize("wing_scale", [0, 1.5])
def test_calibrate_recovers_the_wings(wing_scale):
    true_beam = build_instrument_beam(BAND, NOMINAL_FWHM / 3, wing_scale)
    calibration = build_point_source_field(true_beam, Beam.from_band(BAND)).calibrate()[BAND]
    assert calibration.wings == pytest.approx(wing_scale, abs=0.45)


def test_calibrate_corrects_the_wcs_of_a_rotated_map_on_any_number_of_threads():
    field = build_point_source_field(build_instrument_beam(BAND, NOMINAL_FWHM / 3), Beam.from_band(BAND))
    (sky,), calibrations = calibrate_without_input_checks(field)
    calibration = calibrations[BAND]
    assert 0.02 < calibration.east_error < 0.2
    assert (calibration.east, calibration.north) == pytest.approx((3, -2), abs=3.5 * calibration.east_error)
    centre = np.array([35.0]), np.array([35.0])
    assert 3600 * (sky.to_sky(*centre).dec - field.maps[0].to_sky(*centre).dec) == pytest.approx(2, abs=0.3)
    assert calibrate_without_input_checks(field, threads=3).calibrations == calibrations


def test_calibrate_keeps_the_peak_of_a_beam_that_varies_between_surveys():
    field = build_point_source_field(Beam.from_fwhm(13.5), Beam.from_band("pacs_160"), band="pacs_160")
    calibration = field.calibrate()["pacs_160"]
    assert calibration.fwhm == pytest.approx(13.5, rel=0.03)
    assert calibration.peak == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("source_count", [1, 20])
def test_calibrate_falls_back_on_the_instrument_beam_for_few_sources(source_count):
    field = build_point_source_field(Beam.from_band(BAND), Beam.from_band(BAND), source_count)
    (sky,), calibrations = calibrate_without_input_checks(field)
    assert sky.beam.profile == build_instrument_beam(BAND, sky.pixel_size).profile
    calibration = calibrations[BAND]
    assert (calibration.east, calibration.north, calibration.east_error, calibration.measured_fwhm) == (
        0,
        0,
        None,
        None,
    )


def test_calibrate_obeys_a_stated_beam_and_reports_the_measured_width(caplog):
    stated_beam = Beam.from_fwhm(18)
    with caplog.at_level(logging.WARNING, "deconfuse"):
        (sky,), calibrations = calibrate_without_input_checks(build_point_source_field(Beam.from_fwhm(20), stated_beam))
    assert sky.beam is stated_beam
    assert calibrations[BAND].measured_fwhm == pytest.approx(20, rel=0.025)
    assert "`fwhm` has a FWHM of 18.00″, but the map's sources measure" in caplog.text


def test_calibrate_raises_for_a_grossly_wrong_stated_beam():
    with pytest.raises(InputError, match=r"`fwhm` has a FWHM of 18\.00″.*add beam_width to skip_checks"):
        calibrate_without_input_checks(build_point_source_field(Beam.from_fwhm(26), Beam.from_fwhm(18)))


def test_calibrate_masks_outlier_pixels_and_rescales_wrong_errors(tmp_path):
    field, _ = simulate_field(tmp_path, artifacts=True, error_scale=0.5, side=5)
    original_image = field.maps[0].image.copy()
    calibration = field.calibrate()[BAND]
    assert calibration.masked_pixels == 5
    assert calibration.noise_scale == pytest.approx(2, rel=0.08)
    assert calibration.fwhm == pytest.approx(AVERAGED_FWHM, rel=0.025)
    np.testing.assert_array_equal(field.maps[0].image, original_image)


def test_calibrate_refuses_a_matched_filtered_map_without_a_header_hint(tmp_path):
    with pytest.raises(InputError, match="matched-filtered, according to its power spectrum"):
        calibrate_without_input_checks(simulate_field(tmp_path, matched_filter=True, side=8)[0])


def test_deblend_without_calibration_uses_the_maps_as_stated(tmp_path):
    field, _ = simulate_field(tmp_path, {"calibrate": False}, side=3, density=8, offset=(3, 0))
    assert field.calibrate() == {}
    assert field._calibrated.maps[0] is field.maps[0]
    assert "OFFE1" not in field.deblend("flat").catalogue.meta


def test_calibrate_falls_back_on_the_real_gama_peaks(shared):
    gama = shared / "real/gama09"
    sky = read_map(BAND, gama / "s250_im.fits", unit="Jy/beam", error=0.005)
    calibration = Field({}, Table.read(gama / "derived_peaks_250.csv"), [sky]).calibrate()[BAND]
    assert (calibration.east_error, calibration.wings, calibration.is_noise_correlated) == (None, 1, True)


@pytest.mark.slow
def test_workflow_records_the_calibration_of_the_api_and_keeps_the_users_wcs(tmp_path):
    scenario = {"side": 4, "density": 10, "bands": 0, "maps": [BAND], "offset": (4, 0), "artifacts": True}
    run = Run.from_scenario(tmp_path, scenario, priors=["flat"])
    run.execute()
    field = Field(run.config)
    calibrations = read_calibrations(run.results / "calibration.json")
    assert calibrations == field.calibrate()
    catalogue = read_table(run.results / "flat/catalogue.fits")
    np.testing.assert_array_equal(catalogue["F_SPIRE_250"], field.deblend("flat").catalogue["F_SPIRE_250"])
    assert (catalogue.meta["CALBND1"], catalogue.meta["OFFE1"]) == (BAND, pytest.approx(calibrations[BAND].east))

    model, header = fits.getdata(run.results / f"flat/model_{BAND}.fits", header=True)
    assert (header["OFFE"], header["NMASK"]) == (pytest.approx(4, abs=1), 5)
    np.testing.assert_array_equal(WCS(header).wcs.crpix, field.maps[0].wcs.wcs.crpix)
    total, is_fitted = model + fits.getdata(run.results / f"flat/residual_{BAND}.fits"), np.isfinite(model)
    np.testing.assert_allclose(total[is_fitted], field.maps[0].image[is_fitted], atol=1e-4)
    assert "offset from the catalogue by" in (run.results / "report.html").read_text()


@pytest.mark.slow
def test_deblend_gives_the_same_bright_fluxes_and_errors_on_offset_and_resampled_maps(tmp_path):
    catalogues = {}
    for name, options in {"baseline": {}, "resampled": {"resampling": 2}}.items():
        field, true_flux = simulate_field(tmp_path / name, bands=0, density=10, **options)
        catalogues[name] = field.deblend("learned").catalogue[true_flux > 10]
    # Only the WCS changes. The simulator's offset would also move each source onto other noise, which alone scatters
    # the median ratio of these 18 sources by 2 %.
    (sky,) = simulate_field(tmp_path / "offset", bands=0, density=10)[0].maps
    offset_field = Field({"catalogue": {"path": tmp_path / "offset/catalogue.fits"}}, maps=[sky.shift(3, 0)])
    catalogues["offset"] = offset_field.deblend("learned").catalogue[true_flux > 10]
    assert abs(catalogues["offset"].meta["OFFE1"]) == pytest.approx(3, abs=0.5)
    baseline = catalogues.pop("baseline")
    for catalogue in catalogues.values():
        assert np.median(catalogue["F_SPIRE_250"] / baseline["F_SPIRE_250"]) == pytest.approx(1, abs=0.03)
        assert np.median(catalogue["FErr_SPIRE_250"] / baseline["FErr_SPIRE_250"]) == pytest.approx(1, abs=0.15)
