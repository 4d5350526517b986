"""The figure of the predicted fluxes."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from deconfuse.core.bands import get_display_name
from deconfuse.report.analyses.histograms import Histogram
from deconfuse.report.plotting.elements import compute_count_limits
from deconfuse.report.plotting.layout import add_legend, compute_log_limits, create_panels, set_log_scale
from deconfuse.report.plotting.style import Colours


def plot_flux_priors(histograms: Mapping[str, Histogram], colours: Colours) -> Figure:
    """Draw a histogram for each band."""
    figure, (axes,) = create_panels(1, 3.2)
    figure.set_figwidth(6)
    for band, histogram in histograms.items():
        axes.stairs(*histogram, label=get_display_name(band))
    flux_limits = compute_log_limits([histogram.edges for histogram in histograms.values()], margin=1)
    set_log_scale(axes, flux_limits, compute_count_limits(histograms.values()))
    axes.set(xlabel="mean of the prior (mJy)", ylabel="sources")
    add_legend(figure)
    return figure
