"""Whether the point sources in a map have the width of its beam."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.signal import correlate

from deconfuse.core.bands import BANDS, SPIRE_BANDS
from deconfuse.core.sky_map import SkyMap
from deconfuse.pipeline.consistency.correlation import FWHM_PER_SIGMA, Window, apply_high_pass, filter_image

_MAX_WIDTH_RATIO = 1.25  # adjacent SPIRE bands differ by 1.39 and 1.44
_MAX_NOMINAL_WIDTH_RATIO = 2.0  # for instruments whose beam varies between surveys
_SYSTEMATIC_WIDTH_RATIO = 1.1  # from pixelisation, clustering and non-Gaussian beams
_MIN_CONFIRMING_RATIO = 1.15  # of the autocorrelation, which map filtering narrows
_MIN_SIGNIFICANCE = 3.0  # σ, for each of the two estimates
_BLOCKS_PER_SIDE = 5
_MAX_LAG = 2.0  # beam widths
_TRIAL_LOG_RATIOS = np.linspace(np.log(0.25), np.log(4), 281)
_PIXEL_VARIANCE = 1 / 12  # pixel², from rounding positions to the nearest pixel


class WidthEstimate(NamedTuple):
    """The natural logarithm of the measured over the expected FWHM, and its jackknife error."""

    log_ratio: float
    error: float


def find_width_mismatch(sky: SkyMap, windows: Sequence[Window]) -> str | None:
    """Return a description of how the sources' width contradicts the beam, or None.

    The sources in `windows` must correlate significantly with the map, since a fit to pure noise has no meaning.

    Position errors widen only the stack, and cirrus and correlated noise bias only the autocorrelation, so both
    estimates must disagree with the beam in the same direction.
    """
    stack, autocorrelation = measure_widths(sky, windows)
    is_nominal = sky.band in BANDS.keys() - SPIRE_BANDS and sky.beam.fwhm == BANDS[sky.band].fwhm
    max_ratio = _MAX_NOMINAL_WIDTH_RATIO if is_nominal else _MAX_WIDTH_RATIO
    stack_tolerance = max(np.log(max_ratio), np.log(_SYSTEMATIC_WIDTH_RATIO) + _MIN_SIGNIFICANCE * stack.error)
    autocorrelation_tolerance = max(np.log(_MIN_CONFIRMING_RATIO), _MIN_SIGNIFICANCE * autocorrelation.error)
    is_confirmed = np.sign(stack.log_ratio) * autocorrelation.log_ratio > autocorrelation_tolerance
    if abs(stack.log_ratio) <= stack_tolerance or not is_confirmed:
        return None
    fwhm = sky.beam.fwhm * np.exp(stack.log_ratio)
    nearest_band = min(BANDS, key=lambda band: abs(np.log(BANDS[band].fwhm / fwhm)))
    return (
        f"its point sources are {fwhm:.1f}″ wide, but its beam is {sky.beam.fwhm:.1f}″. Check that it is not another "
        f"band's map ({nearest_band} has {BANDS[nearest_band].fwhm:g}″). For a smoothed map, give `fwhm` or `psf`."
    )


def measure_widths(sky: SkyMap, windows: Sequence[Window]) -> tuple[WidthEstimate, WidthEstimate]:
    """Return the width from the stack on the sources, and that from the map's autocorrelation."""
    fwhm = sky.beam.fwhm / sky.pixel_size
    max_lag = int(np.ceil(_MAX_LAG * fwhm))
    stacks, autocorrelations = [], []
    for index, source_counts in windows:
        image = filter_image(sky.image[index], sky.error[index], fwhm)
        sources = apply_high_pass(source_counts, np.isfinite(sky.image[index]), fwhm)
        stacks.append(_correlate_blocks(image, sources, max_lag))
        autocorrelations.append(_correlate_blocks(image, image, max_lag))

    offsets = np.indices((2 * max_lag + 1,) * 2).reshape(2, -1).T - max_lag
    beam_variances = (np.exp(_TRIAL_LOG_RATIOS) * fwhm / FWHM_PER_SIGMA) ** 2
    stack = np.sum(stacks, axis=0)
    stack_offsets = offsets - _locate_peak(stack.sum(axis=0), offsets, fwhm)
    stack_models = _build_profiles(stack_offsets, beam_variances + _PIXEL_VARIANCE, fwhm)
    # White noise adds a spike at zero lag, which is left out, and its filtered wings, which the fitted floor absorbs.
    is_lagged = offsets.any(axis=1)
    autocorrelation_models = _build_profiles(offsets[is_lagged], 2 * beam_variances, fwhm)
    return (
        _fit_width(stack, stack_models),
        _fit_width(np.sum(autocorrelations, axis=0)[:, is_lagged], autocorrelation_models),
    )


def _correlate_blocks(image: np.ndarray, template: np.ndarray, max_lag: int) -> np.ndarray:
    """Return the correlation of `image` with each block of `template`, shape (block, lag)."""
    padded = np.pad(image, max_lag)
    edges = [np.linspace(0, side, _BLOCKS_PER_SIDE + 1).astype(int) for side in image.shape]
    correlations = np.zeros((_BLOCKS_PER_SIDE**2, (2 * max_lag + 1) ** 2))
    for block, (row, column) in enumerate(product(range(_BLOCKS_PER_SIDE), repeat=2)):
        (top, bottom), (left, right) = edges[0][row : row + 2], edges[1][column : column + 2]
        if bottom > top and right > left:
            surroundings = padded[top : bottom + 2 * max_lag, left : right + 2 * max_lag]
            correlations[block] = correlate(surroundings, template[top:bottom, left:right], "valid", "fft").ravel()
    return correlations


def _locate_peak(stack: np.ndarray, offsets: np.ndarray, fwhm: float) -> np.ndarray:
    """Return the centroid of the part of the stack above half its maximum, in pixels."""
    peak_distances = np.linalg.norm(offsets - offsets[stack.argmax()], axis=1)
    weights = (stack - stack.max() / 2).clip(0) * (peak_distances < 1.5 * fwhm)
    return np.average(offsets, axis=0, weights=weights) if weights.any() else np.zeros(2)


def _build_profiles(offsets: np.ndarray, variances: np.ndarray, filter_sigma: float) -> np.ndarray:
    """Return Gaussians that are high-pass filtered twice, shape (variance, offset), with zero mean and unit norm."""
    squared_radii = (offsets**2).sum(axis=1)
    profiles = np.zeros((len(variances), len(offsets)))
    for filter_count, coefficient in enumerate((1, -2, 1)):
        total_variances = variances[:, None] + filter_count * filter_sigma**2
        profiles += coefficient * np.exp(-squared_radii / (2 * total_variances)) / total_variances
    profiles -= profiles.mean(axis=1, keepdims=True)
    return profiles / np.linalg.norm(profiles, axis=1, keepdims=True)


def _fit_width(block_correlations: np.ndarray, profiles: np.ndarray) -> WidthEstimate:
    """Return the least-squares profile's width, with the error from leaving out one block at a time."""
    total = block_correlations.sum(axis=0)
    jackknife_ratios = _TRIAL_LOG_RATIOS[((total - block_correlations) @ profiles.T).argmax(axis=1)]
    error = jackknife_ratios.std() * np.sqrt(len(jackknife_ratios) - 1)
    return WidthEstimate(float(_TRIAL_LOG_RATIOS[(profiles @ total).argmax()]), float(error))
