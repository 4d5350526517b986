"""A panel with the SED of one source."""

import numpy as np
from matplotlib.axes import Axes

from deconfuse.report.analyses.spectra import SedPoints, SourceSed
from deconfuse.report.plotting.layout import compute_log_limits, set_log_scale
from deconfuse.report.plotting.style import ALMA_COLOUR, Colours

_MIN_DUST_WAVELENGTH = 20  # µm
_MAX_DYNAMIC_RANGE = 1e8


def draw_sed(axes: Axes, sed: SourceSed, colours: Colours) -> None:
    """Draw the photometry, each method's fluxes and spectrum, and the ALMA flux."""
    _draw_points(axes, sed.photometry, "black", "o", "photometry")
    visible_fluxes = [sed.photometry.flux, sed.alma.flux]
    for index, fit in enumerate(sed.methods):
        _draw_points(axes, fit.points, colours[fit.method], "s")
        # Earlier curves are wider, because methods often have the same best model.
        width = max(0.7, 2.2 - 1.2 * index**0.5)
        axes.plot(fit.wavelength, fit.flux, color=colours[fit.method], linewidth=width, label=fit.label, zorder=1)
        dust_peak = fit.flux[fit.wavelength > _MIN_DUST_WAVELENGTH].max(initial=0, keepdims=True)
        visible_fluxes += [fit.points.flux, dust_peak]
    _draw_alma(axes, sed.alma)
    lower, upper = compute_log_limits(np.concatenate(visible_fluxes), 4)
    min_wavelength = 0.1 if sed.photometry.wavelength.size else 10
    set_log_scale(axes, (min_wavelength, 4000), (max(lower, upper / _MAX_DYNAMIC_RANGE), upper))
    axes.set(xlabel="observed wavelength (µm)", ylabel="flux density (mJy)")


def _draw_points(axes: Axes, points: SedPoints, colour: str, marker: str, label: str | None = None) -> None:
    is_detected = ~points.is_limit
    if is_detected.any():
        wavelength, flux, error = points.wavelength[is_detected], points.flux[is_detected], points.error[is_detected]
        axes.errorbar(wavelength, flux, error, fmt=marker, color=colour, elinewidth=0.8, label=label)
    axes.plot(points.wavelength[points.is_limit], points.flux[points.is_limit], "v", color=colour, fillstyle="none")


def _draw_alma(axes: Axes, points: SedPoints) -> None:
    x, y = points.wavelength, points.flux
    if points.is_limit.any():
        axes.plot(x, y, "v", color=ALMA_COLOUR, markersize=7, label="ALMA upper limit", zorder=5)
    elif y.size:
        axes.errorbar(x, y, points.error, fmt="*", color=ALMA_COLOUR, markersize=9, label="ALMA", zorder=5)
