"""The learned prior as a function of its parameters and of the catalogue's columns."""

import json
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from synthetic_data import simulate_predictions

from deconfuse.core.filters import make_top_hat_filter
from deconfuse.core.photometry import Photometry
from deconfuse.priors.learned import LearnedPrior, SourceClass, classify_sources
from deconfuse.priors.learned.classes import CLASS_KEYS
from deconfuse.priors.learned.predictors import tabulate_magnitudes

BANDS, MICRON = ["spire_250", "spire_500"], [250.0, 500.0]


def build_prior(sources):
    return LearnedPrior.from_sources(sources, BANDS, MICRON, [2.0, 2.0])


def compute_log_width(prior, sources):
    lower, upper = prior.build_distribution(sources).compute_interval(np.arange(len(sources)))
    return np.log(upper / lower)


def test_compute_scores_equals_the_gradient_of_the_marginal_likelihood():
    """With a Gaussian likelihood in the log fluxes, the posterior and the evidence are analytic."""
    rng = np.random.default_rng(0)
    source = simulate_predictions(rng, 1)
    ((_, model),) = build_prior(source).iter_class_models(source)
    values, measured, variance = model.parameters["centre"].to_numpy(), model.base[0] + [1.0, 0.7], 0.8 * np.eye(2)

    def compute_log_evidence(values):
        prior = model.build_prior(values, {})
        components = zip(prior.mean[0], prior.covariance[0] + variance, strict=True)
        return np.log(prior.weight[0]) + [multivariate_normal.logpdf(measured, *moments) for moments in components]

    prior, log_evidence, draws = model.build_prior(values, {}), compute_log_evidence(values), []
    counts = rng.multinomial(400_000, np.exp(log_evidence - logsumexp(log_evidence)))
    for count, mean, covariance in zip(counts, prior.mean[0], prior.covariance[0], strict=True):
        gain = covariance @ np.linalg.inv(covariance + variance)
        draws.append(rng.multivariate_normal(mean + gain @ (measured - mean), covariance - gain @ covariance, count))
    log_flux = rng.permutation(np.concatenate(draws)).T[None]
    expected = [
        (logsumexp(compute_log_evidence(values + step)) - logsumexp(compute_log_evidence(values - step))) / 2e-5
        for step in 1e-5 * np.eye(len(values))
    ]
    scores = model.compute_scores(values, prior, log_flux, (measured[:, None] - log_flux) / 0.8, [0, 1])
    assert scores[0] == pytest.approx(expected, abs=0.04)


def test_redshift_errors_widen_the_prior():
    sources = simulate_predictions(np.random.default_rng(0), 1).loc[[0, 0]].assign(redshift_err=[0, 0.8])
    exact, uncertain = compute_log_width(build_prior(sources), sources)
    assert (uncertain > 1.2 * exact).all()


def test_parameter_uncertainty_adds_its_variance_to_the_prior():
    sources = simulate_predictions(np.random.default_rng(0), 5)
    prior = build_prior(sources)
    ((_, model),) = prior.iter_class_models(sources)
    labels = model.parameters.query("term == 2").index
    covariance = np.diag(np.where(labels == "offset luminosity", 0.25, 0))
    uncertain = replace(prior, covariances={"galaxy": {"offset luminosity": covariance.tolist()}})
    added = uncertain.build_distribution(sources).covariance - prior.build_distribution(sources).covariance
    np.testing.assert_allclose(added, 0.25)


def test_stored_names_are_fixed():
    sources = simulate_predictions(np.random.default_rng(0), 5)
    prior = build_prior(sources)
    ((_, model),) = prior.iter_class_models(sources)
    assert {"bands", "micron", "noise", "colours", "starlight", "values", "converged", "rounds"} <= set(asdict(prior))
    assert list(CLASS_KEYS.values()) == [
        "galaxy",
        "non_galaxy",
        "unpredicted",
        "star",
        "extra",
        "unlisted",
        "diffuse",
        "cirrus",
    ]
    assert {"offset luminosity", "scatter luminosity", "odds tail", "offset spire_500"} <= set(model.parameters.index)
    assert LearnedPrior.from_dict(json.loads(json.dumps(asdict(prior)))) == prior


def test_build_distribution_rejects_a_missing_parameter():
    sources = simulate_predictions(np.random.default_rng(0), 5)
    with pytest.raises(KeyError, match="odds wing"):
        replace(build_prior(sources), values={"galaxy": {"offset brightness": 1.0}}).build_distribution(sources)


def test_classify_sources_needs_a_finite_prediction_in_every_band():
    sources = simulate_predictions(np.random.default_rng(0), 5).assign(
        is_galaxy=[True, True, False, False, True], source_list=[0, 0, 0, 0, 1]
    )
    sources.loc[[1, 3], "spire_500_pred"] = [np.inf, np.nan]
    names = [SourceClass(kind).name for kind in classify_sources(sources, BANDS)]
    assert names == ["GALAXY", "UNPREDICTED", "NON_GALAXY", "STAR", "EXTRA"]


def test_tabulate_magnitudes_averages_the_bands_of_a_bin():
    filters = tuple(map(make_top_hat_filter, (0.55, 0.65, 2.2)))
    flux, error = np.array([[10.0, 20.0, np.nan]]), np.array([[0.01, 0.02, np.nan]])
    magnitudes = tabulate_magnitudes(Photometry(filters, flux, error, np.zeros((1, 3), bool), np.ones(1)))
    np.testing.assert_allclose(magnitudes.to_numpy(), [[np.log(12), np.nan]], rtol=1e-5)


ANY_SINGLE = st.floats(width=32)
COLUMNS = [
    *(f"{band}_pred{suffix}" for band in BANDS for suffix in ("", "_err")),
    *("redshift", "redshift_err", "starlight", "stellar_mass", "dust_luminosity", "magnitude_3", "feature_radio"),
]


@given(st.lists(st.lists(ANY_SINGLE, min_size=len(COLUMNS), max_size=len(COLUMNS)), min_size=1, max_size=5))
def test_any_column_values_give_a_finite_positive_definite_prior(rows):
    sources = pd.DataFrame(rows, columns=COLUMNS, dtype=np.float32)
    sources["kind"] = classify_sources(sources, BANDS)
    prior = build_prior(sources)
    json.dumps(asdict(prior), allow_nan=False)
    distribution = prior.build_distribution(sources)
    assert np.abs(distribution.mean).max() < 40
    assert np.linalg.eigvalsh(distribution.covariance).min() > 0
