"""The figure of the stacked and mean de-blended fluxes."""

from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from deconfuse.core.bands import get_display_name
from deconfuse.report.analyses.stacking import LOG_MASS_EDGES, MASS_BIN_COUNT, REDSHIFT_EDGES, Stacks
from deconfuse.report.plotting.layout import (
    MAX_FIGURE_WIDTH,
    add_legend,
    compute_log_limits,
    create_grid,
    set_log_scale,
)
from deconfuse.report.plotting.style import Colours

_MAX_DYNAMIC_RANGE = 1e4


def plot_stacking(stacks: Stacks, colours: Colours) -> Figure:
    """Draw a row for each band. The mass bins repeat along it, once for each redshift bin."""
    figure, grid = create_grid(len(stacks.by_band), 1, 2.4)
    figure.set_figwidth(MAX_FIGURE_WIDTH)
    tick_labels = [f"{log_mass:g}" for _ in REDSHIFT_EDGES[:-1] for log_mass in LOG_MASS_EDGES[:-1]]
    for axes, (band, bins) in zip(grid.flat, stacks.by_band.items(), strict=True):
        axes.errorbar(
            bins.index, bins["stacked"], bins["error"], fmt="o", color="#777777", mfc="white", ms=6, label="stacked"
        )
        for prior in stacks.priors:
            axes.plot(bins.index, bins[prior], "o", color=colours[prior], label=prior)
        if "truth" in bins:
            axes.plot(bins.index, bins["truth"], "_", color=colours["truth"], markersize=12, label="truth")
        _label_redshift_bins(axes)
        lower, upper = compute_log_limits(bins[[*stacks.priors, "stacked"]])
        set_log_scale(axes, y=(max(lower, upper / _MAX_DYNAMIC_RANGE), 3 * upper))
        axes.set(title=get_display_name(band), xlim=(-0.5, len(tick_labels) - 0.5), xticks=[], ylabel="mean flux (mJy)")
    bottom_axes = grid[-1, 0]
    bottom_axes.set_xticks(range(len(tick_labels)), tick_labels, size=7.5)
    bottom_axes.set_xlabel("lower edge of the bin in log stellar mass (M☉)")
    add_legend(figure)
    return figure


def _label_redshift_bins(axes: Axes) -> None:
    for index, (lower, upper) in enumerate(pairwise(REDSHIFT_EDGES)):
        first_bin = index * MASS_BIN_COUNT
        axes.axvline(first_bin - 0.5, color="#cccccc", linewidth=0.8)
        axes.text(first_bin - 0.2, 0.96, f"z = {lower:g}–{upper:g}", transform=axes.get_xaxis_transform(), va="top")
