"""The statistics of γ in a run, beside the published ones."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from deconfuse.report import literature
from deconfuse.validate.gamma import GAMMA_THRESHOLDS

FRACTION_COLUMNS = [f"share_within_{threshold}" for threshold in GAMMA_THRESHOLDS]
_MOMENTS = ("mean", "std", "skew", "median", "scatter")


def compute_gamma_statistics(gamma: Mapping[str, Any], models: Sequence[str]) -> pd.DataFrame:
    """Return the rows of `models` from the summary `gamma` of the ALMA comparison, then the published rows."""
    run_rows = [
        {"origin": literature.RUN_ORIGIN, "model": model, "method": method}
        | _compute_statistics(summary["sources"], summary["within"].values(), summary)
        for model in models
        for method, summary in gamma[model]["methods"].items()
    ]
    published_rows = [
        {"origin": literature.PEARSON_ORIGIN, "model": model, "method": method}
        | _compute_statistics(literature.ALMA_SOURCE_COUNT, counts, literature.GAMMA_MOMENTS.get((model, method), {}))
        for model in models
        for method, counts in literature.GAMMA_COUNTS.get(model, {}).items()
    ]
    return pd.DataFrame(run_rows + published_rows)


def _compute_statistics(source_count: int, counts: Iterable[int], moments: Mapping[str, Any]) -> dict[str, Any]:
    fractions = {column: count / source_count for column, count in zip(FRACTION_COLUMNS, counts, strict=True)}
    known_moments = {name: np.nan if moments.get(name) is None else moments[name] for name in _MOMENTS}
    return {"sources": source_count, **fractions, **known_moments}
