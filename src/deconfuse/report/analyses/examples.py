"""Example SEDs of sources that one method improves, leaves unchanged and worsens, relative to another."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from deconfuse.report import literature
from deconfuse.report.analyses.preconditions import require_alma_scores
from deconfuse.report.analyses.spectra import MIN_DETECTION_SNR, SedLoader
from deconfuse.report.findings import Findings, ReportTable, require_input
from deconfuse.report.labels import shorten_id
from deconfuse.report.run_results import RunResults
from deconfuse.validate.gamma import count_groups


def run_analysis(results: RunResults) -> Findings:
    """Load one SED from each group, for the best prior against the uninformed one if both exist."""
    pairs = [
        (comparison["reference"], comparison["method"])
        for comparison in require_alma_scores(results)["comparisons"]
        if {comparison["method"], comparison["reference"]} <= set(results.methods)
    ]
    require_input(pairs, "two priors or external catalogues with fluxes for three or more ALMA sources")
    reference, method = max(pairs, key=lambda pair: (pair[0] == results.reference_prior, pair[1] == results.best_prior))
    residuals = results.alma_residuals[results.alma_residuals["model"] == "sed"]
    loader = SedLoader(results)
    seds_by_title = {}
    for example in select_examples(residuals, method, reference).itertuples():
        title = (
            f"Group {example.group}: source {shorten_id(results.ids[example.row])}\n"
            f"γ = {example.reference_gamma:.1f} ({reference}), {example.gamma:.1f} ({method})"
        )
        seds_by_title[title] = loader.load_listed(example.row, [reference, method])
    details = [
        f"In group A, |γ| is over 5% smaller with {method} than with {reference}; in C, over 5% larger; B is between.",
        "Each example is its group's median in the change of |γ|, among ALMA detections if there are any.",
        f"Squares are the fitted far-infrared fluxes, and triangles are {MIN_DETECTION_SNR}σ upper limits.",
        "`deconfuse show` draws any source.",
        loader.note,
    ]
    table = ReportTable("groups", compute_group_sizes(results.gamma, reference), "The sizes of the groups")
    return Findings(details, [table], seds_by_title)


def select_examples(residuals: pd.DataFrame, method: str, reference: str) -> pd.DataFrame:
    """Return the `row`, `group`, `gamma` and `reference_gamma` of the median source of each group."""
    reference_gamma = residuals[residuals["method"] == reference].set_index("row")["gamma"].rename("reference_gamma")
    sources = residuals[residuals["method"] == method].join(reference_gamma, on="row", how="inner")
    sources = sources.assign(
        group=list(map(_classify_source, sources["gamma"], sources["reference_gamma"])),
        improvement=sources["reference_gamma"].abs() - sources["gamma"].abs(),
    )
    examples = []
    for _, members in sources.groupby("group"):
        detections = members[members["measured"] >= MIN_DETECTION_SNR * members["error"]]
        candidates = detections if len(detections) else members
        examples.append(candidates.sort_values("improvement", kind="stable").iloc[[len(candidates) // 2]])
    return pd.concat(examples)[["row", "group", "gamma", "reference_gamma"]]


def _classify_source(gamma: float, reference_gamma: float) -> str:
    counts = count_groups(np.array([gamma]), np.array([reference_gamma]))
    return max(counts, key=counts.__getitem__)


def compute_group_sizes(gamma: Mapping[str, Any], reference: str) -> pd.DataFrame:
    """Return the group sizes of every comparison with `reference`, then the published ones."""
    run_rows = [
        {"origin": literature.RUN_ORIGIN, "model": model, "method": comparison["method"], "reference": reference}
        | comparison["groups"]
        | {f"{group}_above_2_sigma": count for group, count in comparison["groups_above_2_sigma"].items()}
        for model, summary in gamma.items()
        for comparison in summary["comparisons"]
        if comparison["reference"] == reference
    ]
    published_rows = [
        {"origin": literature.PEARSON_ORIGIN, "model": model, **literature.GROUP_COMPARISON, **sizes}
        for model, sizes in literature.GROUP_SIZES.items()
    ]
    return pd.DataFrame(run_rows + published_rows)
