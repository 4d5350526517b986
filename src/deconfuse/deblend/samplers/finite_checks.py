"""Checks that keep non-finite values out of the samplers and out of their results."""

from collections.abc import Sequence

import numpy as np

from deconfuse.deblend.samplers.interface import BandData, BandDraws, SamplingProblem
from deconfuse.priors.distributions import FluxPrior, JointPrior


def require_finite(name: str, values: np.ndarray | float) -> None:
    """Raise FloatingPointError, naming `name` and its first offending element, unless all `values` are finite."""
    is_finite = np.isfinite(values)
    if is_finite.all():
        return
    indices = np.argwhere(~np.atleast_1d(is_finite))
    first_value = np.atleast_1d(values)[tuple(indices[0])]
    raise FloatingPointError(
        f"{name} is not finite in {len(indices)} of {is_finite.size} elements; "
        f"the first is {first_value} at index {indices[0].tolist()}."
    )


def check_problem(problem: SamplingProblem) -> None:
    """Raise FloatingPointError if any input of a sampler is not finite."""
    check_data(problem.bands, problem.coordinates)
    check_prior(problem.prior)


def check_data(bands: Sequence[BandData], coordinates: np.ndarray) -> None:
    """Raise FloatingPointError if a position, a pixel or a noise prior is not finite."""
    require_finite("coordinates", coordinates)
    for index, band in enumerate(bands):
        noise_prior = band.noise_prior
        require_finite(f"bands[{index}].pointing", band.pointing.data)
        require_finite(f"bands[{index}].data", band.data)
        require_finite(f"bands[{index}].error", band.error)
        _require_finite_inverse(f"bands[{index}].error", band.error)
        require_finite(f"bands[{index}].noise_prior.background_mean", noise_prior.background_mean)
        require_finite(f"bands[{index}].noise_prior.confusion_scale", noise_prior.confusion_scale)
        _require_finite_inverse(f"bands[{index}].noise_prior.background_sigma", noise_prior.background_sigma)
        _require_finite_inverse(f"bands[{index}].noise_prior.confusion_scale", noise_prior.confusion_scale)
        _require_finite_inverse(f"bands[{index}].noise_prior.confusion_limit", noise_prior.confusion_limit)


def check_prior(prior: FluxPrior | JointPrior) -> None:
    """Raise FloatingPointError if a parameter of `prior` is not finite. Only `sigma` may be infinite."""
    require_finite("prior.mean", prior.mean)
    if isinstance(prior, JointPrior):
        require_finite("prior.weight", prior.weight)
        require_finite("prior.covariance", prior.covariance)
    else:
        require_finite("prior.lower", prior.lower)
        require_finite("prior.upper", prior.upper)
        _require_finite_inverse("prior.sigma", prior.sigma)


def check_draws(draws: Sequence[BandDraws]) -> None:
    """Raise FloatingPointError if any draw is not finite."""
    for index, band_draws in enumerate(draws):
        require_finite(f"draws[{index}].flux", band_draws.flux)
        require_finite(f"draws[{index}].background", band_draws.background)
        require_finite(f"draws[{index}].confusion", band_draws.confusion)


def _require_finite_inverse(name: str, values: np.ndarray | float) -> None:
    """Reject zero and NaN in `values`, and accept infinity."""
    with np.errstate(divide="ignore", over="ignore"):
        require_finite(f"1 / {name}", np.divide(1.0, values))
