import re
import subprocess
import sys

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from deconfuse.config.schema import DEFAULT_SENTINELS, CatalogueSettings
from deconfuse.core.filters import load_filter
from deconfuse.errors import InputError
from deconfuse.io.inputs.catalogue import SourceCatalogue
from deconfuse.io.inputs.presets import PRESETS
from deconfuse.io.inputs.tables import UserTable

NAN = np.nan
# A_V = 3.1 E(B−V), here for E(B−V) = 0.02.
DEREDDENED_V = 10 ** (0.4 * 3.1 * 0.02)


def build_catalogue(preset, columns, **keys):
    """Return a catalogue of three rows. A scalar fills its whole column."""
    table = Table({name: np.broadcast_to(values, 3) for name, values in columns.items()})
    return SourceCatalogue(CatalogueSettings(path="unused", preset=preset, **keys), table)


def get_microjanskys(catalogue, name):
    photometry = catalogue.photometry
    column = [curve.name for curve in photometry.filters].index(name)
    return 1e3 * np.array([photometry.flux[:, column], photometry.error[:, column]])


COSMOS2015 = {
    "NUMBER": [7, 8, 9],
    "ALPHA_J2000": 150.1,
    "DELTA_J2000": 2.2,
    "PHOTOZ": np.array([0.5, -99.9, 0], "f4"),
    "ZPDF": [0.5, 1.5, -99],
    "TYPE": [0, 0, 1],
    "EBV": 0.02,
    "OFFSET": -2.5 * np.log10(2),
    "V_FLUX_APER3": np.array([10, -1, -99.9], "f4"),
    "V_FLUXERR_APER3": 1.0,
    "V_FLUX_APER2": 5.0,
    "SPLASH_1_FLUX": 30.0,
    "SPLASH_1_FLUX_ERR": 3.0,
    "NB711_FLUX_APER3": 1.0,
    "FLUX_24": 100.0,
}
COSMOS2020 = {
    "ID": [7, 8, 9],
    "ALPHA_J2000": 150.1,
    "DELTA_J2000": 2.2,
    "lp_zBEST": [0.5, 99, NAN],
    "lp_zPDF": [0.6, 1.5, NAN],
    "lp_type": [0, 2, 1],
    "EBV_MW": 0.02,
    "IRAC_CH1_FLUX": 30.0,
    "IRAC_CH1_FLUXERR": 3.0,
}


@pytest.mark.parametrize("preset", PRESETS)
def test_preset_filters_exist_and_are_unique(preset):
    names = [band["filter"] for band in PRESETS[preset].build_keys(UserTable(Table({"id": [1]})))["bands"]]
    assert len({load_filter(name).name for name in names}) == len(names) > 25


@pytest.mark.parametrize(
    "renamed", [{}, {"NUMBER": "id", "ALPHA_J2000": "ra", "DELTA_J2000": "dec", "OFFSET": "off_set"}]
)
def test_cosmos2015_preset_corrects_aperture_fluxes(renamed):
    columns = {renamed.get(name, name.lower()) if renamed else name: values for name, values in COSMOS2015.items()}
    catalogue = build_catalogue("cosmos2015", columns)
    assert (catalogue.ids.tolist(), catalogue.positions.ra[0]) == ([7, 8, 9], 150.1)
    assert catalogue.is_galaxy.tolist() == [True, True, False]
    np.testing.assert_array_equal(catalogue.photometry.redshift, [0.5, 1.5, NAN])
    assert len(catalogue.photometry.filters) == 2
    expected = 2 * DEREDDENED_V * np.array([[10, -1, NAN], [1, 1, NAN]])
    np.testing.assert_allclose(get_microjanskys(catalogue, "subaru_suprimecam_V"), expected, rtol=2e-3)
    np.testing.assert_allclose(get_microjanskys(catalogue, "spitzer_irac_ch1")[:, 0], [30, 3], rtol=1e-6)


def test_explicit_bands_are_not_corrected_again():
    bands = [{"filter": "subaru_suprimecam_V", "flux": "total", "error": "error"}]
    catalogue = build_catalogue("cosmos2015", COSMOS2015 | {"total": 4.0, "error": 1.0}, bands=bands, unit="mJy")
    assert catalogue.photometry.flux.tolist() == [[4]] * 3


def test_preset_classes_apply_only_to_preset_column():
    columns = COSMOS2015 | {"mine": [0, 1, 1]}
    assert build_catalogue("cosmos2015", columns, is_galaxy="type").is_galaxy.tolist() == [True, True, False]
    assert build_catalogue("cosmos2015", columns, is_galaxy="mine").is_galaxy.tolist() == [False, True, True]


def test_cosmos2020_classic_preset_corrects_apertures_and_zero_points():
    columns = {"SC_V_FLUX_APER2": 10.0, "SC_V_FLUXERR_APER2": 1.0, "total_off2": -2.5, "total_off3": -1.0}
    catalogue = build_catalogue("cosmos2020_classic", COSMOS2020 | columns)
    np.testing.assert_array_equal(catalogue.photometry.redshift, [0.5, 1.5, NAN])
    expected = DEREDDENED_V * np.array([100, 10]) * 10 ** (-0.4 * 0.123)
    np.testing.assert_allclose(get_microjanskys(catalogue, "subaru_suprimecam_V")[:, 0], expected, rtol=2e-3)
    np.testing.assert_allclose(
        get_microjanskys(catalogue, "spitzer_irac_ch1")[:, 0], [32.503, 3.2503], rtol=1e-4
    )  # -0.087 mag


def test_cosmos2020_farmer_preset_rejects_invalid_fluxes():
    columns = {"UVISTA_Ks_FLUX": [10, 10, -99], "UVISTA_Ks_FLUXERR": 1.0, "UVISTA_Ks_VALID": [True, False, True]}
    flux = get_microjanskys(build_catalogue("cosmos2020_farmer", COSMOS2020 | columns), "vista_vircam_Ks")[0]
    np.testing.assert_allclose(flux, [10 * 10 ** (0.4 * 0.36 * 0.02), NAN, NAN], rtol=1e-3)


def test_help_preset_applies_flags_and_zero_sentinel():
    columns = {
        "help_id": ["HELP_J100012.973+013237.564", "HELP_J2", "HELP_J1"],
        "zspec": [0.5, NAN, NAN],
        "redshift": [0.6, 1.5, NAN],
        "flag_gaia": [0, NAN, 3],
        "ebv": [0, 0.02, 0.02],
        "f_vista_ks": [10, 0, 10],
        "ferr_vista_ks": 1.0,
        "flag_vista_ks": [False, False, True],
        "f_ap_vista_ks": 5.0,
        "f_spire_250": 2e4,
    }
    catalogue = build_catalogue("help", columns)
    assert catalogue.ids.tolist() == columns["help_id"]
    assert catalogue.is_galaxy.tolist() == [True, True, False]
    np.testing.assert_array_equal(catalogue.photometry.redshift, [0.5, 1.5, NAN])
    np.testing.assert_allclose(catalogue.photometry.flux, [[0.01], [NAN], [NAN]])


HELP = {"help_id": list("abc"), "ra": 150.0, "dec": 2.0, "zspec": 0.5, "redshift": 0.6, "ebv": 0.0}
HELP |= {"f_acs_f814w": [10, 0, 10], "ferr_acs_f814w": 1.0}


def test_help_preset_skips_doubtful_spectroscopic_redshifts():
    catalogue = build_catalogue("help", HELP | {"zspec_qual": [1, 2, 3]})
    assert catalogue.redshift["value"].tolist() == [0.6, 0.6, 0.5]
    assert "the table: 2 redshifts in zspec are not used because zspec_qual is below 3." in catalogue.notes


def test_preset_notes_name_absent_and_unsupported_bands():
    notes = "\n".join(
        build_catalogue("help", HELP | {"f_omegacam_g": 1.0, "f_ap_wfc_g": 1.0, "f_spire_250": 1.0}).notes
    )
    assert re.search(r"lacks these columns of the help preset's `bands`: f_galex_fuv, .*f_irac_i4\.", notes)
    assert "has no filter curve for them: f_omegacam_g. " in notes
    assert "lacks the column flag_gaia, so every source is fitted as a galaxy" in notes
    assert "f_acs_f814w, f_acs_f850lp" not in notes


def test_explicit_default_value_overrides_preset_after_json_round_trip():
    settings = CatalogueSettings(path="unused", preset="help", missing=DEFAULT_SENTINELS)
    settings = CatalogueSettings.model_validate_json(settings.model_dump_json(exclude_unset=True))
    table = Table({name: np.broadcast_to(values, 3) for name, values in HELP.items()})
    np.testing.assert_allclose(SourceCatalogue(settings, table).photometry.flux[:, 0], [0.01, 0, 0.01])
    assert settings.model_dump() != CatalogueSettings(path="unused", preset="help").model_dump()  # as in a job's key


def test_explicit_empty_bands_override_preset():
    settings = build_catalogue("help", HELP, bands=[]).settings
    assert (settings.bands, settings.has_photometry) == ([], False)


@pytest.mark.parametrize("preset", ["cosmos2020_classic", "cosmos2020_farmer"])
def test_cosmos2020_preset_takes_splash_only_for_absent_irac_channels(preset):
    splash = {f"SPLASH_CH{channel}_{kind}": 7.0 for channel in "134" for kind in ("FLUX", "FLUXERR")}
    catalogue = build_catalogue(preset, COSMOS2020 | splash)
    assert [band.flux for band in catalogue.settings.bands] == ["IRAC_CH1_FLUX", "SPLASH_CH3_FLUX", "SPLASH_CH4_FLUX"]
    np.testing.assert_allclose(get_microjanskys(catalogue, "spitzer_irac_ch4"), 7, rtol=1e-6)


def test_cosmos2020_farmer_preset_has_its_own_zero_points():
    flux = get_microjanskys(build_catalogue("cosmos2020_farmer", COSMOS2020), "spitzer_irac_ch1")[0]
    np.testing.assert_allclose(flux, 30 * 10 ** (0.4 * 0.212), rtol=1e-6)


def test_preset_of_other_survey_is_refused():
    with pytest.raises(InputError, match="none of the help preset's columns"):
        build_catalogue("help", COSMOS2015)


READ_ALL = """
import re, sys, time
from deconfuse.config.schema import CatalogueSettings
from deconfuse.io.inputs.catalogue import SourceCatalogue
start = time.process_time()
catalogue = SourceCatalogue(CatalogueSettings(path=sys.argv[1], preset="cosmos2015"))
assert len(catalogue.ids) == len(catalogue.positions) == 1_200_000 and catalogue.photometry.flux.shape[1] == 30
print(time.process_time() - start, int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1e6)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory from /proc")
def test_catalogue_of_cosmos2015_size_is_read_in_bounded_memory(tmp_path):
    block_length, block_count = 12_000, 100  # a whole number of FITS records
    flux = np.random.default_rng(0).lognormal(0, 1, block_length)
    columns = {"NUMBER": 0, "RA": 150.1, "DEC": 2.2, "PHOTOZ": 1.0, "EBV": 0.02, "OFFSET": -0.1}
    for band in PRESETS["cosmos2015"].build_keys(UserTable(Table({"id": [1]})))["bands"][1:]:
        columns |= {band["flux"]: flux, band["error"]: 0.05}
    rows = Table({name: np.broadcast_to(values, block_length) for name, values in columns.items()}).as_array()
    header = fits.BinTableHDU(rows).header
    header["NAXIS2"] = block_length * block_count
    rows = rows.astype(rows.dtype.newbyteorder(">"))
    with (path := tmp_path / "large.fits").open("wb") as file:
        file.write((fits.PrimaryHDU().header.tostring() + header.tostring()).encode())
        for start in range(0, block_length * block_count, block_length):
            rows["NUMBER"] = start + np.arange(block_length)
            file.write(rows.tobytes())
    output = subprocess.check_output([sys.executable, "-c", READ_ALL, path])
    path.unlink()
    seconds, gigabytes = map(float, output.split())
    print(f"{seconds:.1f} s, {gigabytes:.2f} GB")
    assert gigabytes < 1.2
