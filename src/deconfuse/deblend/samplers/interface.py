"""The inputs and outputs of a sampler.

In each band, data = flux · pointing + background + noise, and the noise is Gaussian with variance error² + confusion².
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from deconfuse.priors.distributions import FluxPrior, JointPrior


@dataclass(frozen=True)
class NoisePrior:
    """The priors on one band's background and confusion noise.

    Attributes
    ----------
    background_mean, background_sigma : float
        Mean and standard deviation of the Gaussian prior on the background, in mJy/beam.
    confusion_scale : float
        Scale of the half-Cauchy prior on the confusion noise, in mJy/beam.
    confusion_limit : float
        Upper bound of the confusion noise, in mJy/beam. It may be infinite.
    """

    background_mean: float = -5.0
    background_sigma: float = 5.0
    confusion_scale: float = 0.5
    confusion_limit: float = np.inf


@dataclass(frozen=True)
class BandData:
    """The pixels of one band.

    Attributes
    ----------
    pointing : scipy.sparse.csr_array, shape (source, pixel)
        Response of each pixel to each source, in mJy/beam per mJy.
    data : numpy.ndarray, shape (pixel,)
        Pixel values, in mJy/beam.
    error : numpy.ndarray, shape (pixel,)
        Standard deviation of the instrumental noise, in mJy/beam.
    noise_prior : NoisePrior
        Priors on the background and the confusion noise.
    initial_flux : mapping of int to float
        By source index, a flux in mJy near which a sampler may start, where the prior would be a poor start.
    """

    pointing: csr_array
    data: np.ndarray
    error: np.ndarray
    noise_prior: NoisePrior = NoisePrior()
    initial_flux: Mapping[int, float] = field(default_factory=dict)

    def compute_pixel_variance(self, confusion: float | np.ndarray) -> np.ndarray:
        """Return the total noise variance of each pixel.

        Parameters
        ----------
        confusion : float or numpy.ndarray, shape (..., 1)
            Standard deviation of the confusion noise, in mJy/beam.

        Returns
        -------
        numpy.ndarray, shape (..., pixel)
            error² + confusion², in (mJy/beam)².
        """
        return self.error**2 + confusion**2


@dataclass(frozen=True)
class SamplingProblem:
    """The data and the prior that define one posterior.

    Attributes
    ----------
    bands : sequence of BandData
        Exactly one band under a `FluxPrior`, or any number under a `JointPrior`.
    coordinates : numpy.ndarray, shape (source, 2)
        Source positions on a tangent plane, in arcseconds.
    prior : FluxPrior or JointPrior
        Prior on the fluxes, in mJy.
    """

    bands: Sequence[BandData]
    coordinates: np.ndarray
    prior: FluxPrior | JointPrior


@dataclass(frozen=True)
class BandDraws:
    """The posterior draws of one band.

    Attributes
    ----------
    flux : numpy.ndarray, shape (source, chain, draw)
        Flux densities, in mJy.
    background, confusion : numpy.ndarray, shape (chain, draw)
        The background and the standard deviation of the confusion noise, in mJy/beam.
    divergences : int
        Number of divergent transitions. Only Stan has any.
    """

    flux: np.ndarray
    background: np.ndarray
    confusion: np.ndarray
    divergences: int = 0


class Sampler(Protocol):
    """An engine that draws from the posterior of a `SamplingProblem`."""

    def sample(
        self, problem: SamplingProblem, rng: np.random.Generator, chain_length_factor: int = 1
    ) -> list[BandDraws]:
        """Draw from the posterior.

        Parameters
        ----------
        problem : SamplingProblem
            The data and the prior.
        rng : numpy.random.Generator
            The only source of randomness.
        chain_length_factor : int
            Factor by which the chains are lengthened and then thinned, so that the number of draws is unchanged.

        Returns
        -------
        list of BandDraws
            One item for each of `problem.bands`.

        Raises
        ------
        FloatingPointError
            If an input or a draw is not finite. The message names it.
        """
