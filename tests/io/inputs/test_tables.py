import bz2
import errno
import gzip

import astropy.units as u
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from astropy.io import fits, votable
from astropy.table import MaskedColumn, QTable, Table
from astropy.time import Time
from astropy.utils.masked import Masked
from pyarrow import parquet

from deconfuse.errors import InputError
from deconfuse.io.inputs import table_formats, tables
from deconfuse.io.inputs.tables import UserTable

pytestmark = pytest.mark.filterwarnings("ignore:'table_name' must be specified")  # on writing TDAT

FORMATS_BY_EXTENSION = {
    "fits": "fits",
    "fits.gz": "fits",
    "ecsv": "ascii.ecsv",
    "vot": "votable",
    "parquet": "parquet",
    "hdf5": "hdf5",
}
TEXT_FORMATS_WITH_UNITS = ["ipac", "mrt", "latex", "aastex", "tdat", "ecsv"]
TEXT_FORMATS_WITHOUT_UNITS = ["basic", "commented_header", "csv", "tab", "rdb", "rst", "html"]
TEXT_FORMATS_WITHOUT_UNITS += ["fixed_width", "fixed_width_two_line"]


def build_table():
    return Table(
        {
            "id": ["b 2", "007", "a"],
            "flux": MaskedColumn([1.5, 0, -99.9], mask=[False, True, False], unit="mJy", dtype="f4"),
            "count": MaskedColumn([1, 2, 3], mask=[False, False, True]),
            "good": [True, False, True],
        }
    )


def write_table(table, path, table_format):
    options = {"path": "group/data", "serialize_meta": True} if table_format == "hdf5" else {}
    table.write(path, format=table_format, **options)


@pytest.mark.parametrize(("extension", "table_format"), [*FORMATS_BY_EXTENSION.items(), ("tbl", "ascii.ipac")])
def test_user_table_reads_each_typed_format(tmp_path, extension, table_format):
    write_table(build_table(), path := tmp_path / f"l'été + 1.{extension}", table_format)
    table = UserTable(path)
    assert table.read_identifiers("ID").tolist() == ["b 2", "007", "a"]
    np.testing.assert_array_equal(table.read_numbers("flux", [-99.9]), [1.5, np.nan, np.nan])
    np.testing.assert_array_equal(table.read_numbers("count"), [1, 2, np.nan])
    assert table.read_booleans("good").tolist() == [True, False, True]
    assert table.get_unit("flux") == "mJy"


@pytest.mark.parametrize("text_format", TEXT_FORMATS_WITH_UNITS + TEXT_FORMATS_WITHOUT_UNITS)
def test_user_table_identifies_each_text_format_by_content(tmp_path, text_format):
    flux = MaskedColumn([1.5, 0, -2], mask=[False, True, False], unit="uJy")
    source = Table({"id": ["b 2", "007", "a"], "flux": flux, "ra": [150.125, 150.25, 1.5] * u.deg})
    source.write(tmp_path / "table.dat", format=f"ascii.{text_format}")
    table = UserTable(tmp_path / "table.dat")
    assert table.read_identifiers("id").tolist() == ["b 2", "007", "a"]
    np.testing.assert_array_equal(table.read_numbers("flux"), [1.5, np.nan, -2])
    assert table.read_numbers("ra").tolist() == [150.125, 150.25, 1.5]
    expected_units = ("uJy", r"$\mathrm{\mu Jy}$") if text_format in TEXT_FORMATS_WITH_UNITS else ("",)
    assert table.get_unit("flux") in expected_units


@pytest.mark.parametrize(("name", "table_format"), [("t.qdp", "ascii.qdp"), ("t.json", "pandas.json")])
def test_user_table_identifies_formats_without_signature_by_extension(tmp_path, name, table_format):
    Table({"id": [1, 2], "flux": [1.5, -2]}).write(tmp_path / name, format=table_format)
    assert UserTable(tmp_path / name).read_numbers("flux").tolist() == [1.5, -2]


@pytest.mark.parametrize("text_format", ["ecsv", "rdb", "tdat", "rst", "fixed_width_two_line", "basic", "csv"])
def test_user_table_refuses_row_that_astropy_would_drop_as_comment(tmp_path, text_format):
    Table({"id": ["a", "#2"], "flux": [1.5, 2.5]}).write(tmp_path / "table.dat", format=f"ascii.{text_format}")
    with pytest.raises(InputError, match="unclear whether `#` starts a comment"):
        UserTable(tmp_path / "table.dat")


SEXTRACTOR = """\
#   1 NUMBER          Running object number
#   2 FLUX_APER       Flux vector within fixed circular apertures   [uJy]
#   4 ALPHA_J2000     Right ascension of barycenter (J2000)         [deg]
# Made in May
  1  1.5  2.5  150.125
  2 -0.5  3.5  150.250
"""


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress])
def test_user_table_reads_sextractor_catalogue(tmp_path, compress):
    (tmp_path / "t.cat").write_bytes(compress(SEXTRACTOR.encode()))
    table = UserTable(tmp_path / "t.cat")
    assert (table.read_numbers("FLUX_APER_1").tolist(), table.get_unit("FLUX_APER")) == ([2.5, 3.5], "uJy")
    assert table.read_numbers("ALPHA_J2000").tolist() == [150.125, 150.25]


def test_user_table_reads_cds_table_with_separate_readme(tmp_path):
    Table({"id": [1, 2], "flux": [1.5, -2] * u.mJy}).write(tmp_path / "both", format="ascii.mrt")
    lines = (tmp_path / "both").read_text().splitlines(keepends=True)
    (tmp_path / "ReadMe").write_text("".join(lines[:-2]))
    (tmp_path / "table.dat").write_text("".join(lines[-2:]))
    table = UserTable(tmp_path / "table.dat")
    assert (table.read_numbers("flux").tolist(), table.get_unit("flux")) == ([1.5, -2], "mJy")


def test_user_table_reads_parquet_from_other_tools(tmp_path):
    schema = pa.schema([("id", pa.string()), pa.field("flux", pa.float64(), metadata={"unit": "uJy"})])
    parquet.write_table(pa.table({"id": ["é", "b"], "flux": [None, 2]}, schema), tmp_path / "t.parquet")
    table = UserTable(tmp_path / "t.parquet")
    assert (table.read_identifiers("id").tolist(), table.get_unit("flux")) == (["é", "b"], "uJy")
    np.testing.assert_array_equal(table.read_numbers("flux"), [np.nan, 2])


def test_user_table_reads_largest_votable_and_names_it(tmp_path):
    file = votable.from_table(Table({"id": [1]}))
    file.resources[0].tables.append(votable.from_table(Table({"id": [5, 6]}), "sources").get_first_table())
    file.to_xml(str(tmp_path / "t.xml"))
    table = UserTable(tmp_path / "t.xml")
    assert table.read_identifiers("id").tolist() == [5, 6]
    assert table.notes == [f"{table.label} holds 2 tables. The largest, sources, is read."]


@pytest.mark.parametrize(("extension", "table_format"), FORMATS_BY_EXTENSION.items())
def test_user_table_names_truncated_file(tmp_path, extension, table_format):
    write_table(Table(np.random.default_rng(0).random((400, 6))), path := tmp_path / f"cut.{extension}", table_format)
    content = path.read_bytes()
    length = len(content) * 3 // 4
    path.write_bytes(content[: content.index(b"\n", length) + 9 if extension == "ecsv" else length])
    with pytest.raises(InputError, match=r"cut\..*cut off"):
        UserTable(path)


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [
        (MemoryError(), MemoryError),
        (OSError(errno.ENOMEM, "Cannot allocate memory"), MemoryError),
        (TypeError("a bug"), TypeError),
        (KeyError("a bug"), KeyError),
    ],
)
def test_user_table_does_not_report_other_failures_as_bad_input(tmp_path, monkeypatch, error, expected_type):
    def raise_error(*args, **kwargs):
        raise error

    build_table().write(tmp_path / "t.fits")
    monkeypatch.setattr(table_formats, "_check_row_count", raise_error)
    with pytest.raises(expected_type):
        UserTable(tmp_path / "t.fits")


def test_user_table_reads_fits_table_after_array_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK_BYTE_COUNT", 1000)
    hdus = [fits.PrimaryHDU(np.arange(9, dtype="u1")), fits.BinTableHDU(Table({"id": np.arange(1001)}))]
    fits.HDUList(hdus).writeto(tmp_path / "t.fits")
    assert UserTable(tmp_path / "t.fits").read_identifiers("id").tolist() == list(range(1001))


@pytest.mark.parametrize(("extension", "table_format"), [*FORMATS_BY_EXTENSION.items(), ("csv", "csv")])
def test_user_table_refuses_too_many_rows(tmp_path, monkeypatch, extension, table_format):
    monkeypatch.setattr(table_formats, "MAX_ROW_COUNT", 2)
    write_table(build_table(), path := tmp_path / f"t.{extension}", table_format)
    with pytest.raises(InputError, match=r"(3|too many) rows\. The limit is 2"):
        UserTable(path)


def test_find_column_needs_exact_name_if_names_differ_only_in_case():
    table = UserTable(Table({"ID": [1], "id": [2]}))
    assert (table.read_identifiers("ID")[0], table.read_identifiers("id")[0]) == (1, 2)
    with pytest.raises(InputError, match="exact name"):
        table.read_identifiers("Id")


def test_read_identifiers_keeps_every_digit(tmp_path):
    (tmp_path / "t.csv").write_text("id,ra\n123456789012345678,1.5\n123456789012345679,2.5\n")
    assert UserTable(tmp_path / "t.csv").read_identifiers("id").tolist() == [123456789012345678, 123456789012345679]


@pytest.mark.parametrize(("ids", "message"), [([3, 4, 3], "'3' appears twice"), (["a", " "], "in row 2")])
def test_read_identifiers_refuses_duplicates_and_blanks(ids, message):
    with pytest.raises(InputError, match=message):
        UserTable(Table({"id": ids})).read_identifiers("id")


def test_user_table_reads_mixin_and_single_element_columns():
    columns = {
        "flux": Masked([1.0, 2] * u.mJy, [False, True]),
        "z": [[0.5], [1.5]],
        "epoch": Time([1, 2], format="mjd"),
    }
    table = UserTable(QTable(columns | {"apertures": np.ones((2, 3))}))
    np.testing.assert_array_equal(table.read_numbers("flux"), [1, np.nan])
    assert (table.get_unit("flux"), table.read_numbers("z").tolist()) == ("mJy", [0.5, 1.5])
    with pytest.raises(InputError, match="'epoch' is a Time"):
        table.read_numbers("epoch")
    with pytest.raises(InputError, match="several values in each row"):
        table.read_numbers("apertures")


def test_user_table_reads_data_frame():
    assert UserTable(pd.DataFrame({"id": ["a", "b"]})).read_identifiers("id").tolist() == ["a", "b"]


def test_user_table_refuses_absent_empty_and_spreadsheet_input(tmp_path):
    with pytest.raises(InputError, match="is not a file"):
        UserTable(tmp_path / "absent.fits")
    with pytest.raises(InputError, match="no rows"):
        UserTable(build_table()[:0])
    (tmp_path / "t.xlsx").write_bytes(b"PK\x03\x04\xff")
    with pytest.raises(InputError, match="Save the table as CSV"):
        UserTable(tmp_path / "t.xlsx")
