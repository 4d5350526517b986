"""Pairs of flux and error columns, in mJy, and the reasons for which a measurement is not used."""

from collections.abc import Mapping, Sequence

import astropy.units as u
import numpy as np

from deconfuse.errors import InputError
from deconfuse.io.inputs.tables import UserTable
from deconfuse.io.inputs.units import AB_MAGNITUDE_OF_MILLIJANSKY, find_scale, get_flux_scale, is_magnitude

_MAX_ERROR = 1e6  # mJy: some catalogues mark a missing value with an error such as 1e10
_MAX_MAGNITUDE = 90  # 99 marks a non-detection


def read_fluxes(
    table: UserTable, flux_column: str, error_column: str, unit: str | None, missing: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Return fluxes and errors in mJy, with NaN for missing values. `unit` overrides the columns' units."""
    flux, error = table.read_numbers(flux_column, missing), table.read_numbers(error_column, missing)
    if not (flux_unit := unit or table.get_unit(flux_column)):
        raise InputError(
            f"{table.label} has no unit for its fluxes. Give `unit` in the config, such as uJy, mJy or ABmag."
        )
    error_unit = unit or table.get_unit(error_column) or flux_unit
    if is_magnitude(flux_unit):
        if not (error_scale := 1.0 if is_magnitude(error_unit) else find_scale(error_unit, u.mag)):
            raise InputError(
                f"{table.label}: column {flux_column!r} is in magnitudes, but {error_column!r} is in {error_unit}."
            )
        return _convert_magnitudes(flux, error * error_scale)
    try:
        return flux * get_flux_scale(flux_unit), error * get_flux_scale(error_unit)
    except InputError as unit_error:
        raise InputError(f"{table.label}: {unit_error}") from None


def _convert_magnitudes(magnitude: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    magnitude = np.where((magnitude > 0) & (magnitude < _MAX_MAGNITUDE), magnitude, np.nan)
    error = np.where(error < _MAX_MAGNITUDE, error, np.nan)
    flux = 10 ** (0.4 * (AB_MAGNITUDE_OF_MILLIJANSKY - magnitude))
    return flux, flux * error * 0.4 * np.log(10)


def is_rescaled_sentinel(flux: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Return where both values are the same negative number, as when -99 was converted along with the fluxes."""
    return (flux < 0) & (flux == error)


def has_usable_error(error: np.ndarray) -> np.ndarray:
    return (error > 0) & (error < _MAX_ERROR)


def find_unusable_fluxes(flux: np.ndarray, error: np.ndarray) -> dict[str, np.ndarray]:
    """Return a mask of the unusable measurements for each reason."""
    return {
        "the flux is blank or a sentinel": ~np.isfinite(flux) | is_rescaled_sentinel(flux, error),
        "the error is blank or a sentinel": np.isnan(error) | (error >= _MAX_ERROR),
        "the error is zero or negative": error <= 0,
    }


def count_exclusions(masks_by_reason: Mapping[str, np.ndarray]) -> tuple[np.ndarray, dict[str, int]]:
    """Return the mask of the rows that no reason excludes, and the count of rows by the first reason that applies."""
    is_usable = np.ones_like(next(iter(masks_by_reason.values())), bool)
    counts = {}
    for reason, mask in masks_by_reason.items():
        if count := int(np.count_nonzero(mask & is_usable)):
            counts[reason] = count
        is_usable &= ~mask
    return is_usable, counts


def read_rejection_mask(table: UserTable, rule: str | None) -> np.ndarray:
    """Return the rows that a `reject` setting excludes: where `COLUMN` is true, or for `not COLUMN`, false."""
    if not rule:
        return np.zeros(len(table), bool)
    if rule.startswith("not ") and not table.find_column(rule):
        return ~table.read_booleans(rule.removeprefix("not "))
    return table.read_booleans(rule)
