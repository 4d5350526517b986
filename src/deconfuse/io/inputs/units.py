"""Conversion factors of unit strings. Astropy parses them, after a spelling correction if it cannot."""

import re
import warnings
from functools import cache

import astropy.units as u

from deconfuse.errors import InputError

AB_MAGNITUDE_OF_MILLIJANSKY = 16.4

_MAGGY_EQUIVALENCY = u.zero_point_flux(1 * u.ABflux)
_JANSKY = re.compile(r"(?<![a-z])(?:(milli|micro|nano|kilo|mega|mu|[mnukμ])[-_\s]?)?(janskys?|janskies|jy)", re.I)
_PREFIX_SYMBOLS = {"milli": "m", "micro": "u", "mu": "u", "μ": "u", "nano": "n", "kilo": "k", "mega": "M"}
# Case-insensitive patterns of whole words, and astropy's spelling of each.
_SPELLINGS = {
    "per": "/",
    "beam|bm": "beam",
    "pixels?|pix|px": "pix",
    "sr|ster|steradians?": "sr",
    "(decimal )?deg(rees?)?|°": "deg",
    "rad(ians?)?": "rad",
    "h|hrs?|hours?": "hourangle",
    "arc-?min(utes?|s)?": "arcmin",
    "arc-?sec(onds?|s)?": "arcsec",
    "um|mum|μm|microns?|micromet(er|re)s?": "um",
    "angstroms?|å": "Angstrom",
    "nanomagg(y|ies)|nmgy": "nmgy",
    "magg(y|ies)": "mgy",
    "ergs?": "erg",
    "mags?|magnitudes?": "mag",
    **{symbol: symbol for symbol in ("nm", "cm", "Hz", "GHz", "THz")},
}
_LATEX_SYMBOLS = {r"{}^{\prime\prime}": "arcsec", r"{}^{\prime}": "arcmin", r"{}^{\circ}": "deg", r"\mu": "u"}


def _correct_jansky(match: re.Match[str]) -> str:
    """Return astropy's spelling of a multiple of the jansky."""
    prefix, name = match[1] or "", match[2]
    if prefix not in ("m", "M"):
        return _PREFIX_SYMBOLS.get(prefix.casefold(), prefix.casefold()) + "Jy"
    if name == "Jy":
        return prefix + "Jy"
    # `MJY` and `mjy` have lost their letter case. The megajansky is used only per steradian.
    if not re.search("sr|ster", match.string, re.IGNORECASE):
        return "mJy"
    return "MJy" if prefix == "M" else match[0]


def _correct_spelling(text: str) -> str:
    """Return a hand-typed or LaTeX unit in astropy's spelling."""
    for symbol, replacement in _LATEX_SYMBOLS.items():
        text = text.replace(symbol, replacement)
    text = re.sub(r"\\mathrm|\\rm|[${}\[\]]", "", text.replace(r"\,", " "))
    text = _JANSKY.sub(_correct_jansky, text)
    for pattern, spelling in _SPELLINGS.items():
        text = re.sub(rf"(?<![a-z])(?:{pattern})(?![a-z])", spelling, text, flags=re.IGNORECASE)
    return text.strip(" .")


@cache
def _parse_unit(text: str) -> tuple[u.UnitBase, ...]:
    """Return the linear units that `text` stands for: as written, and then with its spelling corrected."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", u.UnitsWarning)  # about several slashes, as in erg/s/cm2/Hz
        units = [u.Unit(spelling, parse_strict="silent") for spelling in (text, _correct_spelling(text))]
    return tuple(unit for unit in units if isinstance(unit, u.UnitBase) and not isinstance(unit, u.UnrecognizedUnit))


def find_scale(text: str, target: u.UnitBase) -> float | None:
    """Return the factor that converts from the unit `text` to `target`, or None if they are not convertible."""
    for unit in _parse_unit(text):
        if unit.is_equivalent(target, _MAGGY_EQUIVALENCY) and (scale := unit.to(target, 1, _MAGGY_EQUIVALENCY)) > 0:
            return float(scale)
    return None


def is_known_unit(text: str) -> bool:
    """Return whether `text` is any unit that astropy knows."""
    return bool(_parse_unit(text))


def is_column_unit(text: str) -> bool:
    """Return whether `text` is a unit of a position, a wavelength or a flux, and therefore not a column's name."""
    if is_magnitude(text) or re.fullmatch(r"\W*[hd]+:m+:s[s.]*\W*", text):
        return True
    targets = u.deg, u.um, u.Hz, u.mag, u.mJy, u.mJy / u.beam, u.mJy / u.sr
    return any(find_scale(text, target) for target in targets)


def is_magnitude(text: str) -> bool:
    """Return whether `text` is the unit of AB magnitudes."""
    letters = re.sub(r"mathrm|left|right|[\W_]", "", text.casefold())
    return letters in ("ab", "abmag", "magab", "abmagnitude", "abmagnitudes")


def get_spectral_unit(text: str) -> u.UnitBase:
    """Return the unit of wavelength or frequency that `text` names."""
    for target in (u.um, u.GHz):
        if scale := find_scale(text, target):
            return u.Unit(scale * target)
    raise InputError(f"{text!r} is not a unit of wavelength or frequency, such as um, mm or GHz.")


def get_flux_scale(text: str) -> float:
    """Return the factor that converts from the flux density unit `text` to mJy."""
    if not is_magnitude(text) and (scale := find_scale(text, u.mJy)):
        return scale
    if "mag" in text.casefold():
        advice = "If these are AB magnitudes, give `unit` as ABmag."
    else:
        advice = "Give `unit` as Jy, mJy, uJy, nJy, nanomaggy or ABmag."
    raise InputError(f"{text!r} is not a unit of flux density. {advice}")


def get_map_scale(text: str, beam_area: float, pixel_area: float) -> float:
    """Return the factor that converts from the map unit `text` to mJy/beam. The areas are in arcsec²."""
    for denominator, area in ((u.beam, beam_area), (u.pix, pixel_area), (u.arcsec**2, 1.0)):
        if scale := find_scale(text, u.mJy / denominator):
            return scale * beam_area / area
    raise InputError(
        f"{text!r} is not a map unit. Give `unit` as Jy/beam, mJy/beam, Jy/pixel or MJy/sr; letter case matters."
    )


def split_quantity(text: str) -> tuple[float, str] | None:
    """Return the number and the unit, which may be empty, of text such as `870 um`; or None for other text."""
    match = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(.*)", text.strip())
    return (float(match[1]), match[2]) if match and is_known_unit(match[2]) else None
