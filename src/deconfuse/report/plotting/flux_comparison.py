"""The panels that compare two quantities for each prior and band."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from deconfuse.core.bands import get_display_name
from deconfuse.report.analyses.flux_comparison import FluxComparison
from deconfuse.report.plotting.elements import draw_density, thin_points
from deconfuse.report.plotting.layout import MAX_COLUMN_COUNT, create_grid
from deconfuse.report.plotting.style import ALMA_COLOUR


def create_comparison_panels(comparisons: Sequence[FluxComparison]) -> tuple[Figure, list[Axes]]:
    """Return a panel for each comparison, which are ordered by prior. Each prior has a row, if its bands fit in one."""
    prior_count = len({comparison.prior for comparison in comparisons})
    band_count = len(comparisons) // prior_count
    if band_count <= MAX_COLUMN_COUNT:
        figure, grid = create_grid(prior_count, band_count)
        return figure, list(grid.flat)
    figure, grid = create_grid(band_count, prior_count)
    return figure, list(grid.T.flat)


def draw_comparison(
    axes: Axes, comparison: FluxComparison, colour: str, x_limits: Sequence[float], y_limits: Sequence[float]
) -> None:
    """Draw the density of the draws, the ALMA sources and the running median."""
    draw_density(axes, comparison.x_draws, comparison.y_draws, x_limits, y_limits)
    rows = thin_points(comparison.alma_rows)
    if rows.size:
        x, y = comparison.x_medians[rows], comparison.y_medians[rows]
        axes.plot(x, y, ".", color=ALMA_COLOUR, markersize=3, label="ALMA sources")
    curve = comparison.curve
    axes.plot(curve["at"], curve["p50"], color=colour, label=f"running median, {comparison.prior}")
    axes.set_title(f"{comparison.prior}, {get_display_name(comparison.band)}")
