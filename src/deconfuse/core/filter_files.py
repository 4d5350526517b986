"""Reader of filter curves in text, ECSV, FITS and VOTable files."""

import re
from pathlib import Path
from typing import NamedTuple

import astropy.units as u
import numpy as np
from astropy.io import votable
from astropy.table import Table

from deconfuse.errors import InputError

# Spellings of spectral units in free text. Single letters count only in brackets.
_UNIT_PATTERNS = {
    u.AA: r"(?:a|å)ngstr(?:o|ö|oe)ms?|ang|aa|å|(?<=[(\[])a(?=[)\]])",
    u.nm: r"nm|nanomet(?:er|re)s?",
    u.um: r"[uµμ]m|mum|microns?|micromet(?:er|re)s?",
    u.mm: r"mm|millimet(?:er|re)s?",
    u.cm**-1: r"cm[\^*]*-1|1/cm",
    u.cm: r"(?<!/)cm(?![\^*]*-1)",
    u.m: r"met(?:er|re)s|(?<=[(\[])m(?=[)\]])",
    u.Hz: "hz",
    u.GHz: "ghz",
    u.THz: "thz",
}
_UNIT_WORDS = {unit: rf"(?<![^\W_])(?:{pattern})(?![^\W_]|[\^*])" for unit, pattern in _UNIT_PATTERNS.items()}
_ANY_UNIT = "|".join(_UNIT_PATTERNS.values())
# A quantity, such as "3.6 um" or "FWHM [nm] = 120", says nothing about the unit of the column.
_QUANTITY = re.compile(rf"\d[ \t_-]*[(\[]?(?:{_ANY_UNIT})(?![^\W_])|(?:{_ANY_UNIT})[)\]]?[ \t]*[:=][ \t]*[\d.]", re.I)
_COLUMN_NUMBER = re.compile(r"\bcol(?:umn)?\.?\s*\d|^\W*\d[ \t]", re.I | re.M)
_DATA_LINE = re.compile(r"\s*[-+]?\.?\d")
_FITS_SUFFIXES = (".fits", ".fit", ".fts", ".fits.gz")
_VOTABLE_SUFFIXES = (".vot", ".votable", ".xml")

# A curve without a unit is in Å. One that peaks below GALEX FUV is more likely to be in nm or µm.
_MIN_UNITLESS_PEAK = 1300
_PEAK_RANGE = [50 * u.nm, 1 * u.m]


class FilterCurve(NamedTuple):
    wavelength: np.ndarray  # nm, increasing
    response: np.ndarray
    counts_photons: bool


class _Columns(NamedTuple):
    """A file's content before unit conversion."""

    spectral_axis: np.ndarray
    response: np.ndarray
    unit: u.UnitBase | None
    counts_photons: bool


def read_filter_curve(path: Path) -> FilterCurve:
    """Read a curve in the spectral unit that its file states, or else in Å."""
    is_table = path.name.casefold().endswith(_FITS_SUFFIXES + _VOTABLE_SUFFIXES + (".ecsv",))
    try:
        spectral_axis, response, unit, counts_photons = _read_table(path) if is_table else _read_text(path)
    except (OSError, ValueError, IndexError) as error:
        raise InputError(
            f"{path} is not a filter curve: expected two columns, wavelength and response. {error}"
        ) from error
    is_finite = np.isfinite(spectral_axis).all() and np.isfinite(response).all()
    if len(response) < 2 or not is_finite or spectral_axis.min() <= 0 or response.max() <= 0:
        raise InputError(f"{path} needs two or more rows of finite numbers, with positive wavelengths and response.")
    peak = spectral_axis[response.argmax()]
    if unit is None and peak < _MIN_UNITLESS_PEAK:
        raise InputError(
            f"{path} states no wavelength unit, and its peak at {peak:g} is implausible in Å. "
            "State the unit in a header line such as `# wavelength (nm)`, or as the column's unit."
        )
    unit = u.AA if unit is None else unit
    if not _PEAK_RANGE[0] < (peak * unit).to(u.nm, u.spectral()) < _PEAK_RANGE[1]:
        raise InputError(
            f"{path} peaks at {peak:g} {unit}; expected a wavelength from {_PEAK_RANGE[0]} to {_PEAK_RANGE[1]}. "
            "Correct the unit that the file states."
        )
    wavelength = unit.to(u.nm, spectral_axis, u.spectral())
    order = np.argsort(wavelength, kind="stable")
    return FilterCurve(wavelength[order], response[order], counts_photons)


def _read_text(path: Path) -> _Columns:
    """Read rows of two numbers. Every other line belongs to the header."""
    lines = path.read_text(encoding="utf-8-sig").replace(",", " ").splitlines()
    data_lines = [line for line in lines if _DATA_LINE.match(line)]
    header_lines = [line for line in lines if not _DATA_LINE.match(line)]
    if not data_lines:
        raise ValueError("It has no rows of numbers.")
    spectral_axis, response = np.loadtxt(data_lines, ndmin=2).T
    return _Columns(spectral_axis, response, _find_unit(header_lines, path), _is_photon_response(header_lines))


def _read_table(path: Path) -> _Columns:
    """Read the wavelength and response columns of an ECSV, FITS or VOTable file."""
    if path.suffix.casefold() in _VOTABLE_SUFFIXES:
        document = votable.parse(path)
        table = document.get_first_table().to_table(use_names_over_ids=True)
        # The SVO Filter Profile Service marks an energy counter with DetectorType = 0.
        parameters = {item.name: getattr(item, "value", None) for item in document.iter_fields_and_params()}
        header_lines = ["energy"] if str(parameters.get("DetectorType")) == "0" else []
    else:
        table = Table.read(path, format="ascii.ecsv" if path.suffix.casefold() == ".ecsv" else "fits")
        header_lines = list(table.meta.get("comments", []))
    axis_name = _find_column(table.colnames, "wave|lam|freq")
    response_name = _find_column([name for name in table.colnames if name != axis_name], "trans|resp|through")
    unit = table[axis_name].unit
    if unit is None:
        unit = _find_unit([axis_name, *header_lines], path)
    elif not unit.is_equivalent(u.nm, u.spectral()) and (unit := _find_unit([f"({unit})"], path)) is None:
        raise InputError(
            f"{path}: column {axis_name!r} has the unit {table[axis_name].unit}; expected a wavelength or frequency."
        )
    spectral_axis, response = (
        np.asarray(np.ma.filled(table[name].astype(float), np.nan)).ravel() for name in (axis_name, response_name)
    )
    return _Columns(spectral_axis, response, unit, _is_photon_response(header_lines))


def _find_column(names: list[str], pattern: str) -> str:
    """Return the first name that matches `pattern`, or else the first name."""
    return next((name for name in names if re.search(pattern, name, re.I)), names[0])


def _find_unit(header_lines: list[str], path: Path) -> u.UnitBase | None:
    """Return the one spectral unit that the header mentions, if any."""
    text = _QUANTITY.sub(" ", _COLUMN_NUMBER.sub(" ", "\n".join(header_lines)))
    units = [unit for unit, pattern in _UNIT_WORDS.items() if re.search(pattern, text, re.I)]
    if len(units) > 1:
        raise InputError(
            f"{path} has an ambiguous wavelength unit: its header mentions {' and '.join(map(str, units))}. "
            "Keep only the unit of the wavelength column, as in `# wavelength (nm)`."
        )
    return units[0] if units else None


def _is_photon_response(header_lines: list[str]) -> bool:
    """Return false if a line is `# energy`, with which CIGALE marks a response per unit energy."""
    return not any(line.strip("# \t").casefold() == "energy" for line in header_lines)
