"""The densities, curves and histograms that several figures draw."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm

from deconfuse.report.analyses.histograms import Histogram
from deconfuse.report.plotting.layout import set_log_scale
from deconfuse.validate.binned import compute_density

_DENSITY_COLORMAP = LinearSegmentedColormap.from_list("density", ["#f0f0f0", "#555555"])
_DENSITY_BIN_COUNT = 70
_DENSITY_DYNAMIC_RANGE = 1e3
_MIN_LOG_ARGUMENT = 1e-30
_MAX_POINT_COUNT = 500


def draw_density(
    axes: Axes, x: np.ndarray, y: np.ndarray, x_limits: Sequence[float], y_limits: Sequence[float]
) -> None:
    """Draw the density of points in grey, on logarithmic axes."""
    log_x, log_y = (np.log(np.maximum(values, _MIN_LOG_ARGUMENT)) for values in (x, y))
    x_edges, y_edges = (
        np.linspace(np.log(lower), np.log(upper), _DENSITY_BIN_COUNT + 1) for lower, upper in (x_limits, y_limits)
    )
    counts = compute_density(log_x, log_y, x_edges, y_edges)
    max_count = max(counts.max(), 2)
    min_count = max_count / _DENSITY_DYNAMIC_RANGE
    set_log_scale(axes, x_limits, y_limits)
    axes.imshow(
        np.ma.masked_less(counts, max(1, min_count)),
        _DENSITY_COLORMAP,
        LogNorm(max(0.5, min_count), max_count),
        aspect="auto",
        extent=(0, 1, 0, 1),
        transform=axes.transAxes,
    )
    axes.set(xlim=x_limits, ylim=y_limits)  # imshow resets them


def draw_percentile_curve(axes: Axes, curve: pd.DataFrame, colour: str, label: str) -> None:
    """Draw a running median between its 16th and 84th percentiles."""
    axes.fill_between(curve["at"], curve["p16"], curve["p84"], color=colour, alpha=0.13, linewidth=0)
    axes.plot(curve["at"], curve["p50"], ".-", color=colour, label=label)


def compute_count_limits(histograms: Iterable[Histogram]) -> tuple[float, float]:
    """Return the limits of a logarithmic axis that shows every non-empty bin."""
    return 0.7, 2 * max([1, *(histogram.counts.max() for histogram in histograms)])


def thin_points(points: np.ndarray) -> np.ndarray:
    """Return evenly spaced rows of `points`, since more would only fill the panel and the file."""
    return points[:: 1 + len(points) // (_MAX_POINT_COUNT + 1)]
