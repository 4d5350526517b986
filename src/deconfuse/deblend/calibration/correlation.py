"""A first estimate of a map's offset, from its cross-correlation with the catalogue."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from deconfuse.core.constants import SIGMA_PER_MAD
from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap

_MAX_SOURCE_COUNT = 5000
_SAMPLE_STEPS = np.linspace(-2.5, 2.5, 16)  # FWHM
_TRIAL_STEPS = np.linspace(-1.2, 1.2, 41)  # FWHM; the central trial is zero
_BACKGROUND_WIDTH = 1.6  # FWHM; subtracting a Gaussian of this width from the beam whitens the confusion noise
_CLIP_LEVEL = 5.0  # σ; limits the weight of chance coincidences with bright sources
_MIN_SIGNIFICANCE = 4.5  # σ
_MIN_CHI2_GAIN = 6.0  # over no offset


class CorrelationPeak(NamedTuple):
    """How far the map's sources lie from the catalogue's, in arcseconds, and the peak's height in σ."""

    east: float
    north: float
    significance: float


def find_correlation_peak(sky: SkyMap, positions: Positions, weights: np.ndarray) -> CorrelationPeak | None:
    """Return the peak within about one beam, or None if there is none. `weights` are the sources' expected fluxes."""
    rows = np.flatnonzero(sky.has_valid_pixel(positions))
    rows = rows[np.argsort(-weights[rows], kind="stable")[:_MAX_SOURCE_COUNT]]
    if not len(rows):
        return None
    points, trials = _build_grid(_SAMPLE_STEPS), _build_grid(_TRIAL_STEPS)
    samples = _sample_map(sky, positions.take(rows), sky.beam.fwhm * points)
    squared_distance = cdist(points, trials, "sqeuclidean")
    core, background = (np.exp2(-4 * squared_distance / width**2) for width in (1, _BACKGROUND_WIDTH))
    kernels = core / core.sum(axis=0) - background / background.sum(axis=0)  # [point, trial]

    centre = len(trials) // 2
    if not (error := np.std(samples @ kernels[:, centre]) * np.linalg.norm(weights[rows])):
        return None
    significance = weights[rows] @ samples @ kernels / error
    best = significance.argmax()
    if significance[best] < _MIN_SIGNIFICANCE:
        return None
    if significance[best] ** 2 - max(significance[centre], 0) ** 2 < _MIN_CHI2_GAIN:
        best = centre
    east, north = sky.beam.fwhm * trials[best]
    return CorrelationPeak(float(east), float(north), float(significance[best]))


def _build_grid(steps: np.ndarray) -> np.ndarray:
    """Return the points of a square grid, with shape [point, 2]."""
    return np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)


def _sample_map(sky: SkyMap, positions: Positions, offsets: np.ndarray) -> np.ndarray:
    """Return the clipped map at `offsets` arcseconds east and north of each source, with shape [source, offset]."""
    centres = sky.to_pixels(positions)
    axes = [sky.shift(*direction).to_pixels(positions) - centres for direction in np.eye(2)]
    pixels = np.rint(centres[:, None] + np.einsum("asp,oa->sop", axes, offsets)).astype(int)
    clamped = pixels.clip(0, np.array(sky.image.shape[::-1]) - 1)
    samples = np.where((pixels == clamped).all(axis=2), sky.image[clamped[..., 1], clamped[..., 0]], np.nan)
    samples = np.ma.masked_invalid(samples.astype(float))
    deviation = samples - samples.mean(axis=1, keepdims=True)
    limit = _CLIP_LEVEL * SIGMA_PER_MAD * np.ma.median(np.abs(deviation))
    return deviation.clip(-limit, limit).filled(0)
