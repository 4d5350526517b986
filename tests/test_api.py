import copy

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from runs import SMALL_GRID

import deconfuse
from deconfuse import Field, InputError, Posterior, make_map, read_map, read_table
from deconfuse.core.tables import to_frame
from deconfuse.simulate import Scenario, config, simulate


def load_map_arrays(entry):
    with fits.open(entry["path"]) as hdus:
        image, error = hdus["image"], hdus["error"]
        return make_map(entry["band"], image.data, error.data, WCS(image.header), image.header["BUNIT"])


def assert_table_equals_file(table, path):
    pd.testing.assert_frame_equal(to_frame(table), to_frame(read_table(path)), check_exact=True, check_dtype=False)


def test_field_reproduces_the_workflow_exactly(finished_run):
    settings, results = finished_run.config, finished_run.results
    field = Field(settings, Table.read(settings["catalogue"]["path"]), [*map(load_map_arrays, settings["maps"])])
    priors = field.predict()
    assert_table_equals_file(priors, results / "priors.fits")
    catalogues = {}
    for prior in ("flat", "gaussian", "learned"):
        deblended = field.deblend(prior, priors[::-1])
        catalogues[prior] = deblended.catalogue
        assert_table_equals_file(deblended.catalogue, results / prior / "catalogue.fits")
        assert_table_equals_file(deblended.unlisted, results / prior / "unlisted.fits")
        assert_table_equals_file(field.refit(deblended.catalogue[::-1]), results / prior / "seds.fits")
        for name, images in (
            ("model", deblended.models),
            ("residual", deblended.residuals),
            ("p_value", deblended.p_values),
        ):
            np.testing.assert_array_equal(images["spire_350"], fits.getdata(results / prior / f"{name}_spire_350.fits"))
        with Posterior(results / prior / "posterior.h5") as stored:
            np.testing.assert_array_equal(deblended.posterior.flux("spire_500"), stored.flux("spire_500"))
    catalogues["blind"] = field.external("blind")
    gamma = field.score(catalogues, Table.read(settings["validation"]["path"]))
    assert_table_equals_file(gamma, results / "validation/gamma.ecsv")


@pytest.fixture(scope="module")
def field_directory(tmp_path_factory):
    field_directory = tmp_path_factory.mktemp("field")
    simulate(Scenario(side=2.5, density=10, maps=["spire_250"])).write(field_directory)
    return field_directory


@pytest.fixture
def field_config(field_directory):
    return config(Scenario(maps=["spire_250"]), field_directory) | {"calibrate": False, "sed": {"grid": SMALL_GRID}}


@pytest.fixture
def arrays(field_directory):
    with fits.open(field_directory / "spire_250.fits", memmap=False) as hdus:
        return hdus["image"].data, hdus["error"].data, WCS(hdus["image"].header)


def test_make_map_equals_read_map_and_keeps_its_arguments(field_directory, arrays):
    image, error, wcs = arrays
    error[3, 4], stored = 0, read_map("spire_250", field_directory / "spire_250.fits")
    image = np.ma.array(image, mask=np.arange(image.size).reshape(image.shape) == 2)
    original, expected = copy.deepcopy((image, error)), stored.image.copy()
    expected[3, 4] = expected[0, 2] = np.nan
    np.testing.assert_array_equal(make_map("spire_250", image, error, wcs, "Jy/beam").image, expected)
    np.testing.assert_equal((image.data, error), (original[0].data, original[1]))

    sky = make_map("spire_250", image.data * u.Jy / u.beam, 2 * u.mJy / u.beam, wcs)
    np.testing.assert_array_equal(sky.image, stored.image)
    assert (sky.error == 2).all()


def test_make_map_refuses_bad_arrays(arrays):
    image, error, wcs = arrays
    with pytest.raises(InputError, match="no unit"):
        make_map("spire_250", image, error, wcs)
    with pytest.raises(InputError, match="shape"):
        make_map("spire_250", image, error[0], wcs, "Jy/beam")
    with pytest.raises(InputError, match=r"the spire_250 map: .*factor of 1000"):
        make_map("spire_250", image, error, wcs, "mJy/beam")


def test_field_needs_no_files_and_keeps_its_table(field_directory, arrays):
    table = Table.read(field_directory / "catalogue.fits")
    original, columns = table.copy(), config(Scenario(), field_directory)["catalogue"]
    del columns["path"]
    settings = {"catalogue": columns, "calibrate": False, "sed": {"grid": SMALL_GRID}}
    field = Field(settings, table, [make_map("spire_250", *arrays, "Jy/beam")])
    catalogue = field.deblend("gaussian").catalogue
    assert np.isfinite(field.score({"mine": catalogue}, Table.read(field_directory / "alma.csv"))["gamma"]).any()
    pd.testing.assert_frame_equal(table.to_pandas(), original.to_pandas())
    with pytest.raises(InputError, match="no row for the source"):
        field.refit(catalogue[1:])
    with pytest.raises(InputError, match="Did you mean 'gaussian'"):
        field.deblend("gausian")
    with pytest.raises(InputError, match="nothing to score"):
        field.score({"mine": catalogue})


def test_deblend_refuses_a_catalogue_outside_the_map(arrays):
    field = Field({}, Table({"id": [1], "ra": [10.0], "dec": [10.0]}), [make_map("spire_250", *arrays, "Jy/beam")])
    with pytest.raises(InputError, match="No source of the catalogue lies on the spire_250 map"):
        field.deblend("flat")


def test_package_loads_every_public_name():
    assert [getattr(deconfuse, name).__name__ for name in deconfuse.__all__] == deconfuse.__all__


def test_make_map_uses_the_errors_unit(arrays):
    assert (make_map("spire_250", arrays[0], 2 * u.mJy / u.beam, arrays[2], "Jy/beam").error == 2).all()


def test_deblend_stores_at_most_the_sampled_draws(field_config):
    field = Field(field_config | {"deblend": {"draws": 20, "retries": 0}})
    assert field.deblend("flat").posterior.flux("spire_250").shape[1:] == (4, 20)


@pytest.mark.parametrize("unit", [u.mJy / u.sr, u.MJy / u.sr, u.uJy / u.arcsec**2])
def test_make_map_converts_surface_brightness_quantities(arrays, unit):
    image, error, wcs = arrays
    to_brightness = u.Jy / (469.35 * u.arcsec**2)
    sky = make_map("spire_250", (image * to_brightness).to(unit), (error * to_brightness).to(unit), wcs)
    np.testing.assert_allclose(sky.image, 1000 * image, rtol=1e-5)


def test_make_map_accepts_a_unit_object_and_quantity_settings(arrays):
    sky = make_map("spire_250", *arrays, u.Jy / u.beam, fwhm=0.3 * u.arcmin)
    assert sky.beam.fwhm == pytest.approx(18)
    np.testing.assert_allclose(sky.image, 1000 * arrays[0], rtol=1e-6)


def test_refit_and_score_request_a_lost_method(field_config):
    field = Field(field_config)
    catalogue = field.deblend("gaussian").catalogue
    converted = Table.from_pandas(catalogue.to_pandas())
    with pytest.raises(InputError, match="no METHOD"):
        field.refit(converted)
    with pytest.raises(InputError, match="no METHOD"):
        field.score({"mine": converted})
    converted.meta["METHOD"] = "gaussian"
    refit = field.refit(converted)
    assert refit.meta["TWICE"]
    np.testing.assert_array_equal(refit["sfr"], field.refit(catalogue)["sfr"])


def test_score_checks_the_scale_of_measurements_in_memory(field_directory, field_config):
    field = Field(field_config | {"validation": {"path": "unused", "unit": "uJy"}})
    with pytest.raises(InputError, match="factor of 1000"):
        field.score({"blind": field.external("blind")}, Table.read(field_directory / "alma.csv"))
