"""Sky positions from the columns of a user's table."""

from collections.abc import Sequence

import astropy.units as u
import numpy as np
import pandas as pd
from astropy.coordinates import SkyCoord

from deconfuse.core.positions import Positions
from deconfuse.errors import InputError
from deconfuse.io.inputs.tables import UserTable
from deconfuse.io.inputs.text import BLANK_CELLS, SEXAGESIMAL_PATTERN
from deconfuse.io.inputs.units import find_scale, is_known_unit

_DEGREES_PER_HOUR = 15.0
_SEXAGESIMAL_FIELDS = (
    r"^(?P<sign>[-+−]?)(?P<whole>\d+)(?P<mark>[:hd° ])\s*(?P<minutes>\d+(?:\.\d*)?)"
    r"""(?:[:m'′ ]\s*(?:(?P<seconds>\d+(?:\.\d*)?)(?:[s"″]|'')?)?)?$"""
)
_CDS_RA_COLUMNS, _CDS_DEC_COLUMNS, _CDS_SIGN_COLUMN = ("RAh", "RAm", "RAs"), ("DEd", "DEm", "DEs"), "DE-"


def read_positions(table: UserTable, ra: str, dec: str, missing: Sequence[float] = ()) -> Positions:
    """Return the ICRS positions in the columns `ra` and `dec`, with NaN where a row has none."""
    if (coordinates := _find_sky_coordinates(table, ra, dec)) is not None:
        icrs = coordinates.icrs.spherical
        positions = Positions(_fill_masked(icrs.lon.deg), _fill_masked(icrs.lat.deg))
    elif has_cds_positions(table) and (ra == "RAh" or _has_absent_default_names(table, ra, dec)):
        positions = _read_cds_positions(table)
    else:
        positions = Positions(
            _read_degrees(table, ra, missing, _DEGREES_PER_HOUR), _read_degrees(table, dec, missing, 1.0)
        )
    if not positions.is_known.any():
        raise InputError(f"{table.label} has no positions in columns {ra!r} and {dec!r}.")
    for name, degrees, limit in ((dec, positions.dec, 90), (ra, positions.ra, 360)):
        if (is_out_of_range := np.abs(degrees) > limit).any():
            row = is_out_of_range.argmax()
            raise InputError(
                f"{table.label}: column {name!r} has {degrees[row]:g} in row {table.row_numbers[row]}, "
                f"beyond {limit}°. Are RA and Dec exchanged, or not in degrees?"
            )
    return positions


def has_cds_positions(table: UserTable) -> bool:
    """Return whether the table has one column for each sexagesimal field, as CDS and MRT tables do."""
    return {*_CDS_RA_COLUMNS, *_CDS_DEC_COLUMNS, _CDS_SIGN_COLUMN} <= set(table.names)


def _has_absent_default_names(table: UserTable, ra: str, dec: str) -> bool:
    return (ra, dec) == ("ra", "dec") and not table.find_column(ra, dec)


def _find_sky_coordinates(table: UserTable, ra: str, dec: str) -> SkyCoord | None:
    """Return the `SkyCoord` column that is named as `NAME` or `NAME.ra`, or the only one if no column is named."""
    columns = table.sky_coordinates
    if len(columns) == 1 and _has_absent_default_names(table, ra, dec):
        return next(iter(columns.values()))
    name = ra.removesuffix(".ra")
    return columns.get(name) if dec in (name, f"{name}.dec") else None


def _fill_masked(values: np.ndarray) -> np.ndarray:
    return np.array(values.filled(np.nan) if hasattr(values, "filled") else values, float)


def _read_cds_positions(table: UserTable) -> Positions:
    hours, degrees = (_combine_fields(*map(table.read_numbers, names)) for names in (_CDS_RA_COLUMNS, _CDS_DEC_COLUMNS))
    is_southern = table.read_strings(_CDS_SIGN_COLUMN) == "-"
    return Positions(_DEGREES_PER_HOUR * hours, np.where(is_southern, -degrees, degrees))


def _combine_fields(whole: np.ndarray, minutes: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    return whole + minutes / 60 + seconds / 3600


def _read_degrees(table: UserTable, name: str, missing: Sequence[float], sexagesimal_scale: float) -> np.ndarray:
    """Return a column of angles in degrees. `sexagesimal_scale` applies to sexagesimal cells that have no unit."""
    unit = table.get_unit(name)
    scale = find_scale(unit, u.deg)
    if not table.is_numeric(name):
        cells = table.read_strings(name)
        if cells.str.fullmatch(SEXAGESIMAL_PATTERN).any():
            return _parse_sexagesimal(table, name, cells, scale or sexagesimal_scale)
    if unit and not scale:
        if is_known_unit(unit):
            raise InputError(f"{table.label}: column {name!r} has the unit {unit!r}; expected an angle, such as deg.")
        table.notes.append(f"{table.label}: column {name!r} has the unknown unit {unit!r}, and is read as degrees.")
    return table.read_numbers(name, missing) * (scale or 1.0)


def _parse_sexagesimal(table: UserTable, name: str, cells: pd.Series, default_scale: float) -> np.ndarray:
    """Parse all cells with one regular expression. Astropy's `Angle` parses them one by one, far more slowly."""
    fields = cells.str.extract(_SEXAGESIMAL_FIELDS)
    whole, minutes, seconds = (fields[key].astype(float).to_numpy() for key in ("whole", "minutes", "seconds"))
    seconds = np.nan_to_num(seconds)
    is_valid = (minutes < 60) & (seconds <= 60)  # rounding can give 60.0 seconds
    table.check_cells(name, cells, is_valid | cells.str.casefold().isin(BLANK_CELLS), "a sexagesimal angle")
    scale = fields["mark"].map({"h": _DEGREES_PER_HOUR, "d": 1.0, "°": 1.0}).astype(float).fillna(default_scale)
    sign = np.where(fields["sign"].isin(["-", "−"]), -1.0, 1.0)
    return sign * scale.to_numpy() * _combine_fields(whole, minutes, seconds)
