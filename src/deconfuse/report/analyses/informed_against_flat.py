"""The ratio of the fluxes under an informed prior to those under an uninformed one."""

from dataclasses import dataclass

import numpy as np

from deconfuse.priors.registry import INFORMED_PRIORS, PRIORS
from deconfuse.report.analyses.flux_comparison import (
    MIN_DENOMINATOR,
    FluxComparison,
    compute_flux_comparison,
    describe_sample,
)
from deconfuse.report.analyses.frames import concatenate_frames
from deconfuse.report.analyses.preconditions import require_informed_priors
from deconfuse.report.findings import Findings, ReportTable, require_input
from deconfuse.report.labels import format_prior_choices
from deconfuse.report.run_results import RunResults


@dataclass(frozen=True)
class FluxRatios:
    """The comparisons whose y is the flux divided by that under `reference_prior`."""

    reference_prior: str
    comparisons: list[FluxComparison]


def run_analysis(results: RunResults) -> Findings:
    """Compare each informed prior with the best uninformed one."""
    priors = require_informed_priors(results)
    uninformed_choices = format_prior_choices(name for name in PRIORS if name not in INFORMED_PRIORS)
    require_input(results.reference_prior, f"{uninformed_choices}, beside an informed one")
    reference_prior = str(results.reference_prior)
    reference_fluxes = results.read_fluxes(reference_prior)
    comparisons = []
    for prior in priors:
        fluxes = results.read_fluxes(prior)
        for band in fluxes:
            draws = _pair_with_ratio(
                results.summarise_posterior(prior)[band].sample,
                results.summarise_posterior(reference_prior)[band].sample,
            )
            medians = _pair_with_ratio(fluxes[band].to_numpy(), reference_fluxes[band].to_numpy())
            comparisons.append(compute_flux_comparison(prior, band, draws, medians, results.alma_rows))
    curves = [comparison.curve.assign(reference=reference_prior) for comparison in comparisons]
    table = concatenate_frames(curves, "method", "reference", "band")
    return Findings(
        details=[
            describe_sample(results),
            f"The {reference_prior} prior is the same for all sources, and divides the flux of a blend too evenly.",
            "Faint sources therefore lie below the dotted line, and bright ones above it.",
        ],
        tables=[ReportTable("informed_against_flat", table, units={"at": "mJy"})],
        figure_data=FluxRatios(reference_prior, comparisons),
    )


def _pair_with_ratio(flux: np.ndarray, reference_flux: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return flux, flux / np.maximum(reference_flux, MIN_DENOMINATOR)
