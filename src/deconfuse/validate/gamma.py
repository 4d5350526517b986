"""Residuals against ALMA: γ = (measured − inferred) / error, as in Pearson et al. (2017)."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import scipy  # imports its slow `stats` module on first use
from scipy.spatial import KDTree

from deconfuse.config.schema import CONTROL_METHOD
from deconfuse.core.positions import Positions

GAMMA_THRESHOLDS = (1, 2, 3, 4, 5)
_HISTOGRAM_EDGES = np.arange(-10, 10.5, 1)
_GROUP_TOLERANCE = 0.05
_BOOTSTRAP_SAMPLE_COUNT = 2000
_MIN_SOURCE_COUNT = 3  # for a standard deviation, a skewness or a comparison
_MIN_SIGNIFICANT_SNR = 2


def match_measurements(measurements: pd.DataFrame, positions: Positions, radius: float) -> pd.DataFrame:
    """Match each measurement to its nearest source within `radius` arcseconds.

    The result is indexed by the source's index in `positions`. A source with several measurements keeps the one
    of highest signal-to-noise ratio.
    """
    known_indices = np.flatnonzero(positions.is_known)
    tree = KDTree(positions.vectors[known_indices], balanced_tree=False)
    separation, nearest = tree.query(Positions.from_table(measurements).vectors)
    matches = measurements.assign(separation=separation, row=known_indices[nearest])[separation <= radius]
    matches = matches.assign(measurements=matches.groupby("row")["row"].transform("size"))
    snr = (matches["measured"] / matches["error"]).to_numpy()
    return matches.iloc[np.argsort(-snr, kind="stable")].drop_duplicates("row").set_index("row").sort_index()


def compute_gamma_statistics(gamma: np.ndarray) -> dict[str, Any]:
    """Return the statistics of `gamma`. The histogram's outer bins include the values beyond its range."""
    has_moments = len(gamma) >= _MIN_SOURCE_COUNT
    histogram, _ = np.histogram(gamma.clip(_HISTOGRAM_EDGES[0], _HISTOGRAM_EDGES[-1]), _HISTOGRAM_EDGES)
    return {
        "sources": len(gamma),
        "within": {str(threshold): int((np.abs(gamma) < threshold).sum()) for threshold in GAMMA_THRESHOLDS},
        "mean": gamma.mean(),
        "std": gamma.std(ddof=1) if has_moments else np.nan,
        "skew": scipy.stats.skew(gamma) if has_moments else np.nan,
        "median": np.median(gamma),
        "scatter": scipy.stats.median_abs_deviation(gamma, scale="normal"),
        "histogram": {"edges": _HISTOGRAM_EDGES, "counts": histogram},
    }


def count_groups(gamma: np.ndarray, reference: np.ndarray) -> dict[str, int]:
    """Count the sources whose |γ| is over 5 % below the reference's (A), over 5 % above it (C), or between (B)."""
    is_better = np.abs(gamma) < (1 - _GROUP_TOLERANCE) * np.abs(reference)
    is_worse = np.abs(gamma) > (1 + _GROUP_TOLERANCE) * np.abs(reference)
    return {"A": int(is_better.sum()), "B": int((~is_better & ~is_worse).sum()), "C": int(is_worse.sum())}


def bootstrap_differences(
    gamma: np.ndarray, reference: np.ndarray, rng: np.random.Generator
) -> dict[str, dict[str, float]]:
    """Return each statistic minus the reference's, with the 95 % interval of a paired bootstrap."""
    indices = rng.integers(len(gamma), size=(_BOOTSTRAP_SAMPLE_COUNT, len(gamma)))
    observed = _compute_differences(gamma, reference)
    intervals = {}
    for name, resampled in _compute_differences(gamma[indices], reference[indices]).items():
        low, high = np.percentile(resampled, [2.5, 97.5])
        intervals[name] = {"difference": observed[name], "low": low, "high": high}
    return intervals


def _compute_differences(gamma: np.ndarray, reference: np.ndarray) -> dict[str, Any]:
    """Return each compared statistic of `gamma` minus that of `reference`, along the last axis."""
    pair = np.stack([gamma, reference])
    statistics = {
        **{f"share_within_{threshold}": (np.abs(pair) < threshold).mean(axis=-1) for threshold in GAMMA_THRESHOLDS},
        "mean": pair.mean(axis=-1),
        "std": pair.std(axis=-1, ddof=1),
        "scatter": scipy.stats.median_abs_deviation(pair, axis=-1, scale="normal"),
    }
    return {name: values[0] - values[1] for name, values in statistics.items()}


def summarise_gamma(table: pd.DataFrame, seed: int) -> dict[str, Any]:
    """Return, per model, each method's statistics and its comparison with every preceding method."""
    summary = {}
    for model, model_rows in table.groupby("model", sort=False):
        methods = {method: rows.set_index("id") for method, rows in model_rows.groupby("method", sort=False)}
        control_first = sorted(methods, key=lambda method: method != CONTROL_METHOD)
        comparisons = []
        for reference, method in combinations(control_first, 2):
            common = methods[method].join(methods[reference]["gamma"].rename("reference"), how="inner")
            if len(common) >= _MIN_SOURCE_COUNT:
                comparisons.append({"method": method, "reference": reference, **_compare_methods(common, seed)})
        summary[str(model)] = {
            "methods": {method: _summarise_method(rows) for method, rows in methods.items()},
            "comparisons": comparisons,
        }
    return summary


def _summarise_method(rows: pd.DataFrame) -> dict[str, Any]:
    """Return the statistics of all of a method's sources, and of those with a significant measurement."""
    gamma = rows["gamma"].to_numpy()
    significant_gamma = gamma[_is_significant(rows)]
    significant_statistics = compute_gamma_statistics(significant_gamma) if len(significant_gamma) else None
    return compute_gamma_statistics(gamma) | {"above_2_sigma": significant_statistics}


def _compare_methods(rows: pd.DataFrame, seed: int) -> dict[str, Any]:
    """Compare the column `gamma` with the column `reference`."""
    gamma, reference = rows["gamma"].to_numpy(), rows["reference"].to_numpy()
    is_significant = _is_significant(rows)
    return {
        "sources": len(rows),
        "groups": count_groups(gamma, reference),
        "groups_above_2_sigma": count_groups(gamma[is_significant], reference[is_significant]),
        "differences": bootstrap_differences(gamma, reference, np.random.default_rng(seed)),
    }


def _is_significant(rows: pd.DataFrame) -> np.ndarray:
    return (rows["measured"] >= _MIN_SIGNIFICANT_SNR * rows["error"]).to_numpy()
