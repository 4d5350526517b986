"""The figure of the residuals against ALMA."""

from matplotlib.figure import Figure

from deconfuse.report.analyses.residuals import GammaHistograms
from deconfuse.report.labels import format_refit_label
from deconfuse.report.plotting.layout import add_legend, create_panels
from deconfuse.report.plotting.style import GUIDE_LINE, Colours


def plot_residuals(data: GammaHistograms, colours: Colours) -> Figure:
    """Draw a panel for each method, with the outline of the reference prior."""
    histograms, reference = data.histograms, data.reference_prior
    max_count = max(histogram.counts.max() for histogram in histograms.values())
    figure, panels = create_panels(len(histograms), 2.3)
    for axes, (method, histogram) in zip(panels, histograms.items(), strict=True):
        axes.stairs(*histogram, color=colours[method], fill=True, alpha=0.8)
        if reference in histograms and method != reference:
            axes.stairs(*histograms[reference], color=colours[reference], label=f"{reference}, for comparison")
        axes.axvline(0, **GUIDE_LINE)
        axes.set(title=format_refit_label(method), xlabel="γ", ylabel="sources", ylim=(0, 1.08 * max_count))
        axes.locator_params(axis="y", integer=True)
    add_legend(figure)
    return figure
