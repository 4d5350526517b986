"""Users' tables in any format, with columns looked up by name and checked as they are read."""

import mmap
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from astropy.coordinates import SkyCoord
from astropy.table import Column, Table
from numpy.typing import DTypeLike

from deconfuse.errors import InputError, format_suggestion
from deconfuse.io.inputs.table_formats import LoadedTable, load_table
from deconfuse.io.inputs.text import AMBIGUOUS_NUMBER_PATTERN, BLANK_CELLS
from deconfuse.io.inputs.units import is_column_unit

_BLOCK_BYTE_COUNT = 64 * 2**20  # of a memory-mapped file, resident at once
_NAME_WITH_UNIT = re.compile(r"(.+?)\s*[(\[](.+)[)\]]")
_INTEGER_PATTERN = r"0|-?[1-9]\d{0,17}"  # fits in 64 bits, and has no leading zero
_BOOLEANS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False),
}


def _is_sentinel(values: np.ndarray, sentinels: Sequence[float]) -> np.ndarray:
    """Compare in single precision, through which sentinels such as -99.9 often pass."""
    with np.errstate(over="ignore"):
        return np.isin(values.astype(np.float32), np.array(sentinels, np.float32))


def _split_unit(name: str) -> tuple[str, str]:
    """Return the name and the unit in a column name such as `flux (mJy)`."""
    match = _NAME_WITH_UNIT.fullmatch(name)
    return (match[1], match[2]) if match and is_column_unit(match[2]) else (name, "")


def _normalise_name(name: str) -> str:
    return "_".join(name.casefold().split())


class UserTable:
    """A table from a file, an astropy table or a data frame. A table in memory is never modified.

    Attributes
    ----------
    label : str
        The table's name in messages.
    notes : list of str
        What was assumed or skipped in reading it.
    """

    def __init__(self, source: Path | Table | pd.DataFrame) -> None:
        self._is_file = isinstance(source, Path)
        if isinstance(source, Path):
            self.label, loaded = str(source), load_table(source)
        else:
            table = Table.from_pandas(source) if isinstance(source, pd.DataFrame) else source
            self.label, loaded = "the table", LoadedTable(table)
        self._table = Table(loaded.table, copy=False)  # converts Quantity columns to plain ones with a unit
        self._is_typed, self._layout = loaded.is_typed, loaded.layout
        self._rows: slice | np.ndarray = slice(None)
        self.notes = list(loaded.notes)
        if not len(self._table):
            raise InputError(" ".join([f"{self.label} has no rows.", *self.notes]))
        self._names_by_alias: dict[str, list[str]] = {}
        for name in self.names:
            for alias in {_normalise_name(name), _normalise_name(_split_unit(name)[0])}:
                self._names_by_alias.setdefault(alias, []).append(name)

    def __len__(self) -> int:
        return len(self._table if isinstance(self._rows, slice) else self._rows)

    def select_rows(self, mask: np.ndarray) -> None:
        """Restrict every later read to the rows where `mask` is true. No column is copied."""
        self._rows = self.row_numbers[mask] - 1

    @property
    def row_numbers(self) -> np.ndarray:
        """The number of each selected row in the whole table, from 1."""
        return np.arange(1, len(self._table) + 1)[self._rows]

    @property
    def names(self) -> list[str]:
        return self._table.colnames

    @property
    def sky_coordinates(self) -> dict[str, SkyCoord]:
        """The `SkyCoord` columns, by name."""
        columns = self._table.columns
        return {name: column[self._rows] for name, column in columns.items() if isinstance(column, SkyCoord)}

    def find_column(self, *names: str) -> str | None:
        """Return the column that the first of `names` matches: exactly, or else ignoring letter case and a unit."""
        for name in names:
            if name in self._table.columns:
                return name
            matches = self._names_by_alias.get(_normalise_name(name), [])
            if len(matches) > 1:
                raise InputError(
                    f"{self.label} has columns {' and '.join(map(repr, matches))}, which both match {name!r}. "
                    "Give the exact name."
                )
            if matches:
                return matches[0]
        return None

    def require_column(self, name: str) -> str:
        """Return the column that `name` matches, or raise an `InputError` with the closest names."""
        if column_name := self.find_column(name):
            return column_name
        if self._layout and self._layout.names.count(name) > 1:
            raise InputError(f"{self.label} has several columns named {name!r}.")
        message = f"{self.label} has no column {name!r}. {format_suggestion(name, self.names)}"
        raise InputError(" ".join([message, *self.notes]))

    def get_unit(self, name: str) -> str:
        """Return the unit of a column, from its metadata or its name, or an empty string."""
        column = self._get_column(name)
        unit = str(column.unit or "") or column.meta.get("unit", "").strip("[]") or _split_unit(column.name)[1]
        return "" if unit.strip("()").casefold() in BLANK_CELLS else unit

    def is_numeric(self, name: str) -> bool:
        """Return whether a column is stored as numbers or booleans, and not as text."""
        return self._get_column(name).dtype.kind in "fiub"

    def read_strings(self, name: str) -> pd.Series:
        """Return a column as text, exactly as written but for surrounding spaces. Missing values are empty."""
        column = self._get_column(name)
        values = self._copy_values(column)
        if self._layout and values.dtype.kind != "O":
            index = self._layout.names.index(column.name)
            values = self._layout.read_columns([index], as_text=True)[index].to_numpy()
        elif values.dtype.kind == "S":
            values = np.char.decode(values, "utf-8", "replace")
        is_missing = np.ma.getmaskarray(column) | pd.isna(values)
        return pd.Series(values[self._rows].astype(str), dtype=str).str.strip().mask(is_missing[self._rows], "")

    def read_numbers(self, name: str, missing: Sequence[float] = ()) -> np.ndarray:
        """Return a column as floats, with NaN for blanks, infinities and the sentinels in `missing`."""
        column = self._get_column(name)
        if self.is_numeric(name):
            values = self._copy_values(column, float)[self._rows]
            values[np.ma.getmaskarray(column)[self._rows]] = np.nan
        else:
            values = self._parse_numbers(name)
        values[np.isinf(values) | _is_sentinel(values, missing)] = np.nan
        return values

    def read_numbers_or_booleans(self, name: str, missing: Sequence[float] = ()) -> np.ndarray:
        """Return the result of `read_numbers`, or 1, 0 and NaN for a column of booleans, which may be text."""
        if self.is_numeric(name):
            return self.read_numbers(name, () if self._get_column(name).dtype.kind == "b" else missing)
        cells = self.read_strings(name).str.casefold()
        if cells.isin([*_BOOLEANS, *BLANK_CELLS]).all():
            return cells.map(_BOOLEANS).to_numpy(float)
        return self.read_numbers(name, missing)

    def read_booleans(self, name: str, true_values: Sequence[float | str] | None = None) -> np.ndarray:
        """Return a column as booleans, or whether each cell is one of `true_values`. Blanks are false."""
        if self.is_numeric(name):  # far faster than as text
            numbers = self.read_numbers(name)
            if true_values is not None:
                true_numbers = pd.to_numeric(pd.Series(true_values, dtype=object), errors="coerce").dropna()
                if len(true_numbers) == len(true_values):
                    return np.isin(numbers, true_numbers)
            elif np.isin(np.nan_to_num(numbers), [0, 1]).all():
                return numbers == 1
        cells = self.read_strings(name).str.casefold()
        if true_values is not None:
            matches_text = cells.isin([str(value).casefold() for value in true_values])
            return (matches_text | pd.to_numeric(cells, errors="coerce").isin(true_values)).to_numpy()
        self.check_cells(name, cells, cells.isin([*_BOOLEANS, *BLANK_CELLS]), "true or false (or 1 or 0)")
        return cells.map(_BOOLEANS).eq(True).to_numpy()

    def read_identifiers(self, name: str) -> np.ndarray:
        """Return unique identifiers: integers if the column holds only whole numbers, and text otherwise."""
        column = self._get_column(name)
        if self._is_typed and column.dtype.kind in "iu" and not np.ma.is_masked(column):
            ids = self._copy_values(column, np.int64 if np.can_cast(column.dtype, np.int64) else np.uint64)[self._rows]
        else:
            cells = self.read_strings(name)
            self.check_cells(name, cells, cells != "", "an identifier")
            integers = cells.str.removesuffix(".0")
            is_declared_text = self._is_typed and column.dtype.kind != "f"
            is_integer = not is_declared_text and integers.str.fullmatch(_INTEGER_PATTERN).all()
            ids = integers.to_numpy(np.int64) if is_integer else cells.to_numpy(str)
        if (is_duplicate := pd.Series(ids).duplicated()).any():
            duplicate = str(ids[is_duplicate.argmax()])
            raise InputError(f"{self.label}: the identifier {duplicate!r} appears twice in column {name!r}.")
        return ids

    def check_cells(self, name: str, cells: pd.Series, is_valid: pd.Series | np.ndarray, expected: str) -> None:
        """Raise an `InputError` that names the first invalid cell of column `name`, and what is `expected`."""
        if not is_valid.all():
            row = int(np.argmin(is_valid))
            raise InputError(
                f"{self.label}: column {name!r} has {cells.iloc[row]!r} in row {self.row_numbers[row]}, "
                f"which is not {expected}."
            )

    def _get_column(self, name: str) -> Column:
        column = self._table[self.require_column(name)]
        if not isinstance(column, Column | np.ndarray):
            raise InputError(f"{self.label}: column {name!r} is a {type(column).__name__}; expected numbers or text.")
        if column.size != len(column) or column.dtype.names:
            raise InputError(f"{self.label}: column {name!r} holds several values in each row.")
        if not isinstance(column, Column):
            column = Column(np.asarray(column), name)
        return column if column.ndim == 1 else column.reshape(-1)

    def _copy_values(self, column: Column, dtype: DTypeLike | None = None) -> np.ndarray:
        """Return a copy of a column. A FITS column spans the whole mapped file, whose pages are released in blocks."""
        values = np.asarray(column)
        buffer: object = values
        while isinstance(buffer, np.ndarray):
            buffer = buffer.base
        if not (self._is_file and isinstance(buffer, mmap.mmap)):
            return np.array(values, dtype)
        copy, block_length = np.empty_like(values, dtype), 1 + _BLOCK_BYTE_COUNT // values.strides[0]
        for start in range(0, len(values), block_length):
            copy[start : start + block_length] = values[start : start + block_length]
            buffer.madvise(mmap.MADV_DONTNEED)
        return copy

    def _parse_numbers(self, name: str) -> np.ndarray:
        """Parse a text column, which may have decimal commas, typographic minus signs or Fortran exponents."""
        cells = self.read_strings(name).str.normalize("NFKC").str.casefold().str.replace("−", "-")
        cells = cells.mask(cells.isin(BLANK_CELLS), "nan")
        # The file's less usual mark is a decimal mark only if some number could not have it as a thousands separator.
        unusual_mark = "." if self._layout and self._layout.has_decimal_comma else ","
        marked_cells = cells[cells.str.contains(unusual_mark, regex=False)]
        if len(marked_cells) and marked_cells.str.fullmatch(AMBIGUOUS_NUMBER_PATTERN).all():
            raise InputError(
                f"{self.label}: in column {name!r}, {marked_cells.iloc[0]!r} may have a decimal mark or a thousands "
                "separator. Save it with decimal points and no separators."
            )
        if cells.str.contains(".", regex=False).any() and cells.str.contains(",").any():
            raise InputError(
                f"{self.label}: column {name!r} has both points and commas, as in {marked_cells.iloc[0]!r}. "
                "Save it with decimal points and no thousands separators."
            )
        numerals = cells.str.replace(",", ".").str.replace(r"(?<=\d)d(?=[-+]?\d+$)", "e", regex=True)
        self.check_cells(
            name, cells, pd.to_numeric(numerals, errors="coerce").notna() | (numerals == "nan"), "a number"
        )
        return numerals.to_numpy(str).astype(float)
