"""The likelihood of the built-in sampler: residuals, weights, background and confusion noise.

The four chains occupy the lanes of one vector. The residual r = data − flux · pointing is updated incrementally, so
changing a flux costs one beam footprint. With pixel weights w = 1 / (error² + confusion²), and the background
marginalised under its prior of standard deviation σ,

    ln L = −(Σ w·r² − v·(Σ w·r)²) / 2 + constant,    where v = 1 / (Σ w + 1/σ²).

A move is a direction in flux space, and its image is the change in the model per unit step along it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from deconfuse.core.constants import CHAIN_COUNT
from deconfuse.deblend.samplers.interface import BandData
from deconfuse.utils.simd import (
    Vector,
    add_at,
    compile_function,
    compile_inline,
    extract_lane,
    full4,
    full16,
    load4,
    load16,
    log,
    maximum,
    pack4,
    repeat,
    store,
    sum_quarters,
    tile,
)

BLOCK_SIZE = 4  # consecutive pixels whose chains fill one sixteen-lane vector
MIN_CURVATURE = 1e-20  # keeps divisions finite for a move that changes no pixel
_REFRESH_INTERVAL = 50  # sweeps between recomputations of the residual, which accumulates rounding errors
_MIN_SLICE_WIDTH = 1e-12  # radians
_MIN_VARIANCE_RATIO = 1e-7  # the resolution of float32 near 1


class Likelihood(NamedTuple):
    """The concatenated pixels of all bands, each band padded to whole blocks with pixels of zero weight.

    The images form a block-sparse matrix with row `band * move_count + move`. The first moves are the single sources.
    The data and the background are relative to the background's prior mean.
    """

    move_count: int
    image_row_starts: np.ndarray  # [row + 1]
    image_blocks: np.ndarray  # [entry]: the index of the pixel block
    image_values: np.ndarray  # [entry * BLOCK_SIZE]
    band_offsets: np.ndarray  # [band + 1]: the index of the first pixel
    data: np.ndarray  # [pixel]
    instrument_variance: np.ndarray  # [pixel]
    background_prior_precision: np.ndarray  # [band]: 1/σ²
    confusion_prior: np.ndarray  # [band, 2]: scale and limit
    # The state of the chains:
    residual: np.ndarray  # [pixel, chain]: r
    weight: np.ndarray  # [pixel, chain]: w
    weighted_residual_sum: np.ndarray  # [band, chain]: Σ w·r
    background_variance: np.ndarray  # [band, chain]: v
    background: np.ndarray  # [band, chain]
    confusion: np.ndarray  # [band, chain]


def build_likelihood(bands: Sequence[BandData], moves: csr_array, initial_confusion: np.ndarray) -> Likelihood:
    """Return the likelihood for `moves`, of shape [move, source], and `initial_confusion`, of shape [band, chain]."""
    move_count = moves.shape[0]
    band_offsets, row_starts = [0], [np.zeros(1, int)]
    blocks, values, data, variance = [], [], [], []
    for band in bands:
        padding = -len(band.data) % BLOCK_SIZE
        padded_size = len(band.data) + padding
        images = csr_array(moves @ band.pointing, dtype=np.float32)
        images.resize(move_count, padded_size)
        block_images = images.tobsr((1, BLOCK_SIZE))
        row_starts.append(row_starts[-1][-1] + block_images.indptr[1:])
        blocks.append(block_images.indices + band_offsets[-1] // BLOCK_SIZE)
        values.append(block_images.data.ravel())
        data.append(np.pad(band.data - band.noise_prior.background_mean, (0, padding)))
        variance.append(np.pad(band.error.astype(float) ** 2, (0, padding), constant_values=np.inf))
        band_offsets.append(band_offsets[-1] + padded_size)

    noise_priors = [band.noise_prior for band in bands]
    pixel_shape, band_shape = (band_offsets[-1], CHAIN_COUNT), (len(bands), CHAIN_COUNT)
    return Likelihood(
        move_count=move_count,
        image_row_starts=np.concatenate(row_starts).astype(np.uint32),
        image_blocks=np.concatenate(blocks).astype(np.uint32),
        image_values=np.concatenate(values),
        band_offsets=np.array(band_offsets),
        data=np.concatenate(data, dtype=float),
        instrument_variance=np.concatenate(variance),
        background_prior_precision=np.array([prior.background_sigma**-2.0 for prior in noise_priors]),
        confusion_prior=np.array([(prior.confusion_scale, prior.confusion_limit) for prior in noise_priors], float),
        residual=np.zeros(pixel_shape, np.float32),
        weight=np.zeros(pixel_shape, np.float32),
        weighted_residual_sum=np.zeros(band_shape, np.float32),
        background_variance=np.zeros(band_shape, np.float32),
        background=np.zeros(band_shape),
        confusion=initial_confusion.copy(),
    )


def draw_initial_confusion(bands: Sequence[BandData], rng: np.random.Generator) -> np.ndarray:
    """Return dispersed values of up to three times the median error, with shape [band, chain]."""
    upper_bounds = np.array([min(3 * np.median(band.error), band.noise_prior.confusion_limit) for band in bands])
    return upper_bounds[:, None] * rng.uniform(0.1, 1, (len(bands), CHAIN_COUNT))


@compile_inline
def project_move(likelihood: Likelihood, move: int, band: int) -> tuple[Vector, Vector, Vector]:
    """Return the slope and curvature for which a step t adds slope·t − curvature·t²/2 to ln L, and Σ w·a.

    For the move's image a, slope = Σ w·a·r − v·(Σ w·a)·(Σ w·r) and curvature = Σ w·a² − v·(Σ w·a)².
    """
    slope_terms, curvature_terms, image_terms = full16(0), full16(0), full16(0)
    row = band * likelihood.move_count + move
    for entry in range(likelihood.image_row_starts[row], likelihood.image_row_starts[row + 1]):
        block = likelihood.image_blocks[entry]
        image = repeat(load4(likelihood.image_values, entry))
        weighted_image = image * load16(likelihood.weight, block)
        slope_terms += weighted_image * load16(likelihood.residual, block)
        curvature_terms += weighted_image * image
        image_terms += weighted_image
    weighted_image_sum = sum_quarters(image_terms)
    background_response = weighted_image_sum * load4(likelihood.background_variance, band)
    slope = sum_quarters(slope_terms) - background_response * load4(likelihood.weighted_residual_sum, band)
    curvature = sum_quarters(curvature_terms) - background_response * weighted_image_sum
    return slope, curvature, weighted_image_sum


@compile_inline
def add_image(likelihood: Likelihood, move: int, band: int, amplitude: Vector, target: np.ndarray) -> None:
    """Add `amplitude` times the move's image to `target`, of shape [pixel, chain]."""
    amplitudes = tile(amplitude)
    row = band * likelihood.move_count + move
    for entry in range(likelihood.image_row_starts[row], likelihood.image_row_starts[row + 1]):
        add_at(target, likelihood.image_blocks[entry], repeat(load4(likelihood.image_values, entry)) * amplitudes)


@compile_inline
def update_residual(likelihood: Likelihood, move: int, band: int, step: Vector, weighted_image_sum: Vector) -> None:
    """Apply a step along a move to r and to Σ w·r. `weighted_image_sum` comes from `project_move`."""
    add_image(likelihood, move, band, 0 - step, likelihood.residual)
    residual_sum = load4(likelihood.weighted_residual_sum, band)
    store(likelihood.weighted_residual_sum, band, residual_sum - weighted_image_sum * step)


@compile_function
def begin_sweep(likelihood: Likelihood, flux: np.ndarray, sweep: int) -> None:
    """Recompute w, Σ w·r and v from the confusion noise, and periodically r from `flux` [source, band, chain]."""
    band_count = len(likelihood.confusion)
    if sweep % _REFRESH_INTERVAL == 0:
        for pixel, value in enumerate(likelihood.data):
            store(likelihood.residual, pixel, full4(value))
        for band in range(band_count):
            for source in range(len(flux)):
                add_image(likelihood, source, band, 0 - load4(flux, source * band_count + band), likelihood.residual)
    for band in range(band_count):
        confusion = _pack_chains(likelihood.confusion[band])
        confusion_variance = confusion * confusion
        residual_sum, background_precision = full4(0), full4(likelihood.background_prior_precision[band])
        for pixel in range(likelihood.band_offsets[band], likelihood.band_offsets[band + 1]):
            weight = 1 / (confusion_variance + likelihood.instrument_variance[pixel])
            store(likelihood.weight, pixel, weight)
            residual_sum += weight * load4(likelihood.residual, pixel)
            background_precision += weight
        store(likelihood.weighted_residual_sum, band, residual_sum)
        store(likelihood.background_variance, band, 1 / background_precision)


@compile_function
def end_sweep(likelihood: Likelihood, rng: np.random.Generator) -> None:
    """Draw each band's background from N(v·Σ w·r, v), and then its confusion noise."""
    log_slice_level = np.empty(CHAIN_COUNT)
    for band in range(len(likelihood.confusion)):
        for chain in range(CHAIN_COUNT):
            variance = likelihood.background_variance[band, chain]
            mean = variance * likelihood.weighted_residual_sum[band, chain]
            # Every step enters Σ w·r, so this also catches values that thinning or a refresh would discard.
            if not np.isfinite(mean):
                raise FloatingPointError(
                    "The weighted residual of a map is not finite: its pixels, errors or fluxes overflow float32."
                )
            likelihood.background[band, chain] = mean + np.sqrt(variance) * rng.standard_normal()
            log_slice_level[chain] = -rng.standard_exponential()
        _sample_confusion(likelihood, band, log_slice_level, rng)


@compile_function
def _sample_confusion(likelihood: Likelihood, band: int, log_slice_level: np.ndarray, rng: np.random.Generator) -> None:
    """Slice-sample the angle arctan(confusion / scale), in which the half-Cauchy prior is uniform.

    `log_slice_level` [chain] is relative to the current ln L. The bracket starts as the prior's whole support and
    shrinks towards the current value (Neal 2003). A chain has finished when its bracket is empty.
    """
    confusion, background = likelihood.confusion[band], _pack_chains(likelihood.background[band])
    scale, limit = likelihood.confusion_prior[band]
    workspace = np.zeros((4, CHAIN_COUNT))
    lower, upper, angle, variance_change = workspace[0], workspace[1], workspace[2], workspace[3]
    for chain in range(CHAIN_COUNT):
        upper[chain] = np.arctan(limit / scale)
    pending_count = CHAIN_COUNT
    while pending_count:
        for chain in range(CHAIN_COUNT):
            angle[chain] = lower[chain] + (upper[chain] - lower[chain]) * rng.random()
            variance_change[chain] = (scale * np.tan(angle[chain])) ** 2 - confusion[chain] ** 2
        log_ratio = _compute_variance_log_ratio(likelihood, band, background, _pack_chains(variance_change))
        pending_count = 0
        for chain in range(CHAIN_COUNT):
            if not upper[chain] - lower[chain] >= _MIN_SLICE_WIDTH:  # negated so that NaN ends the loop too
                continue
            if log_slice_level[chain] < extract_lane(log_ratio, chain) < np.inf:
                confusion[chain] = scale * np.tan(angle[chain])
                upper[chain] = lower[chain]
                continue
            pending_count += 1
            if variance_change[chain] < 0:
                lower[chain] = angle[chain]
            else:
                upper[chain] = angle[chain]


@compile_inline
def _pack_chains(values: np.ndarray) -> Vector:
    """Return a float64 array of shape [chain] as a vector."""
    return pack4(values[0], values[1], values[2], values[3])


@compile_inline
def _compute_variance_log_ratio(
    likelihood: Likelihood, band: int, background: Vector, variance_change: Vector
) -> Vector:
    """Return the change in ln L, at a fixed background b, when `variance_change` is added to each pixel's variance.

    With g = w·variance_change, it is Σ (w·(r − b)²·g / (1 + g) − ln(1 + g)) / 2.
    """
    terms, backgrounds, variance_changes = full16(0), tile(background), tile(variance_change)
    for block in range(likelihood.band_offsets[band] // BLOCK_SIZE, likelihood.band_offsets[band + 1] // BLOCK_SIZE):
        residual = load16(likelihood.residual, block) - backgrounds
        weight = load16(likelihood.weight, block)
        relative_change = variance_changes * weight
        variance_ratio = maximum(1 + relative_change, _MIN_VARIANCE_RATIO)
        terms += residual * residual * weight * relative_change / variance_ratio - log(variance_ratio)
    return sum_quarters(terms) * 0.5
