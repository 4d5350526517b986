"""The figure of the number counts."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from deconfuse.core.bands import get_display_name
from deconfuse.report.plotting.elements import draw_percentile_curve
from deconfuse.report.plotting.layout import add_legend, compute_log_limits, create_panels, set_log_scale
from deconfuse.report.plotting.style import Colours


def plot_number_counts(curves_by_band: Mapping[str, pd.DataFrame], colours: Colours) -> Figure:
    """Draw a panel for each band, with a curve for each prior and points for the truth."""
    figure, panels = create_panels(len(curves_by_band))
    for axes, (band, curves) in zip(panels, curves_by_band.items(), strict=True):
        for method, curve in curves.groupby("method", sort=False):
            if method == "truth":
                poisson_error = curve["p50"] / np.sqrt(curve["mean_number"])
                axes.errorbar(curve["at"], curve["p50"], poisson_error, fmt="k_", linewidth=0.8, label=method)
            else:
                draw_percentile_curve(axes, curve, colours[method], method)
        set_log_scale(axes, compute_log_limits(curves["at"]), compute_log_limits(curves["p50"], 2))
        axes.set(title=get_display_name(band), xlabel="flux S (mJy)", ylabel="S²·⁵ dN/dS (Jy¹·⁵/sr)")
    add_legend(figure)
    return figure
