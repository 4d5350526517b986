"""The trained prior's intervals and parameters. No other module of the report uses `priors.learned`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deconfuse.core.bands import get_display_name
from deconfuse.deblend.source_index import SourceIndex
from deconfuse.io.outputs.intermediates import load_array
from deconfuse.io.outputs.results import read_json
from deconfuse.priors.learned import LearnedPrior, SourceClass, classify_sources
from deconfuse.priors.learned.predictors import get_column
from deconfuse.report.analyses.frames import concatenate_frames
from deconfuse.report.analyses.preconditions import require_trained_prior
from deconfuse.report.findings import Findings, ReportTable
from deconfuse.report.run_results import RunResults
from deconfuse.validate.binned import compute_running_percentiles

_MAX_SAMPLE_SIZE = 10_000
# Values of the `against` column, which are also axis labels.
FLUX_AXIS, REDSHIFT_AXIS = "predicted flux (mJy)", "redshift"
_FLUX_EDGES = np.geomspace(1e-3, 1e3, 19)  # mJy
_REDSHIFT_EDGES = np.arange(25) / 4
_WEIGHT_COLUMNS = ["share_core", "share_wing", "share_tail"]


@dataclass(frozen=True)
class PriorTrends:
    """The results of `compute_trends` and `compute_class_medians` for one prior and band."""

    prior: str
    band: str
    trends: pd.DataFrame
    classes: pd.DataFrame


def run_analysis(results: RunResults) -> Findings:
    """Evaluate the trained prior on a seeded sample of the sources."""
    prior_name = require_trained_prior(results)
    prior = LearnedPrior.from_dict(read_json(results.directory / prior_name / "prior.json")["prior"])
    band = results.select_primary_band(prior.bands)
    intervals = _compute_intervals(prior, _load_source_sample(results), band)
    trends = compute_trends(intervals[intervals["class"] == SourceClass.GALAXY.name.lower()])
    classes = compute_class_medians(intervals)
    parameters = pd.DataFrame(
        [(class_name, name, value) for class_name, values in prior.values.items() for name, value in values.items()],
        columns=["class", "parameter", "value"],
    )
    details = [
        "The prior's offsets and scatter were trained on these maps alone, with no true or ALMA flux.",
        f"Training {'converged' if prior.converged else 'ended without converging'} after {prior.rounds} rounds.",
        f"The sample has {len(intervals):,} sources.",
    ]
    if len(trends):
        details.append("Where the interval excludes the dotted line, the predictions are biased.")
    attention = []
    if not prior.converged:
        attention.append(
            f"The {prior_name} prior had not converged after {prior.rounds} rounds of training. Compare a run with "
            "another `seed` before relying on faint fluxes."
        )
    return Findings(
        details=details,
        tables=[
            ReportTable(
                "learned_classes",
                classes,
                f"The median prior of each class in {get_display_name(band)}: its 68% interval",
                {"lower": "mJy", "upper": "mJy"},
            ),
            ReportTable("learned_trends", trends),
            ReportTable("learned_parameters", parameters, "Every trained parameter, in natural logarithms"),
        ],
        figure_data=PriorTrends(prior_name, band, trends, classes),
        attention=attention,
    )


def _load_source_sample(results: RunResults) -> pd.DataFrame:
    predictions = load_array(results.directory / "work/priors.npy") if results.settings.has_predictions else None
    index = SourceIndex(load_array(results.directory / "work/sources.npy"), predictions)
    rng = np.random.default_rng(results.settings.seed)
    return index.take(np.sort(rng.permutation(len(results.ids))[:_MAX_SAMPLE_SIZE]))


def _compute_intervals(prior: LearnedPrior, sources: pd.DataFrame, band: str) -> pd.DataFrame:
    """Return each source's class, redshift, prediction, 68% prior interval and mixture weights."""
    sources = sources.assign(kind=classify_sources(sources, prior.bands))
    distribution = prior.build_distribution(sources)
    lower, upper = distribution.compute_interval(np.arange(len(sources)))[..., prior.bands.index(band)]
    intervals = pd.DataFrame(
        {
            "class": [SourceClass(kind).name.lower() for kind in sources["kind"]],
            "redshift": sources["redshift"].to_numpy(float),
            "predicted": get_column(sources, f"{band}_pred"),
            "lower": lower,
            "upper": upper,
        }
    )
    intervals[_WEIGHT_COLUMNS] = distribution.weight
    return intervals


def compute_class_medians(intervals: pd.DataFrame) -> pd.DataFrame:
    """Return the median interval, half-width and mixture weights of each class, and its number of sources."""
    half_widths = np.log10(intervals["upper"] / intervals["lower"]) / 2
    classes = intervals.assign(width_in_dex=half_widths).groupby("class")
    medians = classes[["lower", "upper", "width_in_dex", *_WEIGHT_COLUMNS]].median()
    return medians.assign(sources=classes.size()).reset_index()


def compute_trends(intervals: pd.DataFrame) -> pd.DataFrame:
    """Return the median of each end of the interval over the prediction, in bins of prediction and of redshift."""
    intervals = intervals[intervals["predicted"] > 0]
    trends = []
    for axis, column, edges in ((FLUX_AXIS, "predicted", _FLUX_EDGES), (REDSHIFT_AXIS, "redshift", _REDSHIFT_EDGES)):
        lower, upper = (
            compute_running_percentiles(
                intervals[column].to_numpy(), (intervals[end] / intervals["predicted"]).to_numpy(), edges
            )
            for end in ("lower", "upper")
        )
        trend = lower[["at", "sources"]].assign(against=axis, lower_factor=lower["p50"], upper_factor=upper["p50"])
        trends.append(trend)
    return concatenate_frames(trends, "against")
