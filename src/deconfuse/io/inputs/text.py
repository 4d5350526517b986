"""Delimited text tables, as spreadsheets and people save them.

This module finds the delimiter, the header and the lines that are not rows. Pandas parses the cells.
"""

import csv
import re
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import NamedTuple, TextIO

import pandas as pd
from astropy.utils.data import get_readable_fileobj

from deconfuse.errors import InputError
from deconfuse.io.inputs.units import is_column_unit

BLANK_CELLS = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "---", "–", "—", "...", "…", "?")
SEXAGESIMAL_PATTERN = r"[-+−]?\d+[:hd° ]\s*\d+(?:[:m'′ .].*)?"
AMBIGUOUS_NUMBER_PATTERN = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # a decimal mark, or a thousands separator

_SAMPLE_LINE_COUNT = 2000
_DELIMITERS = ("\t", ";", "|", ",", " ")
_NUMBER = re.compile(rf"[-+−]?((\d+[.,]?\d*|[.,]\d+)([ed][-+]?\d+)?|inf|infinity)|{SEXAGESIMAL_PATTERN}", re.I)
_COMMENT_PREFIX = re.compile(r"\s*#+(?!N/A|[A-Z/0]+[!?])[ \t]*")  # but not a spreadsheet's #DIV/0!
_SEPARATOR_LINE = re.compile(r"""[-=+:\s,;|"]*$|```""")  # an empty row, a horizontal rule or a Markdown fence
_KEY_COLUMN_NAME = re.compile(r"(id|name|number|ra|dec?|alpha|delta)(j2000)?(?![a-z])", re.IGNORECASE)
_SUMMARY_LABEL = re.compile(r"""[\s,;|"]*(grand )?(totals?|sum|mean|average):?"?\s*[\s,;|]""", re.IGNORECASE)


@dataclass(frozen=True)
class TextLayout:
    """The structure of a delimited text file."""

    path: Path
    delimiter: str
    names: list[str]
    units: list[str]
    skipped_lines: list[int]  # zero-based indices of the lines that are not rows
    row_count: int
    has_decimal_comma: bool
    notes: list[str]

    def read_columns(self, indices: list[int], as_text: bool) -> pd.DataFrame:
        """Return the columns at `indices`, which are also their labels."""
        with open_text(self.path) as file:
            return pd.read_csv(
                file,
                sep=r"\s+" if self.delimiter == " " else self.delimiter,
                skiprows=self.skipped_lines,
                header=None,
                usecols=indices,
                dtype=str if as_text else None,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
            )


class _Line(NamedTuple):
    number: int  # counted from 1
    cells: list[str]  # without the `#` of a comment
    is_comment: bool


def open_text(path: Path) -> AbstractContextManager[TextIO]:
    """Open a UTF-8 file, which may be compressed."""
    return get_readable_fileobj(path, encoding="utf-8-sig")


def is_unit_row(cells: Iterable[str]) -> bool:
    """Return whether a row holds units: no cell is a number, and most of the cells that are not blank are units."""
    cells = [cell for cell in cells if cell.strip("[]()").casefold() not in BLANK_CELLS]
    return not any(map(_NUMBER.fullmatch, cells)) and 2 * sum(map(is_column_unit, cells)) > len(cells)


def detect_layout(path: Path) -> TextLayout:
    """Return the layout under the first delimiter that gives a header and complete rows, or else rows alone."""
    with open_text(path) as file:
        sample = list(islice(file, _SAMPLE_LINE_COUNT))
    errors = []
    for delimiter in _DELIMITERS:
        try:
            if layout := _build_layout(path, sample, delimiter, needs_header=True):
                return layout
        except InputError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    for delimiter in _DELIMITERS:
        with suppress(InputError):
            if layout := _build_layout(path, sample, delimiter, needs_header=False):
                return layout
    raise InputError(f"{path} is not a table: it needs one name for each column, and rows of numbers below them.")


def build_hash_row_error(path: Path, line_number: int) -> InputError:
    return InputError(
        f"{path}, line {line_number}: it is unclear whether `#` starts a comment or the first cell. "
        "Put a space after `#` to skip the row, or put the cell in double quotes to read it."
    )


def _build_layout(path: Path, sample: list[str], delimiter: str, needs_header: bool) -> TextLayout | None:
    lines = [
        _parse_line(index, text, delimiter) for index, text in enumerate(sample) if not _SEPARATOR_LINE.match(text)
    ]
    numeric_lines = [line for line in lines if len(line.cells) > 1 and any(map(_NUMBER.fullmatch, line.cells))]
    # The first cell of every row may start with `#`.
    rows = [line for line in numeric_lines if not line.is_comment] or numeric_lines
    if not rows:
        return None
    candidates = _find_header_candidates(lines, typical_row=rows[len(rows) // 2].cells)
    units: list[str] = []
    notes = []
    if candidates:
        header = _select_header(path, candidates)
        names, first_line = _strip_trailing_blanks(header.cells), header.number
        if unit_line := _find_unit_line(lines, header):
            units, first_line = unit_line.cells, max(header.number, unit_line.number)
    elif needs_header:
        return None
    else:
        names, first_line = [f"col{number}" for number in range(1, len(rows[0].cells) + 1)], 0
        notes.append(f"{path} has no header row, so its columns are named col1 to {names[-1]}.")
    skipped_lines, row_count, commented_rows = _scan_rows(path, delimiter, first_line, names)
    if commented_rows:
        notes.append(
            f"{path}: {len(commented_rows):,} rows are commented out with `# `, "
            f"the first on line {commented_rows[0] + 1}."
        )
    comma_numbers = [cell for row in rows for cell in row.cells if re.fullmatch(r"-?\d+,\d+", cell)]
    has_decimal_comma = not all(re.fullmatch(AMBIGUOUS_NUMBER_PATTERN, cell) for cell in comma_numbers)
    units = [*units, *[""] * len(names)][: len(names)]
    return TextLayout(path, delimiter, names, units, skipped_lines, row_count, has_decimal_comma, notes)


def _split_cells(text: str, delimiter: str, following_lines: Iterable[str] = ()) -> list[str]:
    """Return the cells of a line. A quoted cell with line breaks consumes its remainder from `following_lines`."""
    text = " ".join(text.split()) if delimiter == " " else text
    rows = csv.reader(chain([text], following_lines), delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(rows, [])]


def _parse_line(index: int, text: str, delimiter: str) -> _Line:
    prefix = _COMMENT_PREFIX.match(text)
    return _Line(index + 1, _split_cells(text[prefix.end() :] if prefix else text, delimiter), bool(prefix))


def _strip_trailing_blanks(cells: list[str]) -> list[str]:
    return cells[: max(index for index, cell in enumerate(cells) if cell) + 1]


def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and cell.casefold() not in BLANK_CELLS and not _NUMBER.fullmatch(cell)


def _is_permutation(cells: list[str], names: list[str]) -> bool:
    return cells != names and sorted(cells) == sorted(names)


def _find_header_candidates(lines: Sequence[_Line], typical_row: list[str]) -> list[_Line]:
    """Return the lines above the first row that have words in the columns where `typical_row` has numbers."""
    numeric_columns = [column for column, cell in enumerate(typical_row) if _NUMBER.fullmatch(cell)]
    candidates: list[_Line] = []
    for line in lines:
        if len(line.cells) <= numeric_columns[-1]:
            continue
        cells = [line.cells[column] for column in numeric_columns]
        word_count, number_count = sum(map(_is_word, cells)), sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
        if word_count >= min(2, len(cells)) and 2 * word_count >= number_count:
            candidates.append(line)
        elif candidates and not line.is_comment and 2 * number_count > len(cells):
            break
    # With spaces as the delimiter, any long sentence has words in those columns.
    return [line for line in candidates if len(line.cells) == len(typical_row)] or candidates


def _select_header(path: Path, candidates: Sequence[_Line]) -> _Line:
    """Return the candidate that holds the column names.

    A line with names such as `id` or `ra` is preferred, and then one that is not a comment. Of equal comments the
    first is taken, as by astropy. Of other equal lines the last is taken, since titles precede the names.
    """

    def rank_candidate(line: _Line) -> tuple[int, ...]:
        key_name_count = sum(bool(_KEY_COLUMN_NAME.match(cell)) for cell in line.cells)
        order = -line.number if line.is_comment else line.number
        return not is_unit_row(line.cells), key_name_count > 0, not line.is_comment, key_name_count, order

    header = max(candidates, key=rank_candidate)
    for line in candidates:
        if _is_permutation(line.cells, header.cells) and line.is_comment == header.is_comment:
            raise InputError(
                f"{path}: lines {header.number} and {line.number} name the columns in different orders. "
                "Delete the one that is not the header."
            )
    return header


def _find_unit_line(lines: Sequence[_Line], header: _Line) -> _Line | None:
    """Return the row of units: under the header, perhaps after comments, or else directly above it."""
    position = lines.index(header)
    comment_count = len(list(takewhile(lambda line: line.is_comment, lines[position + 1 :])))
    neighbours = [*lines[position + 1 : position + 2 + comment_count], *lines[:position][-1:]]
    column_count = len(_strip_trailing_blanks(header.cells))
    return next((line for line in neighbours if len(line.cells) >= column_count and is_unit_row(line.cells)), None)


def _count_row_numbers(cells: list[str], column_count: int) -> int:
    """Return the count of numbers in a comment that is as long as a row, and 0 for any other comment."""
    is_complete = len(cells) >= column_count and not any(cells[column_count:])
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) if is_complete else 0


def _scan_rows(path: Path, delimiter: str, first_line: int, names: list[str]) -> tuple[list[int], int, list[int]]:
    """Check the length of every row, since pandas would pad a short one.

    Return the indices of the lines to skip, the row count, and the indices of the rows that are commented out.
    """
    skipped_lines, commented_rows = list(range(first_line)), []
    hash_rows = []  # rows whose first cell starts with `#`
    column_count, row_count, last_row = len(names), 0, ""
    with open_text(path) as file:
        for index, text in enumerate(islice(file, first_line, None), first_line):
            if _SEPARATOR_LINE.match(text):
                skipped_lines.append(index)
                continue
            if prefix := _COMMENT_PREFIX.match(text):
                cells = _parse_line(index, text, delimiter).cells
                if row_count and _is_permutation(cells, names):
                    raise InputError(f"{path}, line {index + 1}: a second header changes the order of the columns.")
                number_count = _count_row_numbers(cells, column_count)
                if not number_count or prefix[0][-1].isspace():
                    skipped_lines.append(index)
                    if number_count > 1:
                        commented_rows.append(index)
                    continue
                hash_rows.append(index)
            row_count, last_row = row_count + 1, text
            if delimiter != " " and text.count(delimiter) == column_count - 1 and '"' not in text:
                continue
            cells = _split_cells(text, delimiter, file)
            if len(cells) < column_count or any(cells[column_count:]):
                raise InputError(
                    f"{path}, line {index + 1}: {len(cells)} values under {column_count} column names. "
                    "Is the file cut off, or is this line not a row?"
                )
    if 0 < len(hash_rows) < row_count:
        raise build_hash_row_error(path, hash_rows[0] + 1)
    if _SUMMARY_LABEL.match(last_row):
        raise InputError(f"{path}: the last row, {last_row.strip()[:40]!r}, is a summary of the others. Delete it.")
    return skipped_lines, row_count, commented_rows
