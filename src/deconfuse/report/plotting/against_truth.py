"""The figure of precision, accuracy and Z score against true flux."""

from matplotlib.figure import Figure

from deconfuse.core.bands import get_display_name
from deconfuse.report.analyses.against_truth import TruthCurves
from deconfuse.report.plotting.elements import draw_percentile_curve
from deconfuse.report.plotting.layout import add_legend, compute_log_limits, create_grid, set_log_scale
from deconfuse.report.plotting.style import GUIDE_LINE, Colours

_AXIS_LABELS = {
    "precision": "interquartile range / true flux",
    "accuracy": "(flux − true flux) / true flux",
    "z_score": "Z score",
}


def plot_against_truth(data: TruthCurves, colours: Colours) -> Figure:
    """Draw a row for each band, and a column for each metric."""
    figure, grid = create_grid(len(data.bands), len(_AXIS_LABELS))
    for band, panels in zip(data.bands, grid, strict=True):
        curves = data.curves[data.curves["band"] == band]
        for axes, (metric, label) in zip(panels, _AXIS_LABELS.items(), strict=True):
            for method, curve in curves[curves["metric"] == metric].groupby("method", sort=False):
                draw_percentile_curve(axes, curve, colours[method], method)
            set_log_scale(axes, compute_log_limits(curves["at"], 1.2))
            axes.set(title=get_display_name(band), xlabel="true flux (mJy)", ylabel=label)
        precision_axes, accuracy_axes, z_score_axes = panels
        precision_range = curves.loc[curves["metric"] == "precision", ["p16", "p84"]]
        set_log_scale(precision_axes, y=compute_log_limits(precision_range, 1.2))
        accuracy_axes.set_ylim(-1, 1.5)
        accuracy_axes.axhline(0, **GUIDE_LINE)
        z_score_axes.set_ylim(-3.1, 3.1)
        for z_score in (-1, 0, 1):
            z_score_axes.axhline(z_score, **GUIDE_LINE)
    add_legend(figure)
    return figure
