"""The figure of the convergence diagnostics."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from deconfuse.report.analyses.convergence import ESS_LIMITS, Diagnostic
from deconfuse.report.plotting.elements import compute_count_limits
from deconfuse.report.plotting.layout import add_legend, create_panels, set_log_scale
from deconfuse.report.plotting.style import GUIDE_LINE, Colours

_AXIS_LABELS = {"rhat": "R-hat", "ess": "effective sample size"}


def plot_convergence(diagnostics: Mapping[str, Diagnostic], colours: Colours) -> Figure:
    """Draw a panel for each diagnostic, with a histogram for each prior."""
    figure, panels = create_panels(len(diagnostics))
    for axes, (name, diagnostic) in zip(panels, diagnostics.items(), strict=True):
        for prior, histogram in diagnostic.histograms.items():
            axes.stairs(*histogram, color=colours[prior], label=prior, linewidth=1.2)
        axes.axvline(diagnostic.threshold, **GUIDE_LINE, label="threshold")
        x_limits = ESS_LIMITS if name == "ess" else None
        set_log_scale(axes, x_limits, compute_count_limits(diagnostic.histograms.values()))
        axes.set(xlabel=_AXIS_LABELS[name], ylabel="fluxes")
    add_legend(figure)
    return figure
