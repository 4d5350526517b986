"""Detection of matched-filtered maps, whose negative sidelobes and correlated noise the model does not describe."""

import re

import numpy as np
from astropy.io import fits

from deconfuse.core.bands import GAUSSIAN_AREA
from deconfuse.core.beam_profiles import measure_fwhm
from deconfuse.errors import InputError
from deconfuse.io.inputs.headers import is_parsable
from deconfuse.io.inputs.map_file import MapFile

_MARKER = re.compile(r"(?<![a-z])(?:mfilt|match(?:ed)?[ _-]?filt|f(?:ilt_?)?backsub)", re.I)
_NEGATED_MARKER = re.compile(rf"(?<![a-z])(?:no[nt]?|un|without|before|pre)[ _-]+(?:a |the )?{_MARKER.pattern}", re.I)
_SHORT_MARKER = re.compile(r"(?:^|[_.-])mf(?:[_.-]|$)", re.I)  # the suffix of SCUBA-2's matched-filter recipe
_FALSE_VALUES = ("false", "f", "no", "n", "none", "off", "0")
# A beam's integral within this radius, in FWHM, is at least that of its Gaussian core. A matched filter's is near 0.
_INTEGRATION_RADIUS, _MIN_CORE_FRACTION = 3, 0.5
MATCHED_FILTER_ADVICE = (
    "Fluxes and errors from it would be wrong. Give the unfiltered map with its own error map and beam: the HDU IMAGE "
    "or NEBFILT of HELP, the file BACKSUB of H-ATLAS, or a SCUBA-2 map from before the matched filter (NMF)."
)


def check_map_is_unfiltered(file: MapFile, index: int) -> None:
    """Raise InputError if the names or the header of an image say that it is matched-filtered."""
    if evidence := _find_evidence(file, index):
        raise InputError(f"{file.path} is a matched-filtered map, according to {evidence}. {MATCHED_FILTER_ADVICE}")


def check_psf_is_unfiltered(image: np.ndarray, label: str) -> None:
    """Raise InputError if negative sidelobes cancel most of a PSF's core."""
    fwhm = measure_fwhm(image)
    peak_y, peak_x = np.unravel_index(image.argmax(), image.shape)
    y, x = np.indices(image.shape)
    integral = image[np.hypot(x - peak_x, y - peak_y) <= _INTEGRATION_RADIUS * fwhm].sum()
    core_fraction = integral / (image.max() * GAUSSIAN_AREA * fwhm**2)
    if core_fraction < _MIN_CORE_FRACTION and image.min() < 0:
        raise InputError(
            f"{label} is the PSF of a matched-filtered map: its negative sidelobes reduce its sum to "
            f"{core_fraction:.2f} times that of its core. {MATCHED_FILTER_ADVICE}"
        )


def _find_evidence(file: MapFile, index: int) -> str | None:
    hdu_name = file.image_names[index]
    if _is_filtered_name(hdu_name):
        return f"its HDU name {hdu_name!r}"
    header_indices = [index]
    # If other HDUs hold the filtered map, as in HELP's files, the file name and primary header may describe those.
    if not any(map(_is_filtered_name, file.image_names.values())):
        if _is_filtered_name(file.path.name):
            return "its file name"
        header_indices.append(0)
    cards = (card for header_index in header_indices for card in file.get_header(header_index).cards)
    return next((f"its {card.keyword} card" for card in cards if _is_filtered_card(card)), None)


def _is_filtered_name(name: str) -> bool:
    return _mentions_filter(name) or bool(_SHORT_MARKER.search(name))


def _is_filtered_card(card: fits.Card) -> bool:
    # A COMMENT may give advice on filtering without describing this image.
    if card.keyword == "COMMENT" or not is_parsable(card):
        return False
    value = str(card.value).strip()
    if isinstance(card.value, bool) or _mentions_filter(card.keyword):
        return _mentions_filter(f"{card.keyword} {card.comment}") and value.casefold() not in _FALSE_VALUES
    return _mentions_filter(value)


def _mentions_filter(text: str) -> bool:
    return bool(_MARKER.search(_NEGATED_MARKER.sub("", text)))
