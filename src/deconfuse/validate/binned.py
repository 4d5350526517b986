"""Binned summaries, whose size does not depend on the number of sources."""

import numpy as np
import pandas as pd

PERCENTILES = ["p16", "p50", "p84"]


def compute_running_percentiles(x: np.ndarray, y: np.ndarray, edges: np.ndarray, min_count: int = 5) -> pd.DataFrame:
    """Return a row for each bin of `x` that has at least `min_count` finite values of `y`.

    The columns are `at` (the median of `x`), `sources` (the count) and the `PERCENTILES` of `y`.
    """
    bin_indices = np.where(np.isfinite(y), np.digitize(x, edges), 0)
    rows = []
    for bin_index in range(1, len(edges)):
        in_bin = bin_indices == bin_index
        if in_bin.sum() >= min_count:
            rows.append([np.median(x[in_bin]), in_bin.sum(), *np.percentile(y[in_bin], [16, 50, 84])])
    return pd.DataFrame(rows, columns=["at", "sources", *PERCENTILES], dtype=float).astype({"sources": int})


def compute_density(x: np.ndarray, y: np.ndarray, x_edges: np.ndarray, y_edges: np.ndarray) -> np.ndarray:
    """Return the histogram [y, x] on bins of equal width.

    `x` and `y` are broadcast. Points that are NaN or outside the edges are dropped.
    """
    column, row = np.broadcast_arrays(_compute_uniform_bin(x, x_edges), _compute_uniform_bin(y, y_edges))
    height, width = len(y_edges) - 1, len(x_edges) - 1
    is_inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    cell_indices = (row[is_inside] * width + column[is_inside]).astype(int)
    return np.bincount(cell_indices, minlength=height * width).reshape(height, width)


def _compute_uniform_bin(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return each value's bin index as a float, which keeps NaN."""
    return np.floor((values - edges[0]) / (edges[1] - edges[0]))


def compute_log10(values: np.ndarray) -> np.ndarray:
    """Return the base-10 logarithm, or NaN for values that are not positive."""
    return np.log10(np.where(values > 0, values, np.nan))
