"""The table of ALMA fluxes."""

from typing import NamedTuple

import astropy.units as u
import numpy as np
import pandas as pd
from astropy.table import Table

from deconfuse.config.schema import DEFAULT_SENTINELS, ValidationSettings
from deconfuse.errors import InputError
from deconfuse.io.inputs.coordinates import read_positions
from deconfuse.io.inputs.fluxes import count_exclusions, find_unusable_fluxes, read_fluxes, read_rejection_mask
from deconfuse.io.inputs.tables import UserTable
from deconfuse.io.inputs.units import get_spectral_unit, split_quantity

_MIN_WAVELENGTH, _MAX_WAVELENGTH = 20, 20_000  # µm
_MIN_MEDIAN_ERROR, _MAX_MEDIAN_ERROR = 0.002, 20  # mJy: from the deepest interferometric fields to the shallowest


class MeasurementTable(NamedTuple):
    """The usable rows of an ALMA table, and notes on the others."""

    rows: pd.DataFrame
    notes: list[str]


def read_measurements(settings: ValidationSettings, source: Table | None = None) -> pd.DataFrame:
    """Return `ra`, `dec` (deg), `wavelength` (µm), `measured` and `error` (mJy) of the usable rows."""
    return read_measurement_table(settings, source).rows


def read_measurement_table(settings: ValidationSettings, source: Table | None = None) -> MeasurementTable:
    """Return the rows of `read_measurements`, with the count of the excluded rows for each reason."""
    table = UserTable(settings.path if source is None else source)
    positions = read_positions(table, settings.ra, settings.dec, DEFAULT_SENTINELS)
    unit = settings.unit
    if not (unit or table.get_unit(settings.flux)):
        unit = table.get_unit(settings.error) or "mJy"
    flux, error = read_fluxes(table, settings.flux, settings.error, unit, DEFAULT_SENTINELS)
    wavelength = _read_wavelengths(table, settings.wavelength)
    is_usable, counts = count_exclusions(
        {
            f"`reject: {settings.reject}` applies": read_rejection_mask(table, settings.reject),
            "the position is missing": ~positions.is_known,
            **find_unusable_fluxes(flux, error),
            "the wavelength is missing": np.isnan(wavelength),
        }
    )
    notes = [f"{table.label}: {count:,} rows are left out because {reason}." for reason, count in counts.items()]
    if not is_usable.any():
        message = f"{table.label} has no row with a position, a wavelength, a flux and a positive error."
        raise InputError(" ".join([message, *notes]))
    columns = {"ra": positions.ra, "dec": positions.dec, "wavelength": wavelength, "measured": flux, "error": error}
    rows = pd.DataFrame(columns)[is_usable].reset_index(drop=True)
    _check_scales(rows, table.label, has_explicit_unit=bool(settings.unit))
    return MeasurementTable(rows, [*table.notes, *notes])


def _check_scales(rows: pd.DataFrame, label: str, has_explicit_unit: bool) -> None:
    if not (is_plausible := rows["wavelength"].between(_MIN_WAVELENGTH, _MAX_WAVELENGTH)).all():
        raise InputError(
            f"{label} has a wavelength of {rows['wavelength'][~is_plausible].iloc[0]:g}; expected "
            f"{_MIN_WAVELENGTH} to {_MAX_WAVELENGTH:,}. Wavelengths must be in µm, unless the column has a unit."
        )
    median_error = rows["error"].median()
    if not has_explicit_unit and not _MIN_MEDIAN_ERROR < median_error < _MAX_MEDIAN_ERROR:
        raise InputError(
            f"{label}: the typical error is {median_error:.2g} mJy, so the unit is probably wrong by a factor "
            "of 1000. Give validation.unit, such as Jy, mJy or uJy."
        )


def _read_wavelengths(table: UserTable, setting: str) -> np.ndarray:
    """Return wavelengths in µm, from a column of wavelengths or frequencies, or from one value for all rows."""
    if not table.find_column(setting) and (quantity := split_quantity(setting)):
        values, unit = np.full(len(table), quantity[0]), quantity[1]
    else:
        values, unit = table.read_numbers(setting, DEFAULT_SENTINELS), table.get_unit(setting)
    values[values <= 0] = np.nan
    try:
        return (values * get_spectral_unit(unit or "um")).to_value(u.um, u.spectral())
    except InputError as unit_error:
        raise InputError(f"{table.label}, wavelength {setting!r}: {unit_error}") from None
