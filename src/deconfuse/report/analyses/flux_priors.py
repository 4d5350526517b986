"""The predicted fluxes, and the sources that have a fallback prior."""

import numpy as np
import pandas as pd

from deconfuse.report.analyses.histograms import OVERFLOW_NOTE, compute_clipped_histogram
from deconfuse.report.analyses.preconditions import PREDICTION_SETTINGS
from deconfuse.report.findings import Findings, ReportTable, require_input
from deconfuse.report.run_results import RunResults

_FLUX_EDGES = np.geomspace(1e-4, 1e3, 43)  # mJy
_MAX_FALLBACK_FRACTION = 0.2


def run_analysis(results: RunResults) -> Findings:
    """Count the predictions by flux, and the fallbacks by reason."""
    require_input(results.settings.has_predictions, PREDICTION_SETTINGS)
    priors = results.read_columns("priors.fits", ["fallback", *(f"{band}_mean" for band in results.filters)])
    has_fallback = priors["fallback"] != ""
    histograms = {
        band: compute_clipped_histogram(priors.loc[~has_fallback, f"{band}_mean"], _FLUX_EDGES)
        for band in results.filters
        if f"{band}_mean" in priors
    }
    attention = []
    if has_fallback.mean() > _MAX_FALLBACK_FRACTION:
        attention.append(
            f"{has_fallback.mean():.0%} of the sources have no usable prediction, so their prior is broad."
        )
    fallback_counts = compute_fallback_counts(priors["fallback"])
    return Findings(
        details=[
            f"{(~has_fallback).sum():,} sources have a prediction, and {has_fallback.sum():,} a broad fallback prior.",
            OVERFLOW_NOTE,
        ],
        tables=[ReportTable("fallbacks", fallback_counts, "Sources by the reason for a fallback prior")],
        figure_data=histograms,
        attention=attention,
        literal_text=f"Origin of the predictions: {results.read_header('priors.fits')['ENGINE']}.",
    )


def compute_fallback_counts(reasons: pd.Series) -> pd.DataFrame:
    """Return the number and fraction of sources with each reason. An empty reason is counted as "none"."""
    counts = reasons.replace("", "none").value_counts().rename_axis("fallback").rename("sources").reset_index()
    return counts.assign(share=counts["sources"] / len(reasons))
