"""Detection of isolated outlier pixels that no beam can produce."""

from dataclasses import replace
from itertools import product

import numpy as np

from deconfuse.core.sky_map import SkyMap

_MIN_SIGNIFICANCE = 6.0  # in units of the pixel's error
_MIN_SCATTER_MULTIPLE = 2.0  # of the map's scatter, which protects a map whose errors are understated
_SHARPNESS_MARGIN = 1.5  # allows for sources that are narrower than the stated beam
_MIN_NEIGHBOUR_COUNT = 3
_ROWS_PER_CHUNK = 128
_NEIGHBOUR_OFFSETS = [offset for offset in product(range(3), repeat=2) if offset != (1, 1)]


def mask_spikes(sky: SkyMap) -> tuple[SkyMap, int]:
    """Return the map with NaN at its outlier pixels, and the number of those pixels. `sky` is not modified."""
    spikes = find_spikes(sky)
    if not len(spikes):
        return sky, 0
    image = sky.image.copy()
    image.flat[spikes] = np.nan
    return replace(sky, image=image, cached_levels=None), len(spikes)


def find_spikes(sky: SkyMap) -> np.ndarray:
    """Return the flat indices of the pixels that lie too far outside the range of their eight neighbours.

    If the beam falls to a fraction q of its peak at one pixel, a point source exceeds its brightest neighbour by at
    most 1 - q, while its neighbours span q - q². The ratio of the two, 1 / q, bounds the sharpness of any real sky.
    """
    adjacent_response = np.exp2(-4 * (sky.pixel_size / sky.beam.fwhm) ** 2)
    max_sharpness = _SHARPNESS_MARGIN / adjacent_response
    height, width = sky.image.shape
    indices = []
    for start in range(0, height, _ROWS_PER_CHUNK):
        rows = slice(start, min(start + _ROWS_PER_CHUNK, height))
        image = sky.image[rows]
        lowest, highest, count = _summarise_neighbours(sky.image, rows)
        tolerance = np.maximum(_MIN_SIGNIFICANCE * sky.error[rows], _MIN_SCATTER_MULTIPLE * sky.levels.scatter)
        excess = np.maximum(image - highest, lowest - image)
        max_range = highest - lowest + sky.error[rows]  # noise can narrow the observed range
        is_spike = (excess > tolerance + max_sharpness * max_range) & (count >= _MIN_NEIGHBOUR_COUNT)
        indices.append(start * width + np.flatnonzero(is_spike))
    return np.concatenate(indices)


def _summarise_neighbours(image: np.ndarray, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the minimum, maximum and number of the valid neighbours of each pixel in `rows`."""
    height, width = rows.stop - rows.start, image.shape[1]
    padding = (int(rows.start == 0), int(rows.stop == len(image))), (1, 1)
    padded = np.pad(image[max(rows.start - 1, 0) : rows.stop + 1].astype(np.float32), padding, constant_values=np.nan)
    neighbours = np.stack([padded[y : y + height, x : x + width] for y, x in _NEIGHBOUR_OFFSETS])
    return np.fmin.reduce(neighbours), np.fmax.reduce(neighbours), np.isfinite(neighbours).sum(axis=0, dtype=np.int8)
