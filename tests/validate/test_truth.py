import numpy as np
import pytest
from scipy import stats

from deconfuse.validate.truth import compute_draw_spread, compute_error_spread, compute_scores, compute_source_metrics


def test_compute_draw_spread_matches_gaussian_quantiles():
    draws = np.tile(stats.norm(10, 2).ppf((np.arange(4000) + 0.5) / 4000)[::-1], (4, 1))
    width, z_score = compute_draw_spread(draws, np.array([12, 6, 100, np.nan]))
    assert width == pytest.approx(2 * 1.349, 1e-2)
    assert z_score == pytest.approx([1, -2, 3, np.nan], abs=0.01, nan_ok=True)


@pytest.mark.parametrize("flux", [0.0, 1.0, 30.0])
def test_compute_error_spread_matches_truncated_normal(flux):
    distribution = stats.truncnorm(-flux / 2, np.inf, flux, 2)
    width, z_score = compute_error_spread(np.array([flux]), np.array([2.0]), distribution.ppf([stats.norm.cdf(1.5)]))
    assert (width[0], z_score[0]) == pytest.approx((distribution.ppf(0.75) - distribution.ppf(0.25), 1.5))


def test_compute_source_metrics_excludes_faint_and_unscored_sources():
    metrics = compute_source_metrics(np.array([0.9, 6, 6]), np.ones(3), np.array([1, 2, 3]), np.array([4, 4, np.nan]))
    assert metrics.to_dict("records") == [{"truth": 4, "precision": 0.25, "accuracy": 0.5, "z_score": 2}]


def test_compute_scores_matches_hand_computed_values():
    flux, true_flux = np.array([6, 4, 1, 2, np.nan]), np.array([4, 8, 1, np.nan, 3])
    expected = {"sources": 3, "rms": np.sqrt(20 / 3), "bright_bias": 0.5, "bright_error": 0.5, "coverage": 2 / 3}
    assert compute_scores(flux, flux - 3, flux + 3, true_flux) == pytest.approx(expected)
