"""The figure of infrared luminosity against redshift."""

import numpy as np
from matplotlib.figure import Figure

from deconfuse.core.bands import get_display_name
from deconfuse.report.analyses.histograms import compute_clipped_histogram
from deconfuse.report.analyses.luminosities import Luminosities
from deconfuse.report.labels import format_refit_label
from deconfuse.report.literature import CONFUSION_BAND
from deconfuse.report.plotting.elements import draw_density, thin_points
from deconfuse.report.plotting.layout import add_legend, create_panels, set_log_scale
from deconfuse.report.plotting.style import Colours


def plot_luminosities(data: Luminosities, colours: Colours) -> Figure:
    """Draw the galaxies and the confusion limit, beside each method's histogram."""
    figure, (axes, histogram_axes) = create_panels(2, 3.6)
    figure.set_figwidth(9)
    redshift, luminosity = data.all_galaxies.to_numpy().T
    limit_redshift, limit_luminosity = data.confusion_limit.to_numpy().T
    y_limits = (1e7, max(3e13, 2 * luminosity.max()))
    draw_density(axes, redshift, luminosity, (limit_redshift[0], limit_redshift[-1]), y_limits)
    axes.plot(limit_redshift, limit_luminosity, "k--", label=f"5σ confusion limit, {get_display_name(CONFUSION_BAND)}")
    edges = np.geomspace(*y_limits, 27)
    for method, sample in data.samples.items():
        if data.is_alma_sample:
            axes.plot(*thin_points(sample.to_numpy()).T, ".", color=colours[method], alpha=0.8)
        histogram_axes.stairs(
            *compute_clipped_histogram(sample["luminosity"], edges),
            orientation="horizontal",
            color=colours[method],
            label=format_refit_label(method),
            linewidth=1.2,
        )
    set_log_scale(histogram_axes, y=y_limits)
    axes.set(xlabel="redshift", ylabel="infrared luminosity (L☉)")
    histogram_axes.set(xlabel=data.sample_name)
    add_legend(figure)
    return figure
