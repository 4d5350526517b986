"""The figure of de-blended against predicted fluxes."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from deconfuse.report.analyses.flux_comparison import FluxComparison
from deconfuse.report.plotting.flux_comparison import create_comparison_panels, draw_comparison
from deconfuse.report.plotting.layout import add_legend, compute_flux_limits
from deconfuse.report.plotting.style import GUIDE_LINE, Colours


def plot_flux_against_prior(comparisons: Sequence[FluxComparison], colours: Colours) -> Figure:
    """Draw a panel for each informed prior and band."""
    figure, panels = create_comparison_panels(comparisons)
    for axes, comparison in zip(panels, comparisons, strict=True):
        limits = compute_flux_limits([comparison.x_medians, comparison.y_medians])
        draw_comparison(axes, comparison, colours[comparison.prior], limits, limits)
        axes.plot(limits, limits, **GUIDE_LINE)
        axes.set(xlabel="predicted flux (mJy)", ylabel="de-blended flux (mJy)")
    add_legend(figure)
    return figure
