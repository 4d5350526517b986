"""The de-blended against the predicted fluxes."""

import pandas as pd

from deconfuse.report.analyses.flux_comparison import compute_flux_comparison, describe_sample
from deconfuse.report.analyses.frames import build_percentile_units, concatenate_frames
from deconfuse.report.analyses.preconditions import PREDICTION_SETTINGS, require_informed_priors
from deconfuse.report.findings import Findings, ReportTable, require_input
from deconfuse.report.run_results import RunResults

_MIN_PREDICTED_FLUX = 1.0  # mJy


def run_analysis(results: RunResults) -> Findings:
    """Compare the fluxes under each informed prior with the predictions."""
    priors = require_informed_priors(results)
    require_input(results.settings.has_predictions, PREDICTION_SETTINGS)
    predictions = results.read_columns("priors.fits", ["fallback", *(f"{band}_mean" for band in results.bands)])
    predictions = predictions.drop(columns="fallback").where(predictions["fallback"] == "")
    comparisons, rows = [], []
    for prior in priors:
        fluxes = results.read_fluxes(prior)
        for band in fluxes:
            predicted = predictions[f"{band}_mean"].to_numpy()
            draws = predicted[results.sample_rows, None], results.summarise_posterior(prior)[band].sample
            medians = predicted, fluxes[band].to_numpy()
            comparisons.append(compute_flux_comparison(prior, band, draws, medians, results.alma_rows))
            statistics = compute_ratio_statistics(fluxes[band], predictions[f"{band}_mean"])
            rows.append({"method": prior, "band": band, **statistics})
    curves = concatenate_frames([comparison.curve for comparison in comparisons], "method", "band")
    title = f"De-blended over predicted flux, for predictions above {_MIN_PREDICTED_FLUX:g} mJy"
    return Findings(
        details=[
            describe_sample(results),
            "Sources with a fallback prior are excluded.",
            "If the maps added no information, a prior centred on the predictions would give the dotted line.",
        ],
        tables=[
            ReportTable("flux_against_prior", pd.DataFrame(rows), title),
            ReportTable("flux_against_prior_curves", curves, units={"at": "mJy"} | build_percentile_units("mJy")),
        ],
        figure_data=comparisons,
    )


def compute_ratio_statistics(flux: pd.Series, predicted: pd.Series) -> dict[str, float]:
    """Summarise flux over prediction, for the sources that have a flux and a bright prediction."""
    ratio = (flux / predicted)[predicted > _MIN_PREDICTED_FLUX].dropna()
    return {
        "sources": len(ratio),
        "median_ratio": ratio.median(),
        "share_beyond_factor_2": (~ratio.between(0.5, 2)).mean(),
    }
