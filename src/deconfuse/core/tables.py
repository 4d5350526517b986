"""Conversions between astropy tables, data frames and record arrays."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from astropy.table import Column, Table

# Replacements of masked cells, by dtype kind. Any other kind gets 0.
_FILL_VALUES: dict[str, float | bytes | str] = {"f": np.nan, "S": b"", "U": ""}


def to_records(frame: pd.DataFrame) -> np.ndarray:
    """Convert a data frame to a record array, with its index in the field `row`."""
    return to_table(frame.assign(row=frame.index)).as_array()


def from_records(records: np.ndarray) -> pd.DataFrame:
    """Invert `to_records`."""
    names = [name for name in records.dtype.names or () if name != "row"]
    return pd.DataFrame({name: records[name] for name in names}, index=np.array(records["row"]))


def to_catalogue_order(records: np.ndarray) -> pd.DataFrame:
    """Convert records to a data frame that is sorted by catalogue row."""
    return from_records(records).sort_index()


def to_table(frame: pd.DataFrame, units: Mapping[str, str] | None = None) -> Table:
    """Convert a data frame to a table. NaN is preserved, whereas `Table.from_pandas` would mask it."""
    columns = {
        name: column.to_numpy() if pd.api.types.is_numeric_dtype(column) else np.array(column.to_list(), str)
        for name, column in frame.items()
    }
    return Table(columns, units={name: unit for name, unit in (units or {}).items() if name in columns}, copy=False)


def to_frame(table: Table, columns: list[str] | None = None) -> pd.DataFrame:
    """Convert those of `columns` that the table has, by default all, to a data frame."""
    names = [name for name in table.colnames if columns is None or name in columns]
    return pd.DataFrame({name: _to_native_array(table[name]) for name in names}, index=range(len(table)))


def _to_native_array(column: Column) -> np.ndarray:
    """Return a column's values in native byte order, with masked cells filled and text decoded."""
    values = np.asarray(np.ma.filled(column, _FILL_VALUES.get(column.dtype.kind, 0)))
    if values.dtype.kind == "S":
        return np.char.decode(values, "utf-8")
    return values.astype(values.dtype.newbyteorder("="))
