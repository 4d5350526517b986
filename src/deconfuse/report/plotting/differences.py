"""The figure of the differences between methods."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from deconfuse.report.plotting.layout import create_panels
from deconfuse.report.plotting.style import GUIDE_LINE, Colours

_AXIS_LABELS = {
    "share_within_1": "fraction with |γ| < 1 (higher is better)",
    "scatter": "scatter of γ (lower is better)",
}


def plot_differences(differences: pd.DataFrame, colours: Colours) -> Figure:
    """Draw a panel for each statistic, with an interval for each pair of methods."""
    pair_count = len(differences.drop_duplicates(["method", "reference"]))
    figure, panels = create_panels(len(_AXIS_LABELS), 0.8 + 0.24 * pair_count)
    figure.set_figwidth(9)
    for axes, (statistic, label) in zip(panels, _AXIS_LABELS.items(), strict=True):
        rows = differences[differences["statistic"] == statistic]
        y = -np.arange(len(rows))
        row_colours = [colours[method] for method in rows["method"]]
        axes.hlines(y, rows["low"], rows["high"], row_colours)
        axes.scatter(rows["difference"], y, color=row_colours)
        axes.axvline(0, **GUIDE_LINE)
        axes.set_yticks(y, rows["method"] + " − " + rows["reference"])
        axes.tick_params(labelleft=axes is panels[0])
        axes.set(xlabel=f"difference in {label}", ylim=(0.4 - len(rows), 0.6))
    return figure
