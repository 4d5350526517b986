"""The analyses' computations, on inputs whose results can be worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deconfuse.core.flags import Flag
from deconfuse.report.analyses.against_truth import compute_metric_curves, describe_coverage
from deconfuse.report.analyses.background import compute_resolved_background, compute_sum_ratio
from deconfuse.report.analyses.close_pair import ClosePair, compute_pair_table
from deconfuse.report.analyses.colours import compute_colour_percentiles, compute_flux_ratios
from deconfuse.report.analyses.convergence import compute_convergence
from deconfuse.report.analyses.detections import compute_asymmetry_curve, compute_detection_counts
from deconfuse.report.analyses.differences import describe_difference
from deconfuse.report.analyses.examples import select_examples
from deconfuse.report.analyses.flags import compute_flag_counts, list_flag_warnings
from deconfuse.report.analyses.flux_against_prior import compute_ratio_statistics
from deconfuse.report.analyses.flux_priors import compute_fallback_counts
from deconfuse.report.analyses.gamma_statistics import FRACTION_COLUMNS, compute_gamma_statistics
from deconfuse.report.analyses.histograms import compute_clipped_histogram
from deconfuse.report.analyses.learned_prior import compute_trends
from deconfuse.report.analyses.luminosities import compute_luminosity_statistics
from deconfuse.report.analyses.model_maps import compute_fit_quality, list_fit_warnings
from deconfuse.report.analyses.number_counts import compute_count_curve
from deconfuse.report.analyses.predictions import compute_agreement_table, select_bright_samples
from deconfuse.report.analyses.spectra import compute_sed_points
from deconfuse.report.analyses.stacking import compute_bin_edges, compute_stacks

NAN = np.nan
STERADIAN = (180 / np.pi) ** 2  # deg²


def test_compute_clipped_histogram_puts_outliers_in_the_end_bins():
    histogram = compute_clipped_histogram([-5, 0.5, 1.5, 9, np.inf, NAN], np.arange(4))
    assert histogram.counts.tolist() == [2, 1, 2]


@given(st.lists(st.floats()))
def test_compute_clipped_histogram_counts_every_value_except_nan(values):
    assert compute_clipped_histogram(values, np.arange(4)).counts.sum() == np.count_nonzero(~np.isnan(values))


def test_compute_fallback_counts_labels_an_empty_reason():
    counts = compute_fallback_counts(pd.Series(["", "", "", "star"]))
    assert counts.to_numpy().tolist() == [["none", 3, 0.75], ["star", 1, 0.25]]


def test_compute_agreement_table_scores_sources_with_all_fluxes():
    fluxes = pd.DataFrame({"b": [10.0, 20, 30], "a": [10.0, 20, NAN]})
    predictions = pd.DataFrame({"a_pred": [4.0, 20, 1], "a_pred_err": 1.0, "b_pred": 1.0, "b_pred_err": 1.0})
    samples = select_bright_samples("blind", fluxes, predictions, "a")
    assert [(sample.band, sample.measured.tolist()) for sample in samples] == [("a", [20, 10]), ("b", [20, 10])]
    table = compute_agreement_table(samples).query("band == 'a'")
    assert table[["factor", "share_within_1", "share_below"]].to_numpy().tolist() == [[1, 0.5, 0.5], [0.4, 0.5, 0]]


def test_compute_trends_divides_the_interval_by_the_prediction():
    intervals = pd.DataFrame({"predicted": [4.0] * 5 + [0], "redshift": 1.1, "lower": 2.0, "upper": 12.0})
    trends = compute_trends(intervals)[["at", "sources", "lower_factor", "upper_factor"]]
    assert trends.to_numpy().tolist() == [[4, 5, 0.5, 3], [1.1, 5, 0.5, 3]]


def test_compute_fit_quality_ignores_unfitted_sources_and_pixels():
    measurements = pd.DataFrame({"background": [-1, -3, NAN], "confusion": [1, 2, NAN], "misfit": [0.1, 0.9, NAN]})
    expected = {"background": -2, "confusion": 1.5, "rms_over_noise": 5, "share_poor_fit": 0.5}
    assert compute_fit_quality(measurements, np.array([[1, -7, NAN]])) == expected


def test_list_fit_warnings_reports_a_negative_background_only_under_an_uninformed_prior():
    quality = pd.DataFrame({"method": ["flat", "gaussian"], "share_poor_fit": [0, 0.2]})
    background, poor_fit = list_fit_warnings(quality.assign(band="spire_250", background=-40, pixel_scatter=10))
    assert background.startswith("Under the flat prior the background is -40 mJy/beam in SPIRE 250 µm.")
    assert poor_fit == "Under the gaussian prior, the model fits poorly around up to 20% of the sources."


def test_compute_convergence_excludes_unsampled_sources():
    flags = [0, int(Flag.NOT_CONVERGED), int(Flag.UNOBSERVED)]
    statistics = compute_convergence(pd.DataFrame({"rhat": [1, 1.2, 9], "ess": [300, 100, 1], "flags": flags}))
    expected = {"sources": 2, "highest_rhat": 1.2, "lowest_ess": 100, "median_ess": 200, "share_unconverged": 0.5}
    assert statistics == expected


def test_compute_flag_counts_counts_each_bit():
    counts = compute_flag_counts({"a": np.array([Flag.EDGE | Flag.AT_BOUND, Flag.EDGE, 0]), "b": np.zeros(3, int)})
    assert counts["a"][counts["a"] > 0].to_dict() == {"AT_BOUND": 1, "EDGE": 2}
    (warning,) = list_flag_warnings(counts, source_count=99)
    assert warning.startswith("Sources flagged AT_BOUND in a: 1.")
    assert list_flag_warnings(counts, source_count=100) == []


def test_compute_ratio_statistics_uses_only_bright_predictions():
    statistics = compute_ratio_statistics(pd.Series([2, 10, 9, NAN]), pd.Series([2, 2, 0.5, 2]))
    assert statistics == {"sources": 2, "median_ratio": 3, "share_beyond_factor_2": 0.5}


def test_compute_pair_table_gives_anticorrelated_fluxes_an_exact_sum():
    pair = ClosePair(np.arange(2), "a", {"flat": np.array([[1.0, 2, 3], [9, 8, 7]])}, {"truth": np.array([4, 5])})
    table = compute_pair_table(pair).set_index("method")
    assert table.loc["flat", ["total", "correlation", "error"]].tolist() == pytest.approx([10, -1, 0])
    assert table.loc["truth", "total"] == 9


def test_compute_asymmetry_curve_divides_the_upper_error_by_the_lower():
    curve = compute_asymmetry_curve(pd.DataFrame({"lower": [4.0] * 10, "flux": 5.0, "upper": 8.0}))
    assert curve[["at", "sources", "p50"]].to_numpy().tolist() == [[5, 10, 3]]


def test_compute_detection_counts_requires_both_fluxes_to_be_significant():
    measurements = pd.DataFrame({"detected": [True, True, False, False], "map_error": 2.0})
    counts = compute_detection_counts(measurements, pd.Series([9, 1, 0, 0]))
    assert counts == {"detected_in_map": 2, "median_map_error": 2, "share_spurious": 0.5}


def test_compute_metric_curves_normalises_by_the_true_flux():
    curves = compute_metric_curves(*(np.full(5, value) for value in (12.0, 2.0, -1.0, 8.0)))
    assert curves.set_index("metric")["p50"].to_dict() == {"precision": 0.25, "accuracy": 0.5, "z_score": -1}


@pytest.mark.parametrize(("coverages", "expected"), [([0.6, 0.7], True), ([0.5, 0.7], False), ([0.7, 0.8], False)])
def test_describe_coverage_requires_every_band_to_be_calibrated(coverages, expected):
    assert describe_coverage("learned", coverages)[1] == expected


def test_compute_gamma_statistics_converts_counts_to_fractions():
    summary = {"sources": 10, "within": {"1": 2, "2": 4, "3": 6, "4": 8, "5": 10}, "mean": 0.0, "skew": None}
    table = compute_gamma_statistics({"sed": {"methods": {"blind": summary}}}, ["sed"])
    assert table.loc[0, [*FRACTION_COLUMNS, "mean", "skew"]].tolist() == pytest.approx(
        [0.2, 0.4, 0.6, 0.8, 1, 0, NAN], nan_ok=True
    )
    assert table.loc[1, ["origin", "share_within_1"]].tolist() == ["published, Pearson et al. 2017", 77 / 213]


@pytest.mark.parametrize(
    ("low", "high", "expected"), [(0.1, 0.3, "better"), (-0.3, -0.1, "worse"), (-0.1, 0.1, "not significantly")]
)
def test_describe_difference_follows_the_interval(low, high, expected):
    assert f"learned is {expected}" in describe_difference("learned", "flat", (low + high) / 2, low, high)


def test_select_examples_takes_the_median_detection_of_each_group():
    sources = pd.DataFrame({"row": [10, 11, 12, 13, 14], "measured": [9, 9, 9, 0, 0], "error": 1})
    residuals = pd.concat([sources.assign(method="new", gamma=[1, 3, 2, 4, 9]), sources.assign(method="old", gamma=5)])
    examples = select_examples(residuals, "new", "old")
    assert examples.to_numpy().tolist() == [[12, "A", 2, 5], [14, "C", 9, 5]]


def test_compute_sed_points_turns_insignificant_fluxes_into_limits():
    points = compute_sed_points(np.ones(4), np.array([5, 1, -3, 0.5]), np.ones(4), np.arange(4) == 3)
    assert points.flux.tolist() == [5, 3, 2, 0.5]
    assert points.is_limit.tolist() == [False, True, True, True]


def test_compute_stacks_drops_unobserved_sources_and_small_bins():
    fluxes = pd.DataFrame({"flat": [1, 2, 3, 100, 100]})
    stacks = compute_stacks(np.array([2, 2, 2, NAN, 2]), np.full(5, 0.5), np.array([7, 7, 7, 7, 8]), fluxes)
    assert stacks[["sources", "stacked", "flat"]].to_dict("index") == {7: {"sources": 3, "stacked": 4, "flat": 2}}


def test_compute_bin_edges_varies_mass_fastest():
    edges = {name: values.item() for name, values in compute_bin_edges(np.array([8])).items()}
    assert edges == {"z_from": 0.5, "z_to": 1, "log_mass_from": 9.5, "log_mass_to": 10}


def test_compute_luminosity_statistics_interpolates_the_limit():
    limit = pd.DataFrame({"redshift": [0, 2], "luminosity": [0, 20]})
    statistics = compute_luminosity_statistics(pd.DataFrame({"redshift": [1, 1], "luminosity": [9, 13]}), limit)
    assert statistics == {"sources": 2, "median_luminosity": 11, "share_below_limit": 0.5}


def test_compute_colour_percentiles_divides_by_the_middle_band():
    ratios = compute_flux_ratios(np.array([2.0, 4, 6]), np.full(3, 2.0), np.ones(3))
    table = compute_colour_percentiles({"flat": ratios})
    assert table.set_index("colour")["p50"].to_dict() == {"250/350": 2, "500/350": 0.5}


def test_compute_count_curve_keeps_only_populated_bins():
    histograms = np.zeros((3, 15), int)
    histograms[:, 0] = [1, 2, 6]
    lower, upper = 1e-3, 10**-2.8  # Jy, the edges of the first bin
    (row,) = compute_count_curve(histograms, STERADIAN).itertuples()
    assert (row.mean_number, row.p50) == pytest.approx((3, 2 / (upper - lower) * (lower * upper) ** 1.25))


def test_compute_resolved_background_converts_flux_to_intensity():
    # At 299.79 µm, ν = 1 THz, so 10⁸ mJy/sr is 1 nW/m²/sr.
    background = compute_resolved_background(np.array([1e8, 2e8, 3e8]), 299.792458, STERADIAN, firas_intensity=8)
    assert background == pytest.approx({"intensity": 2, "intensity_error": 0.68, "share_of_firas": 0.25})


def test_compute_sum_ratio_uses_only_sources_with_both_fluxes():
    assert compute_sum_ratio(np.array([6, 1, NAN]), np.array([3, NAN, 1])) == 2
    assert np.isnan(compute_sum_ratio(np.array([6.0]), np.array([NAN])))
