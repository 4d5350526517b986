import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

from deconfuse.config.input_files import iter_input_files
from deconfuse.config.schema import CatalogueSettings, parse_settings
from deconfuse.errors import InputError
from deconfuse.io.inputs.catalogue import SourceCatalogue
from deconfuse.io.inputs.row_filter import evaluate_row_filter
from deconfuse.io.inputs.tables import UserTable

TABLE = Table(
    {
        "mag": [18, 21, -99, np.nan],
        "flux-250": [1.0, 20, 30, -2],
        "class": ["star", "a `b`", "", "c\\n"],
        "is_good": ["yes", "no", "", "yes"],
    }
)


@pytest.mark.parametrize(
    ("expression", "expected_rows"),
    [
        ("mag < 19.8", [0]),
        ("not MAG < 19.8", [1]),
        ("mag != 18", [1]),
        ("mag < 19.8 or `flux-250` > 25", [0, 2]),
        ("-3 < `flux-250` <= 1e0", [0, 3]),
        ("mag > `flux-250` and (is_good or mag > 30)", [0]),
        ("not is_good", [1]),
        ("is_good == True", [0, 3]),
        ("`class` != 'star'", [1, 3]),
        ('`class` == "a `b`" or\n`class` == "c\\n"', [1, 3]),
    ],
)
def test_evaluate_row_filter_selects_rows_whose_condition_is_known_to_hold(expression, expected_rows):
    assert np.flatnonzero(evaluate_row_filter(UserTable(TABLE), expression, [-99])).tolist() == expected_rows


@given(st.floats(-40, 40), st.floats(-40, 40))
def test_evaluate_row_filter_matches_numpy(lower, upper):
    flux = TABLE["flux-250"].data
    is_selected = evaluate_row_filter(UserTable(TABLE), f"`flux-250` >= {lower} and not `flux-250` >= {upper}")
    assert np.array_equal(is_selected, (flux >= lower) & (flux < upper))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("mags < 3", "no column 'mags'. Did you mean 'mag'"),
        ("mag = 3", "cannot be parsed"),
        ("mag + 1 > 3", "'mag \\+ 1' is not a column"),
        ("(mag > 1) & (mag < 3)", "not a condition"),
        ("print('text')", "not a condition"),
        ("1 < 2", "names no column"),
        ("mag", "not true or false"),
        ("`class` > 1", "'star' in row 1, which is not a number"),
    ],
)
def test_evaluate_row_filter_names_the_invalid_part(expression, message):
    with pytest.raises(InputError, match=f"Invalid `filter`.*{message}"):
        evaluate_row_filter(UserTable(TABLE), expression)


@pytest.mark.parametrize("extension", ["csv", "fits"])
def test_source_catalogue_reads_only_filtered_rows_under_their_row_numbers(tmp_path, extension):
    path = tmp_path / f"sources.{extension}"
    columns = {"name": ["007", "008", "009"], "ra": [1.0, 2, 3], "dec": [4.0, 5, 6], "note": ["1", "2", "x"]}
    Table(columns).write(path)
    catalogue = SourceCatalogue(CatalogueSettings(path=path, filter="ra > 1.5"))
    assert (catalogue.ids.tolist(), catalogue.positions.dec.tolist()) == ([2, 3], [5, 6])
    assert any("excludes 1 of 3 rows" in note for note in catalogue.notes)
    assert SourceCatalogue(CatalogueSettings(path=path, id="name", filter="ra != 2")).ids.tolist() == ["007", "009"]
    with pytest.raises(InputError, match="'x' in row 3"):
        catalogue.table.read_numbers("note")
    with pytest.raises(InputError, match="none of its 3 rows passes"):
        SourceCatalogue(CatalogueSettings(path=path, filter="ra > 9"))


def test_source_catalogue_filters_sky_coordinate_column():
    table = Table({"id": [7, 8], "position": SkyCoord([1, 2], [3, 4], unit="deg")})
    catalogue = SourceCatalogue(CatalogueSettings(path="unused", filter="id == 8"), table)
    assert (catalogue.ids.tolist(), catalogue.positions.ra.tolist()) == ([8], [2])


def test_iter_input_files_ignores_filter_longer_than_a_file_name():
    catalogue = {"path": "absent.fits", "filter": " and ".join(["flux > 1"] * 50)}
    settings = parse_settings({"catalogue": catalogue, "maps": [{"band": "spire_250", "path": "absent.fits"}]})
    assert not list(iter_input_files(settings.model_dump()))
