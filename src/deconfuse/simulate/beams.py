"""The true beams of the mock maps."""

import numpy as np

from deconfuse.core.bands import BANDS
from deconfuse.core.beam import Beam
from deconfuse.simulate.scenario import Scenario
from deconfuse.simulate.survey import get_map_spec

_WING_WIDTH = 3  # in widths of the core
_CORE_SUPPORT, _WING_SUPPORT = 2, 5  # radii in units of the FWHM
_QUADRATURE_ORDER = 4  # Gauss-Legendre nodes along each side of a pixel
# A square pixel makes the response vary as cos 4θ, by under 0.1 % of the peak. That term is zero at this angle.
_MEAN_RESPONSE_ANGLE = np.pi / 8


def get_solid_angle(scenario: Scenario, band: str) -> float:
    """Return the beam's solid angle in square arcseconds."""
    return BANDS[band].solid_angle if scenario.wings else Beam.from_fwhm(BANDS[band].fwhm).solid_angle


def get_support_radius(scenario: Scenario, band: str) -> float:
    """Return the radius in arcseconds at which the beam is truncated."""
    return BANDS[band].fwhm * (_WING_SUPPORT if scenario.wings else _CORE_SUPPORT)


def compute_response(scenario: Scenario, band: str, squared_radius: np.ndarray) -> np.ndarray:
    """Return a pixel's response to a point source of unit flux, at squared distances in arcsec² from its centre."""
    if not scenario.pixel_averaged:
        return _compute_beam(scenario, band, squared_radius)
    nodes, weights = np.polynomial.legendre.leggauss(_QUADRATURE_ORDER)
    node_offsets = nodes * get_map_spec(band).pixel_size / 2
    radius = np.sqrt(squared_radius)[..., None, None]
    dx = radius * np.cos(_MEAN_RESPONSE_ANGLE) + node_offsets
    dy = radius * np.sin(_MEAN_RESPONSE_ANGLE) + node_offsets[:, None]
    return _compute_beam(scenario, band, dx**2 + dy**2) @ weights @ weights / weights.sum() ** 2


def _compute_beam(scenario: Scenario, band: str, squared_radius: np.ndarray) -> np.ndarray:
    """Return a Gaussian core of peak 1 plus a ring with the rest of the solid angle, at radii² in arcsec²."""
    fwhm = BANDS[band].fwhm
    core = np.exp2(-4 * squared_radius / fwhm**2)
    ring = (1 - core) ** 2 * core ** (_WING_WIDTH**-2)
    # The ring expands into three powers of the core, and core^p has 1/p of the core's area.
    ring_area = sum(weight / (power + _WING_WIDTH**-2) for power, weight in enumerate([1, -2, 1]))
    excess_area = get_solid_angle(scenario, band) / Beam.from_fwhm(fwhm).solid_angle - 1
    return core + ring * excess_area / ring_area
