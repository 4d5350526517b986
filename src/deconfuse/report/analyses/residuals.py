"""The residuals of the refitted SEDs against ALMA."""

from dataclasses import dataclass

import numpy as np

from deconfuse.config.schema import CONTROL_METHOD
from deconfuse.report.analyses.gamma_statistics import compute_gamma_statistics
from deconfuse.report.analyses.histograms import OVERFLOW_NOTE, Histogram
from deconfuse.report.analyses.preconditions import require_alma_scores
from deconfuse.report.findings import Findings, ReportTable
from deconfuse.report.labels import is_photometry_reused, join_words
from deconfuse.report.run_results import RunResults

_MIN_SOURCE_COUNT = 30


@dataclass(frozen=True)
class GammaHistograms:
    """The histogram of γ for each method, and the prior to overlay on the others."""

    histograms: dict[str, Histogram]
    reference_prior: str | None


def run_analysis(results: RunResults) -> Findings:
    """Summarise γ for each method."""
    summaries = require_alma_scores(results)["methods"]
    histograms = {
        method: Histogram(np.array(summary["histogram"]["counts"]), np.array(summary["histogram"]["edges"]))
        for method, summary in summaries.items()
    }
    details = [
        "The flux at ALMA's wavelength is inferred from the best-fitting SED to the photometry and to each method's "
        "far-infrared fluxes. ALMA never enters a fit.",
        OVERFLOW_NOTE,
        f"The control, {CONTROL_METHOD}, is the Bayesian flux of a fit to the photometry alone.",
    ]
    for method in summaries:
        if is_photometry_reused(method):
            details.append(
                f"The {method} refit uses the photometry twice, as the paper's does: in the fit, and in the prior of "
                "its fluxes."
            )
        elif method == results.trained_prior:
            details.append(f"The {method} refit first divides out each source's prior.")
    details.append("The published rows are for other galaxies, in COSMOS.")

    fractions = [
        f"{summary['within']['1'] / summary['sources']:.0%} of {summary['sources']:,} ({method})"
        for method, summary in summaries.items()
        if method in results.priors or method == CONTROL_METHOD or not results.priors
    ]
    source_count = summaries.get(results.best_prior, next(iter(summaries.values())))["sources"]
    attention = []
    if source_count < _MIN_SOURCE_COUNT:
        attention.append(f"Only {source_count} ALMA sources were scored, too few to distinguish the methods.")
    title = "The fraction of sources with |γ| below 1 to 5, and the moments of γ; scatter is 1.48 × the MAD"
    return Findings(
        details,
        [ReportTable("gamma_statistics", compute_gamma_statistics(results.gamma, ["sed"]), title)],
        GammaHistograms(histograms, results.reference_prior),
        [f"The refitted SED lies within one error of ALMA for {join_words(fractions)}."],
        attention,
    )
