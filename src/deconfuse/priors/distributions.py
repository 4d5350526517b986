"""The two families of flux distribution that the samplers take as a prior."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

ONE_SIGMA = ndtr(np.array([-1.0, 1.0]))  # the quantiles that bound a 68 % interval
_MAX_LOG_VARIANCE = 1.5


@dataclass(frozen=True)
class FluxPrior:
    """A truncated Gaussian on each source's flux in one band.

    Attributes
    ----------
    lower, upper
        The bounds in mJy, with shape [source].
    mean, sigma
        The Gaussian before truncation in mJy, with shape [source]. An infinite `sigma` gives a flat density.
    logarithmic
        Whether the density is divided by the flux.
    """

    lower: np.ndarray
    upper: np.ndarray
    mean: np.ndarray
    sigma: np.ndarray
    logarithmic: bool = False

    @classmethod
    def from_bounds(cls, upper: np.ndarray, lower: float = 0.0, logarithmic: bool = False) -> Self:
        """Build a prior that is uniform in the flux or in its logarithm."""
        return cls(np.full(len(upper), lower), upper, np.zeros(len(upper)), np.full(len(upper), np.inf), logarithmic)

    def compute_initial_flux(self, noise: float, fraction: np.ndarray) -> np.ndarray:
        """Return fluxes at `fraction` of the range from the lower bound to 3 × `noise` or to the prior's end."""
        span = np.minimum(3 * noise, np.abs(self.mean) + 2 * self.sigma)
        return self.lower + fraction * np.minimum(self.upper - self.lower, span)

    def compute_interval(self, rows: np.ndarray) -> np.ndarray:
        """Return the 16th and 84th percentiles in mJy, with shape [2, source, 1]."""
        lower, upper, mean, quantile = self.lower[rows], self.upper[rows], self.mean[rows], ONE_SIGMA[:, None]
        if self.logarithmic:
            return (lower * (upper / lower) ** quantile)[..., None]
        sigma = np.minimum(self.sigma[rows], 1e3 * upper)
        lower_cdf, upper_cdf = ndtr((lower - mean) / sigma), ndtr((upper - mean) / sigma)
        return (mean + sigma * ndtri(lower_cdf + quantile * (upper_cdf - lower_cdf))).clip(lower, upper)[..., None]


@dataclass(frozen=True)
class JointPrior:
    """A Gaussian mixture on the natural logarithms of each source's fluxes in mJy, in all bands together.

    Attributes
    ----------
    weight
        Shape [source, component].
    mean
        Shape [source, component, band].
    covariance
        Shape [source, component, band, band].
    """

    weight: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def from_parts(cls, parts: list[tuple[np.ndarray, Self]]) -> Self:
        """Combine the priors of disjoint sets of rows, in row order."""
        order = np.argsort(np.concatenate([rows for rows, _ in parts]))
        return cls(
            np.concatenate([prior.weight for _, prior in parts])[order],
            np.concatenate([prior.mean for _, prior in parts])[order],
            np.concatenate([prior.covariance for _, prior in parts])[order],
        )

    def take(self, rows: np.ndarray) -> Self:
        """Return the distribution of the sources at `rows`."""
        return type(self)(self.weight[rows], self.mean[rows], self.covariance[rows])

    def select_bands(self, indices: list[int]) -> Self:
        """Return the marginal distribution of the bands at `indices`."""
        return type(self)(self.weight, self.mean[..., indices], self.covariance[..., indices, :][..., indices])

    def compute_interval(self, rows: np.ndarray) -> np.ndarray:
        """Return the 16th and 84th percentiles in mJy, with shape [2, source, band], by bisection."""
        weight, mean = self.weight[rows, :, None], self.mean[rows]
        sigma = np.sqrt(np.einsum("skbb->skb", self.covariance[rows]))
        log_flux = np.stack([mean[:, 0]] * 2)
        for step in 4 / 2 ** np.arange(10):
            cdf = (weight * ndtr((log_flux[:, :, None] - mean) / sigma)).sum(axis=2)
            log_flux += np.where(cdf < ONE_SIGMA[:, None, None], step, -step)
        return np.exp(log_flux)

    def compute_mean_flux(self) -> np.ndarray:
        """Return the mean in mJy, with shape [source, band], less the far tails that no source populates."""
        variance = np.einsum("skbb->skb", self.covariance).clip(max=_MAX_LOG_VARIANCE)
        return np.einsum("sk,skb->sb", self.weight, np.exp(self.mean + variance / 2))
