"""The figure of the example SEDs."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from deconfuse.report.analyses.spectra import SourceSed
from deconfuse.report.plotting.layout import add_legend, create_panels
from deconfuse.report.plotting.spectra import draw_sed
from deconfuse.report.plotting.style import Colours


def plot_examples(seds_by_title: Mapping[str, SourceSed], colours: Colours) -> Figure:
    """Draw a panel for each example."""
    figure, panels = create_panels(len(seds_by_title), 3.3)
    for axes, (title, sed) in zip(panels, seds_by_title.items(), strict=True):
        draw_sed(axes, sed, colours)
        axes.set_title(title)
    add_legend(figure)
    return figure
