from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from deconfuse.config.loader import PLACEHOLDER, find_placeholders, read_config
from deconfuse.simulate.survey import CAMERAS


def generate_config(deconfuse, names, *arguments, unit=None):
    Table({name: np.arange(1.0, 4) for name in names}, units=dict.fromkeys(names, unit)).write("t.fits")
    deconfuse("init", "t.fits", *arguments)
    return read_config(["config.yaml"])


def test_init_fills_in_only_what_files_determine(mock, deconfuse):
    output = deconfuse("init", "mock/catalogue.fits", "mock/spire_250.fits", "--validation", "mock/alma.csv")
    config, expected = read_config(["config.yaml"]), read_config(["mock/config.yaml"])
    bands = config["catalogue"]["bands"]
    assert [band["flux"] for band in bands if band["filter"] == PLACEHOLDER] == [*"ubvrizyjh", "ks"]
    assert "catalogue.bands[1].filter" in output
    with pytest.raises(SystemExit, match=r"FILL_IN at catalogue.bands\[1\].filter"):
        deconfuse("check", "config.yaml")

    text = Path("config.yaml").read_text()
    for name, camera in CAMERAS[15].items():
        text = text.replace(f"{PLACEHOLDER}, flux: {name},", f"{camera.filter}, flux: {name},")
    Path("config.yaml").write_text(text)
    assert read_config(["config.yaml"])["catalogue"]["bands"] == expected["catalogue"]["bands"]
    assert config["priors"] == ["flat", "gaussian", "learned"]
    assert "priors" not in expected
    assert deconfuse("check", "config.yaml").splitlines()[:4] == deconfuse("check", "mock/config.yaml").splitlines()[:4]
    with pytest.raises(SystemExit, match="exists"):
        deconfuse("init", "mock/catalogue.fits")
    assert Path("config.yaml").read_text() == text


def test_init_marks_band_unit_and_error_of_bare_image(mock, deconfuse):
    image, header = fits.getdata("mock/spire_250.fits", "image", header=True)
    del header["BUNIT"]
    fits.writeto(name := "it's: #1 {é} s250.fits", image, header)
    config = generate_config(deconfuse, ["ID", "RAJ2000", "DEJ2000"], name)
    assert config["catalogue"] == {"path": "t.fits", "id": "ID", "ra": "RAJ2000", "dec": "DEJ2000"}
    assert config["maps"] == [{"path": name, "band": PLACEHOLDER, "unit": PLACEHOLDER, "error": PLACEHOLDER}]


def test_init_prefers_header_band_to_file_name(mock, deconfuse):
    fits.setval("mock/spire_250.fits", "DETECTOR", value="PLW")
    assert generate_config(deconfuse, ["id", "ra", "dec"], "mock/spire_250.fits")["maps"][0]["band"] == "spire_500"


def test_init_marks_ambiguous_columns(deconfuse):
    names = ["id", "NUMBER", "ra", "dec", "z", "FCH1", "DFCH1", "nuv_mag", "nuv_mag_err", "f_nuv", "ferr_nuv"]
    config = generate_config(deconfuse, [*names, "F250", "DF250", "mass", "mass_err"])
    placeholder_keys = ["id", "redshift", "unit", "bands[1].filter", "bands[2].filter"]
    assert list(find_placeholders(config["catalogue"])) == placeholder_keys
    assert [band["flux"] for band in config["catalogue"]["bands"]] == ["FCH1", "nuv_mag", "f_nuv"]
    assert "#       - {band: spire_250, flux: F250, error: DF250}" in Path("config.yaml").read_text()


def test_init_asks_for_magnitude_system(deconfuse):
    config = generate_config(deconfuse, ["id", "ra", "dec", "zphot", "irac1", "irac1_err"], unit="mag")
    assert list(find_placeholders(config)) == ["catalogue.unit"]


@pytest.mark.parametrize(
    ("preset", "names", "pattern", "bands"),
    [
        ("cosmos2015", "NUMBER PHOTOZ", "{}_FLUX_APER3", "u B V r ip"),
        ("cosmos2020_classic", "ID lp_zBEST", "HSC_{}_FLUX_APER2", "g r i z y"),
        ("cosmos2020_farmer", "ID lp_zBEST", "HSC_{}_FLUX", "g r i z y"),
        ("help", "help_id redshift", "f_suprime_{}", "g r i z y"),
        (None, "id redshift", "f_suprime_{}", "g r i z y"),
    ],
)
def test_init_detects_preset_from_columns(deconfuse, preset, names, pattern, bands):
    config = generate_config(deconfuse, [*names.split(), *map(pattern.format, bands.split())])
    assert config["catalogue"].get("preset") == preset


def test_init_names_every_unreadable_file_and_writes_nothing(deconfuse):
    Path("cut.fits").write_bytes(b"SIMPLE  =")
    with pytest.raises(SystemExit, match=r"(?s)absent\.csv.*cut\.fits"):
        deconfuse("init", "absent.csv", "cut.fits")
    assert not Path("config.yaml").exists()


def test_init_names_unwritable_output(deconfuse):
    Path("t.csv").write_text("id,ra,dec\n1,150.1,2.2\n")
    with pytest.raises(SystemExit, match=r"Cannot write absent/config\.yaml"):
        deconfuse("init", "t.csv", "--output", "absent/config.yaml")
