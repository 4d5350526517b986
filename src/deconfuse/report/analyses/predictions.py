"""The predicted fluxes against the brightest fluxes of each external catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from deconfuse.report import literature
from deconfuse.report.findings import Findings, ReportTable, require_input
from deconfuse.report.run_results import RunResults
from deconfuse.validate.predictions import FLUX_BOOST_FACTOR, compute_agreement, select_brightest


@dataclass(frozen=True)
class BrightSample:
    """The brightest sources of one external catalogue in one band. Fluxes are in mJy."""

    method: str
    band: str
    measured: np.ndarray
    predicted: np.ndarray
    predicted_error: np.ndarray


def run_analysis(results: RunResults) -> Findings:
    """Compare the predictions with each external catalogue."""
    require_input(
        results.has_sed_predictions and results.settings.external,
        "predictions from an SED fit, and fluxes under `external`",
    )
    columns = [f"{band}_{suffix}" for band in results.filters for suffix in ("pred", "pred_err")]
    predictions = results.read_columns("priors.fits", columns)
    samples = []
    for method in results.settings.external_names:
        fluxes = results.read_fluxes(method)
        samples += select_bright_samples(method, fluxes, predictions, results.select_primary_band(list(fluxes)))
    require_input(samples, "a source with both a prediction and positive `external` fluxes in every band")
    title = "Predictions within one and two of their errors of a factor times the flux, and below it"
    return Findings(
        details=[
            "Each panel has at most 100 sources.",
            "The dashed line allows for blending, which may have raised the catalogued fluxes by up to 150%.",
            "Pearson et al. doubled the errors, because about 68% of their sources were within two errors.",
            f"This run multiplies them by {results.settings.flux_prior.inflation:g}.",
        ],
        tables=[ReportTable("predictions", compute_agreement_table(samples), title)],
        figure_data=samples,
    )


def select_bright_samples(
    method: str, fluxes: pd.DataFrame, predictions: pd.DataFrame, primary_band: str
) -> list[BrightSample]:
    """Return a sample for each band of `fluxes`, of the sources that are brightest in `primary_band`."""
    bands = [primary_band, *fluxes.columns.drop(primary_band)]
    rows = select_brightest(fluxes[bands], predictions[[f"{band}_pred" for band in bands]])
    if rows.empty:
        return []
    return [
        BrightSample(
            method,
            band,
            measured=fluxes.loc[rows, band].to_numpy(),
            predicted=predictions.loc[rows, f"{band}_pred"].to_numpy(),
            predicted_error=predictions.loc[rows, f"{band}_pred_err"].to_numpy(),
        )
        for band in bands
    ]


def compute_agreement_table(samples: Sequence[BrightSample]) -> pd.DataFrame:
    """Return each sample's agreement with its fluxes and with its de-boosted fluxes, then the published values."""
    run_rows = [
        {
            "origin": literature.RUN_ORIGIN,
            "method": sample.method,
            "band": sample.band,
            "factor": factor,
            "sources": len(sample.measured),
            **compute_agreement(factor * sample.measured, sample.predicted, sample.predicted_error),
        }
        for sample in samples
        for factor in (1.0, FLUX_BOOST_FACTOR)
    ]
    published_rows = [
        {
            "origin": literature.PEARSON_ORIGIN,
            "method": "COSMOS2015",
            "band": band,
            "factor": FLUX_BOOST_FACTOR,
            "sources": literature.AGREEMENT_SOURCE_COUNT,
            **fractions,
        }
        for band, fractions in literature.AGREEMENT.items()
    ]
    return pd.DataFrame(run_rows + published_rows)
