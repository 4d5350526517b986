"""The figure of the posteriors' asymmetry."""

import numpy as np
from matplotlib.figure import Figure

from deconfuse.core.bands import get_display_name
from deconfuse.report.analyses.detections import Detections
from deconfuse.report.plotting.elements import draw_percentile_curve
from deconfuse.report.plotting.layout import add_legend, compute_flux_limits, create_panels, set_log_scale
from deconfuse.report.plotting.style import GUIDE_LINE, Colours


def plot_detections(detections: Detections, colours: Colours) -> Figure:
    """Draw a panel for each band, with a curve and any detection limit for each prior."""
    bands = detections.statistics.groupby("band", sort=False)
    figure, panels = create_panels(bands.ngroups)
    for axes, (band, statistics) in zip(panels, bands, strict=True):
        curves = detections.curves[detections.curves["band"] == band]
        for prior, limit in zip(statistics["method"], statistics["detection_limit"], strict=True):
            draw_percentile_curve(axes, curves[curves["method"] == prior], colours[prior], prior)
            if np.isfinite(limit):
                axes.axvline(limit, color=colours[prior], linestyle="--", linewidth=0.9)
        axes.axhline(1, **GUIDE_LINE)
        set_log_scale(axes, compute_flux_limits(curves["at"]))
        axes.set_title(get_display_name(band))
        axes.set(xlabel="median flux (mJy)", ylabel="(84th − 50th) / (50th − 16th)", ylim=(0, 5))
    add_legend(figure)
    return figure
