"""The formatting of a table for the page."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from deconfuse.report.findings import ReportTable

_UNIT_LABELS = {"nW/(m2 sr)": "nW/m²/sr", "deg2": "deg²", "solLum": "L☉"}
_ACRONYMS = ("ra", "ess", "fwhm", "firas", "spire", "pacs", "mips")
_HEADING_WORDS = {"dec": "Dec", "rhat": "R-hat", "share": "fraction"} | {word: word.upper() for word in _ACRONYMS}
_PERCENTAGE_PREFIXES = ("share", "coverage", "bright_")
_DECIMAL_COUNTS = {"ra": 5, "dec": 5, "highest_rhat": 3}


class FormattedTable(NamedTuple):
    """A table whose cells are text."""

    title: str
    headings: list[str]
    is_numeric: list[bool]  # by column
    rows: list[tuple[str, ...]]


def format_table(table: ReportTable) -> FormattedTable:
    """Return the headings and cells of `table` as text."""
    frame = table.frame
    headings = [_format_heading(column, table.units.get(column)) for column in frame]
    is_numeric = [pd.api.types.is_numeric_dtype(frame[column]) for column in frame]
    columns = [[_format_cell(column, value) for value in frame[column].to_list()] for column in frame]
    return FormattedTable(table.title, headings, is_numeric, list(zip(*columns, strict=True)))


def _format_heading(column: str, unit: str | None) -> str:
    heading = " ".join(_HEADING_WORDS.get(word, word) for word in column.split("_"))
    return f"{heading} ({_UNIT_LABELS.get(unit, unit)})" if unit else heading


def _format_cell(column: str, value: str | float) -> str:
    if isinstance(value, str):
        return value
    if not np.isfinite(value):
        return "–"
    if column.startswith(_PERCENTAGE_PREFIXES):
        text = f"{value:.1%}"
    elif column in _DECIMAL_COUNTS:
        text = f"{value:.{_DECIMAL_COUNTS[column]}f}"
    elif isinstance(value, int) or 100 <= abs(value) < 1e6 or (value.is_integer() and abs(value) < 100):
        text = f"{value:,.0f}"
    else:
        text = f"{value:#.3g}"
    return text.replace("-", "−")
