"""Rank-normalised split R-hat, and bulk and tail effective sample sizes (Vehtari et al. 2021).

ArviZ computes the same statistics, and the tests compare with it, but one parameter at a time, which would take longer
than the sampling. These functions are vectorised over the parameters.
"""

from functools import cache

import numpy as np
from scipy import fft
from scipy.special import ndtri

_TAIL_PROBABILITIES = (0.05, 0.95)


def compute_convergence(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the R-hat and the bulk effective sample size of each parameter of `draws` [parameter, chain, draw]."""
    split_draws = _split_chains(draws)
    median = np.median(_pool_chains(split_draws), axis=1)
    bulk_scores = _rank_normalise(split_draws)
    folded_scores = _rank_normalise(np.abs(split_draws - median[:, None, None]))
    return np.maximum(_compute_rhat(bulk_scores), _compute_rhat(folded_scores)), _compute_ess(bulk_scores)


def compute_tail_ess(draws: np.ndarray) -> np.ndarray:
    """Return the tail effective sample size of each parameter of `draws` [parameter, chain, draw].

    It is the smaller of the effective sample sizes of the 5 % and 95 % quantiles. Where the indicator of a quantile is
    constant, as for a chain that never moves, there is no evidence of mixing and the result is 0.
    """
    split_draws = _split_chains(draws)
    ess = np.zeros((len(_TAIL_PROBABILITIES), len(draws)))
    for tail, quantile in enumerate(np.quantile(_pool_chains(draws), _TAIL_PROBABILITIES, axis=1)):
        is_below = split_draws <= quantile[:, None, None]
        is_variable = is_below.any(axis=(1, 2)) & ~is_below.all(axis=(1, 2))
        ess[tail, is_variable] = _compute_ess(is_below[is_variable].astype(np.float32))
    return ess.min(axis=0)


def _split_chains(draws: np.ndarray) -> np.ndarray:
    """Return the two halves of each chain as separate chains."""
    half_length = draws.shape[2] // 2
    return np.concatenate([draws[..., :half_length], draws[..., -half_length:]], axis=1)


def _pool_chains(draws: np.ndarray) -> np.ndarray:
    parameter_count, chain_count, draw_count = draws.shape
    return draws.reshape(parameter_count, chain_count * draw_count)


@cache
def _compute_normal_scores(sample_size: int) -> np.ndarray:
    """Return Blom's approximation of the expected normal order statistics."""
    return ndtri((np.arange(sample_size) + 5 / 8) / (sample_size + 1 / 4)).astype(np.float32)


def _rank_normalise(draws: np.ndarray) -> np.ndarray:
    """Replace each draw with the normal score of its rank among all chains."""
    pooled = _pool_chains(draws)
    scores = np.empty(pooled.shape, np.float32)
    np.put_along_axis(scores, pooled.argsort(axis=1), _compute_normal_scores(pooled.shape[1])[None], axis=1)
    return scores.reshape(draws.shape)


def _compute_variances(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the within-chain variance, and the estimate of the total that adds the variance between chains."""
    within_variance = draws.var(axis=2, ddof=1).mean(axis=1)
    between_variance = draws.mean(axis=2).var(axis=1, ddof=1)
    return within_variance, within_variance * (1 - 1 / draws.shape[2]) + between_variance


def _compute_rhat(draws: np.ndarray) -> np.ndarray:
    within_variance, total_variance = _compute_variances(draws)
    return np.sqrt(total_variance / within_variance)


def _compute_autocorrelation(draws: np.ndarray) -> np.ndarray:
    """Return the multi-chain autocorrelation, with shape [parameter, lag]."""
    draw_count = draws.shape[2]
    fft_length = fft.next_fast_len(2 * draw_count, real=True)
    power = np.abs(fft.rfft(draws - draws.mean(axis=2, keepdims=True), fft_length)) ** 2
    autocovariance = fft.irfft(power.mean(axis=1), fft_length)[:, :draw_count] / draw_count
    within_variance, total_variance = _compute_variances(draws)
    autocorrelation = 1 - (within_variance[:, None] - autocovariance) / total_variance[:, None]
    autocorrelation[:, 0] = 1
    return autocorrelation


def _compute_ess(draws: np.ndarray) -> np.ndarray:
    """Return the effective sample size, truncating the autocorrelations at Geyer's initial monotone sequence."""
    parameter_count, chain_count, draw_count = draws.shape
    autocorrelation = _compute_autocorrelation(draws)
    pair_count = (draw_count - 1) // 2
    even_lags, odd_lags = autocorrelation[:, 0 : 2 * pair_count : 2], autocorrelation[:, 1 : 2 * pair_count : 2]
    pair_sums = np.minimum.accumulate(even_lags + odd_lags, axis=1)
    positive_count = np.minimum((pair_sums > 0).sum(axis=1), pair_count - 1)
    is_included = np.arange(pair_count) < positive_count[:, None]
    next_even_lag = np.maximum(even_lags[np.arange(parameter_count), positive_count], 0)
    autocorrelation_time = 2 * np.where(is_included, pair_sums, 0).sum(axis=1) - 1 + next_even_lag
    sample_size = chain_count * draw_count
    return sample_size / np.maximum(autocorrelation_time, 1 / np.log10(sample_size))
