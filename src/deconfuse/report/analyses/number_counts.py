"""The Euclidean-normalised number counts."""

import numpy as np
import pandas as pd

from deconfuse.report.analyses.fitted_area import list_selection_caveats, measure_fitted_region
from deconfuse.report.analyses.frames import build_percentile_units, concatenate_frames
from deconfuse.report.analyses.preconditions import require_fluxes
from deconfuse.report.findings import Findings, ReportTable
from deconfuse.report.run_results import RunResults
from deconfuse.validate.binned import PERCENTILES
from deconfuse.validate.counts import COUNT_EDGES, compute_euclidean_counts, compute_histograms


def run_analysis(results: RunResults) -> Findings:
    """Count the sources in each draw under each prior, and in the truth."""
    best_prior = require_fluxes(results)
    curves = {band: _count_band(results, best_prior, band) for band in results.bands}
    details = ["They are not corrected for completeness, and the intervals include no Poisson or cosmic variance."]
    if not results.truth.empty:
        details.append("The truth is that of the scored sources, scaled to the number fitted, with Poisson errors.")
    table = concatenate_frames(list(curves.values()), "method", "band")
    units = {"at": "mJy"} | build_percentile_units("Jy(3/2)/sr")
    return Findings(
        details + list_selection_caveats(results), [ReportTable("number_counts", table, units=units)], curves
    )


def _count_band(results: RunResults, best_prior: str, band: str) -> pd.DataFrame:
    areas = {prior: measure_fitted_region(results, prior, band).area for prior in results.priors}
    curves = [
        compute_count_curve(results.summarise_posterior(prior)[band].counts, area).assign(method=prior)
        for prior, area in areas.items()
    ]
    if band in results.truth:
        is_fitted = np.isfinite(results.summarise_posterior(best_prior)[band].mean)
        true_flux = results.truth[band][is_fitted].dropna().to_numpy()
        if len(true_flux):
            scored_area = areas[best_prior] * len(true_flux) / is_fitted.sum()
            curves.append(
                compute_count_curve(compute_histograms(true_flux[:, None]), scored_area).assign(method="truth")
            )
    return pd.concat(curves).assign(band=band)


def compute_count_curve(histograms: np.ndarray, area: float) -> pd.DataFrame:
    """Return the percentiles over draws of S^2.5 dN/dS, in the bins where the median is positive.

    `histograms` is the number of sources as [draw, bin of COUNT_EDGES], on `area` square degrees.
    """
    curve = pd.DataFrame({"at": np.sqrt(COUNT_EDGES[1:] * COUNT_EDGES[:-1]), "mean_number": histograms.mean(axis=0)})
    curve[PERCENTILES] = np.percentile(compute_euclidean_counts(histograms, area), [16, 50, 84], axis=0).T
    return curve[curve["p50"] > 0]
