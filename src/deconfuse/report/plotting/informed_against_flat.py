"""The figure of the ratio of informed-prior to flat-prior fluxes."""

from matplotlib.figure import Figure

from deconfuse.report.analyses.informed_against_flat import FluxRatios
from deconfuse.report.plotting.flux_comparison import create_comparison_panels, draw_comparison
from deconfuse.report.plotting.layout import add_legend, compute_flux_limits
from deconfuse.report.plotting.style import GUIDE_LINE, Colours

_RATIO_LIMITS = (1e-4, 1e3)


def plot_informed_against_flat(ratios: FluxRatios, colours: Colours) -> Figure:
    """Draw a panel for each informed prior and band."""
    figure, panels = create_comparison_panels(ratios.comparisons)
    for axes, comparison in zip(panels, ratios.comparisons, strict=True):
        prior = comparison.prior
        draw_comparison(axes, comparison, colours[prior], compute_flux_limits(comparison.x_medians), _RATIO_LIMITS)
        axes.axhline(1, **GUIDE_LINE)
        axes.set(xlabel=f"{prior} flux (mJy)", ylabel=f"{prior} flux / {ratios.reference_prior} flux")
    add_legend(figure)
    return figure
