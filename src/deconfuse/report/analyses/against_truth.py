"""Every method against the true fluxes of a simulation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from deconfuse.config.schema import BASELINE_METHOD
from deconfuse.core.bands import get_display_name
from deconfuse.report.analyses.frames import concatenate_frames
from deconfuse.report.findings import Findings, ReportTable, require_input
from deconfuse.report.labels import join_words
from deconfuse.report.run_results import RunResults
from deconfuse.validate.binned import compute_running_percentiles
from deconfuse.validate.truth import (
    BRIGHT_FLUX,
    MIN_SCORED_FLUX,
    compute_error_spread,
    compute_scores,
    compute_source_metrics,
)

_FLUX_EDGES = np.geomspace(1, 1000, 13)  # mJy
_METRICS = ("precision", "accuracy", "z_score")
_MIN_COVERAGE, _MAX_COVERAGE = 0.58, 0.78


@dataclass(frozen=True)
class TruthCurves:
    """The table `truth_curves`, and its bands in order of wavelength."""

    bands: list[str]
    curves: pd.DataFrame


def run_analysis(results: RunResults) -> Findings:
    """Score each method in each band that has true fluxes."""
    require_input(
        results.truth.notna().any(axis=None) and results.methods, "a `truth` table, with `maps` or `external` fluxes"
    )
    scores, curves = _score_methods(results)
    details = [
        f"As in Hurley et al., only sources measured above {MIN_SCORED_FLUX:g} mJy are included, which biases the "
        "faintest bins high.",
        "Z is positive where the truth is above the median, and calibrated errors give a range from −1 to 1.",
        "It is truncated at ±3, or at the most extreme stored draw.",
    ]
    if results.has_baseline:
        details.append(_describe_baseline(results))
    title = (
        f"All scored sources: the median fractional error of those measured above {BRIGHT_FLUX:g} mJy, its absolute "
        f"value for those truly above {BRIGHT_FLUX:g} mJy, and the fraction of true fluxes in the 68% intervals. "
        "Compare only rows with the same sources"
    )
    verdict, attention = _assess_scores(results, scores[scores["sources"] > 0])
    return Findings(
        details,
        [ReportTable("truth", scores, title, {"rms": "mJy"}), ReportTable("truth_curves", curves, units={"at": "mJy"})],
        TruthCurves([band for band in results.filters if band in results.truth], curves),
        verdict,
        attention,
    )


def _score_methods(results: RunResults) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows, curves = [], []
    for method in [*results.priors, *results.comparison_methods]:
        for band, measurements in results.read_measurements(method, "flux", "lower", "upper", "error").items():
            if band not in results.truth:
                continue
            flux, lower, upper, error = measurements.to_numpy().T
            true_flux = results.truth[band].to_numpy()
            if method in results.priors:
                summary = results.summarise_posterior(method)[band]
                width, z_score = summary.width, summary.z_score
            else:
                width, z_score = compute_error_spread(flux.astype(float), error, true_flux)
            curves.append(compute_metric_curves(flux, width, z_score, true_flux).assign(method=method, band=band))
            rows.append({"method": method, "band": band, **compute_scores(flux, lower, upper, true_flux)})
    return pd.DataFrame(rows), concatenate_frames(curves, "method", "band", "metric")


def compute_metric_curves(
    flux: np.ndarray, width: np.ndarray, z_score: np.ndarray, true_flux: np.ndarray
) -> pd.DataFrame:
    """Return the running percentiles of each metric against true flux. `width` is the interquartile range."""
    metrics = compute_source_metrics(flux, width, z_score, true_flux)
    scored_truth = metrics["truth"].to_numpy()
    return pd.concat(
        compute_running_percentiles(scored_truth, metrics[name].to_numpy(), _FLUX_EDGES).assign(metric=name)
        for name in _METRICS
    )


def _describe_baseline(results: RunResults) -> str:
    header = results.read_header(f"{BASELINE_METHOD}/catalogue.fits")
    fitted_count, tile_count = header["TILES"], header["OFTILES"]
    tiles = "the same tiles"
    if fitted_count < tile_count:
        tiles = f"a seeded sample of {fitted_count:,} of the {tile_count:,} tiles"
    return (
        f"{BASELINE_METHOD} is a non-negative weighted LASSO that follows DESPHOT's method, and is not that program. "
        f"It uses only positions, and was fitted on {tiles}."
    )


def _assess_scores(results: RunResults, scores: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Return the sentences for the verdict, and the warnings."""
    best_method = results.best_prior or results.methods[0]
    best_scores = scores[scores["method"] == best_method]
    if best_scores.empty:
        return [], []
    band = results.select_primary_band(list(best_scores["band"]))
    # Only the priors are scored on the same sources.
    comparable = scores[(scores["band"] == band) & scores["method"].isin([best_method, *results.priors])]
    errors = join_words(f"{row.rms:.2f} mJy ({row.method})" for row in comparable.itertuples())
    rms_sentence = f"Against the truth, the rms error in {get_display_name(band)} is {errors}."
    coverage_sentence, is_calibrated = describe_coverage(best_method, list(best_scores["coverage"]))
    if is_calibrated:
        return [rms_sentence, coverage_sentence], []
    return [rms_sentence], [coverage_sentence]


def describe_coverage(method: str, coverages: Sequence[float]) -> tuple[str, bool]:
    """Return a sentence on the coverage of the 68% intervals in all bands, and whether they are calibrated."""
    lowest, highest = min(coverages), max(coverages)
    percentages = " to ".join(dict.fromkeys([f"{lowest:.0%}", f"{highest:.0%}"]))
    statement = f"The 68% intervals of {method} contain the true flux for {percentages} of the sources"
    if lowest >= _MIN_COVERAGE and highest <= _MAX_COVERAGE:
        return f"{statement}.", True
    return f"{statement}, so they are not calibrated.", False
