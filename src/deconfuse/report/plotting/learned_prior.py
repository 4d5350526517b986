"""The figure of the trained prior's intervals."""

from matplotlib.figure import Figure

from deconfuse.core.bands import get_display_name
from deconfuse.report.analyses.learned_prior import FLUX_AXIS, REDSHIFT_AXIS, PriorTrends
from deconfuse.report.plotting.layout import compute_log_limits, create_panels, set_log_scale
from deconfuse.report.plotting.style import GUIDE_LINE, Colours


def plot_learned_prior(data: PriorTrends, colours: Colours) -> Figure:
    """Draw the interval against predicted flux and against redshift or, without predictions, that of each class."""
    return _plot_trends(data, colours) if len(data.trends) else _plot_classes(data, colours)


def _plot_classes(data: PriorTrends, colours: Colours) -> Figure:
    figure, (axes,) = create_panels(1)
    classes = data.classes
    axes.bar(classes["class"], classes["upper"] - classes["lower"], 0.5, classes["lower"], color=colours[data.prior])
    axes.set(yscale="log", ylim=compute_log_limits([*classes["lower"], *classes["upper"]]))
    axes.set(xlabel="class", ylabel=f"{data.prior} prior (mJy)", title=get_display_name(data.band))
    return figure


def _plot_trends(data: PriorTrends, colours: Colours) -> Figure:
    figure, panels = create_panels(2)
    for axes, axis_label in zip(panels, (FLUX_AXIS, REDSHIFT_AXIS), strict=True):
        trend = data.trends[data.trends["against"] == axis_label]
        axes.fill_between(
            trend["at"], trend["lower_factor"], trend["upper_factor"], color=colours[data.prior], alpha=0.5
        )
        axes.axhline(1, **GUIDE_LINE)
        x_limits = compute_log_limits(trend["at"]) if axis_label == FLUX_AXIS else None
        set_log_scale(axes, x_limits, compute_log_limits([*trend["lower_factor"], *trend["upper_factor"], 1]))
        axes.set(xlabel=axis_label, ylabel=f"{data.prior} prior / prediction", title=get_display_name(data.band))
    return figure
