"""A row of panels with a map and its result images."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from deconfuse.core.bands import get_display_name
from deconfuse.report.analyses.cutouts import Cutouts
from deconfuse.report.plotting.layout import add_colorbar
from deconfuse.report.plotting.style import MISSING_PIXEL_COLOUR

_MAX_RESIDUAL = 4  # in units of the median noise


def draw_cutouts(panels: Sequence[Axes], cutouts: Cutouts) -> None:
    """Draw one image in each panel. The map and the model have the same colour scale."""
    band_name = get_display_name(cutouts.band)
    if not cutouts.images:
        for axes in panels:
            axes.set_axis_off()
        panels[0].text(0.5, 0.5, f"outside the {band_name} map", ha="center", transform=panels[0].transAxes)
        return
    valid_pixels = cutouts.images["map"][np.isfinite(cutouts.images["map"])]
    faintest, brightest = np.percentile(valid_pixels, [0.5, 99.8]) if valid_pixels.size else (0, 1)
    max_residual = _MAX_RESIDUAL * cutouts.median_noise
    scales = {
        "map": ("magma", faintest, brightest),
        "model": ("magma", faintest, brightest),
        "residual": ("RdBu_r", -max_residual, max_residual),
        "p_value": ("RdBu", 0, 1),
    }
    left, right, bottom, top = cutouts.extent
    for axes, (kind, image) in zip(panels, cutouts.images.items(), strict=True):
        colormap, lower, upper = scales[kind]
        artist = axes.imshow(image, colormap, vmin=lower, vmax=upper, extent=(left, right, bottom, top))
        axes.set(title=f"{band_name}: {kind.replace('_', '-')}", facecolor=MISSING_PIXEL_COLOUR)
        axes.locator_params(nbins=4)
        if kind != "map":
            axes.set_yticks([])
            colorbar = add_colorbar(axes, artist, "" if kind == "p_value" else "mJy/beam")
            colorbar.ax.locator_params(nbins=4)
    panels[0].set(xlabel="x offset (arcsec)", ylabel="y offset (arcsec)")
