"""Partial reads of FITS images, so that no map is loaded whole."""

from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.nddata import extract_array

_MAX_STRIP_PIXELS = 4_000_000


def compute_stride(image: np.ndarray, max_pixel_count: float) -> int:
    """Return the step along each axis that leaves at most about `max_pixel_count` pixels."""
    return int(np.ceil(np.sqrt(image.size / max_pixel_count)))


def read_strided(path: Path, stride: int) -> np.ndarray:
    """Return every `stride`-th pixel along each axis."""
    return np.array(fits.getdata(path, memmap=True)[::stride, ::stride], float)


def read_window(path: Path, centre: np.ndarray, radius: int) -> np.ndarray:
    """Return the square of 2 × `radius` + 1 pixels around the pixel (x, y), with NaN outside the image."""
    side = 2 * radius + 1
    return extract_array(fits.getdata(path, memmap=True), (side, side), tuple(centre[::-1]), "partial").astype(float)


def read_pixels(path: Path, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the values of the pixels (x, y), read one strip of rows at a time, with NaN outside the image."""
    values = np.full(len(x), np.nan)
    with fits.open(path, memmap=False) as hdus:
        height, width = hdus[0].shape
        strip_height = max(1, _MAX_STRIP_PIXELS // width)
        for start in range(0, height, strip_height):
            stop = min(start + strip_height, height)
            in_strip = (y >= start) & (y < stop) & (x >= 0) & (x < width)
            if in_strip.any():
                values[in_strip] = hdus[0].section[start:stop][y[in_strip] - start, x[in_strip]]
    return values
