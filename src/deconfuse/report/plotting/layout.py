"""The panels, legends and axes of all figures."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from numpy.typing import ArrayLike

MAX_COLUMN_COUNT = 3
MAX_FIGURE_WIDTH = 10.5  # inches, as are all lengths in this module
_LEGEND_HANDLE_WIDTH, _LEGEND_CHARACTER_WIDTH = 0.6, 0.062
_FLUX_DYNAMIC_RANGE = 1e5
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def create_grid(row_count: int, column_count: int, row_height: float = 2.7) -> tuple[Figure, np.ndarray]:
    """Return a figure and its axes as [row, column]."""
    width = min(1.2 + 3.1 * column_count, MAX_FIGURE_WIDTH)
    figure = Figure((width, 0.4 + row_height * row_count), layout="constrained")
    return figure, figure.subplots(row_count, column_count, squeeze=False)


def create_panels(panel_count: int, row_height: float = 2.9) -> tuple[Figure, list[Axes]]:
    """Return a figure and `panel_count` axes, which wrap after `MAX_COLUMN_COUNT`."""
    row_count = math.ceil(panel_count / MAX_COLUMN_COUNT)
    figure, grid = create_grid(row_count, min(panel_count, MAX_COLUMN_COUNT), row_height)
    for unused_axes in grid.flat[panel_count:]:
        unused_axes.remove()
    return figure, list(grid.flat[:panel_count])


def add_legend(figure: Figure) -> None:
    """Add one legend above all panels, with each label once."""
    handles_by_label: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        handles_by_label |= dict(zip(labels, handles, strict=True))
    if not handles_by_label:
        return
    column_width = _LEGEND_HANDLE_WIDTH + _LEGEND_CHARACTER_WIDTH * max(map(len, handles_by_label))
    column_count = max(1, int(figure.get_figwidth() / column_width))
    figure.legend([*handles_by_label.values()], [*handles_by_label], loc="outside upper center", ncols=column_count)


def add_colorbar(axes: Axes, image: AxesImage, label: str) -> Colorbar:
    """Add a colour bar to the right of `axes`."""
    return axes.figure.colorbar(image, axes.inset_axes((1.03, 0, 0.05, 1)), label=label)


def compute_log_limits(values: ArrayLike, margin: float = 1.5) -> tuple[float, float]:
    """Return the range of the finite positive `values`, widened by the factor `margin` at each end."""
    array = np.asarray(values, float)
    positive = array[np.isfinite(array) & (array > 0)]
    return (positive.min() / margin, positive.max() * margin) if positive.size else (0.1, 10)


def compute_flux_limits(flux: ArrayLike) -> tuple[float, float]:
    """Return limits with a fixed dynamic range that include the brightest flux."""
    upper = compute_log_limits(flux, 2)[1]
    return upper / _FLUX_DYNAMIC_RANGE, upper


def set_log_scale(axes: Axes, x: Sequence[float] | None = None, y: Sequence[float] | None = None) -> None:
    """Make each axis that has limits logarithmic."""
    if x is not None:
        axes.set(xlim=x, xscale="log")
        _set_decimal_ticks(axes.xaxis, *x)
    if y is not None:
        axes.set(ylim=y, yscale="log")
        _set_decimal_ticks(axes.yaxis, *y)


def _set_decimal_ticks(axis: Axis, lower: float, upper: float) -> None:
    """Replace matplotlib's logarithmic tick labels, which need mathtext."""
    is_narrow = upper < 150 * lower and lower > 1e-4 and upper < 1e5

    def format_tick(value: float, _position: int) -> str:
        if is_narrow or 1e-3 <= value < 1e4:
            return f"{value:g}"
        return "10" + f"{np.log10(value):.0f}".translate(_SUPERSCRIPTS)

    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,), numticks=8))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(format_tick))
