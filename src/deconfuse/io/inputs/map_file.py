"""Access to the images and header cards of a map or PSF file."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from deconfuse.core.bands import BANDS
from deconfuse.errors import InputError
from deconfuse.io.inputs.files import open_fits, translate_read_errors
from deconfuse.io.inputs.headers import is_parsable, normalise_wcs_cards

MAX_PIXEL_COUNT = 1_000_000_000
IMAGE_NAMES = ("image", "sci", "signal", "map", "flux")
ERROR_NAMES = ("error", "err", "errors", "noise", "sigma", "rms", "stdev", "unc", "uncertainty")
MASK_NAMES = ("mask", "flag")
WEIGHT_NAMES = ("coverage", "exposure", "weight", "wht", "variance", "var", "ivar")


class MapFile:
    """The two-dimensional images in a FITS file, addressed by HDU index. Use it as a context manager."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._hdus = open_fits(path)
        with translate_read_errors(path):
            self.image_names = {
                index: hdu.name
                for index, hdu in enumerate(self._hdus)
                if hdu.is_image and sum(length > 1 for length in hdu.shape) == 2
            }
        if not self.image_names:
            self._hdus.close()
            raise InputError(f"{path} has no two-dimensional image.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._hdus.close()

    def find_images(self, names: Sequence[str | int]) -> list[int]:
        """Return the indices of the images whose lower-case name, or index, is in `names`."""
        return [index for index, name in self.image_names.items() if index in names or name.casefold() in names]

    def select_image(
        self, requested: str | int | None, default_names: Sequence[str], key: str, allow_unnamed: bool = False
    ) -> int:
        """Return the index of the image that the setting `key` requests, or else of the one with a default name.

        With `allow_unnamed`, the last resort is the only image that is not an error, mask or weight map.
        """
        if requested is not None:
            indices = self.find_images([requested.casefold() if isinstance(requested, str) else requested])
            problem = f"has no image {requested!r}"
        else:
            indices = self.find_images(default_names)
            if not indices and allow_unnamed:
                indices = self._find_signal_images()
            problem = f"does not say which image is the {default_names[0]}"
        if len(indices) != 1:
            choices = ", ".join(f"{index} ({name or 'no name'})" for index, name in self.image_names.items())
            alternatives = " It can also be a file, or one number in the map's unit." if key == "error" else ""
            raise InputError(f"{self.path} {problem}. Its images are {choices}. Set `{key}`.{alternatives}")
        return indices[0]

    def read_image(self, index: int) -> np.ndarray:
        """Return a copy of an image in single precision, without its axes of length 1."""
        if (pixel_count := math.prod(self.get_shape(index))) > MAX_PIXEL_COUNT:
            raise InputError(f"{self.path} has {pixel_count:,} pixels. The limit is {MAX_PIXEL_COUNT:,}.")
        with translate_read_errors(self.path), np.errstate(over="ignore"):
            return np.squeeze(self._hdus[index].data).astype(np.float32)

    def get_shape(self, index: int) -> tuple[int, ...]:
        """Return an image's height and width."""
        return tuple(length for length in self._hdus[index].shape if length > 1)

    def get_header(self, index: int) -> fits.Header:
        """Return an HDU's own header."""
        return self._hdus[index].header

    def find_card(self, index: int, *keywords: str, fix: str = "Correct the card.") -> fits.Card | None:
        """Return the first of these cards that has a value, in the HDU's header or else in the primary one."""
        for header in (self.get_header(index), self.get_header(0)):
            for card in (header.cards[keyword] for keyword in keywords if keyword in header):
                if not is_parsable(card):
                    raise InputError(
                        f"{self.path}: the {card.keyword} card is malformed; it may have an unclosed quote. {fix}"
                    )
                if card.value not in ("", fits.card.UNDEFINED):
                    return card
        return None

    def get_unit(self, index: int) -> str:
        """Return the image's unit, or an empty string if the header has none."""
        card = self.find_card(index, "BUNIT", "QTTY____", "ZUNITS", fix="Set the map's `unit`, such as Jy/beam.")
        return str(card.value).strip() if card else ""

    def get_band(self, index: int) -> str | None:
        """Return the built-in band that the DETECTOR or FILTER card names, if any."""
        cards = (self.find_card(index, keyword) for keyword in ("DETECTOR", "FILTER"))
        text = " ".join(str(card.value) for card in cards if card)
        text = re.sub(r"[ _]", "-", text.upper())
        return next((name for name, band in BANDS.items() if any(value in text for value in band.header_names)), None)

    def read_wcs(self, index: int) -> WCS | None:
        """Return the celestial axes in the HDU's header or else in the primary one, if any."""
        with translate_read_errors(self.path):
            for header in (self.get_header(index), self.get_header(0)):
                wcs = WCS(normalise_wcs_cards(header, self.path), self._hdus)
                if wcs.has_celestial:
                    return wcs.celestial
        return None

    def _find_signal_images(self) -> list[int]:
        if len(self.image_names) == 1:
            return list(self.image_names)
        auxiliary_indices = self.find_images([*ERROR_NAMES, *MASK_NAMES, *WEIGHT_NAMES])
        return [index for index in self.image_names if index not in auxiliary_indices]
