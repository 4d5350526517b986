"""The built-in sampler."""

from dataclasses import dataclass, replace

import numpy as np

from deconfuse.config.schema import DEFAULT_DRAW_COUNTS
from deconfuse.core.constants import CHAIN_COUNT
from deconfuse.deblend.samplers.finite_checks import check_problem
from deconfuse.deblend.samplers.interface import BandData, BandDraws, SamplingProblem
from deconfuse.deblend.samplers.joint import JointChains
from deconfuse.deblend.samplers.likelihood import build_likelihood, draw_initial_confusion
from deconfuse.deblend.samplers.moves import build_directions
from deconfuse.deblend.samplers.slice_sampling import Moves, run_slice_sampler
from deconfuse.deblend.samplers.trace import allocate_trace, extract_draws
from deconfuse.priors.distributions import FluxPrior, JointPrior

_MIN_PRIOR_SIGMA, _MAX_PRIOR_MEAN = 1e-15, 1e30  # mJy; these keep the prior within the range of float32
# The scaling move takes the sources whose upper bound and prior width, squared, exceed these multiples of the
# variance with which the map measures them. Any other source would confine the factor to nearly 1.
_MIN_SCALED_BOUND_RATIO = 100
_MIN_SCALED_VARIANCE_RATIO = 0.3


@dataclass(frozen=True)
class GibbsSampler:
    """Slice-within-Gibbs sampling under a `FluxPrior`, and Metropolis-within-Gibbs under a `JointPrior`.

    Attributes
    ----------
    draws, warmup : int
        Numbers of retained draws and of warm-up sweeps in each chain.
    """

    draws: int = DEFAULT_DRAW_COUNTS["gibbs"]
    warmup: int = 100

    def sample(
        self, problem: SamplingProblem, rng: np.random.Generator, chain_length_factor: int = 1
    ) -> list[BandDraws]:
        """Draw from the posterior, as `Sampler.sample` specifies."""
        if isinstance(problem.prior, JointPrior):
            chains = JointChains(problem.bands, problem.coordinates, rng)
            chains.warm_up(problem.prior, self.warmup * chain_length_factor)
            return chains.run(problem.prior, self.draws, thin=chain_length_factor)

        check_problem(problem)
        (band,) = problem.bands
        source_count = len(problem.coordinates)
        prior = replace(
            problem.prior,
            mean=np.minimum(problem.prior.mean, _MAX_PRIOR_MEAN),
            sigma=np.maximum(problem.prior.sigma, _MIN_PRIOR_SIGMA),
        )
        directions = build_directions(band, problem.coordinates, prior)
        moves = Moves(
            row_starts=directions.indptr.astype(np.uint32),
            sources=directions.indices.astype(np.uint32),
            coefficients=directions.data.astype(np.float32),
            prior=np.column_stack([prior.lower, prior.upper, prior.mean, prior.sigma**-2]).astype(np.float32),
            is_logarithmic=prior.logarithmic,
            scaled_sources=_select_scaled_sources(band, prior),
        )
        likelihood = build_likelihood([band], directions, draw_initial_confusion([band], rng))
        initial_flux = prior.compute_initial_flux(np.median(band.error), rng.random((CHAIN_COUNT, 1, source_count)))
        trace = allocate_trace(source_count, 1, self.draws, skip=self.warmup, thin=chain_length_factor)
        run_slice_sampler(moves, likelihood, np.ascontiguousarray(initial_flux.T, np.float32), trace, rng)
        return extract_draws(trace, [band])


def _select_scaled_sources(band: BandData, prior: FluxPrior) -> np.ndarray:
    """Return the indices of the sources that the scaling move changes; none under a logarithmic prior."""
    if prior.logarithmic:
        return np.zeros(0, np.intp)
    map_precision = band.pointing.power(2) @ band.error**-2
    has_distant_bound = map_precision * prior.upper**2 > _MIN_SCALED_BOUND_RATIO
    has_wide_prior = map_precision > _MIN_SCALED_VARIANCE_RATIO * prior.sigma**-2
    return np.flatnonzero(has_distant_bound & has_wide_prior)
