"""The kernels for a joint prior: Metropolis–Hastings steps on each source's log fluxes, in all bands at once.

Given the other sources, ln L is quadratic in a source's fluxes, so one pass over its pixels serves many steps. Every
source gets one proposal from its prior. A bright source also gets proposals from a Gaussian approximation to its
conditional posterior, and exchanges flux with its neighbours. No proposal's shape depends on the values that it
changes.
"""

from typing import NamedTuple

import numpy as np

from deconfuse.core.constants import CHAIN_COUNT
from deconfuse.deblend.samplers.likelihood import (
    MIN_CURVATURE,
    Likelihood,
    begin_sweep,
    end_sweep,
    project_move,
    update_residual,
)
from deconfuse.deblend.samplers.linear_algebra import (
    compute_squared_mahalanobis,
    load_element,
    solve_lower,
    solve_upper,
    store_element,
)
from deconfuse.deblend.samplers.mixtures import MAX_LOG_FLUX, MixtureTables, compute_log_prior, draw_log_flux
from deconfuse.deblend.samplers.trace import Trace, record_sweep
from deconfuse.utils.kernel_cache import compile_kernel
from deconfuse.utils.simd import (
    Vector,
    any_lane,
    compile_function,
    compile_inline,
    exp,
    full4,
    log,
    maximum,
    minimum,
    sqrt,
    where,
)

MIN_BRIGHT_SNR = 3.0  # over all bands
_MIN_MEASURED_SNR = 2.5  # above this, the likelihood is linearised at its peak
_SOURCE_STEP_COUNT = 4
_PAIR_STEP_COUNT = 4
_SWAP_STEP, _COMMON_SHIFT_STEP = 0, 1  # the remaining pair steps are random walks
_MAX_COMMON_SHIFT = 3  # in the log flux ratio
_RANDOM_WALK_SCALE = 2  # in standard deviations, before division by √band_count
_TYPICAL_SQUARED_SPLIT = 1 / 25  # (p·(1 − p))², where p is one source's fraction of a pair's flux
_MIN_PIVOT = 1e-3
_MAX_LOG_RATIO = 60  # keeps the flux ratio of a pair within float32
_MIN_FLUX = 1e-35  # mJy

# The rows of `ChainState.scratch`.
_SCRATCH_ROW_COUNT = 12
(
    _SLOPE,  # this and the next two come from `project_move`
    _CURVATURE,
    _WEIGHTED_IMAGE_SUM,
    _INITIAL_FLUX,  # the flux at which those were evaluated
    _LIKELIHOOD_PRECISION,  # the likelihood's diagonal contribution to the proposal's precision
    _PROPOSAL_MEAN,
    _PAIR_FLUX,  # the sum of a pair's fluxes
    _VARIATE,
    _PROPOSED_LOG_FLUX,
    _PROPOSED_FLUX,
    _PARTNER_LOG_FLUX,  # the proposal for the second source of a pair
    _PARTNER_FLUX,
) = range(_SCRATCH_ROW_COUNT)


class ChainState(NamedTuple):
    """The arrays that the kernels modify, and the pairs of sources that exchange flux."""

    flux: np.ndarray  # [source, band, chain], in mJy
    log_flux: np.ndarray  # [source, band, chain]
    pairs: np.ndarray  # [pair, 2]: source indices
    is_blended: np.ndarray  # [pair, band]: 1 where the map does not resolve the pair, else 0
    scratch: np.ndarray  # [row, band, chain]
    factor: np.ndarray  # [band, band, chain]: the Cholesky factor of the proposal's precision


def build_chain_state(log_flux: np.ndarray, pairs: np.ndarray, is_blended: np.ndarray) -> ChainState:
    """Return a state that updates the float32 array `log_flux` in place."""
    band_count = log_flux.shape[1]
    return ChainState(
        flux=np.exp(np.minimum(log_flux, MAX_LOG_FLUX)),
        log_flux=log_flux,
        pairs=np.ascontiguousarray(pairs),
        is_blended=np.ascontiguousarray(is_blended, np.float32),
        scratch=np.zeros((_SCRATCH_ROW_COUNT, band_count, CHAIN_COUNT), np.float32),
        factor=np.zeros((band_count, band_count, CHAIN_COUNT), np.float32),
    )


@compile_kernel
def run_metropolis(
    prior: MixtureTables, likelihood: Likelihood, state: ChainState, trace: Trace, rng: np.random.Generator
) -> None:
    """Advance the chains until `trace` is full. The likelihood's moves are the sources, followed by the pairs."""
    for sweep in range(trace.sweep_count):
        begin_sweep(likelihood, state.flux, sweep)
        _update_sources(prior, likelihood, state, rng)
        _update_pairs(prior, likelihood, state, rng, sweep % 2)
        end_sweep(likelihood, rng)
        record_sweep(trace, sweep, state.flux, likelihood)


@compile_function
def _update_sources(prior: MixtureTables, likelihood: Likelihood, state: ChainState, rng: np.random.Generator) -> None:
    """Propose each source's fluxes from its prior, and take further steps where the maps are informative."""
    scratch = state.scratch
    source_count, band_count = state.flux.shape[:2]
    normals = rng.standard_normal((source_count, band_count, CHAIN_COUNT), np.float32)
    uniforms = rng.random((source_count, 2, CHAIN_COUNT), np.float32)  # for the component, and for acceptance
    for source in range(source_count):
        _load_likelihood_terms(likelihood, state, source, source)
        squared_snr = full4(0)
        for band in range(band_count):
            plausible_flux = maximum(_compute_measured_flux(scratch, band), prior.typical_flux[source, band])
            squared_snr += load_element(scratch, _CURVATURE, band) * plausible_flux * plausible_flux
            _store_proposal(
                scratch, band, draw_log_flux(prior, source, band, load_element(uniforms, source, 0), normals)
            )
        log_likelihood = _compute_proposal_log_likelihood(scratch)
        is_accepted = load_element(uniforms, source, 1) < exp(log_likelihood)
        _accept_proposal(state, source, is_accepted, _PROPOSED_LOG_FLUX, _PROPOSED_FLUX)
        # Noise alone adds 1/2 per band on average, since only positive fluctuations count.
        if any_lane(MIN_BRIGHT_SNR**2 + band_count / 2 < squared_snr):
            _update_bright_source(prior, state, source, where(is_accepted, log_likelihood, 0), rng)
        _commit_flux_change(likelihood, state, source, source)


@compile_inline
def _update_bright_source(
    prior: MixtureTables, state: ChainState, source: int, log_likelihood: Vector, rng: np.random.Generator
) -> None:
    """Alternate independent proposals from the Gaussian approximation with a random walk, which escapes the tails."""
    scratch, band_count = state.scratch, state.flux.shape[1]
    _approximate_posterior(prior, state, source)
    log_density = log_likelihood + compute_log_prior(prior, source, state.log_flux, source)
    for step in range(_SOURCE_STEP_COUNT):
        is_independent = step % 2 == 0
        _draw_correlated_normals(state, rng)
        step_scale = 1.0 if is_independent else _RANDOM_WALK_SCALE / np.sqrt(band_count)
        for band in range(band_count):
            if is_independent:
                centre = load_element(scratch, _PROPOSAL_MEAN, band)
            else:
                centre = load_element(state.log_flux, source, band)
            _store_proposal(scratch, band, centre + load_element(scratch, _VARIATE, band) * step_scale)
        proposed_log_prior = compute_log_prior(prior, source, scratch, _PROPOSED_LOG_FLUX)
        proposed_log_density = _compute_proposal_log_likelihood(scratch) + proposed_log_prior
        log_acceptance = proposed_log_density - log_density
        if is_independent:  # the Hastings correction
            proposed_distance = compute_squared_mahalanobis(
                state.factor, scratch, _PROPOSED_LOG_FLUX, scratch, _PROPOSAL_MEAN
            )
            current_distance = compute_squared_mahalanobis(
                state.factor, state.log_flux, source, scratch, _PROPOSAL_MEAN
            )
            log_acceptance += 0.5 * (proposed_distance - current_distance)
        is_accepted = _draw_uniform(scratch, rng) < exp(log_acceptance)
        _accept_proposal(state, source, is_accepted, _PROPOSED_LOG_FLUX, _PROPOSED_FLUX)
        log_density = where(is_accepted, proposed_log_density, log_density)


@compile_inline
def _approximate_posterior(prior: MixtureTables, state: ChainState, source: int) -> None:
    """Set `_PROPOSAL_MEAN` and `state.factor` to a Gaussian approximation of the posterior of x = ln f.

    In each band, ln L = −c·(f − m)²/2. Linearising f ≈ f₀·(1 + x − ln f₀) at a plausible flux f₀, under the prior
    N(μ, P⁻¹), gives the precision Q = P + diag(c·f₀²) and the mean μ + Q⁻¹·c·f₀·((ln f₀ − μ)·f₀ + m − f₀).
    """
    scratch = state.scratch
    for band in range(scratch.shape[1]):
        curvature = load_element(scratch, _CURVATURE, band)
        measured_flux, error = _compute_measured_flux(scratch, band), 1 / sqrt(curvature)
        faint_flux = minimum(maximum(measured_flux, error), prior.typical_flux[source, band])
        reference_flux = where(_MIN_MEASURED_SNR * error < measured_flux, measured_flux, faint_flux)
        store_element(scratch, _LIKELIHOOD_PRECISION, band, curvature * reference_flux * reference_flux)
        log_offset = log(reference_flux) - prior.overall_mean[source, band]
        flux_residual = log_offset * reference_flux + measured_flux - reference_flux
        store_element(scratch, _PROPOSAL_MEAN, band, curvature * reference_flux * flux_residual)
    _factorise_precision(prior, state, source, source, 0.5)
    solve_lower(state.factor, scratch, _PROPOSAL_MEAN)
    solve_upper(state.factor, scratch, _PROPOSAL_MEAN)
    for band in range(scratch.shape[1]):
        mean = load_element(scratch, _PROPOSAL_MEAN, band) + prior.overall_mean[source, band]
        store_element(scratch, _PROPOSAL_MEAN, band, mean)


@compile_inline
def _update_pairs(
    prior: MixtureTables, likelihood: Likelihood, state: ChainState, rng: np.random.Generator, parity: int
) -> None:
    """Change the log flux ratio of every second pair at a fixed flux sum, which preserves volume in the log fluxes."""
    scratch = state.scratch
    for pair in range(parity, len(state.pairs), 2):
        source, partner = state.pairs[pair, 0], state.pairs[pair, 1]
        move = len(state.flux) + pair
        _load_likelihood_terms(likelihood, state, move, source)
        for band in range(scratch.shape[1]):
            pair_flux = load_element(state.flux, source, band) + load_element(state.flux, partner, band)
            precision = load_element(scratch, _CURVATURE, band) * pair_flux * pair_flux * _TYPICAL_SQUARED_SPLIT
            store_element(scratch, _PAIR_FLUX, band, pair_flux)
            store_element(scratch, _LIKELIHOOD_PRECISION, band, precision)
        _factorise_precision(prior, state, source, partner, 0.25)
        log_density = compute_log_prior(prior, source, state.log_flux, source)
        log_density += compute_log_prior(prior, partner, state.log_flux, partner)
        for step in range(_PAIR_STEP_COUNT):
            _propose_pair(prior, state, pair, step, rng)
            proposed_log_density = (
                _compute_proposal_log_likelihood(scratch)
                + compute_log_prior(prior, source, scratch, _PROPOSED_LOG_FLUX)
                + compute_log_prior(prior, partner, scratch, _PARTNER_LOG_FLUX)
            )
            is_accepted = _draw_uniform(scratch, rng) < exp(proposed_log_density - log_density)
            _accept_proposal(state, source, is_accepted, _PROPOSED_LOG_FLUX, _PROPOSED_FLUX)
            _accept_proposal(state, partner, is_accepted, _PARTNER_LOG_FLUX, _PARTNER_FLUX)
            log_density = where(is_accepted, proposed_log_density, log_density)
        _commit_flux_change(likelihood, state, move, source)


@compile_inline
def _propose_pair(prior: MixtureTables, state: ChainState, pair: int, step: int, rng: np.random.Generator) -> None:
    """Store a symmetric proposal for a pair's log flux ratio: a swap, a shift common to all bands, or a random walk."""
    scratch, band_count = state.scratch, state.flux.shape[1]
    source, partner = state.pairs[pair, 0], state.pairs[pair, 1]
    if step == _COMMON_SHIFT_STEP:
        shift = 2 * _MAX_COMMON_SHIFT * _draw_uniform(scratch, rng) - _MAX_COMMON_SHIFT
        for band in range(band_count):
            store_element(scratch, _VARIATE, band, shift)
    elif step != _SWAP_STEP:
        _draw_correlated_normals(state, rng)
    for band in range(band_count):
        log_ratio = load_element(state.log_flux, source, band) - load_element(state.log_flux, partner, band)
        if step == _SWAP_STEP:  # the fainter source keeps its offset from its own prior mean
            prior_log_ratio = prior.overall_mean[source, band] - prior.overall_mean[partner, band]
            log_ratio += (prior_log_ratio - 2 * log_ratio) * state.is_blended[pair, band]
        else:
            log_ratio += load_element(scratch, _VARIATE, band) * (
                state.is_blended[pair, band] if step == _COMMON_SHIFT_STEP else _RANDOM_WALK_SCALE / np.sqrt(band_count)
            )
        _store_pair_proposal(scratch, band, log_ratio)


@compile_inline
def _store_pair_proposal(scratch: np.ndarray, band: int, log_ratio: Vector) -> None:
    """Store the two fluxes that have the sum `_PAIR_FLUX` and the ratio exp(`log_ratio`), and their logarithms."""
    clipped_log_ratio = minimum(_MAX_LOG_RATIO, log_ratio)
    ratio = exp(clipped_log_ratio)
    partner_flux = maximum(_MIN_FLUX, load_element(scratch, _PAIR_FLUX, band) / (1 + ratio))
    partner_log_flux = log(partner_flux)
    store_element(scratch, _PROPOSED_FLUX, band, partner_flux * ratio)
    store_element(scratch, _PARTNER_FLUX, band, partner_flux)
    # The excess over the clipped ratio belongs to the fainter source: the brighter one cannot exceed the sum.
    store_element(scratch, _PROPOSED_LOG_FLUX, band, partner_log_flux + clipped_log_ratio)
    store_element(scratch, _PARTNER_LOG_FLUX, band, partner_log_flux - (log_ratio - clipped_log_ratio))


@compile_inline
def _store_proposal(scratch: np.ndarray, band: int, log_flux: Vector) -> None:
    store_element(scratch, _PROPOSED_LOG_FLUX, band, log_flux)
    store_element(scratch, _PROPOSED_FLUX, band, exp(minimum(MAX_LOG_FLUX, log_flux)))


@compile_inline
def _accept_proposal(state: ChainState, source: int, is_accepted: Vector, log_flux_row: int, flux_row: int) -> None:
    """Copy two scratch rows to a source's state, in the chains where `is_accepted` is set."""
    for band in range(state.flux.shape[1]):
        log_flux = where(
            is_accepted, load_element(state.scratch, log_flux_row, band), load_element(state.log_flux, source, band)
        )
        store_element(state.log_flux, source, band, log_flux)
        flux = where(is_accepted, load_element(state.scratch, flux_row, band), load_element(state.flux, source, band))
        store_element(state.flux, source, band, flux)


@compile_inline
def _load_likelihood_terms(likelihood: Likelihood, state: ChainState, move: int, source: int) -> None:
    """Store the quadratic form of ln L along `move`, whose step is the change in the flux of `source`."""
    for band in range(state.flux.shape[1]):
        slope, curvature, weighted_image_sum = project_move(likelihood, move, band)
        store_element(state.scratch, _SLOPE, band, slope)
        store_element(state.scratch, _CURVATURE, band, maximum(curvature, MIN_CURVATURE))
        store_element(state.scratch, _WEIGHTED_IMAGE_SUM, band, weighted_image_sum)
        store_element(state.scratch, _INITIAL_FLUX, band, load_element(state.flux, source, band))


@compile_inline
def _commit_flux_change(likelihood: Likelihood, state: ChainState, move: int, source: int) -> None:
    """Apply all steps since `_load_likelihood_terms` to the residual."""
    for band in range(state.flux.shape[1]):
        step = load_element(state.flux, source, band) - load_element(state.scratch, _INITIAL_FLUX, band)
        update_residual(likelihood, move, band, step, load_element(state.scratch, _WEIGHTED_IMAGE_SUM, band))


@compile_inline
def _compute_measured_flux(scratch: np.ndarray, band: int) -> Vector:
    """Return the flux that maximises the likelihood, given the other sources."""
    best_step = load_element(scratch, _SLOPE, band) / load_element(scratch, _CURVATURE, band)
    return load_element(scratch, _INITIAL_FLUX, band) + best_step


@compile_inline
def _compute_proposal_log_likelihood(scratch: np.ndarray) -> Vector:
    """Return ln L at `_PROPOSED_FLUX`, relative to its value at `_INITIAL_FLUX`."""
    log_likelihood = full4(0)
    for band in range(scratch.shape[1]):
        step = load_element(scratch, _PROPOSED_FLUX, band) - load_element(scratch, _INITIAL_FLUX, band)
        mean_slope = load_element(scratch, _SLOPE, band) - 0.5 * step * load_element(scratch, _CURVATURE, band)
        log_likelihood += step * mean_slope
    return log_likelihood


@compile_inline
def _factorise_precision(prior: MixtureTables, state: ChainState, first: int, second: int, prior_scale: float) -> None:
    """Factorise prior_scale·(P₁ + P₂) + diag(`_LIKELIHOOD_PRECISION`), where P is a source's prior precision."""
    factor, precision = state.factor, prior.overall_precision
    for row in range(len(factor)):
        for column in range(row + 1):
            remainder = full4(prior_scale * (precision[first, row, column] + precision[second, row, column]))
            for k in range(column):
                remainder -= load_element(factor, row, k) * load_element(factor, column, k)
            if column < row:
                store_element(factor, row, column, remainder * load_element(factor, column, column))
            else:
                pivot = maximum(remainder + load_element(state.scratch, _LIKELIHOOD_PRECISION, row), _MIN_PIVOT)
                store_element(factor, row, row, 1 / sqrt(pivot))


@compile_inline
def _draw_correlated_normals(state: ChainState, rng: np.random.Generator) -> None:
    """Fill `_VARIATE` from the zero-mean Gaussian whose precision `state.factor` represents."""
    for band in range(state.scratch.shape[1]):
        for chain in range(CHAIN_COUNT):
            state.scratch[_VARIATE, band, chain] = rng.standard_normal(dtype=np.float32)
    solve_upper(state.factor, state.scratch, _VARIATE)


@compile_inline
def _draw_uniform(scratch: np.ndarray, rng: np.random.Generator) -> Vector:
    """Return a uniform variate for each chain, overwriting `_VARIATE`."""
    for chain in range(CHAIN_COUNT):
        scratch[_VARIATE, 0, chain] = rng.random(dtype=np.float32)
    return load_element(scratch, _VARIATE, 0)
