"""The built-in sampler on extreme and non-finite inputs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic_data import build_response, simulate_band

from deconfuse.deblend.samplers.gibbs import GibbsSampler
from deconfuse.deblend.samplers.interface import NoisePrior, SamplingProblem
from deconfuse.priors.distributions import FluxPrior, JointPrior

SOURCE_COUNT = 12
PRIOR_KINDS = ["flat", "log_flat", "gaussian", "joint"]


def build_problem(kind, rng, log10_range=(-1, 1), error=1.0, hot_pixel=0.0, log_sigma=1.0):
    coordinates = rng.uniform(0, 42, (SOURCE_COUNT, 2))
    predicted = 10 ** rng.uniform(*log10_range, SOURCE_COUNT)
    flux = rng.lognormal(1, 2, SOURCE_COUNT)
    bands = [
        simulate_band(build_response(coordinates, 7, fwhm), flux, rng, error=error, prior=NoisePrior())
        for fwhm in ((18, 25) if kind == "joint" else (18,))
    ]
    bands[0].data[20] += hot_pixel
    upper = np.full(SOURCE_COUNT, np.ptp(bands[0].data) + 1)
    if kind == "joint":
        mean = np.log(predicted)[:, None, None] + np.zeros((1, 2))
        covariance = np.tile(log_sigma**2 * (0.9 + 0.1 * np.eye(2)), (SOURCE_COUNT, 1, 1, 1))
        prior = JointPrior(np.ones((SOURCE_COUNT, 1)), mean, covariance)
    elif kind == "gaussian":
        prior = FluxPrior(np.zeros(SOURCE_COUNT), upper, predicted, predicted.copy())
    else:
        prior = FluxPrior.from_bounds(upper, 0.01, logarithmic=kind == "log_flat")
    return SamplingProblem(bands, coordinates, prior)


@pytest.mark.parametrize("kind", PRIOR_KINDS)
@given(
    seed=st.integers(0, 999),
    log10_range=st.sampled_from([(-7, 4), (-30, -20), (4, 12), (-50, 50)]),
    log10_error=st.floats(-4, 4),
    hot_pixel=st.sampled_from([0, 1e6, -1e6]),
    log_sigma=st.sampled_from([0.05, 1, 30]),
)
def test_sample_is_finite_for_extreme_inputs(kind, seed, log10_range, log10_error, hot_pixel, log_sigma):
    rng = np.random.default_rng(seed)
    problem = build_problem(kind, rng, log10_range, 10**log10_error, hot_pixel, log_sigma)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        all_draws = GibbsSampler(100).sample(problem, rng)
    for draws in all_draws:
        assert np.isfinite([draws.background, draws.confusion]).all()
        assert ((draws.flux >= 0) & (draws.flux < np.inf)).all()


@pytest.mark.parametrize("kind", ["gaussian", "joint"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["data", "error", "coordinates", "mean"])
def test_sample_names_a_non_finite_input(kind, value, name):
    rng = np.random.default_rng(0)
    problem = build_problem(kind, rng)
    owner = {"coordinates": problem, "mean": problem.prior}.get(name, problem.bands[0])
    getattr(owner, name)[3] = value
    with pytest.raises(FloatingPointError, match=rf"{name} is not finite.*index \[3"):
        GibbsSampler(10).sample(problem, rng)


@pytest.mark.parametrize("kind", ["flat", "joint"])
def test_sample_raises_when_the_residual_overflows(kind):
    rng = np.random.default_rng(0)
    problem = build_problem(kind, rng)
    problem.bands[0].data[3] = 1e40
    with pytest.raises(FloatingPointError, match="weighted residual"):
        GibbsSampler(10).sample(problem, rng)
