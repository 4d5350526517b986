"""The differences between methods against ALMA."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from deconfuse.config.schema import CONTROL_METHOD
from deconfuse.report.analyses.preconditions import require_alma_scores
from deconfuse.report.findings import Findings, ReportTable, require_input
from deconfuse.report.run_results import RunResults


def run_analysis(results: RunResults) -> Findings:
    """Tabulate the differences, and assess the best method against the control and the uninformed prior."""
    comparisons = require_alma_scores(results)["comparisons"]
    require_input(comparisons, "`maps` or `external` fluxes for three or more ALMA sources")
    differences = compute_difference_table(results.gamma)
    sed_differences = differences[differences["model"] == "sed"]
    is_assessed = (
        (sed_differences["statistic"] == "share_within_1")
        & (sed_differences["method"] == (results.best_prior or results.methods[0]))
        & sed_differences["reference"].isin([CONTROL_METHOD, results.reference_prior])
    )
    verdict, attention = [], []
    for row in sed_differences[is_assessed].itertuples():
        sentence = describe_difference(row.method, row.reference, row.difference, row.low, row.high)
        if row.high < 0:
            attention.append(sentence)
        else:
            verdict.append(sentence)
    details = [
        "An interval that crosses the dotted line shows no significant difference.",
        f"Those against {CONTROL_METHOD} show what the far-infrared fluxes added.",
    ]
    return Findings(details, [ReportTable("gamma_differences", differences)], sed_differences, verdict, attention)


def compute_difference_table(gamma: Mapping[str, Any]) -> pd.DataFrame:
    """Return a row for each model, pair of methods and statistic in the summary of the ALMA comparison."""
    return pd.DataFrame(
        {
            "model": model,
            "method": comparison["method"],
            "reference": comparison["reference"],
            "sources": comparison["sources"],
            "statistic": statistic,
            **interval,
        }
        for model, summary in gamma.items()
        for comparison in summary["comparisons"]
        for statistic, interval in comparison["differences"].items()
    )


def describe_difference(method: str, reference: str, difference: float, low: float, high: float) -> str:
    """Return a sentence on a difference in the fraction with |γ| < 1, whose 95% interval is `low` to `high`."""
    if low > 0:
        relation = "better than"
    elif high < 0:
        relation = "worse than"
    else:
        relation = "not significantly different from"
    reference_label = "a fit without far-infrared fluxes" if reference == CONTROL_METHOD else reference
    return (
        f"By the fraction within one error of ALMA, {method} is {relation} {reference_label}: "
        f"{100 * difference:+.0f} percentage points (95% interval {100 * low:+.0f} to {100 * high:+.0f})."
    )
