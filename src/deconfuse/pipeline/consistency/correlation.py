"""High-pass filtered windows of a map and of its sources' positions, for correlating the two."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap

FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))
_MAX_WINDOW_SIDE = 100  # beam widths
_MAX_WINDOW_COUNT = 6


class Window(NamedTuple):
    """A rectangle of a map: its slices, and the number of sources in each of its pixels."""

    slices: tuple[slice, slice]
    source_counts: np.ndarray


def select_windows(sky: SkyMap, positions: Positions) -> list[Window]:
    """Return the blocks of the map with the most sources on valid pixels, so that the cost is bounded on any map."""
    shape = np.array(sky.image.shape)
    pixels = np.rint(sky.to_pixels(positions.take(sky.has_valid_pixel(positions))))[:, ::-1]
    pixels = pixels.clip(0, shape - 1).astype(int)
    block_counts = np.ceil(shape / (_MAX_WINDOW_SIDE * sky.beam.fwhm / sky.pixel_size)).astype(int)
    block_shape = np.ceil(shape / block_counts).astype(int)
    source_blocks = np.ravel_multi_index(tuple((pixels // block_shape).T), block_counts)
    blocks, counts = np.unique(source_blocks, return_counts=True)

    windows = []
    for block in blocks[np.argsort(-counts, kind="stable")[:_MAX_WINDOW_COUNT]]:
        origin = block_shape * np.unravel_index(block, block_counts)
        index = np.s_[origin[0] : origin[0] + block_shape[0], origin[1] : origin[1] + block_shape[1]]
        source_counts = np.zeros(sky.image[index].shape)
        np.add.at(source_counts, tuple((pixels[source_blocks == block] - origin).T), 1)
        windows.append(Window(index, source_counts))
    return windows


def apply_high_pass(values: np.ndarray, is_valid: np.ndarray, sigma: float) -> np.ndarray:
    """Return `values` minus their Gaussian-weighted local mean, with `sigma` in pixels, and 0 where not `is_valid`."""
    values = np.where(is_valid, values, 0).astype(float)
    local_weight = gaussian_filter(is_valid.astype(float), sigma)
    local_mean = gaussian_filter(values, sigma) / np.where(is_valid, local_weight, 1)
    return np.where(is_valid, values - local_mean, 0)


def filter_image(image: np.ndarray, error: np.ndarray, sigma: float) -> np.ndarray:
    """Return the high-pass filtered image, with noisy pixels such as a map's edges weighted down."""
    is_valid = np.isfinite(image) & np.isfinite(error)
    filtered = apply_high_pass(image, is_valid, sigma)
    if not is_valid.any():
        return filtered
    relative_error = np.where(is_valid, error, np.inf) / np.median(error[is_valid])
    return filtered / np.maximum(relative_error / 2, 1)
