import csv
import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deconfuse.errors import InputError
from deconfuse.io.inputs.coordinates import read_positions
from deconfuse.io.inputs.tables import UserTable

HEADER, ROWS = "id,ra,dec,flux\n", "007,150.125,2.5,1.5\n1e3,150.25,-2.25,-0.5\nNA,150.5,2.75,12\n"
CLEAN = HEADER + ROWS


def write_table(directory, text, name="table.csv"):
    (directory / name).write_text(text, encoding="utf-8", newline="")
    return UserTable(directory / name)


LAYOUTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": "# " + CLEAN.replace(",", "   "),
    "tabs and spaces": HEADER.replace(",", " \t") + ROWS.replace(",", "\t ", 2).replace(",", "  "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spreadsheet": "\ufeffsep=,\r\n" + CLEAN.replace("\n", ",,\r\n") + ",,,,,\r\n",
    "title": 'Field 2, with 3" apertures\nMade in 2016,,,\n\n' + CLEAN,
    "sentence above spaces": "Sources of the field in 2016\n" + CLEAN.replace(",", " "),
    "comments and empty lines": "# a, b, c, d\n" + HEADER + "--,--,--,--\n" + ROWS.replace("\n", "\n\n# 1,2,3,4\n"),
    "comment under the header": HEADER + "# id,dec,ra,flux\n" + ROWS,
    "two commented headers": ("# " + HEADER + "# id,ra,dec,F1\n" + ROWS).replace(",", " "),
    "commented title and header": ("# Sources of the field\n# " + CLEAN).replace(",", " "),
    "commented row of units": ("# " + HEADER + "# -,deg,deg,mJy\n" + ROWS).replace(",", " "),
    "misaligned rule": (HEADER + "--,--,---,----\n" + ROWS).replace(",", " "),
    "numbered descriptions": "# 1 Identifier\n# 2 Right ascension\n" + CLEAN,
    "numbered descriptions and commented header": "# 1 Identifier\n# 2 Position\n# " + CLEAN.replace(",", " "),
    "group names": "source,position,position,photometry\n" + CLEAN,
    "capitals": " ID , RA , Dec , FLUX \n" + ROWS,
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "row of units": HEADER + ",deg,deg,microJy\n" + ROWS,
    "units in names": "id,ra (deg),dec [deg],flux (mJy)\n" + ROWS,
    "typeset and Fortran": CLEAN.replace("-", "−").replace(",12", ",1.2D+01"),
    "ragged ends": HEADER + ROWS.replace("\n", ",\n", 1),
    "cell of two lines": "id,ra,dec,flux,note\n" + ROWS.replace("\n", ',"a,\nb"\n\n'),
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_user_table_reads_each_text_layout(tmp_path, text):
    table = write_table(tmp_path, text)
    assert table.read_identifiers("id").tolist() == ["007", "1e3", "NA"]
    assert read_positions(table, "ra", "dec").dec.tolist() == [2.5, -2.25, 2.75]
    assert table.read_numbers("flux").tolist() == [1.5, -0.5, 12]


def test_user_table_reads_gzipped_text(tmp_path):
    (tmp_path / "table.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert UserTable(tmp_path / "table.csv.gz").read_numbers("flux").tolist() == [1.5, -0.5, 12]


def test_get_unit_reads_unit_row_and_column_name(tmp_path):
    assert write_table(tmp_path, LAYOUTS["row of units"]).get_unit("flux") == "microJy"
    assert write_table(tmp_path, ",deg,deg,Jy\n" + CLEAN).get_unit("flux") == "Jy"
    table = write_table(tmp_path, LAYOUTS["units in names"])
    assert table.get_unit("flux") == table.get_unit("flux (mJy)") == "mJy"


def test_first_row_of_missing_values_is_kept(tmp_path):
    assert np.isnan(write_table(tmp_path, HEADER + "lost,,n/a,--\n" + ROWS).read_numbers("flux")).tolist() == [
        1,
        0,
        0,
        0,
    ]


def test_header_may_have_numeric_names(tmp_path):
    assert write_table(tmp_path, "id,ra,dec,250,350\na,1.5,2.5,3,4\nb,1,2,5,6\n").read_numbers("250").tolist() == [3, 5]


def test_names_that_contain_units_are_not_a_unit_row(tmp_path):
    table = write_table(tmp_path, "source,first,second\nid,flux_mJy,error_mJy\n1,2.5,0.5\n")
    assert table.read_numbers("flux_mJy").tolist() == [2.5]


def test_first_row_of_infinities_is_kept(tmp_path):
    flux = write_table(tmp_path, HEADER + "lost,inf,-inf,Infinity\n" + ROWS).read_numbers("flux")
    np.testing.assert_array_equal(flux, [np.nan, 1.5, -0.5, 12])


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
def test_rows_whose_first_cell_starts_with_hash_are_read(tmp_path, delimiter):
    text = HEADER + "".join(f"#{row}\n" for row in ROWS.replace("NA", "na").splitlines())
    assert write_table(tmp_path, text.replace(",", delimiter)).read_identifiers("id").tolist() == [
        "#007",
        "#1e3",
        "#na",
    ]


def test_quoted_hash_is_a_cell(tmp_path):
    assert write_table(tmp_path, CLEAN.replace("1e3", '"#2"')).read_identifiers("id").tolist() == ["007", "#2", "NA"]


def test_commented_rows_are_counted_in_notes(tmp_path):
    table = write_table(tmp_path, CLEAN.replace("1e3", "# 1e3") + "# a remark\n")
    assert table.read_numbers("flux").tolist() == [1.5, 12]
    assert table.notes == [f"{table.label}: 1 rows are commented out with `# `, the first on line 3."]


def test_table_without_header_has_numbered_columns(tmp_path):
    assert write_table(tmp_path, "1,2,3\n4,5,6\n").read_numbers("col3").tolist() == [3, 6]


def test_whole_number_identifiers_with_decimal_point_are_integers(tmp_path):
    assert write_table(tmp_path, "id,ra\n1.0,1.5\n12.0,2.5\n").read_identifiers("id").tolist() == [1, 12]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN[:-9], "line 4: 2 values under 4"),
        (CLEAN.replace(",12", ",1,2"), "line 4: 5 values under 4"),
        (CLEAN.replace(",12", ",<12"), "'<12' in row 3"),
        (CLEAN.replace(",12", ',"1,200.5"'), "both points and commas"),
        ('id,ra,flux\n1,2.5,870\n2,2.5,"1,250"\n', "thousands"),
        ("id;ra;flux\n1;2,5;870\n2;2,5;1.250\n", "thousands"),
        ("flux,ra,dec\n1,2,3\n#DIV/0!,2,3\n", "'#div/0!' in row 2"),
        (CLEAN.replace("dec", "flux"), "several columns named 'flux'"),
        (CLEAN.replace("flux", "flx"), "Did you mean 'flx'"),
        (HEADER, "not a table"),
        ("1,2,3\n4,5,6\n", "no header row"),
        (CLEAN.replace("1e3", "#2"), "line 3: it is unclear whether `#` starts a comment"),
        ("# id ra dec flux\n# id dec ra flux\n1 2 3 4\n", "lines 1 and 2 name the columns in different orders"),
        (CLEAN + "#4,150.5,,\n", "line 5: it is unclear"),
        ("# " + CLEAN + "# id,dec,ra,flux\n4,2.5,50.5,1\n", "line 5: a second header changes the order"),
        (CLEAN + "Total,1,2,13\n", "summary of the others"),
        ("", "not a table"),
    ],
)
def test_ambiguous_text_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        write_table(tmp_path, text).read_numbers("flux")


def test_user_table_refuses_other_encodings(tmp_path):
    (tmp_path / "table.csv").write_text(CLEAN, encoding="utf-16")
    with pytest.raises(InputError, match="not UTF-8"):
        UserTable(tmp_path / "table.csv")


@given(
    st.dictionaries(st.text("ab0é,;|' \"", max_size=6), st.floats(-1e30, 1e30), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_text_and_numbers_survive_round_trip(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.mktemp("text") / "table.txt"
    with path.open("w", encoding="utf-8", newline="") as file:
        lines = [("id", "ra", "flux"), *((f"<{name}>", 1.5, value) for name, value in rows.items())]
        csv.writer(file, delimiter=delimiter).writerows(lines)
    table = UserTable(path)
    assert table.read_identifiers("id").tolist() == [f"<{name}>" for name in rows]
    assert table.read_numbers("flux").tolist() == pytest.approx(list(rows.values()), rel=1e-10)
