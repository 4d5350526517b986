"""The figure of one source."""

from matplotlib.figure import Figure

from deconfuse.report.analyses.source import CUTOUT_KINDS, SourceView
from deconfuse.report.plotting.cutouts import draw_cutouts
from deconfuse.report.plotting.layout import add_legend
from deconfuse.report.plotting.spectra import draw_sed
from deconfuse.report.plotting.style import Colours


def plot_source(view: SourceView, colours: Colours) -> Figure:
    """Draw the SED above a row of cutouts for each band."""
    band_count = len(view.cutouts)
    figure = Figure((9, 4.2 + 2.4 * band_count), layout="constrained")
    grid = figure.add_gridspec(1 + band_count, 1 + len(CUTOUT_KINDS), height_ratios=[1.5] + [1] * band_count)
    sed_axes = figure.add_subplot(grid[0, :])
    draw_sed(sed_axes, view.sed, colours)
    sed_axes.set_title(view.title)
    for row, cutouts in enumerate(view.cutouts, start=1):
        panels = [figure.add_subplot(grid[row, column]) for column in range(grid.ncols)]
        draw_cutouts(panels, cutouts)
        if cutouts.images:
            for axes in panels:
                axes.plot(0, 0, "+", color="#00c853", markersize=9)
    add_legend(figure)
    return figure
