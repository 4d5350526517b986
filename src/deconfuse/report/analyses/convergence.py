"""The convergence of the sampler."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deconfuse.core.flags import Flag
from deconfuse.report.analyses.histograms import OVERFLOW_NOTE, Histogram, compute_clipped_histogram
from deconfuse.report.analyses.preconditions import require_fluxes
from deconfuse.report.findings import Findings, ReportTable
from deconfuse.report.run_results import RunResults

_MAX_UNCONVERGED_FRACTION = 0.01
ESS_LIMITS = (10, 2e4)
_ESS_EDGES = np.geomspace(*ESS_LIMITS, 45)


@dataclass(frozen=True)
class Diagnostic:
    """The distribution of one convergence diagnostic under each prior, and its threshold."""

    histograms: dict[str, Histogram]
    threshold: float


def run_analysis(results: RunResults) -> Findings:
    """Summarise R-hat and the effective sample size under each prior."""
    require_fluxes(results)
    max_rhat, min_ess = results.settings.deblend.max_rhat, results.settings.deblend.min_ess
    # The threshold is near the middle of the axis.
    edges = {"rhat": np.linspace(0.99, 1 + 2 * min(max_rhat - 1, 0.5), len(_ESS_EDGES)), "ess": _ESS_EDGES}
    diagnostics = {"rhat": Diagnostic({}, max_rhat), "ess": Diagnostic({}, min_ess)}
    rows, attention = [], []
    for prior in results.priors:
        measurements = results.read_measurements(prior, "rhat", "ess", "flags")
        for name, diagnostic in diagnostics.items():
            values = np.concatenate([frame[name] for frame in measurements.values()])
            diagnostic.histograms[prior] = compute_clipped_histogram(values, edges[name])
        statistics = {band: compute_convergence(frame) for band, frame in measurements.items()}
        rows += [{"method": prior, "band": band, **row} for band, row in statistics.items()]
        unconverged_fraction = pd.Series([row["share_unconverged"] for row in statistics.values()]).max()
        if unconverged_fraction > _MAX_UNCONVERGED_FRACTION:
            attention.append(
                f"Under the {prior} prior, up to {unconverged_fraction:.1%} of a band's fluxes are flagged "
                "NOT_CONVERGED. Increase `deblend.draws` or `deblend.retries`."
            )
        if divergence_count := results.read_header(f"{prior}/catalogue.fits").get("DIVERGE"):
            attention.append(f"Stan reported {divergence_count:,} divergent transitions under the {prior} prior.")
    details = [
        OVERFLOW_NOTE,
        "A flux is flagged unless it, and its tile's background and confusion noise, have R-hat below "
        f"{max_rhat:g} and over {min_ess:g} effective draws. Its 5 % and 95 % quantiles need as many.",
        "Hurley et al. required 1.2 and 40.",
    ]
    table = ReportTable("convergence", pd.DataFrame(rows), "Convergence")
    return Findings(details, [table], diagnostics, attention=attention)


def compute_convergence(measurements: pd.DataFrame) -> dict[str, float]:
    """Summarise the `rhat`, `ess` and `flags` of the sources that were sampled in one band."""
    sampled = measurements[measurements["flags"] & int(Flag.UNOBSERVED | Flag.NOT_FITTED) == 0]
    return {
        "sources": len(sampled),
        "highest_rhat": sampled["rhat"].max(),
        "lowest_ess": sampled["ess"].min(),
        "median_ess": sampled["ess"].median(),
        "share_unconverged": (sampled["flags"] & int(Flag.NOT_CONVERGED) > 0).mean(),
    }
