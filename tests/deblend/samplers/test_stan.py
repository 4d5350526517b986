"""The built-in sampler against Stan."""

import re
from dataclasses import replace

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.spatial import KDTree
from synthetic_data import build_response, simulate_band

from deconfuse.deblend.diagnostics import compute_convergence
from deconfuse.deblend.samplers.gibbs import GibbsSampler
from deconfuse.deblend.samplers.interface import NoisePrior, SamplingProblem
from deconfuse.deblend.samplers.stan import MODEL_PATH, StanSampler, build_stan_data, find_cmdstan, get_stan_executable
from deconfuse.errors import InputError
from deconfuse.priors.distributions import FluxPrior, JointPrior

BATCH_COUNT = 10  # per chain; the scatter between batches gives a correlation's Monte Carlo error


def build_problem(kind, source_count):
    rng = np.random.default_rng(source_count)
    coordinates, predicted = rng.uniform(0, 66, (source_count, 2)), rng.lognormal(0.7, 1, source_count)
    true_flux = predicted * rng.lognormal(0, 0.4, source_count)
    bands = [simulate_band(build_response(coordinates, 11), true_flux, rng)]
    if kind == "learned":
        bands.append(simulate_band(build_response(coordinates, 8, 25, 66 / 8), 0.8 * true_flux, rng))
        covariance = np.array([scatter**2 + 0.2**2 * np.eye(2) for scatter in (0.45, 0.9)])
        mean = np.log(predicted)[:, None, None] + [[0, -0.2], [0.3, 0]]
        prior = JointPrior(np.tile([0.7, 0.3], (source_count, 1)), mean, np.tile(covariance, (source_count, 1, 1, 1)))
    elif kind == "gaussian":
        prior = FluxPrior(np.zeros(source_count), np.full(source_count, 200.0), predicted, predicted)
    elif kind == "log_flat":
        prior = FluxPrior.from_bounds(np.full(source_count, 200.0), 0.01, logarithmic=True)
    else:
        prior = FluxPrior.from_bounds(np.full(source_count, 200.0))
    return SamplingProblem(bands, coordinates, prior)


def compute_percentiles(flux):
    probabilities = (0.16, 0.5, 0.84)
    values = np.quantile(flux, probabilities, axis=(1, 2))
    return values, np.array(
        [array_stats.mcse(flux.astype(float), method="quantile", prob=probability) for probability in probabilities]
    )


def compute_correlations(flux, pairs):
    standardised = (flux - flux.mean(axis=(1, 2), keepdims=True)) / flux.std(axis=(1, 2), keepdims=True)
    first, second = standardised[pairs[:, 0]], standardised[pairs[:, 1]]
    correlation = (first * second).mean(axis=(1, 2))
    influence = first * second - correlation[:, None, None] * (first**2 + second**2) / 2
    batches = influence.reshape(len(pairs), 4 * BATCH_COUNT, -1).mean(axis=2)
    return correlation, batches.std(axis=1, ddof=1) / np.sqrt(4 * BATCH_COUNT)


def compute_z_scores(stan_model, kind, source_count):
    """Return the differences between the samplers on a tile, in units of their Monte Carlo errors."""
    problem, rng = build_problem(kind, source_count), np.random.default_rng(0)
    stan = StanSampler(*stan_model, draws=3000 if kind == "log_flat" else 1500).sample(problem, rng)
    gibbs = GibbsSampler(4000).sample(problem, rng, chain_length_factor=3)
    fluxes = [np.concatenate([band.flux for band in bands]) for bands in (stan, gibbs)]
    assert min(compute_convergence(flux)[1].min() for flux in fluxes) > 400
    for name in "background", "confusion":
        stan_value, gibbs_value = (getattr(bands[0], name) for bands in (stan, gibbs))
        assert np.median(stan_value) == pytest.approx(np.median(gibbs_value), abs=0.15 * gibbs_value.std())

    neighbours = KDTree(problem.coordinates).query(problem.coordinates, 2)[1]
    pairs = np.unique(np.sort(neighbours, axis=1), axis=0)
    scores = []
    for measure in compute_percentiles, lambda flux: compute_correlations(flux, pairs):
        (stan_value, stan_error), (gibbs_value, gibbs_error) = map(measure, fluxes)
        scores.append(np.ravel((stan_value - gibbs_value) / np.hypot(stan_error, gibbs_error)))
    return np.concatenate(scores)


# A single sparse tile has so few independent differences that chance alone can take their rms past the limit.
@pytest.mark.slow
@pytest.mark.parametrize("counts", [(19, 20, 21), (70,)], ids=["sparse", "crowded"])
@pytest.mark.parametrize("kind", ["flat", "log_flat", "gaussian", "learned"])
def test_stan_sampler_matches_gibbs_sampler(stan_model, kind, counts):
    z_scores = np.concatenate([compute_z_scores(stan_model, kind, source_count) for source_count in counts])
    rms = np.sqrt(np.mean(z_scores**2))
    print(kind, counts, f"rms of the differences over their errors: {rms:.2f}")
    assert rms < 1.3


def test_stan_sampler_stops_at_the_timeout(stan_model):
    with pytest.raises(InputError, match="stopped after"):
        StanSampler(*stan_model, draws=10**6, timeout=0.3).sample(build_problem("flat", 70), np.random.default_rng(0))


def test_find_cmdstan_explains_the_installation(tmp_path):
    with pytest.raises(InputError, match="make stan"):
        find_cmdstan(tmp_path)


@pytest.mark.parametrize("kind", ["flat", "learned"])
def test_build_stan_data_supplies_every_declared_variable(kind):
    model = re.sub("//.*", "", MODEL_PATH.read_text())
    data_block = re.search(r"^data \{(.*?)^\}", model, re.DOTALL | re.MULTILINE)[1]
    assert set(build_stan_data(build_problem(kind, 5))) == set(re.findall(r"(\w+);", data_block))


def test_build_stan_data_names_the_noise_prior():
    problem = build_problem("flat", 5)
    expected = {"background_mean": 1, "background_sigma": 2, "confusion_scale": 3, "confusion_limit": 4}
    band = replace(problem.bands[0], noise_prior=NoisePrior(**expected))
    data = build_stan_data(replace(problem, bands=[band]))
    assert {name: data[name][0] for name in expected} == expected


def test_get_stan_executable_compiles_once_per_cmdstan_version(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    for version in ("2.36", "2.37"):
        (tmp_path / "makefile").write_text(f"%: %.stan\n\techo {version} | tee -a builds.txt > $@\n")
        for _ in range(2):
            assert get_stan_executable(tmp_path).read_text() == f"{version}\n"
    assert (tmp_path / "builds.txt").read_text().split() == ["2.36", "2.37"]
