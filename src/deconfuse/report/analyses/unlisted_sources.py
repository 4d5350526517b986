"""The sources that were detected in the residuals."""

import pandas as pd

from deconfuse.core.catalogue_schema import get_column_name
from deconfuse.report.analyses.preconditions import require_trained_prior
from deconfuse.report.findings import Findings, ReportTable
from deconfuse.report.run_results import RunResults

_MAX_ROW_COUNT = 10


def run_analysis(results: RunResults) -> Findings:
    """Count the unlisted sources, and tabulate the most significant."""
    file_name = f"{require_trained_prior(results)}/unlisted.fits"
    flux_columns = [get_column_name(quantity, band) for band in results.bands for quantity in ("flux", "error")]
    sources = results.read_columns(file_name, ["id", "RA", "Dec", *flux_columns, "significance"])
    most_significant = sources[:_MAX_ROW_COUNT].rename(columns={"RA": "ra", "Dec": "dec"})
    units = {"ra": "deg", "dec": "deg"} | dict.fromkeys(flux_columns, "mJy")
    summary = f"Sources detected in the maps that the catalogue lacks: {len(sources):,}, listed in {file_name}."
    return Findings(
        details=[
            summary,
            "They are fitted jointly with the listed sources, so that their flux is not assigned to a neighbour.",
            "Those near the threshold may be noise.",
        ],
        tables=[
            ReportTable("unlisted_count", pd.DataFrame({"sources": [len(sources)]})),
            ReportTable("unlisted", most_significant, "The most significant", units),
        ],
        verdict=[summary] if len(sources) else [],
    )
