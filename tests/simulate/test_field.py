"""A mock field's files, read back through the input readers."""

import subprocess
import sys

import numpy as np
import pytest
import yaml
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table

from deconfuse.config.schema import MapSettings, parse_settings
from deconfuse.core.bands import BANDS
from deconfuse.core.positions import Positions
from deconfuse.errors import InputError
from deconfuse.io.inputs.catalogue import SourceCatalogue
from deconfuse.io.inputs.maps import read_map
from deconfuse.io.inputs.measurements import read_measurements
from deconfuse.simulate import Scenario, config, simulate

ALL_BANDS_SCENARIO = Scenario(
    side=3, ra=0.01, dec=-70, bands=30, maps=tuple(BANDS), noise=0.05, seed=3, pixel_averaged=False
)


@pytest.fixture(scope="module")
def field_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("field")
    simulate(ALL_BANDS_SCENARIO).write(directory)
    return directory


def test_config_loads_and_describes_written_files(field_directory):
    written_config = yaml.safe_load((field_directory / "config.yaml").read_text())
    assert written_config == config(ALL_BANDS_SCENARIO, field_directory)
    settings = parse_settings(written_config)
    assert "simulated" in settings.name.casefold()
    catalogue, truth = SourceCatalogue(settings.catalogue), Table.read(settings.truth.path)
    assert catalogue.photometry.flux.shape == (truth["listed"].sum(), 30)
    assert np.array_equal(catalogue.ids, truth["id"][truth["listed"]])
    assert np.array_equal(catalogue.positions.dec, truth["dec"][truth["listed"]])
    assert catalogue.read_flux_table(settings.external[0])["spire_500"].notna().any()
    assert len(read_measurements(settings.validation)) >= 10
    is_scored = truth["scored"][truth["listed"]]
    assert truth["scored"].sum() == is_scored.sum() > 100
    assert catalogue.is_galaxy[is_scored].all() and catalogue.redshift["value"][is_scored].notna().all()


def test_config_keeps_relative_paths_and_is_valid_without_maps():
    settings = parse_settings(config(Scenario(maps=()), "mock/a"))
    assert str(settings.catalogue.path) == "mock/a/catalogue.fits"
    assert not settings.external


@pytest.mark.parametrize("index", range(len(BANDS)), ids=list(BANDS))
def test_map_equals_sum_of_true_fluxes_plus_stated_noise(field_directory, index):
    sky_map, truth = (
        read_map(parse_settings(config(ALL_BANDS_SCENARIO, field_directory)).maps[index]),
        Table.read(field_directory / "truth.fits"),
    )
    y, x = np.nonzero(np.isfinite(sky_map.image))
    assert 0.98 < len(x) / sky_map.image.size < 1
    assert abs(np.nanmean(sky_map.image)) < 1e-4
    assert np.nanmax(sky_map.error) > 1.2 * np.nanmin(sky_map.error)
    y, x = y[:: 1 + len(y) // 900], x[:: 1 + len(x) // 900]
    offsets = sky_map.to_sky(x, y).vectors[:, None] - Positions(truth["ra"].data, truth["dec"].data).vectors
    model = 0.5 ** (4 * (offsets**2).sum(axis=2) / BANDS[sky_map.band].fwhm ** 2) @ truth[sky_map.band].data
    residual = sky_map.image[y, x] - model
    assert np.std((residual - residual.mean()) / sky_map.error[y, x]) == pytest.approx(1, abs=3.5 / np.sqrt(2 * len(x)))


def test_map_file_names_its_hdus_image_and_error(field_directory):
    with fits.open(field_directory / "spire_250.fits") as hdus:
        assert [hdu.name for hdu in hdus] == ["PRIMARY", "IMAGE", "ERROR"]
        assert np.nanmin(hdus["image"].data) < 0 < np.nanmin(hdus["error"].data)


def test_simulate_supports_band_added_to_band_table(monkeypatch, tmp_path):
    band = BANDS["pacs_100"]._replace(wavelength=70.0, label="70", filter="herschel_pacs_70", fwhm=5.6)
    monkeypatch.setitem(BANDS, "pacs_blue", band)
    scenario = Scenario(side=2, maps=("pacs_100", "pacs_blue"), cirrus=1)
    field = simulate(scenario)
    field.write(tmp_path)
    known_map, added_map = (read_map(MapSettings(**entry)) for entry in config(scenario, tmp_path)["maps"])
    assert added_map.pixel_size == pytest.approx(5.6 / 3)
    assert np.nanmedian(added_map.error) == pytest.approx(np.nanmedian(known_map.error), rel=0.1)
    assert 0.1 < field.truth["pacs_blue"].sum() / field.truth["pacs_100"].sum() < 1


def test_wings_fill_published_solid_angle_and_appear_in_map(tmp_path):
    scenario = Scenario(side=4, wings=True, maps=("spire_250", "mips_24"), noise=0.3)
    field = simulate(scenario)
    field.write(tmp_path)
    positions = Positions(field.truth["ra"].data, field.truth["dec"].data)
    for map_config in config(scenario, tmp_path)["maps"]:
        assert "psf" not in map_config
        band = map_config["band"]
        true_map, assumed_map = (
            read_map(MapSettings(band=band, path=map_config["path"], psf=tmp_path / f"{band}_psf.fits")),
            read_map(MapSettings(**map_config)),
        )
        assert true_map.beam.solid_angle == pytest.approx(BANDS[band].solid_angle, rel=0.01)
        # A stated `fwhm` includes the pixel's width, and has a peak of 1 where the true beam has less.
        peak = (BANDS[band].fwhm / assumed_map.beam.fwhm) ** 2
        assert peak * assumed_map.beam.solid_angle == pytest.approx(BANDS[band].solid_angle)
        residuals = (
            sky_map.image - sky_map.render_sources(positions, field.truth[band].data)
            for sky_map in (true_map, assumed_map)
        )
        true_beam_scatter, assumed_beam_scatter = (
            np.nanstd((residual - np.nanmean(residual)) / true_map.error) for residual in residuals
        )
        assert true_beam_scatter == pytest.approx(1, abs=0.06)
        assert assumed_beam_scatter > true_beam_scatter + 0.05


def test_simulate_writes_identical_files_for_equal_seeds(field_directory, tmp_path):
    simulate(ALL_BANDS_SCENARIO).write(tmp_path / "same")
    simulate(ALL_BANDS_SCENARIO.model_copy(update={"seed": 4})).write(tmp_path / "other")
    names = {path.name for path in field_directory.iterdir()} - {"config.yaml"}
    assert names == {"catalogue.fits", "truth.fits", "alma.csv", *(f"{band}.fits" for band in BANDS)}
    for name in names:
        original, same_seed, other_seed = (
            (directory / name).read_bytes() for directory in (field_directory, tmp_path / "same", tmp_path / "other")
        )
        assert original == same_seed != other_seed


def test_alma_table_measures_massive_galaxies_with_stated_errors(default_field):
    alma, truth = default_field.alma, default_field.truth[default_field.truth["scored"]]
    rows, separation, _ = SkyCoord(alma["ra"], alma["dec"]).match_to_catalog_sky(SkyCoord(truth["ra"], truth["dec"]))
    targets = truth[rows]
    assert separation.arcsec.max() < 1
    assert len(set(rows)) < len(rows)
    assert np.median(targets["stellar_mass"]) > 2e10
    assert np.mean((alma["wavelength"] == 1250) == (targets["redshift"] > 3)) > 0.99
    assert set(alma["wavelength"]) == {870, 1250}
    true_flux = np.where(alma["wavelength"] == 870, targets["alma_870"], targets["alma_1250"])
    assert np.percentile(abs(alma["flux"] - true_flux) / alma["error"], 68) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"side": 1e6}, "side"),
        ({"side": 1000}, "80,000,000 sources"),
        ({"side": 2, "density": 0.2}, "1 sources"),
        ({"side": 1000, "density": 1, "maps": ["pacs_100"]}, "pixels"),
        ({"maps": ["spire250"]}, "Did you mean 'spire_250'"),
        ({"maps": ["spire_250"] * 2}, "twice"),
        ({"noise": float("nan")}, "noise"),
        ({"offset": (1,)}, "offset"),
        ({"offset": (0, 99)}, "offset"),
        ({"resampling": 0.5}, "resampling"),
        ({"side": 600, "density": 1, "resampling": 4}, "pixels"),
        ({"sides": 3}, "sides"),
    ],
)
def test_scenario_rejects_invalid_options(options, message):
    with pytest.raises(InputError, match=message):
        Scenario(**options)


def test_write_names_directory_that_cannot_be_created(default_field, tmp_path):
    (tmp_path / "existing_file").touch()
    with pytest.raises(InputError, match="existing_file"):
        default_field.write(tmp_path / "existing_file")


def test_config_does_not_import_numpy():
    code = "import sys, deconfuse.simulate as s; s.config(s.Scenario(), 'a'); sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_simulate_rejects_field_without_scored_galaxy():
    with pytest.raises(InputError, match="no listed galaxy"):
        simulate(Scenario(side=2, density=2.5))
