import astropy.units as u
import numpy as np
import pytest
from astropy.cosmology import WMAP7
from astropy.table import QTable, Table
from hypothesis import given
from hypothesis import strategies as st

from deconfuse.config.schema import CatalogueSettings, ExternalSettings, FluxTableSettings
from deconfuse.errors import InputError
from deconfuse.io.inputs.catalogue import SourceCatalogue

K = {"filter": "vista_vircam_Ks", "flux": "k", "error": "dk"}
IRAC = {"filter": "spitzer_irac_ch1", "flux": "i", "error": "di"}
NAN = np.nan


def build_catalogue(columns, **keys):
    return SourceCatalogue(CatalogueSettings(path="unused", **keys), Table(columns))


def read_band(columns, unit="mJy", **keys):
    photometry = build_catalogue(columns, bands=[K | keys], unit=unit).photometry
    return photometry.flux[:, 0], photometry.error[:, 0], photometry.is_limit[:, 0]


def simulate_galaxies(count=200):
    """Return columns in µJy, with absolute magnitudes around -21."""
    rng = np.random.default_rng(0)
    z = rng.uniform(0.2, 2, count)
    flux = 10 ** (0.4 * (23.9 - rng.normal(-21, 1.5, count) - WMAP7.distmod(z).value)) * (1 + z)
    return {"id": np.arange(count), "z": z, "k": flux, "dk": flux / 20, "i": flux.copy(), "di": flux / 20}


def test_photometry_uses_column_units_unless_overridden():
    table = Table({"k": [2.0], "dk": [100.0]}, units={"k": "mJy", "dk": "uJy"})
    np.testing.assert_allclose(read_band(table, unit=None)[:2], [[2], [0.1]])
    np.testing.assert_allclose(read_band(table, unit="Jy")[:2], [[2e3], [1e5]])
    with pytest.raises(InputError, match="no unit"):
        read_band({"k": [2.0], "dk": [0.1]}, unit=None)


def test_photometry_converts_ab_magnitudes():
    flux, error, _ = read_band({"k": [23.9, 16.4, 99, -1, 24], "dk": [0.1, 0.01, 25, 0.1, 99]}, "ABmag")
    np.testing.assert_allclose(flux, [1e-3, 1, NAN, NAN, NAN], rtol=1e-6)
    np.testing.assert_allclose(error, [0.921e-4, 0.00921, NAN, NAN, NAN], rtol=1e-3)


def test_photometry_separates_missing_values_from_similar_measurements():
    missing_values = [(-99, 1e10), (-99.9, 1), (-0.0999, -0.0999), (0, 5.9e9), (1, 0), (1, -99), (NAN, 1), (np.inf, 1)]
    measured = [(-0.3, 0.2), (1.9e-5, 2), (0, 1)]
    values, errors = np.array(missing_values + measured, "f4").T
    flux, error, is_limit = read_band({"k": values, "dk": errors})
    assert np.isnan([flux[: len(missing_values)], error[: len(missing_values)]]).all()
    np.testing.assert_allclose(np.c_[flux, error][len(missing_values) :], measured, rtol=1e-6)
    assert not is_limit.any()


def test_photometry_refuses_undeclared_sentinel():
    columns = {"k": [-9.0, -9, -9, 2], "dk": [0.1] * 4}
    with pytest.raises(InputError, match=r"'k' has -9 in 3 rows.*catalogue\.missing"):
        read_band(columns)
    assert np.isnan(build_catalogue(columns, bands=[K], unit="mJy", missing=-9).photometry.flux).sum() == 3


def test_photometry_has_upper_limits_only_where_declared():
    columns = {"k": [3.0, 3, -99], "dk": [-1.0, 0.5, -99], "limit": [1, 0, 1]}
    np.testing.assert_array_equal(read_band(columns), [[NAN, 3, NAN], [NAN, 0.5, NAN], [0, 0, 0]])
    for declared in "negative_error", "limit":
        np.testing.assert_array_equal(read_band(columns, upper_limit=declared), [[3, 3, NAN], [1, 0.5, NAN], [1, 0, 0]])


def test_redshift_takes_first_valid_column():
    columns = {
        "spec": np.array([0.5, -1, 0, -99, NAN, 9.99, 99], "f4"),
        "phot": [2, 1, 1, 1, 1, 1, -99.9],
        "low": [0.8] * 7,
        "high": [1.4] * 7,
    }
    actual = build_catalogue(columns, redshift=["spec", {"column": "phot", "lower": "low", "upper": "high"}]).redshift
    np.testing.assert_allclose(actual["value"], [0.5, 1, 1, 1, 1, 1, NAN])
    np.testing.assert_allclose(actual["error"], [0, *[0.3] * 5, NAN])


def test_is_galaxy_reads_booleans_and_classes():
    columns = {"type": [0, 1, 2], "word": ["Galaxy", "star", "AGN"], "truth": ["T", "no", ""]}
    assert build_catalogue(columns, is_galaxy="truth").is_galaxy.tolist() == [True, False, False]
    assert build_catalogue(columns, is_galaxy="type", galaxy_values=[0, 2]).is_galaxy.tolist() == [True, False, True]
    assert build_catalogue(columns, is_galaxy="word", galaxy_values="galaxy").is_galaxy.tolist() == [True, False, False]
    with pytest.raises(InputError, match="galaxy_values"):
        len(build_catalogue(columns, is_galaxy="type").is_galaxy)


def test_photometry_reports_all_invalid_bands_together():
    with pytest.raises(InputError, match=r"Did you mean 'vista_vircam_Ks'.*\n.*no column 'ii'"):
        len(
            build_catalogue(
                simulate_galaxies(), unit="uJy", bands=[K | {"filter": "vista_vircam_K"}, IRAC | {"flux": "ii"}]
            ).photometry
        )


@pytest.mark.parametrize(
    ("k", "irac", "message"),
    [
        ("nJy", "nJy", "too faint"),
        ("mJy", "mJy", "too bright"),
        ("uJy", "mJy", "'i' is typically 1e"),
        ("uJy", "nJy", "typically 0.001"),
    ],
)
def test_photometry_refuses_scale_error_of_1000(k, irac, message):
    keys = {"redshift": "z", "bands": [K | {"unit": k}, IRAC | {"unit": irac}]}
    with pytest.raises(InputError, match=message):
        len(build_catalogue(simulate_galaxies(), **keys).photometry)
    assert len(build_catalogue(simulate_galaxies(), check_scale=False, **keys).photometry) == 200


def test_photometry_checks_unit_of_far_infrared_band():
    columns = simulate_galaxies()
    columns |= {"f": columns["k"] * 0.3, "df": columns["k"] * 0.01}
    spire = {"filter": "herschel_spire_250", "flux": "f", "error": "df"}
    assert len(build_catalogue(columns, redshift="z", unit="uJy", bands=[K, spire | {"unit": "mJy"}]).photometry) == 200
    with pytest.raises(InputError, match="'f' is typically"):
        len(build_catalogue(columns, redshift="z", unit="uJy", bands=[K, spire]).photometry)


def test_scale_check_ignores_stars():
    columns = simulate_galaxies() | {"galaxy": np.arange(200) >= 50}
    columns["k"][:50] *= 1e4
    assert len(build_catalogue(columns, redshift="z", unit="uJy", bands=[K], is_galaxy="galaxy").photometry) == 200


def write_external_table(directory, columns, unit="mJy"):
    Table(columns).write(directory / "other.csv")
    return ExternalSettings(
        name="other", path=directory / "other.csv", unit=unit, bands=[{"band": "spire_250", "flux": "f", "error": "df"}]
    )


@given(st.permutations(range(6)))
def test_read_flux_table_joins_by_identifier(tmp_path_factory, order):
    rows = np.array(order[:4])
    settings = write_external_table(tmp_path_factory.mktemp("join"), {"id": rows, "f": rows + 10.0, "df": np.ones(4)})
    actual = build_catalogue({"id": list("012345")}).read_flux_table(settings)["spire_250"]
    np.testing.assert_array_equal(actual, [row + 10 if row in rows else NAN for row in range(6)])


def test_read_flux_table_refuses_wrong_scale_and_unmatched_identifiers(tmp_path):
    settings = write_external_table(
        tmp_path, {"id": range(200), "f": np.linspace(1, 30, 200), "df": np.ones(200)}, "uJy"
    )
    with pytest.raises(InputError, match="factor of 1000"):
        build_catalogue(simulate_galaxies()).read_flux_table(settings)
    with pytest.raises(InputError, match="none of the catalogue's identifiers"):
        build_catalogue({"id": ["a"]}, check_scale=False).read_flux_table(settings)


def test_upper_limit_in_magnitudes_needs_no_error():
    flux, error, is_limit = read_band({"k": [23.9], "dk": [99.0], "limit": [True]}, "ABmag", upper_limit="limit")
    assert (flux[0], error[0], is_limit[0]) == (pytest.approx(1e-3), pytest.approx(1e-3 / 3), True)


def test_is_galaxy_refuses_classes_without_match():
    with pytest.raises(InputError, match="holds G, S"):
        _ = build_catalogue({"type": ["G", "S"]}, is_galaxy="type", galaxy_values=["galaxy"]).is_galaxy


def test_radius_converts_column_unit():
    assert build_catalogue(Table({"r": [0.5]}, units={"r": "arcmin"}), radius="r").radius == pytest.approx([30])
    with pytest.raises(InputError, match="must be an angle"):
        _ = build_catalogue(Table({"r": [0.5]}, units={"r": "pix"}), radius="r").radius


def test_photometry_reads_quantity_columns():
    table = QTable({"k": [23.9] * u.ABmag, "dk": [100] * u.mmag})
    np.testing.assert_allclose(read_band(table, unit=None)[:2], [[1e-3], [0.921e-4]], rtol=1e-3)
    table = QTable({"k": [1] * u.nmgy, "dk": [1e-30] * u.Unit("erg / (s cm2 Hz)")})
    np.testing.assert_allclose(read_band(table, unit=None)[:2], [[3.631e-3], [1e-4]], rtol=1e-4)


def test_photometry_refuses_magnitudes_with_flux_errors():
    with pytest.raises(InputError, match="'k' is in magnitudes, but 'dk' is in uJy"):
        read_band(QTable({"k": [23.9] * u.ABmag, "dk": [0.1] * u.uJy}), unit=None)


@pytest.mark.parametrize("count", [8, 200])
@pytest.mark.parametrize("unit", ["uJy", "nJy", "mJy"])
def test_photometry_refuses_magnitudes_declared_as_fluxes(count, unit):
    columns = simulate_galaxies(count)
    columns["i"], columns["di"] = 23.9 - 2.5 * np.log10(columns["k"]), 0.01 / columns["k"]
    with pytest.raises(InputError, match=r"'i' lie between 10 and 33.*ABmag"):
        len(build_catalogue(columns, redshift="z", unit="uJy", bands=[K, IRAC | {"unit": unit}]).photometry)
    catalogue = build_catalogue(columns, redshift="z", unit="uJy", bands=[K, IRAC | {"unit": "ABmag"}])
    np.testing.assert_allclose(catalogue.photometry.flux[:, 1], columns["k"] / 1e3, rtol=1e-6)


def test_photometry_refuses_magnitudes_with_constant_errors():
    with pytest.raises(InputError, match="like magnitudes"):
        read_band({"k": np.linspace(20, 25, 30), "dk": np.full(30, 0.1)}, "uJy")
    with pytest.raises(InputError, match="like magnitudes"):
        read_band(Table({"k": [22.0], "dk": [0.1]}, units={"k": "mag"}), "uJy")


def test_photometry_accepts_few_fluxes_in_range_of_magnitudes():
    flux = np.linspace(15, 30, 10)
    np.testing.assert_allclose(read_band({"k": flux, "dk": flux / 40}, "uJy")[0], flux / 1e3, rtol=1e-6)


def build_prior_catalogue(means, widths):
    """Return a catalogue that holds its own priors, and the settings of their table."""
    columns = {"id": ["a", "b"], "ra": [150.0] * 2, "dec": [2.0] * 2, "mean": means, "width": widths}
    bands = [{"band": "spire_350", "flux": "mean", "error": "width"}]
    return build_catalogue(columns), FluxTableSettings(unit="mJy", bands=bands)


@pytest.mark.parametrize(("width", "text"), [(0, "0.0"), (NAN, "blank or NaN"), (-3, "-3.0"), (np.inf, "inf")])
def test_read_flux_table_refuses_invalid_prior_width(width, text):
    catalogue, settings = build_prior_catalogue([5.0, 5], [1.0, width])
    with pytest.raises(InputError, match=rf"invalid spire_350 width .*: b \({text}\)"):
        catalogue.read_flux_table(settings)


def test_read_flux_table_keeps_broad_prior_and_names_missing_mean():
    catalogue, settings = build_prior_catalogue([5, NAN], [1e7, NAN])
    np.testing.assert_array_equal(catalogue.read_flux_table(settings), [[5, 1e7], [NAN, NAN]])
    assert catalogue.notes == [
        "the table: values are treated as missing because the prior mean is blank or a sentinel: 1 in mean."
    ]


def test_notes_count_unused_values_by_reason():
    columns = {"ra": [150, NAN, 150, 150], "dec": [2] * 4, "z": [1, 1, -1, 1], "ebv": [0, 0, 0, NAN]}
    columns |= {"k": [-99, 1, 1, 1], "dk": [1, 0, 1, 1], "bad": [1, 0, 1, 0], "i": [1] * 4, "di": [1, 0, -1, 1e10]}
    catalogue = build_catalogue(columns, redshift="z", unit="uJy", bands=[K | {"reject": "bad", "ebv": "ebv"}, IRAC])
    notes = {
        note.removeprefix("the table: ").removeprefix("values are treated as missing ") for note in catalogue.notes
    }
    assert notes == {
        "it has no column `id`, so its row numbers, from 1, are the identifiers.",
        "1 sources have no position and are not de-blended, the first in row 2.",
        "1 sources are not corrected for extinction: ebv is missing or negative.",
        "1 redshifts in z are not used because they are blank, a sentinel or not positive.",
        "because the flux is blank or a sentinel: 1 in k.",
        "because the error is zero or negative: 1 in k; 2 in i.",
        "because the band's `reject` column excludes them: 1 in k.",
        "because the error is blank or a sentinel: 1 in i.",
    }
