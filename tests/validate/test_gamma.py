import numpy as np
import pandas as pd
import pytest

from deconfuse.core.positions import Positions
from deconfuse.validate.gamma import (
    bootstrap_differences,
    compute_gamma_statistics,
    count_groups,
    match_measurements,
    summarise_gamma,
)


def test_match_measurements_keeps_most_significant_match_within_radius():
    positions = Positions(np.array([np.nan, 10.0, 10.0]), np.array([np.nan, 0.0, 1.0]))
    measurements = pd.DataFrame(
        {"ra": 10.0, "dec": [0.2 / 3600, 0.9 / 3600, 1 + 1.1 / 3600], "measured": [5.0, 3, 9], "error": [1, 0.1, 1]}
    )
    matched = match_measurements(measurements, positions, 1.0)
    assert list(matched.index) == [1]
    assert matched.loc[1, ["measured", "measurements", "separation"]].tolist() == pytest.approx([3, 2, 0.9])


def test_compute_gamma_statistics_matches_hand_computed_values():
    statistics = compute_gamma_statistics(np.array([-1.5, 0.0, 0.5, 1.0, 25.0]))
    assert statistics["within"] == {"1": 2, "2": 4, "3": 4, "4": 4, "5": 4}
    assert (statistics["mean"], statistics["median"]) == (5, 0.5)
    assert statistics["std"] == pytest.approx(np.sqrt(503.5 / 4))
    assert statistics["scatter"] == pytest.approx(0.5 * 1.4826, 1e-4)
    assert statistics["skew"] == pytest.approx((7445.25 / 5) / (503.5 / 5) ** 1.5)
    assert (statistics["histogram"]["counts"].sum(), statistics["histogram"]["counts"][-1]) == (5, 1)


def test_count_groups_splits_at_five_percent_of_absolute_residual():
    assert count_groups(np.array([0.94, -0.96, 1.04, -1.06, 0.1, 0]), -np.ones(6)) == {"A": 3, "B": 2, "C": 1}


def test_bootstrap_differences_keeps_sources_paired():
    rng = np.random.default_rng(0)
    reference = rng.normal(0, 30, 400)
    change = rng.normal(2, 1, 400)
    mean = bootstrap_differences(reference + change, reference, rng)["mean"]
    assert mean["difference"] == pytest.approx(change.mean())
    assert mean["high"] - mean["low"] == pytest.approx(2 * 1.96 / 20, rel=0.15)


def test_summarise_gamma_compares_methods_on_common_sources():
    flat = pd.DataFrame({"id": list("abcde"), "method": "flat", "gamma": [2.0, 1.5, 2, 2.5, 99]})
    gaussian = pd.DataFrame({"id": list("dcba"), "method": "gaussian", "gamma": [1.5, 1, 0.5, 3]})
    table = pd.concat([flat, gaussian]).assign(model="sed", error=1.0, measured=[0.0, 5, 5, 5, 5, 5, 5, 5, 0])
    (comparison,) = summarise_gamma(table, 0)["sed"]["comparisons"]
    assert (comparison["method"], comparison["reference"], comparison["sources"]) == ("gaussian", "flat", 4)
    assert (comparison["groups"], comparison["groups_above_2_sigma"]) == (
        {"A": 3, "B": 0, "C": 1},
        {"A": 3, "B": 0, "C": 0},
    )
    assert comparison["differences"]["mean"]["difference"] == -0.5
