import numpy as np
import pytest
from astropy.table import Table

from deconfuse.config.schema import parse_settings
from deconfuse.errors import InputError
from deconfuse.io.inputs.source_lists import CombinedCatalogue
from deconfuse.io.inputs.truth import read_truth

ARCSEC = 1 / 3600


@pytest.fixture
def combine(tmp_path):
    """Return a function that writes a catalogue and extra lists, each as (columns, keys), and reads them."""

    def write_table(name, columns, keys):
        row_count = len(columns["dec"])
        Table({"ra": np.full(row_count, 150.0), **columns}).write(tmp_path / f"{name}.ecsv")
        return {"path": tmp_path / f"{name}.ecsv", **keys}

    def read_tables(main, truth=None, **lists):
        config = {
            "catalogue": write_table("main", *main),
            "extra_sources": [{"name": name, **write_table(name, *entry)} for name, entry in lists.items()],
            "maps": [{"band": "spire_250", "path": "unused"}],
            "truth": truth,
        }
        settings = parse_settings(config)
        return CombinedCatalogue(settings), settings

    return read_tables


def test_features_keep_negative_values_and_mark_missing_ones(combine):
    columns = {"dec": [1, 2, 3], "flux": [-2, -99, 1e45], "flag": [True, False, True], "answer": ["no", "", "yes"]}
    catalogue, _ = combine((columns, {"features": ["flux", "flag", "answer"], "missing": [-99, 0]}))
    np.testing.assert_array_equal(catalogue.features.T, [[-2, np.nan, 1e45], [1, 0, 1], [0, np.nan, 1]])
    assert catalogue.memberships.empty


def test_features_refuse_text_column_by_name(combine):
    catalogue, _ = combine(({"dec": [1], "type": ["spiral"]}, {"features": "type"}))
    with pytest.raises(InputError, match=r"column 'type' has 'spiral'.*numbers or booleans"):
        _ = catalogue.features


def test_combined_catalogue_merges_coincident_rows_and_appends_the_others(combine):
    radio = {"id": [11, 12, 13, 14], "dec": [2 + 0.9 * ARCSEC, 2 + 0.2 * ARCSEC, 1 + 1.1 * ARCSEC, np.nan]}
    catalogue, _ = combine(
        ({"id": [1, 2], "dec": [1, 2]}, {}),
        radio=(radio | {"flux": [5, 6, 7, 8]}, {"features": "flux"}),
        alma=({"id": [21, 22], "dec": [1 + 3 * ARCSEC, 5], "z": [1, 3]}, {"match_radius": 2, "redshift": "z"}),
    )
    assert catalogue.ids.tolist() == [1, 2, 13, 14, 22]
    assert catalogue.list_indices.tolist() == [0, 0, 1, 1, 2]
    assert catalogue.memberships.to_dict("list") == {
        "source_list": ["catalogue", "catalogue", "radio", "radio", "alma"],
        "id_radio": ["", "12", "13", "14", ""],
        "id_alma": ["", "", "21", "", "22"],
    }
    assert catalogue.features.fillna(-1).to_dict("list") == {
        "radio.flux": [-1, 6, 7, 8, -1],
        "in_radio": [0, 1, 1, 1, 0],
        "in_alma": [0, 0, 1, 0, 1],
    }
    np.testing.assert_array_equal(catalogue.photometry.redshift, [np.nan] * 4 + [3])
    assert any("2 rows lie within 1″ of 1 earlier sources" in note for note in catalogue.notes)


@pytest.mark.parametrize(
    ("main_ids", "list_ids", "expected"),
    [
        ([5, 9], [1, 2], [5, 9, 1, 2]),
        ([5, 9], [1, 5], [5, 9, 10, 11]),
        ([5, 9], None, [5, 9, 10, 11]),
        ([5, 9], ["a", "b"], ["5", "9", "a", "b"]),
        (["a", "b"], ["a", "c"], ["a", "b", "radio_a", "radio_c"]),
        (["a", "radio_1"], None, ["a", "radio_1", "radio_radio_1", "radio_radio_2"]),
    ],
)
def test_ids_change_only_if_absent_or_colliding(combine, main_ids, list_ids, expected):
    list_columns = {"dec": [3, 4]} | ({"id": list_ids} if list_ids else {})
    catalogue, _ = combine(({"id": main_ids, "dec": [1, 2]}, {}), radio=(list_columns, {}))
    assert catalogue.ids.tolist() == expected


def test_photometry_aligns_list_bands_with_catalogue_bands(combine):
    def build_keys(*names):
        bands = [{"filter": f"sdss_{name}0", "flux": name, "error": "error"} for name in names]
        return {"bands": bands, "unit": "mJy", "check_scale": False}

    main = {"dec": [1], "g": [1], "r": [2], "error": [1]}, build_keys("g", "r")
    catalogue, _ = combine(main, radio=({"dec": [2], "r": [3], "error": [1]}, build_keys("r")))
    np.testing.assert_array_equal(catalogue.photometry.flux, [[1, 2], [np.nan, 3]])
    catalogue.main.settings.path.unlink()
    catalogue, _ = combine(main, alma=({"dec": [2], "i": [3], "error": [1]}, build_keys("i")))
    with pytest.raises(InputError, match=r"'sdss_i0' is not among catalogue.bands"):
        _ = catalogue.photometry


def test_read_truth_matches_original_ids_but_not_generated_ones(combine, tmp_path):
    Table({"id": [1, 2, 3, 4], "spire_250": [10.0, 20, 30, 40]}).write(tmp_path / "truth.ecsv")
    catalogue, settings = combine(
        ({"id": [1], "dec": [1]}, {}),
        {"path": tmp_path / "truth.ecsv"},
        radio=({"id": [3], "dec": [2]}, {}),
        alma=({"id": [1], "dec": [3]}, {}),
    )
    assert catalogue.ids.tolist() == [1, 3, 4]
    np.testing.assert_array_equal(read_truth(settings.truth, catalogue, ["spire_250"])["spire_250"], [10, 30, np.nan])


def test_read_truth_uses_filtered_rows_of_catalogue_file(combine, tmp_path):
    truth = {"path": tmp_path / "main.ecsv", "columns": {"spire_250": "S250"}}
    catalogue, settings = combine(({"dec": [1, 2, 3], "S250": [4.0, 5, 6]}, {"filter": "dec != 2"}), truth)
    assert read_truth(settings.truth, catalogue, ["spire_250"])["spire_250"].tolist() == [4, 6]


def test_read_truth_refuses_other_table_if_catalogue_has_only_row_numbers(combine, tmp_path):
    Table({"id": [1], "spire_250": [1.0]}).write(tmp_path / "truth.ecsv")
    catalogue, settings = combine(({"number": [7], "dec": [1]}, {}), {"path": tmp_path / "truth.ecsv"})
    with pytest.raises(InputError, match=r"cannot be matched.*catalogue.id"):
        read_truth(settings.truth, catalogue, ["spire_250"])
