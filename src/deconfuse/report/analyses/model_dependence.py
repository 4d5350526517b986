"""The comparison with ALMA under other emission models."""

from deconfuse.report import literature
from deconfuse.report.analyses.gamma_statistics import compute_gamma_statistics
from deconfuse.report.analyses.preconditions import require_alma_scores
from deconfuse.report.findings import Findings, ReportTable, require_input
from deconfuse.report.run_results import RunResults


def run_analysis(results: RunResults) -> Findings:
    """Tabulate γ under each model other than the best-fitting SED."""
    require_alma_scores(results)
    other_models = [model for model in results.gamma if model != "sed"]
    require_input(other_models, "fluxes in two bands beyond 200 µm for the black body, or `validation.magphys`")
    details = [
        "The black body has β = 1.5 and 10 to 150 K, and is fitted to the far-infrared fluxes alone.",
        f"Dotted lines are as published by {literature.PEARSON}, for other galaxies.",
    ]
    if "magphys" not in results.gamma:
        details.append("MAGPHYS is omitted: it needs `validation.magphys`.")
    statistics = compute_gamma_statistics(results.gamma, other_models)
    return Findings(
        details,
        [ReportTable("model_dependence", statistics, "γ under the other models")],
        {model: compute_gamma_statistics(results.gamma, [model]) for model in results.gamma},
    )
