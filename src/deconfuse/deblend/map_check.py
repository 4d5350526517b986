"""Posterior-predictive checks of the draws against the map."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtri, ndtr

from deconfuse.deblend.samplers.interface import BandData, BandDraws

_MAX_DRAW_COUNT = 42  # per chain
_TWO_SIGMA_TAIL = ndtr(-2)


class MapCheck(NamedTuple):
    """The model image, and how well it fits."""

    misfit: np.ndarray  # [source]: the fraction of draws whose residuals exceed 97.7 % of replicated ones
    model: np.ndarray  # [pixel]: the posterior mean, in mJy/beam
    p_value: np.ndarray  # [pixel]: the probability that a replicated map is brighter than the real one


def iter_residuals(band: BandData, draws: BandDraws) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each chain's residuals and their inverse variances, both with shape [pixel, draw]."""
    response, data = csr_array(band.pointing.T), band.data[:, None].astype(np.float32)
    for chain, (background, confusion) in enumerate(zip(draws.background, draws.confusion, strict=True)):
        variance = band.compute_pixel_variance(confusion[:, None]).T.astype(np.float32)
        yield data - background.astype(np.float32) - response @ draws.flux[:, chain], 1 / variance


def compute_slopes(band: BandData, draws: BandDraws) -> np.ndarray:
    """Return the log likelihood's gradient in each flux, with shape [source, chain × draw]."""
    return band.pointing @ np.hstack([residual * weight for residual, weight in iter_residuals(band, draws)])


def subsample_draws(draws: BandDraws, max_count: int) -> BandDraws:
    """Return at most `max_count` evenly spaced draws of each chain."""
    selection = slice(None, None, -(-draws.confusion.shape[1] // max_count))
    return BandDraws(draws.flux[..., selection], draws.background[:, selection], draws.confusion[:, selection])


def check_map(band: BandData, draws: BandDraws, rows: np.ndarray, pixels: np.ndarray) -> MapCheck:
    """Check the fit under the sources at `rows` and at the pixel indices `pixels`."""
    chains = iter_residuals(band, subsample_draws(draws, _MAX_DRAW_COUNT))
    z_score = np.hstack([residual * np.sqrt(weight) for residual, weight in chains])
    # A weighted sum of χ² variables is close to a scaled χ² with the same mean and variance (Satterthwaite 1946).
    weights = abs(band.pointing[rows])
    total, sum_of_squares = weights.sum(axis=1) + 1e-30, weights.power(2).sum(axis=1) + 1e-30
    limit = chdtri(total**2 / sum_of_squares + 1e-9, _TWO_SIGMA_TAIL) * sum_of_squares / total
    misfit = (weights @ z_score**2 > limit[:, None]).mean(axis=1)
    model = draws.flux.mean(axis=(1, 2), dtype=float) @ band.pointing + draws.background.mean()
    return MapCheck(misfit, model[pixels], ndtr(-z_score[pixels]).mean(axis=1))
