"""The table of γ statistics that is printed when a run ends."""

from collections.abc import Mapping
from typing import Any

_MODEL_DESCRIPTIONS = {"sed": "the best-fitting SED", "mbb": "a modified black body", "magphys": "MAGPHYS"}
_REFERENCE_METHOD = "flat"  # Pearson et al. define their groups against it
_LABEL_WIDTH = 9


def format_gamma_summary(summary: Mapping[str, Any]) -> str:
    """Format the `gamma` entry of ``gamma.json`` as one table for each emission model."""
    blocks = []
    for model, results in summary.items():
        heading = f"γ = (ALMA − inferred) / error, with fluxes inferred by {_MODEL_DESCRIPTIONS[model]}"
        comparisons = [
            _format_comparison(comparison)
            for comparison in results["comparisons"]
            if comparison["reference"] == _REFERENCE_METHOD
        ]
        blocks.append("\n".join([heading, *_format_statistics(results["methods"]), *comparisons]))
    return "\n\n".join(blocks)


def _format_statistics(methods: Mapping[str, Any]) -> list[str]:
    """Return the lines of a table with one column for each method."""
    columns = methods.values()
    rows = {"": list(methods), "sources": [str(column["sources"]) for column in columns]}
    for threshold in ("1", "2", "3", "4", "5"):
        counts = [(column["within"][threshold], column["sources"]) for column in columns]
        rows[f"|γ| < {threshold}"] = [f"{count} ({count / total:.0%})" for count, total in counts]
    for statistic in ("mean", "std", "skew", "median", "scatter"):
        rows[statistic] = ["-" if column[statistic] is None else f"{column[statistic]:.2f}" for column in columns]
    width = 2 + max((len(cell) for cells in rows.values() for cell in cells), default=0)
    return [label.ljust(_LABEL_WIDTH) + "".join(cell.rjust(width) for cell in cells) for label, cells in rows.items()]


def _format_comparison(comparison: Mapping[str, Any]) -> str:
    counts = "/".join(map(str, comparison["groups"].values()))
    significant_counts = "/".join(map(str, comparison["groups_above_2_sigma"].values()))
    return (
        f"{comparison['method']} against {comparison['reference']}, groups A/B/C: "
        f"{counts} ({significant_counts} above 2σ)"
    )
