"""The figure of the error maps."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from deconfuse.core.bands import get_display_name
from deconfuse.report.analyses.noise_maps import NoiseImage
from deconfuse.report.plotting.elements import thin_points
from deconfuse.report.plotting.layout import add_colorbar, add_legend, create_panels
from deconfuse.report.plotting.style import MISSING_PIXEL_COLOUR, Colours


def plot_noise_maps(images: Mapping[str, NoiseImage], colours: Colours) -> Figure:
    """Draw a panel for each band."""
    figure, panels = create_panels(len(images), 3.0)
    for axes, (band, image) in zip(panels, images.items(), strict=True):
        _draw_noise_image(axes, image)
        axes.set(title=get_display_name(band), xlabel="x offset (arcmin)", ylabel="y offset (arcmin)")
    add_legend(figure)
    return figure


def _draw_noise_image(axes: Axes, image: NoiseImage) -> None:
    half_pixel = image.pixel_spacing * np.array([-0.5, 0.5])
    x_limits, y_limits = image.x_offsets[[0, -1]] + half_pixel, image.y_offsets[[0, -1]] + half_pixel
    lowest, highest = np.nanpercentile(np.append(image.noise, image.median_noise), [0, 95])
    artist = axes.imshow(image.noise, "viridis", vmin=0.98 * lowest, vmax=1.02 * highest, extent=(*x_limits, *y_limits))
    add_colorbar(axes, artist, "mJy/beam")
    if image.in_footprint.any():
        # The padding closes the contour where the footprint extends beyond the map.
        x, y = (np.pad(offsets, 1, "reflect", reflect_type="odd") for offsets in (image.x_offsets, image.y_offsets))
        axes.contour(x, y, np.pad(image.in_footprint, 1), [0.5], colors="red", linewidths=1)
        axes.plot([], [], color="red", label="footprint")
    if len(image.alma_offsets):
        x, y = thin_points(image.alma_offsets).T
        axes.plot(x, y, "o", color="white", markeredgecolor="black", markeredgewidth=0.5, label="ALMA source")
    axes.set(xlim=1.04 * x_limits, ylim=1.04 * y_limits, facecolor=MISSING_PIXEL_COLOUR)
