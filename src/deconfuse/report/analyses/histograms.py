"""Histograms that keep their outliers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Histogram(NamedTuple):
    """The counts of n bins, and their n + 1 edges."""

    counts: np.ndarray
    edges: np.ndarray


OVERFLOW_NOTE = "The end bins include all values beyond them."


def compute_clipped_histogram(values: ArrayLike, edges: np.ndarray) -> Histogram:
    """Count the values that are not NaN, with those outside `edges` in the end bins."""
    clipped = np.clip(np.asarray(values, float), edges[0], edges[-1])
    return Histogram(np.histogram(clipped[~np.isnan(clipped)], edges)[0], edges)
