"""The number of sources with each flag."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from deconfuse.core.bands import get_display_name
from deconfuse.core.flags import FLAG_DESCRIPTIONS, Flag
from deconfuse.report.analyses.preconditions import require_maps
from deconfuse.report.findings import Findings, ReportTable
from deconfuse.report.labels import join_words
from deconfuse.report.run_results import RunResults

_MAX_FLAGGED_FRACTIONS = {Flag.UNOBSERVED: 0.05, Flag.AT_BOUND: 0.01, Flag.UNDERSIZED: 0.0}


def run_analysis(results: RunResults) -> Findings:
    """Count the flags under each prior."""
    best_prior = require_maps(results)
    counts = {}
    for prior in results.priors:
        measurements = results.read_measurements(prior, "flags")
        counts[prior] = compute_flag_counts({band: frame["flags"].to_numpy() for band, frame in measurements.items()})
    best_counts = counts[best_prior].reset_index().assign(meaning=[FLAG_DESCRIPTIONS[flag] for flag in Flag])
    return Findings(
        details=["Unreliable sources stay in the catalogue, marked by the bits of each band's Flags column."],
        tables=[
            ReportTable("flags", best_counts, f"Flagged sources in the {best_prior} catalogue"),
            ReportTable("flags_by_prior", pd.concat(counts, names=["method", "flag"]).reset_index()),
        ],
        attention=list_flag_warnings(counts[best_prior], len(results.ids)),
    )


def compute_flag_counts(bitmasks: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Return the number of sources as [flag name, band], from the bitmasks of each band."""
    counts = {band: [np.count_nonzero(masks & int(flag)) for flag in Flag] for band, masks in bitmasks.items()}
    return pd.DataFrame(counts, index=pd.Index([flag.name for flag in Flag], name="flag"))


def list_flag_warnings(counts: pd.DataFrame, source_count: int) -> list[str]:
    """Warn of each flag that is set for more than its tolerated fraction of `source_count`."""
    warnings = []
    for flag, max_fraction in _MAX_FLAGGED_FRACTIONS.items():
        band_counts = counts.loc[flag.name]
        bands = band_counts.index[band_counts > max_fraction * source_count]
        if len(bands):
            band_names = join_words(map(get_display_name, bands))
            qualifier = " (the maximum over those bands)" if len(bands) > 1 else ""
            warnings.append(
                f"Sources flagged {flag.name} in {band_names}: {band_counts.max():,}{qualifier}. "
                f"The flag means that {FLAG_DESCRIPTIONS[flag]}."
            )
    return warnings
