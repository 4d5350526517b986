"""The data of a panel that compares two quantities, source by source and draw by draw."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deconfuse.report.run_results import RunResults
from deconfuse.validate.binned import compute_running_percentiles

FLUX_EDGES = np.geomspace(1e-3, 1e3, 25)  # mJy
MIN_DENOMINATOR = 1e-12  # mJy


@dataclass(frozen=True)
class FluxComparison:
    """A quantity y against a flux x in mJy, for one prior and band."""

    prior: str
    band: str
    x_draws: np.ndarray  # [sampled source, draw], or broadcastable to it
    y_draws: np.ndarray
    x_medians: np.ndarray  # [source]
    y_medians: np.ndarray
    alma_rows: np.ndarray
    curve: pd.DataFrame  # the running percentiles of y_medians


def compute_flux_comparison(
    prior: str,
    band: str,
    draws: tuple[np.ndarray, np.ndarray],
    medians: tuple[np.ndarray, np.ndarray],
    alma_rows: np.ndarray,
) -> FluxComparison:
    """Add the running percentiles to the (x, y) of the draws and of the medians."""
    curve = compute_running_percentiles(*medians, FLUX_EDGES).assign(method=prior, band=band)
    return FluxComparison(prior, band, *draws, *medians, alma_rows, curve)


def describe_sample(results: RunResults) -> str:
    """Return the sentence that says which sources a density of draws includes."""
    sample_size = len(results.sample_rows)
    if sample_size == len(results.fitted_rows):
        return f"The draws are those of all {sample_size:,} fitted sources."
    return f"The draws are those of a seeded sample of {sample_size:,} sources."
