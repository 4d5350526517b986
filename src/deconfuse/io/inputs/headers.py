"""Interpretation of FITS header cards that deviate from the standard."""

import re
from pathlib import Path

import astropy.units as u
from astropy.io import fits

from deconfuse.errors import InputError

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.I)
_ANGLE_PATTERNS = {
    u.mas: r"mas|milliarc\w+",
    u.arcsec: r"arc[ -]?sec\w*|asec",
    u.arcmin: r"arc[ -]?min\w*",
    u.deg: r"deg(?:ree)?s?",
    u.rad: r"rad(?:ian)?s?",
}
_NUMERIC_WCS_KEYWORD = re.compile(r"(CRVAL|CRPIX|CDELT|CROTA)\d|(CD|PC|PV)\d_\d+|L(ON|AT)POLE|EQUINOX|EPOCH")
_TEXT_WCS_KEYWORD = re.compile(r"(CTYPE|CUNIT)\d|RADEC?SYS")
_SYSTEM_ALIASES = {"J2000": "FK5", "B1950": "FK4", "ICRF": "ICRS"}


def is_parsable(card: fits.Card) -> bool:
    """Return whether astropy can read the card's value."""
    try:
        _ = card.value
    except fits.VerifyError:
        return False
    return True


def read_number(card: fits.Card, path: Path) -> float:
    """Return a card's number, also if it is quoted, is followed by a unit, or has its `=` in the wrong column."""
    match = _NUMBER.match(str(card.value).lstrip("= "))
    if not match:
        raise InputError(f"{path}: the {card.keyword} card is {card.value!r}; expected a number.")
    return float(match[0])


def find_angle_unit(card: fits.Card) -> u.Unit | None:
    """Return the unit of angle that a card's value or comment names. One in square brackets has priority."""
    text = f"{card.value} {card.comment}"
    for candidate in (*re.findall(r"\[.*?\]", text), text):
        for unit, pattern in _ANGLE_PATTERNS.items():
            if re.search(rf"(?<![a-z])(?:{pattern})(?![a-z])", candidate, re.I):
                return unit
    return None


def normalise_wcs_cards(header: fits.Header, path: Path) -> fits.Header:
    """Return a header in which the WCS cards have their standard form. WCSLIB silently ignores any other."""
    normalised = fits.Header()
    for card in header.cards:
        is_numeric = _NUMERIC_WCS_KEYWORD.fullmatch(card.keyword)
        is_text = _TEXT_WCS_KEYWORD.fullmatch(card.keyword)
        if not is_parsable(card):
            if is_numeric or is_text:
                raise InputError(f"{path}: the {card.keyword} card is malformed. Correct it.")
        elif not (is_numeric or is_text):
            normalised.append(card)
        elif card.value not in ("", fits.card.UNDEFINED):
            normalised[card.keyword] = _normalise_number(card, path) if is_numeric else _normalise_text(card)
    return normalised


def _normalise_number(card: fits.Card, path: Path) -> float:
    if card.keyword in ("EQUINOX", "EPOCH"):
        card = fits.Card(card.keyword, str(card.value).lstrip("JBjb"))  # as in 'J2000'
    return read_number(card, path)


def _normalise_text(card: fits.Card) -> str:
    text = str(card.value).strip("=' ")
    if card.keyword.startswith("CUNIT"):
        return str(find_angle_unit(fits.Card(card.keyword, text)) or text)
    if card.keyword.startswith("CTYPE"):
        # The coordinate type is padded with hyphens to four characters, as in 'RA---TAN'.
        return re.sub(r"^([A-Z]{2,4})[-_ ]+(?=[A-Z]{3})", lambda match: f"{match[1]:-<4}-", text.upper())
    return _SYSTEM_ALIASES.get(text.upper(), text.upper())
