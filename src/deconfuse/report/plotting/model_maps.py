"""The figure of the maps and their result images."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from deconfuse.report.analyses.cutouts import Cutouts
from deconfuse.report.manifest import IMAGE_KINDS
from deconfuse.report.plotting.cutouts import draw_cutouts
from deconfuse.report.plotting.layout import create_grid
from deconfuse.report.plotting.style import Colours


def plot_model_maps(cutouts: Sequence[Cutouts], colours: Colours) -> Figure:
    """Draw a row for each band."""
    figure, grid = create_grid(len(cutouts), 1 + len(IMAGE_KINDS), 2.35)
    for panels, band_cutouts in zip(grid, cutouts, strict=True):
        draw_cutouts(panels, band_cutouts)
    return figure
