"""Identification of a table file's format by its content, and loading of the file."""

import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Column, Table
from astropy.utils.data import get_readable_fileobj

from deconfuse.errors import InputError
from deconfuse.io.inputs.files import open_fits, translate_read_errors
from deconfuse.io.inputs.text import TextLayout, build_hash_row_error, detect_layout, is_unit_row, open_text

MAX_ROW_COUNT = 200_000_000

_SIGNATURE_BYTE_COUNT = 2**18
_CHUNK_BYTE_COUNT = 2**22
# Astropy's name of each format, and a pattern for the start of the file. The first match decides. Astropy's own
# guessing is not used, since it reads a malformed table in whichever format does not fail.
_SIGNATURES = {
    "fits": rb"\ASIMPLE  =",
    "hdf5": rb"\A\x89HDF",
    "parquet": rb"\APAR1",
    "spreadsheet": rb"\A(PK\x03\x04|\xd0\xcf\x11\xe0)",
    "ascii.ecsv": rb"\A\s*# %ECSV",
    "votable": rb"\A\s*<(?s:.*?)(?<=[<:])VOTABLE\b",
    "ascii.tdat": rb"^<HEADER>",
    "ascii.html": rb"\A\s*<(?is:.*?(?<=<)table\b)",
    "ascii.cds": rb"^Byte-by-byte Description of file",
    "ascii.daophot": rb"\A#K ",
    "ascii.aastex": rb"^\\startdata",
    "ascii.latex": rb"^\s*\\begin\{tabular\}",
    "ascii.ipac": rb"\A(\\.*\n|[ \r]*\n)*(\|.*\n){1,4} +[^|\s][^|\n]*$",
    "ascii.rdb": rb"\A(#.*\n)*.*\n\d*[NS](\t\d*[NS])+\r?$",
    "ascii.rst": rb"\A=+( +=+)+ *\r?$",
    "ascii.fixed_width_two_line": rb"\A(#.*\n)*[^#|,;\t\n]+\n *-+( +-+)+ *\r?$",
}
_SEXTRACTOR_HEADER = re.compile(
    rb"^# *1 +[A-Za-z_].*\n(# *\d+ +[A-Za-z_].*\n)++(?P<comments>(#.*\n|\r?\n)*+)(?P<row>[^,;|\n]+)$", re.MULTILINE
)
_FORMATS_BY_EXTENSION = {".qdp": "ascii.qdp", ".json": "pandas.json", ".fits": "fits", ".fit": "fits", ".fts": "fits"}
_RULED_FORMATS = ("ascii.rst", "ascii.fixed_width_two_line")  # a horizontal rule gives the columns' extents
_FORMATS_WITH_COMMENTS = ("ascii.ecsv", "ascii.rdb", "ascii.sextractor", "ascii.tdat", *_RULED_FORMATS)
# These do not declare column types. Their cells are read as text, so that the identifier 007 keeps its zeros.
_UNTYPED_FORMATS = ("ascii.html", "ascii.aastex", "ascii.latex", *_RULED_FORMATS)


@dataclass(frozen=True)
class LoadedTable:
    """A table, and what its format says about how to interpret the cells."""

    table: Table
    is_typed: bool = True  # whether the file declares the column types
    layout: TextLayout | None = None  # of a delimited text file
    notes: list[str] = field(default_factory=list)


def load_table(path: Path) -> LoadedTable:
    """Load a table in any format that astropy reads, or in delimited text."""
    with translate_read_errors(path):
        match table_format := _identify_format(path):
            case "fits":
                return _load_fits(path)
            case "hdf5":
                return _load_hdf5(path)
            case "parquet":
                return _load_parquet(path)
            case "votable":
                return _load_votable(path)
            case "spreadsheet":
                raise InputError(f"{path} is a spreadsheet or a ZIP archive. Save the table as CSV.")
        _check_marker_count(path, b"\n")
        return _load_astropy_text(path, table_format) if table_format else _load_delimited_text(path)


def _identify_format(path: Path) -> str | None:
    """Return astropy's name of the file's format, or None for delimited text."""
    with get_readable_fileobj(path, encoding="binary") as file:
        head = file.read(_SIGNATURE_BYTE_COUNT).removeprefix(b"\xef\xbb\xbf")
    for table_format, signature in _SIGNATURES.items():
        if re.search(signature, head, re.MULTILINE):
            return table_format
    if _has_sextractor_header(head):
        return "ascii.sextractor"
    if _find_cds_readme(path):
        return "ascii.cds"
    return _FORMATS_BY_EXTENSION.get(path.suffix.casefold())


def _has_sextractor_header(head: bytes) -> bool:
    """Return whether numbered comments name the columns, and no header line of the usual kind follows them."""
    if not (match := _SEXTRACTOR_HEADER.search(head)):
        return False
    cells = match["row"].split()
    has_commented_header = any(len(line[1:].split()) == len(cells) for line in match["comments"].splitlines())
    return not has_commented_header and any(re.fullmatch(rb"[-+.\d]+", cell) for cell in cells)


def _find_cds_readme(path: Path) -> Path | None:
    """Return the `ReadMe` that describes a table downloaded from the CDS."""
    readme = path.with_name("ReadMe")
    heading = rb"Byte-by-byte Description of file:.*(?<=[\s,:])" + re.escape(path.name.encode()) + rb"[\s,]"
    return readme if readme.is_file() and re.search(heading, readme.read_bytes()) else None


def _check_row_count(path: Path, row_count: int) -> None:
    if row_count > MAX_ROW_COUNT:
        raise InputError(f"{path} has {row_count:,} rows. The limit is {MAX_ROW_COUNT:,}.")


def _check_marker_count(path: Path, row_marker: bytes) -> None:
    """Refuse a text file with too many rows, by counting `row_marker` in constant memory."""
    marker_count = 0
    with get_readable_fileobj(path, encoding="binary") as file:
        for chunk in iter(partial(file.read, _CHUNK_BYTE_COUNT), b""):
            marker_count += chunk.count(row_marker)
            if marker_count > MAX_ROW_COUNT:
                raise InputError(f"{path} has too many rows. The limit is {MAX_ROW_COUNT:,}.")


def _describe_selection(path: Path, table_count: int, name: object) -> list[str]:
    return [f"{path} holds {table_count} tables. The largest, {name}, is read."] if table_count > 1 else []


def _load_fits(path: Path) -> LoadedTable:
    with open_fits(path) as hdus:
        tables = [hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)]
        if not tables:
            raise InputError(f"{path} holds no table.")
        largest = max(tables, key=lambda hdu: hdu.size)
        _check_row_count(path, largest.header["NAXIS2"])
        index = hdus.index(largest)
    table = Table.read(path, format="fits", hdu=index, memmap=True)
    return LoadedTable(table, notes=_describe_selection(path, len(tables), f"HDU {index}"))


def _load_hdf5(path: Path) -> LoadedTable:
    import h5py  # slow to import

    with h5py.File(path) as file:
        names: list[str] = []
        file.visit(names.append)
        tables = [file[name] for name in names if isinstance(file[name], h5py.Dataset) and file[name].dtype.names]
        if not tables:
            raise InputError(f"{path} holds no table. Expected an HDF5 dataset with named fields.")
        largest = max(tables, key=lambda dataset: dataset.nbytes)
        _check_row_count(path, largest.size)
        name = largest.name
    return LoadedTable(Table.read(path, format="hdf5", path=name), notes=_describe_selection(path, len(tables), name))


def _load_parquet(path: Path) -> LoadedTable:
    from pyarrow import parquet  # slow to import

    with parquet.ParquetFile(path) as file:
        _check_row_count(path, file.metadata.num_rows)
        metadata = file.schema_arrow.metadata or {}
        if b"table_meta_yaml" in metadata:  # astropy's units and masks
            return LoadedTable(Table.read(path, format="parquet"))
        if b"IVOA.VOTable-Parquet.content" in metadata:
            return LoadedTable(Table.read(path, format="parquet.votable"))
        table = Table.from_pandas(file.read().to_pandas(ignore_metadata=True))
        for column in file.schema_arrow:
            table[column.name].meta["unit"] = (column.metadata or {}).get(b"unit", b"").decode()
        return LoadedTable(table)


def _load_votable(path: Path) -> LoadedTable:
    from astropy.io import votable  # slow to import

    _check_marker_count(path, b"<TR>")
    tables = list(votable.parse(str(path)).iter_tables())
    if not tables:
        raise InputError(f"{path} holds no table.")
    largest = max(tables, key=lambda table: table.array.nbytes)
    notes = _describe_selection(path, len(tables), largest.name or largest.ID)
    return LoadedTable(largest.to_table(use_names_over_ids=True), notes=notes)


def _load_astropy_text(path: Path, table_format: str) -> LoadedTable:
    if table_format == "pandas.json":
        return LoadedTable(Table.read(path, format=table_format, dtype=False))
    if readme := _find_cds_readme(path):
        return LoadedTable(Table.read(path, format="ascii.cds", readme=str(readme), guess=False))
    with open_text(path) as file:
        text = file.read().strip("\n")
    if table_format in _FORMATS_WITH_COMMENTS:
        _check_for_hash_rows(path, text)
    if table_format in _RULED_FORMATS and not _is_aligned_with_rule(text):
        return _load_delimited_text(path)
    if table_format == "ascii.qdp":
        names = text.partition("\n")[0][1:].split() if text.startswith("!") else None
        return LoadedTable(Table.read(text.split("\n"), format=table_format, table_id=0, names=names))
    if table_format not in _UNTYPED_FORMATS:
        return LoadedTable(Table.read(text.split("\n"), format=table_format, guess=False))
    if table_format == "ascii.aastex":
        text = _move_aastex_units(text)
    table = Table.read(text.split("\n"), format=table_format, guess=False, converters={"*": str})
    return LoadedTable(_extract_unit_row(table), is_typed=False)


def _check_for_hash_rows(path: Path, text: str) -> None:
    """Refuse a row whose first cell starts with `#`. Astropy writes it without quotes, and reads it as a comment."""
    header = re.match(r"(?s:.*?^<DATA>)|(#.*\n)*", text, re.MULTILINE)
    if header and (row := re.compile(r"^ *#[^\s#].*\d", re.MULTILINE).search(text, header.end())):
        raise build_hash_row_error(path, text.count("\n", 0, row.start()) + 1)


def _is_aligned_with_rule(text: str) -> bool:
    """Return whether all characters lie under the horizontal rule. Astropy would drop the others, digits included."""
    lines = [line for line in text.split("\n") if not line.startswith("#")]
    rule = next(line for line in lines if re.fullmatch(" *[-=][-= ]+", line)).rstrip()
    separator_indices = [index for index, character in enumerate(rule) if character == " "]
    has_trailing_text = any(line[len(rule) :].strip() for line in lines)
    has_text_in_separator = any(line[index : index + 1].strip() for line in lines for index in separator_indices)
    return not (has_trailing_text or has_text_in_separator)


def _move_aastex_units(text: str) -> str:
    """Turn the second row of a deluxetable's header into its first data row. Astropy writes it, but cannot read it."""

    def format_as_row(match: re.Match[str]) -> str:
        return "}\n\\startdata\n" + match[1].replace("\\colhead", "") + " \\\\"

    return re.sub(r"\\\\\s*(\\colhead.*)\}\s*\\startdata", format_as_row, text)


def _extract_unit_row(table: Table) -> Table:
    """Return a table of text without its first row if that holds units, which go to the columns' metadata."""
    first_row = ["" if cell is np.ma.masked else str(cell) for cell in table[0]] if len(table) else []
    if not is_unit_row(first_row):
        return table
    table = table[1:]
    for column, unit in zip(table.itercols(), first_row, strict=True):
        column.meta["unit"] = unit
    return table


def _load_delimited_text(path: Path) -> LoadedTable:
    layout = detect_layout(path)
    indices = [index for index, name in enumerate(layout.names) if name and layout.names.count(name) == 1]
    if not (layout.row_count and indices):
        return LoadedTable(Table(), notes=layout.notes)
    frame = layout.read_columns(indices, as_text=layout.has_decimal_comma)
    if len(frame) != layout.row_count:
        raise InputError(f"{path} has a stray quotation mark, which hides some of its rows.")
    columns = [
        Column(frame[index].to_numpy(), layout.names[index], meta={"unit": layout.units[index]}, copy=False)
        for index in indices
    ]
    return LoadedTable(Table(columns, copy=False), is_typed=False, layout=layout, notes=layout.notes)
