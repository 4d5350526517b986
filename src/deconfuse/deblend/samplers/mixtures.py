"""Evaluation and sampling of a `JointPrior` in compiled code, for four chains at once."""

from typing import NamedTuple

import numpy as np

from deconfuse.priors.distributions import JointPrior
from deconfuse.utils.simd import Vector, compile_inline, exp, full4, load4, log, maximum, where

# Fluxes saturate at e^30 = 1e13 mJy, so that their squares times the pixel weights fit in float32.
MAX_LOG_FLUX = 30.0
_MIN_TYPICAL_LOG_FLUX = -80.0  # keeps the typical flux a normal float32, whose logarithm is defined
_MIN_LOG_DENSITY = -1e30


class MixtureTables(NamedTuple):
    """Each source's Gaussian mixture over its log fluxes, in float32."""

    mean: np.ndarray  # [source, component, band]
    cholesky: np.ndarray  # [source, component, band, band]: the lower factor of the covariance
    inverse_cholesky: np.ndarray  # [source, component, band, band]
    log_peak_density: np.ndarray  # [source, component]: the weighted log density at the component's mean
    preceding_weight: np.ndarray  # [source, component]: the total weight of the earlier components
    # The Gaussian with the mixture's mean and covariance, which shapes the proposals:
    overall_mean: np.ndarray  # [source, band]
    overall_precision: np.ndarray  # [source, band, band]
    typical_flux: np.ndarray  # [source, band]: exp(overall_mean), in mJy


def build_mixture_tables(prior: JointPrior) -> MixtureTables:
    """Return the quantities of `prior` that the kernels need."""
    cholesky = np.linalg.cholesky(prior.covariance)
    log_sqrt_determinant = np.log(np.einsum("skbb->skb", cholesky)).sum(axis=2)
    with np.errstate(divide="ignore"):  # a component may have zero weight
        log_weight = np.log(prior.weight)
    overall_mean = np.einsum("sk,skb->sb", prior.weight, prior.mean)
    offset = prior.mean - overall_mean[:, None]
    second_moment = prior.covariance + offset[..., None] * offset[..., None, :]
    overall_covariance = np.einsum("sk,skab->sab", prior.weight, second_moment)
    tables = MixtureTables(
        mean=prior.mean,
        cholesky=cholesky,
        inverse_cholesky=np.linalg.inv(cholesky),
        log_peak_density=log_weight - log_sqrt_determinant,
        preceding_weight=prior.weight.cumsum(axis=1) - prior.weight,
        overall_mean=overall_mean,
        overall_precision=np.linalg.inv(overall_covariance),
        typical_flux=np.exp(overall_mean.clip(_MIN_TYPICAL_LOG_FLUX, MAX_LOG_FLUX)),
    )
    return MixtureTables(*(np.ascontiguousarray(table, np.float32) for table in tables))


@compile_inline
def draw_log_flux(prior: MixtureTables, source: int, band: int, uniform: Vector, normals: np.ndarray) -> Vector:
    """Return one band of mean + cholesky · z, where `uniform` selects the component.

    `normals` holds the standard normal variates z, with shape [source, band, chain].
    """
    log_flux = full4(0)
    for component in range(prior.mean.shape[1]):
        component_draw = full4(prior.mean[source, component, band])
        for column in range(band + 1):
            normal = load4(normals, source * normals.shape[1] + column)
            component_draw += normal * prior.cholesky[source, component, band, column]
        log_flux = where(uniform < prior.preceding_weight[source, component], log_flux, component_draw)
    return log_flux


@compile_inline
def compute_log_prior(prior: MixtureTables, source: int, log_fluxes: np.ndarray, row: int) -> Vector:
    """Return a source's log prior density, up to a constant, at x = `log_fluxes[row]`, of shape [band, chain].

    It is ln Σ exp(log_peak_density − |inverse_cholesky · (x − mean)|² / 2), by a streaming log-sum-exp.
    """
    band_count = log_fluxes.shape[1]
    max_term, scaled_sum = full4(_MIN_LOG_DENSITY), full4(0)
    for component in range(prior.mean.shape[1]):
        term = full4(prior.log_peak_density[source, component])
        for band in range(band_count):
            whitened = full4(0)
            for column in range(band + 1):
                offset = load4(log_fluxes, row * band_count + column) - prior.mean[source, component, column]
                whitened += offset * prior.inverse_cholesky[source, component, band, column]
            term -= 0.5 * whitened * whitened
        is_below_max = term < max_term
        ratio = exp(where(is_below_max, term - max_term, max_term - term))
        scaled_sum = where(is_below_max, scaled_sum + ratio, scaled_sum * ratio + 1)
        max_term = maximum(term, max_term)
    return max_term + log(scaled_sum)
