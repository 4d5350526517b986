"""The kernels for a `FluxPrior`: slice sampling along fixed directions in flux space.

Given the confusion noise, the posterior along any direction is a truncated Gaussian. Its slice at a random height is
an interval with known ends, so an update needs no tuning, rejection or branch.
"""

from typing import NamedTuple

import numpy as np

from deconfuse.core.constants import CHAIN_COUNT
from deconfuse.deblend.samplers.likelihood import (
    BLOCK_SIZE,
    MIN_CURVATURE,
    Likelihood,
    add_image,
    begin_sweep,
    end_sweep,
    project_move,
    update_residual,
)
from deconfuse.deblend.samplers.trace import Trace, record_sweep
from deconfuse.utils.kernel_cache import compile_kernel
from deconfuse.utils.simd import (
    Vector,
    absolute,
    add_at,
    compile_function,
    compile_inline,
    exp,
    extract_lane,
    full4,
    load4,
    load16,
    log,
    maximum,
    minimum,
    sqrt,
    store,
    tile,
    where,
)

# The fraction of multi-source moves that reflect to the far side of the slice, which suppresses random walks.
_REFLECTION_PROBABILITY = 0.8
_OVERRELAXATION = 0.9
_LOWER, _UPPER, _MEAN, _PRECISION = range(4)  # the columns of `Moves.prior`


class Moves(NamedTuple):
    """The directions, as a CSR matrix of shape [move, source], and the prior along them."""

    row_starts: np.ndarray  # [move + 1]
    sources: np.ndarray  # [entry]
    coefficients: np.ndarray  # [entry]: the change in the source's flux per unit step
    prior: np.ndarray  # [source, 4]: lower bound, upper bound, mean and precision
    is_logarithmic: bool  # whether the prior density is divided by the flux
    scaled_sources: np.ndarray  # the indices of the sources that `_scale_fluxes` changes


@compile_kernel
def run_slice_sampler(
    moves: Moves, likelihood: Likelihood, fluxes: np.ndarray, trace: Trace, rng: np.random.Generator
) -> None:
    """Advance `fluxes`, of shape [source, 1, chain], until `trace` is full."""
    for sweep in range(trace.sweep_count):
        begin_sweep(likelihood, fluxes, sweep)
        _apply_moves(moves, likelihood, fluxes, rng)
        if len(moves.scaled_sources) > 1:
            _scale_fluxes(moves, likelihood, fluxes, rng)
        end_sweep(likelihood, rng)
        record_sweep(trace, sweep, fluxes, likelihood)


@compile_function
def _apply_moves(moves: Moves, likelihood: Likelihood, fluxes: np.ndarray, rng: np.random.Generator) -> None:
    """Take one slice-sampling step along each move."""
    prior, move_count = moves.prior, likelihood.move_count
    exponentials_per_move = 2 if moves.is_logarithmic else 1
    exponentials = rng.standard_exponential(CHAIN_COUNT * move_count * exponentials_per_move, np.float32)
    uniforms = rng.random(CHAIN_COUNT * move_count, np.float32)
    for move in range(move_count):
        slope, curvature, weighted_image_sum = project_move(likelihood, move, 0)
        min_step, max_step = _find_slice(moves, move, fluxes, slope, curvature, load4(exponentials, move))
        first_entry, end_entry = moves.row_starts[move], moves.row_starts[move + 1]

        uniform, is_single_source = load4(uniforms, move), move < len(fluxes)
        reflection_probability = 0.0 if is_single_source else _REFLECTION_PROBABILITY
        slice_fraction = (uniform - reflection_probability) * (1 / (1 - reflection_probability))
        uniform_step = min_step + (max_step - min_step) * slice_fraction
        step = where(uniform < reflection_probability, min_step + max_step, uniform_step)
        if moves.is_logarithmic and is_single_source:
            # The density within the slice is 1/flux, so the draw is uniform in the log flux.
            flux = load4(fluxes, move)
            min_flux = maximum(flux + min_step, prior[move, _LOWER])
            step = min_flux * exp(uniform * log((flux + max_step) / min_flux)) - flux
        elif moves.is_logarithmic:
            # The step is exact for a flat prior, so a Metropolis test on the ratio of the 1/flux priors corrects it.
            inverse_prior_ratio = full4(1)
            for entry in range(first_entry, end_entry):
                inverse_prior_ratio *= 1 + step * moves.coefficients[entry] / load4(fluxes, moves.sources[entry])
            step = where(inverse_prior_ratio < exp(load4(exponentials, move_count + move)), step, 0)

        for entry in range(first_entry, end_entry):
            source = moves.sources[entry]
            flux = load4(fluxes, source) + step * moves.coefficients[entry]
            store(fluxes, source, minimum(prior[source, _UPPER], maximum(prior[source, _LOWER], flux)))
        update_residual(likelihood, move, 0, step, weighted_image_sum)


@compile_inline
def _find_slice(
    moves: Moves, move: int, fluxes: np.ndarray, slope: Vector, curvature: Vector, slice_depth: Vector
) -> tuple[Vector, Vector]:
    """Return the range of steps t that obey the bounds and lower the log posterior by less than `slice_depth`.

    With the Gaussian priors added to the likelihood's `slope` and `curvature`, the unbounded ends are the roots of
    slope·t − curvature·t²/2 = −slice_depth, which are evaluated in the form that has no cancellation.
    """
    prior = moves.prior
    curvature = maximum(curvature, MIN_CURVATURE)
    min_step, max_step = full4(-np.inf), full4(np.inf)
    for entry in range(moves.row_starts[move], moves.row_starts[move + 1]):
        source, coefficient = moves.sources[entry], moves.coefficients[entry]
        flux = load4(fluxes, source)
        scaled_precision = coefficient * prior[source, _PRECISION]
        slope -= (flux - prior[source, _MEAN]) * scaled_precision
        curvature += coefficient * scaled_precision
        step_to_lower = (prior[source, _LOWER] - flux) / coefficient
        step_to_upper = (prior[source, _UPPER] - flux) / coefficient
        min_step = maximum(minimum(step_to_lower, step_to_upper), min_step)
        max_step = minimum(maximum(step_to_lower, step_to_upper), max_step)

    delta_chi2 = 2 * slice_depth
    root_numerator = absolute(slope) + sqrt(slope * slope + curvature * delta_chi2)
    uphill_distance, downhill_distance = root_numerator / curvature, delta_chi2 / root_numerator
    min_step = maximum(0 - where(slope < 0, uphill_distance, downhill_distance), min_step)
    max_step = minimum(where(slope < 0, downhill_distance, uphill_distance), max_step)
    return min_step, max_step


@compile_function
def _scale_fluxes(moves: Moves, likelihood: Likelihood, fluxes: np.ndarray, rng: np.random.Generator) -> None:
    """Multiply the excess of many fluxes over their lower bounds by one factor c, which the background compensates.

    This is the slowest mode of a crowded tile. For n sources, c has the density c^(n−1)·exp(linear·c − quadratic·c²/2).
    """
    prior = moves.prior
    image = np.zeros_like(likelihood.residual)
    max_factor, prior_linear, prior_quadratic = full4(np.inf), full4(0), full4(0)
    for source in moves.scaled_sources:
        excess = load4(fluxes, source) - prior[source, _LOWER]
        add_image(likelihood, source, 0, excess, image)
        max_factor = minimum((prior[source, _UPPER] - prior[source, _LOWER]) / excess, max_factor)
        prior_linear += excess * (prior[source, _PRECISION] * (prior[source, _MEAN] - prior[source, _LOWER]))
        prior_quadratic += excess * excess * prior[source, _PRECISION]

    relative_changes = np.zeros(CHAIN_COUNT, np.float32)
    for chain in range(CHAIN_COUNT):
        linear, quadratic, weighted_image_sum = 0.0, 0.0, 0.0
        for pixel in range(len(image)):
            weighted_image = float(image[pixel, chain]) * likelihood.weight[pixel, chain]
            linear += weighted_image * likelihood.residual[pixel, chain]
            quadratic += weighted_image * image[pixel, chain]
            weighted_image_sum += weighted_image
        background_variance = likelihood.background_variance[0, chain]
        quadratic -= weighted_image_sum**2 * background_variance
        background_term = weighted_image_sum * background_variance * likelihood.weighted_residual_sum[0, chain]
        linear += quadratic - background_term + extract_lane(prior_linear, chain)
        quadratic += extract_lane(prior_quadratic, chain)
        power = len(moves.scaled_sources) - 1
        relative_changes[chain] = _draw_scale_factor(power, linear, quadratic, extract_lane(max_factor, chain), rng) - 1
        likelihood.weighted_residual_sum[0, chain] -= weighted_image_sum * relative_changes[chain]

    relative_change = load4(relative_changes, 0)
    for source in moves.scaled_sources:
        flux = load4(fluxes, source)
        store(fluxes, source, flux + relative_change * (flux - prior[source, _LOWER]))
    for block in range(len(image) // BLOCK_SIZE):
        add_at(likelihood.residual, block, 0 - load16(image, block) * tile(relative_change))


@compile_function
def _draw_scale_factor(
    power: int, linear: float, quadratic: float, max_factor: float, rng: np.random.Generator
) -> float:
    """Take a Metropolis–Hastings step from c = 1 under the density c^power·exp(linear·c − quadratic·c²/2).

    The proposal is over-relaxed within the Gaussian approximation at the mode (Adler 1981).
    """
    mode = (linear + np.sqrt(linear**2 + 4 * quadratic * power)) / (2 * quadratic)
    precision = quadratic + power / mode**2
    proposal_sigma = np.sqrt((1 - _OVERRELAXATION**2) / precision)
    factor = mode + _OVERRELAXATION * (mode - 1) + rng.standard_normal() * proposal_sigma
    if not 0 < factor < max_factor:
        return 1.0
    log_density_ratio = power * np.log(factor) + (factor - 1) * (linear - quadratic * (factor + 1) / 2)
    log_proposal_ratio = precision * ((factor - mode) ** 2 - (1 - mode) ** 2) / 2
    return factor if log_density_ratio + log_proposal_ratio > -rng.standard_exponential() else 1.0
