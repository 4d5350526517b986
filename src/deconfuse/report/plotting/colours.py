"""The figure of the SPIRE colours."""

from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from deconfuse.report.analyses.colours import COOL_UMIN, TRACK_REDSHIFTS, WARM_UMIN, FluxRatios, SpireColours
from deconfuse.report.plotting.elements import draw_density
from deconfuse.report.plotting.layout import add_legend, create_grid, create_panels
from deconfuse.report.plotting.style import Colours

_STEPS_PER_REDSHIFT = 10  # in TRACK_REDSHIFTS


class _TrackStyle(NamedTuple):
    colour: str
    labelled_redshifts: tuple[int, ...]
    label_offset: tuple[int, int]  # points
    label_alignment: str


_TRACK_STYLES = {
    COOL_UMIN: _TrackStyle("#C1272D", (5,), (-4, -9), "right"),
    WARM_UMIN: _TrackStyle("#0000A7", (0, 2, 5), (4, 4), "left"),
}


def plot_colours(data: SpireColours, colours: Colours) -> Figure:
    """Draw a panel for each method, with the tracks of the templates."""
    panel_count = len(data.by_method)
    figure, _ = create_grid(2, 2, 3.1) if panel_count == 4 else create_panels(panel_count, 3.1)
    for axes, (method, ratios) in zip(figure.axes, data.by_method.items(), strict=True):
        draw_density(axes, ratios.blue, ratios.red, (0.1, 10), (0.05, 8))
        for umin, track in data.tracks.items():
            _draw_track(axes, track, umin)
        axes.set(title=method, xlabel="S(250) / S(350)", ylabel="S(500) / S(350)")
    add_legend(figure)
    return figure


def _draw_track(axes: Axes, track: FluxRatios, umin: int) -> None:
    style = _TRACK_STYLES[umin]
    label = f"Umin = {umin}"
    axes.plot(*track, ".-", markevery=_STEPS_PER_REDSHIFT, markersize=6, color=style.colour, linewidth=0.9, label=label)
    for redshift in style.labelled_redshifts:
        index = redshift * _STEPS_PER_REDSHIFT
        axes.annotate(
            f"z = {TRACK_REDSHIFTS[index]:.0f}",
            (track.blue[index], track.red[index]),
            style.label_offset,
            textcoords="offset points",
            color=style.colour,
            size=7.5,
            horizontalalignment=style.label_alignment,
        )
