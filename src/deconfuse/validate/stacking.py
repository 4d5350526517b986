"""Mean fluxes of groups of sources, measured directly in a map."""

import numpy as np
import pandas as pd


def stack_map(brightness: np.ndarray, response: np.ndarray, group: np.ndarray) -> pd.DataFrame:
    """Return `sources`, `flux` and `error` (the standard error of the mean) per group.

    `brightness` is each source's pixel value minus the map's mean. `response` is its beam at that pixel, which is
    below 1 unless the source is at the pixel's centre.
    """
    grouped = pd.Series(brightness / response).groupby(group)
    return pd.DataFrame({"sources": grouped.count(), "flux": grouped.mean(), "error": grouped.sem()})


def compute_bin_indices(
    row_values: np.ndarray, column_values: np.ndarray, row_edges: np.ndarray, column_edges: np.ndarray
) -> np.ndarray:
    """Return each source's row-major index in a two-dimensional grid of bins, or −1 outside the grid."""
    row, column = np.digitize(row_values, row_edges) - 1, np.digitize(column_values, column_edges) - 1
    height, width = len(row_edges) - 1, len(column_edges) - 1
    is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    return np.where(is_inside, row * width + column, -1)
