"""The figure of predicted against catalogued fluxes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from deconfuse.core.bands import get_display_name
from deconfuse.report.analyses.predictions import BrightSample
from deconfuse.report.plotting.layout import add_legend, compute_log_limits, create_panels, set_log_scale
from deconfuse.report.plotting.style import Colours
from deconfuse.validate.predictions import FLUX_BOOST_FACTOR


def plot_predictions(samples: Sequence[BrightSample], colours: Colours) -> Figure:
    """Draw a panel for each external catalogue and band."""
    figure, panels = create_panels(len(samples))
    for axes, sample in zip(panels, samples, strict=True):
        axes.errorbar(
            sample.measured,
            sample.predicted,
            sample.predicted_error,
            fmt="o",
            color=colours[sample.method],
            elinewidth=0.5,
            markersize=3,
        )
        limits = compute_log_limits(sample.measured, 1.3)
        axes.plot(limits, limits, "k-", linewidth=0.8, label="equal")
        deboosted = FLUX_BOOST_FACTOR * np.array(limits)
        axes.plot(limits, deboosted, "k--", linewidth=0.8, label=f"{FLUX_BOOST_FACTOR} times the flux")
        set_log_scale(axes, limits, compute_log_limits([sample.predicted, sample.measured]))
        axes.set_title(get_display_name(sample.band))
        axes.set(xlabel=f"flux in “{sample.method}” (mJy)", ylabel="predicted flux (mJy)")
    add_legend(figure)
    return figure
