"""Whether a map's pixels agree with its error map. Second differences of pixels give the noise without a fit."""

from typing import NamedTuple

import numpy as np

from deconfuse.core.sky_map import SkyMap

# The published rms map of GOODS-N at 24 µm is 8 times below its noise. The fitted confusion noise absorbs that.
_MAX_UNDERESTIMATE = 30.0
MAX_ERROR_RATIO = 5.0  # real error maps are off by up to 3, and resampling lowers the differences further
_MIN_SIGNIFICANCE = 5.0
_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 100, 200_000
_MIN_WHITE_FRACTION = 0.25  # of the differences at one pixel over those at half a beam
_MIN_RELATIVE_NOISE = 1e-5  # of the map's amplitude; anything less is rounding error
_SKY_LEAKAGE_MARGIN = 2.0
_MIN_ERROR_CONTRAST = 1.3  # between the top and bottom tenths of the errors, for a slope to be measurable
_MAX_INVERTED_SLOPE = -0.25  # d ln(noise) / d ln(error) is 1 for an error map, and -0.5 for coverage or weights
_MEDIAN_ABSOLUTE_NORMAL = 0.6745
_LOG_MEDIAN_ERROR = 1.17  # standard error of ln(median |x|) for one normal sample
_STENCIL = np.outer([1, -2, 1], [1, -2, 1]) / 6  # unit norm, so white noise keeps its variance
_STENCIL_OVERLAP = 4  # the number of overlapping stencils per independent one


class Differences(NamedTuple):
    """Absolute second differences, scaled so that their median is the noise, and the error map at each; mJy/beam."""

    noise: np.ndarray
    error: np.ndarray


def find_noise_mismatch(sky: SkyMap, max_underestimate: float = _MAX_UNDERESTIMATE) -> str | None:
    """Return a description of how the pixels contradict the error map, or None.

    Differences of adjacent pixels miss correlated noise, so they give a lower bound. Differences at half a beam
    include it and some of the sky, so they give an upper bound.
    """
    fwhm = sky.beam.fwhm / sky.pixel_size
    half_beam_lag = int(np.ceil(fwhm / 2))
    adjacent, separated = sample_differences(sky, 1), sample_differences(sky, half_beam_lag)
    if min(len(adjacent.noise), len(separated.noise)) < _MIN_SAMPLE_SIZE:
        return None
    values = sky.image[_select_grid(sky, 0)]
    values = values[np.isfinite(values)]
    amplitude = np.percentile(np.abs(values - np.median(values)), 99.9) if values.size else 0.0

    adjacent_noise, separated_noise = np.median(adjacent.noise), np.median(separated.noise)
    has_white_noise = adjacent_noise > max(_MIN_WHITE_FRACTION * separated_noise, _MIN_RELATIVE_NOISE * amplitude)
    if has_white_noise and (slope := _measure_inverted_slope(separated)):
        return (
            f"its pixels are least noisy where `error` is largest (noise ∝ error^{slope:.1f}). `error` is probably a "
            "coverage or weight map; expected the 1σ noise."
        )
    # A smooth map, such as an oversampled or noise-free one, bounds the noise only by its amplitude.
    max_noise = separated_noise if has_white_noise else amplitude
    min_noise = adjacent_noise - _SKY_LEAKAGE_MARGIN * _compute_sky_leakage(1 / fwhm) * sky.levels.scatter
    error = np.median(adjacent.error)
    if error > MAX_ERROR_RATIO * max_noise > 0:
        measured = f"at most {max_noise:.2g}"
    elif error < min_noise / max_underestimate:
        measured = f"at least {min_noise:.2g}"
    else:
        return None
    return (
        f"its median `error` is {error:.2g} mJy/beam, but pixel differences give a noise of {measured}. `error` must "
        "be the 1σ noise in the map's unit, and not a coverage, weight or variance map."
    )


def sample_differences(sky: SkyMap, lag: int) -> Differences:
    """Return the two-dimensional second differences at `lag` pixels, on a regular sample of the valid pixels."""
    rows, columns = _select_grid(sky, lag)
    difference, variance = np.zeros((2, rows.size, columns.size))
    for (row, column), weight in np.ndenumerate(_STENCIL):
        index = rows + (row - 1) * lag, columns + (column - 1) * lag
        difference += weight * sky.image[index].astype(float)
        variance += (weight * sky.error[index].astype(float)) ** 2
    is_usable = np.isfinite(difference) & (difference != 0)  # constant areas are padding
    return Differences(np.abs(difference[is_usable]) / _MEDIAN_ABSOLUTE_NORMAL, np.sqrt(variance[is_usable]))


def _select_grid(sky: SkyMap, margin: int) -> tuple[np.ndarray, ...]:
    """Return the index of a regular grid of pixels that are at least `margin` pixels from the edges."""
    stride = int(np.ceil(np.sqrt(sky.image.size / _MAX_SAMPLE_SIZE)))
    return np.ix_(*(np.arange(margin, side - margin, stride) for side in sky.image.shape))


def _compute_sky_leakage(lag: float) -> float:
    """Return the fraction of the confusion noise that remains in second differences at `lag` beam widths."""
    first_correlation, second_correlation = np.exp2(-2 * (lag * np.array([1, 2])) ** 2)
    return (6 - 8 * first_correlation + 2 * second_correlation) / 6


def _measure_inverted_slope(differences: Differences) -> float | None:
    """Return d ln(noise) / d ln(error) if it is significantly negative."""
    order = np.argsort(differences.error)
    group_size = len(order) // 10
    groups = order[:group_size], order[-group_size:]
    low_error, high_error = (np.median(differences.error[group]) for group in groups)
    if high_error < _MIN_ERROR_CONTRAST * low_error:
        return None
    low_noise, high_noise = (np.median(differences.noise[group]) for group in groups)
    log_noise_ratio = np.log(high_noise / low_noise)
    standard_error = _LOG_MEDIAN_ERROR * np.sqrt(2 * _STENCIL_OVERLAP / group_size)
    slope = log_noise_ratio / np.log(high_error / low_error)
    return (
        float(slope) if slope < _MAX_INVERTED_SLOPE and log_noise_ratio < -_MIN_SIGNIFICANCE * standard_error else None
    )
