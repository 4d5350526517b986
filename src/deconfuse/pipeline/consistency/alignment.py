"""Whether a map shows the catalogue's sources, by the cross-correlation of the two."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.fft import fftfreq, irfft2, rfft2
from scipy.ndimage import gaussian_filter
from scipy.stats import median_abs_deviation

from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap
from deconfuse.pipeline.consistency.correlation import (
    FWHM_PER_SIGMA,
    Window,
    apply_high_pass,
    filter_image,
    select_windows,
)

# For unrelated Gaussian data, the best of 7 orientations, 2 lists and 10 offsets exceeds 5σ with probability 4e-5.
MIN_SIGNIFICANCE = 5.0
_MAX_CHANCE_SIGNIFICANCE = 3.5  # unrelated data stay below it in the header's orientation, 99 times in 100
_MIN_SIGNIFICANCE_GAIN = 2.0  # of another orientation over the header's
_MIN_SEARCH_RADIUS = 8.0  # arcsec; offsets within this radius, or within one beam width, count as aligned
_CLIP_LEVEL = 3.0  # σ; clipping keeps chance coincidences with bright sources from dominating
# A list of fewer sources per arcmin² may be a selection of faint objects, which need not correlate with any map.
_MIN_SOURCE_DENSITY = 3.0
_MIN_SOURCE_COUNT = 100  # a shorter list explains too little of a map to predict a correlation
# Galaxy catalogues correlate with a map at 0.2 to 0.5. Beyond 10 sources per arcmin², the additional ones are faint,
# and the coefficient falls as the square root of the density.
_MIN_EXPECTED_CORRELATION, _SATURATION_DENSITY = 0.15, 10.0
_MIN_SHORTFALL = 3.0  # σ below the expected correlation
_MIN_BRIGHT_EXCESS = 0.005  # of the pixels; noise and cirrus are nearly symmetric, so they give none

Transform = Callable[[np.ndarray], np.ndarray]
_FLIPS: dict[str, Transform] = {
    "flipped upside down": np.flipud,
    "flipped left to right": np.fliplr,
    "rotated by 180°": np.flip,
}
_TRANSPOSITIONS: dict[str, Transform] = {
    "transposed": np.transpose,
    "transposed about its other diagonal": lambda image: np.flip(image).T,
    "rotated by 90°": lambda image: np.rot90(image, -1),
    "rotated by 270°": np.rot90,
}


class Correlation(NamedTuple):
    """The correlation of a map with a list of sources."""

    coefficient: float  # the largest within the search radius
    error: float  # the coefficient's standard deviation for unrelated data
    bright_excess: float  # the fraction of pixels above +3σ, minus that below -3σ
    source_density: float  # per arcmin²

    @property
    def significance(self) -> float:
        return self.coefficient / self.error


def measure_correlation(sky: SkyMap, windows: Sequence[Window], transform: Transform = np.asarray) -> Correlation:
    """Correlate the beam-smoothed map, after `transform`, with the beam-smoothed source positions.

    The error is the scatter of the correlation at large circular shifts, so it includes confusion and clustering.
    """
    fwhm = sky.beam.fwhm / sky.pixel_size
    smoothing_sigma = fwhm / FWHM_PER_SIGMA
    search_radius = max(sky.beam.fwhm, _MIN_SEARCH_RADIUS) / sky.pixel_size
    shape = np.max([window.source_counts.shape for window in windows], axis=0)
    lags = np.hypot(fftfreq(shape[0], 1 / shape[0])[:, None], fftfreq(shape[1], 1 / shape[1]))

    products = np.zeros(lags.shape)
    bright_count = valid_count = source_count = image_power = source_power = null_variance = 0.0
    is_distant = lags > search_radius + fwhm
    for index, source_counts in windows:
        image, error = transform(sky.image)[index], transform(sky.error)[index]
        is_valid = np.isfinite(image)
        if not (is_valid.any() and is_distant.any()):
            continue
        filtered = filter_image(image, error, fwhm)
        smoothed = gaussian_filter(filtered, smoothing_sigma) * is_valid
        limit = _CLIP_LEVEL * median_abs_deviation(smoothed[is_valid], scale="normal")
        clipped = smoothed.clip(-limit, limit)
        sources = gaussian_filter(apply_high_pass(source_counts, is_valid, fwhm), smoothing_sigma) * is_valid
        window_products = irfft2(rfft2(clipped, shape) * rfft2(sources, shape).conj(), shape)
        products += window_products
        # At a random shift, only the valid fraction of the sources falls on valid pixels.
        null_variance += np.mean(window_products[is_distant] ** 2) * lags.size / is_valid.sum()
        bright_count += np.sum(smoothed > limit) - np.sum(smoothed < -limit)
        valid_count += is_valid.sum()
        source_count += source_counts.sum()
        image_power += np.sum(clipped**2)
        source_power += np.sum(sources**2)
    if not null_variance > 0:
        return Correlation(0.0, np.inf, 0.0, 0.0)
    norm = np.sqrt(image_power * source_power)
    return Correlation(
        coefficient=products[lags <= search_radius].max() / norm,
        # A small map has too few shifts for a reliable scatter, so the number of beams sets a lower bound.
        error=max(np.sqrt(null_variance) / norm, fwhm / np.sqrt(valid_count)),
        bright_excess=bright_count / valid_count,
        source_density=source_count / (valid_count * (sky.pixel_size / 60) ** 2),
    )


class Trial(NamedTuple):
    """The windows of one list of sources, and their correlation with the map as its WCS orients it."""

    windows: list[Window]
    correlation: Correlation


def correlate_source_lists(sky: SkyMap, source_lists: Sequence[Positions]) -> list[Trial]:
    """Return the lists' trials, the most significant first. Lists after an unambiguous match are not tried."""
    trials = []
    for positions in source_lists:
        if windows := select_windows(sky, positions):
            trials.append(Trial(windows, measure_correlation(sky, windows)))
            if trials[-1].correlation.significance >= 2 * MIN_SIGNIFICANCE:
                break
    return sorted(trials, key=lambda trial: trial.correlation.significance, reverse=True)


def find_misalignment(sky: SkyMap, trials: Sequence[Trial]) -> str | None:
    """Return a description of how the map contradicts the catalogue, or None if there is no evidence that it does."""
    correlation = trials[0].correlation
    if correlation.significance >= MIN_SIGNIFICANCE:
        return None
    height, width = sky.image.shape
    transforms = _FLIPS | _TRANSPOSITIONS if height == width else _FLIPS
    significance, orientation = max(
        (measure_correlation(sky, trial.windows, transform).significance, name)
        for name, transform in transforms.items()
        for trial in trials
    )
    if significance >= max(MIN_SIGNIFICANCE, correlation.significance + _MIN_SIGNIFICANCE_GAIN):
        return (
            f"the image is {orientation} relative to its WCS. With that undone it matches the catalogue at "
            f"{significance:.0f}σ, against {correlation.significance:.1f}σ as it is."
        )
    max_density = max(trial.correlation.source_density for trial in trials)
    if is_correlation_missing(trials) and max_density >= _MIN_SOURCE_DENSITY:
        return (
            f"its sources do not match the catalogue's: the correlation is {correlation.coefficient:.2f} ± "
            f"{correlation.error:.2f}, expected at least {_compute_expected_correlation(correlation):.2f}. It shows "
            "another field, or its WCS or the catalogue's positions are off by more than a beam."
        )
    return None


def is_correlation_missing(trials: Sequence[Trial]) -> bool:
    """Return whether the map shows sources, but correlates significantly less than with any galaxy catalogue."""
    source_count = max(sum(window.source_counts.sum() for window in trial.windows) for trial in trials)
    if source_count < _MIN_SOURCE_COUNT:
        return False
    correlations = [trial.correlation for trial in trials]
    if correlations[0].significance >= _MAX_CHANCE_SIGNIFICANCE or correlations[0].bright_excess < _MIN_BRIGHT_EXCESS:
        return False
    return any(
        correlation.coefficient + _MIN_SHORTFALL * correlation.error < _compute_expected_correlation(correlation)
        for correlation in correlations
    )


def _compute_expected_correlation(correlation: Correlation) -> float:
    return _MIN_EXPECTED_CORRELATION / np.sqrt(max(1, correlation.source_density / _SATURATION_DENSITY))
