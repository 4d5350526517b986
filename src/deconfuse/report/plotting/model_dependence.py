"""The figure of the cumulative distribution of |γ| under each emission model."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from deconfuse.report.analyses.gamma_statistics import FRACTION_COLUMNS
from deconfuse.report.literature import RUN_ORIGIN
from deconfuse.report.plotting.layout import add_legend, create_panels
from deconfuse.report.plotting.style import Colours
from deconfuse.validate.gamma import GAMMA_THRESHOLDS

_MODEL_TITLES = {"sed": "best-fitting SED", "mbb": "modified black body", "magphys": "MAGPHYS"}


def plot_model_dependence(statistics_by_model: Mapping[str, pd.DataFrame], colours: Colours) -> Figure:
    """Draw a panel for each model, with a curve for each method and each published result."""
    figure, panels = create_panels(len(statistics_by_model))
    for axes, (model, statistics) in zip(panels, statistics_by_model.items(), strict=True):
        for _, row in statistics.iterrows():
            method = row["method"]
            line_format, label = ("o-", method) if row["origin"] == RUN_ORIGIN else (":", f"{method}, Pearson et al.")
            axes.plot(GAMMA_THRESHOLDS, 100 * row[FRACTION_COLUMNS], line_format, color=colours[method], label=label)
        axes.set(title=_MODEL_TITLES.get(model, model), xlabel="threshold of |γ|", xticks=GAMMA_THRESHOLDS)
        axes.set(ylabel="sources below it (%)", ylim=(0, 102))
    add_legend(figure)
    return figure
