"""F_map: each source's flux as one map measures it, with no prior of its own and all other components marginalised.

The other components get Gaussian priors with means m and variances V. With pointing P and noise N, the map d then has
the covariance C = Pᵀ V P + N, and the generalised least-squares flux of a source with beam p is

    F_map = pᵀ C⁻¹ (d − Pᵀ m) / (pᵀ C⁻¹ p),    FErr_map = (pᵀ C⁻¹ p)^(−1/2),

with the source's own row left out of P. V comes from the posterior, so a bright or ambiguous neighbour has a wide
prior, and the error grows where the two cannot be separated.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array, diags_array, vstack

from deconfuse.deblend.map_check import compute_slopes, subsample_draws
from deconfuse.deblend.samplers.interface import BandData, BandDraws

_MAX_DRAW_COUNT = 170  # per chain
# The linear algebra runs on square blocks of sources with a margin of pixels, in beam widths.
_BLOCK_SIDE, _BLOCK_MARGIN = 6.0, 2.0
# The range of V, relative to the variance of an isolated source's measurement. It bounds the rounding errors.
_VARIANCE_RATIO_RANGE = (1e-6, 1e8)


class GaussianPriors(NamedTuple):
    """The mean and variance of each component's flux, in mJy and mJy²."""

    mean: np.ndarray
    variance: np.ndarray


def approximate_joint_prior(prior_mean: np.ndarray, draws: BandDraws) -> GaussianPriors:
    """Return Gaussians around `prior_mean` whose variance is the posterior's mean squared deviation from it."""
    deviation = draws.flux.mean(axis=(1, 2), dtype=float) - prior_mean
    return GaussianPriors(prior_mean, draws.flux.var(axis=(1, 2), dtype=float) + deviation**2)


def approximate_bounded_prior(band: BandData, draws: BandDraws) -> GaussianPriors:
    """Return the Gaussians that would give each flux its posterior mean and variance S, in a fit to one band.

    Under a Gaussian prior of variance V, the covariance of a flux with the log likelihood's slope in it is S / V − 1.
    """
    draws = subsample_draws(draws, _MAX_DRAW_COUNT)
    flux, slopes = draws.flux.reshape(len(draws.flux), draws.confusion.size), compute_slopes(band, draws)
    mean, variance = flux.mean(axis=1, dtype=float), flux.var(axis=1, dtype=float)
    ratio = 1 + ((flux - mean[:, None]) * slopes).mean(axis=1)
    # Where the map dominates, the ratio is zero within its noise, and the flux itself sets the prior's scale.
    prior_variance = np.minimum(variance / ratio.clip(1e-12, 1), variance + mean**2)
    return GaussianPriors(mean - np.where(ratio > 0.1, prior_variance * slopes.mean(axis=1), 0), prior_variance)


def measure_map_flux(
    band: BandData,
    draws: BandDraws,
    priors: GaussianPriors,
    rows: np.ndarray,
    source_coordinates: np.ndarray,
    pixel_coordinates: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return F_map and FErr_map in mJy for the sources at `rows`.

    The coordinates of all components and all pixels are in beam widths, with shapes [source, 2] and [pixel, 2].
    """
    inverse_sigma = band.compute_pixel_variance(np.sqrt(np.mean(draws.confusion**2))) ** -0.5
    whitened = csr_array(band.pointing.astype(float).multiply(inverse_sigma))
    isolated_precision = whitened.power(2).sum(axis=1) + 1e-30
    sigma = np.sqrt((priors.variance * isolated_precision).clip(*_VARIANCE_RATIO_RANGE) / isolated_precision)
    background = csr_array(band.noise_prior.background_sigma * inverse_sigma[None])
    design = vstack([diags_array(sigma) @ whitened, background], format="csc")
    residual = (band.data - priors.mean @ band.pointing - draws.background.mean()) * inverse_sigma

    signal, resolution = np.zeros((2, len(sigma)))
    blocks, block_index = np.unique(source_coordinates[rows] // _BLOCK_SIDE, axis=0, return_inverse=True)
    for index, block in enumerate(blocks):
        members = rows[block_index == index]
        distance = np.abs(pixel_coordinates - (block + 0.5) * _BLOCK_SIDE).max(axis=1)
        pixels = np.union1d(np.flatnonzero(distance < _BLOCK_SIDE / 2 + _BLOCK_MARGIN), whitened[members].indices)
        signal[members], resolution[members] = _solve_block(csr_array(design[:, pixels]), residual[pixels], members)
    # By the Sherman-Morrison formula, these factors remove the source's own term from C.
    resolution, sigma = resolution[rows].clip(1e-30, 1 - 1e-12), sigma[rows]
    return priors.mean[rows] + sigma * signal[rows] / resolution, sigma * np.sqrt(1 / resolution - 1)


def _solve_block(design: csr_array, residual: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return A K⁻¹ r and the diagonal of A K⁻¹ Aᵀ at `rows`, for A = `design`, r = `residual` and K = I + AᵀA.

    By the Woodbury identity, either of the two Gram matrices of A serves. The smaller one is factorised.
    """
    is_used = np.diff(design.indptr) > 0
    is_used[rows] = True
    design, rows = design[np.flatnonzero(is_used)], np.cumsum(is_used)[rows] - 1
    component_count, pixel_count = design.shape
    if pixel_count < component_count:
        gram, vectors, data = design.T @ design, design[rows].toarray().T, residual
    else:
        gram, vectors, data = design @ design.T, np.eye(component_count)[:, rows], design @ residual
    factor = linalg.cholesky(gram.toarray() + np.eye(len(data)), lower=True)
    solved = linalg.solve_triangular(factor, np.column_stack([data, vectors]), lower=True)
    norms = (solved[:, 1:] ** 2).sum(axis=0)
    return solved[:, 0] @ solved[:, 1:], norms if pixel_count < component_count else 1 - norms
