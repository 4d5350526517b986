"""The field's coordinates. A source's `x` and `y` are arcseconds west and north of the centre."""

import numpy as np
from astropy.wcs import WCS

from deconfuse.simulate.scenario import Scenario

_MAX_TANGENT_SIDE = 180  # arcmin: on wider fields, a tangent plane stretches the beam by several per cent
_MAX_HOLE_RADIUS = 120  # arcsec


def build_wcs(scenario: Scenario, pixel_size: float = 1.0, size: int = 1) -> WCS:
    """Return the WCS of a centred square of `size` pixels. By default, its pixel coordinates are `x` and `y`."""
    projection = "TAN" if scenario.side <= _MAX_TANGENT_SIDE else "ZEA"
    wcs = WCS(naxis=2)
    wcs.wcs.ctype = [f"RA---{projection}", f"DEC--{projection}"]
    wcs.wcs.radesys = "ICRS"
    wcs.wcs.crval = [scenario.ra, scenario.dec]
    wcs.wcs.crpix = [(size + 1) / 2] * 2
    wcs.wcs.cdelt = [-pixel_size / 3600, pixel_size / 3600]
    return wcs


def compute_pixel_centres(pixel_size: float, size: int) -> np.ndarray:
    """Return the coordinates in arcseconds of `size` pixels along one axis of a centred grid."""
    return pixel_size * (np.arange(size) - (size - 1) / 2)


def compute_squared_radii(pixel_size: float, radius: float) -> np.ndarray:
    """Return the squared distances in arcsec² from the central pixel of a square that extends to `radius`."""
    squared_offset = compute_pixel_centres(pixel_size, 2 * round(radius / pixel_size) + 1) ** 2
    return squared_offset + squared_offset[:, None]


def convert_to_pixels(
    scenario: Scenario, x: np.ndarray, y: np.ndarray, pixel_size: float, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the zero-based column and row at which a map of `size` pixels shows a position, given its offset."""
    east, north = scenario.offset
    centre = (size - 1) / 2
    return (x - east) / pixel_size + centre, (y + north) / pixel_size + centre


def compute_hole_distance(scenario: Scenario, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the distance in arcseconds to the circular hole that every map has; negative inside it."""
    centre_x, centre_y = 15 * scenario.side, -12 * scenario.side
    radius = min(2.5 * scenario.side, _MAX_HOLE_RADIUS)
    return np.hypot(x - centre_x, y - centre_y) - radius
