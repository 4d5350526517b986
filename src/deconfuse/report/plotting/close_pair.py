"""The figure of a close pair's joint and marginal posteriors."""

import numpy as np
from matplotlib.figure import Figure

from deconfuse.report.analyses.close_pair import ClosePair
from deconfuse.report.labels import shorten_id
from deconfuse.report.plotting.layout import add_legend, create_grid
from deconfuse.report.plotting.style import Colours

_MAX_DRAW_COUNT = 1000
_BIN_COUNT = 30


def plot_close_pair(pair: ClosePair, colours: Colours) -> Figure:
    """Draw the joint posterior, and the marginal posteriors of each flux and of their sum."""
    figure, grid = create_grid(2, 2)
    joint_axes, *marginal_panels = grid.flat
    labels = [*(f"source {shorten_id(source_id)} (mJy)" for source_id in pair.ids), "their sum (mJy)"]
    for prior, draws in pair.draws.items():
        joint_axes.plot(*draws[:, :_MAX_DRAW_COUNT], ".", color=colours[prior], alpha=0.6, label=prior)
    for method, fluxes in pair.point_estimates.items():
        marker = "*" if method == "truth" else "X"
        joint_axes.plot(*fluxes, marker, color=colours[method], markersize=10, markeredgecolor="white", label=method)
    joint_axes.set(xlabel=labels[0], ylabel=labels[1])

    for index, axes in enumerate(marginal_panels):
        marginals = {prior: _append_sum(draws)[index] for prior, draws in pair.draws.items()}
        edges = np.histogram_bin_edges(np.concatenate(list(marginals.values())), _BIN_COUNT)
        for prior, values in marginals.items():
            axes.stairs(*np.histogram(values, edges), color=colours[prior])
        for method, fluxes in pair.point_estimates.items():
            line_style = "-" if method == "truth" else "--"
            axes.axvline(_append_sum(fluxes)[index], color=colours[method], linestyle=line_style, linewidth=1)
        axes.set(xlabel=labels[index], ylabel="draws")
    add_legend(figure)
    return figure


def _append_sum(fluxes: np.ndarray) -> np.ndarray:
    return np.array([*fluxes, fluxes.sum(axis=0)])
