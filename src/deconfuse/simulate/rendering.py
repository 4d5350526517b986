"""Noiseless images of the sources."""

from collections.abc import Iterator

import numba
import numpy as np
import pandas as pd

from deconfuse.simulate.beams import compute_response, get_support_radius
from deconfuse.simulate.discs import sample_disc
from deconfuse.simulate.geometry import convert_to_pixels
from deconfuse.simulate.scenario import Scenario
from deconfuse.simulate.survey import get_map_spec

_PROFILE_LENGTH = 20_000


def render_sources(scenario: Scenario, band: str, truth: pd.DataFrame) -> np.ndarray:
    """Return the image of the sources in mJy/beam, on the instrument's pixels."""
    size, pixel_size = scenario.get_map_size(band), get_map_spec(band).pixel_size
    radius = get_support_radius(scenario, band)
    profile = compute_response(scenario, band, (np.arange(_PROFILE_LENGTH) + 0.5) / _PROFILE_LENGTH * radius**2)
    image = np.zeros((size, size), np.float32)
    for x, y, flux in _iter_point_sources(scenario, band, truth):
        column, row = convert_to_pixels(scenario, x, y, pixel_size, size)
        _add_point_sources(image, column, row, flux, profile, radius / pixel_size)
    return image


def _iter_point_sources(
    scenario: Scenario, band: str, truth: pd.DataFrame
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield `x`, `y` and flux: of the points that represent each disc, and then of all unresolved sources."""
    x, y, flux = truth["x"].to_numpy(), truth["y"].to_numpy(), truth[band].to_numpy(np.float32, copy=True)
    if scenario.resolved:
        shapes = truth[["radius", "axis_ratio", "position_angle"]].to_numpy()
        for index in np.flatnonzero(truth["radius"]):
            dx, dy = sample_disc(*shapes[index])
            yield x[index] + dx, y[index] + dy, np.full(len(dx), flux[index] / len(dx), np.float32)
            flux[index] = 0
    yield x, y, flux


@numba.njit(cache=True)
def _add_point_sources(
    image: np.ndarray, x: np.ndarray, y: np.ndarray, flux: np.ndarray, profile: np.ndarray, radius: float
) -> None:
    """Add flux × beam(r²) to the square `image` for each source, where r is the distance from (x, y) to a pixel.

    `x`, `y` and `flux` are [source], and lengths are in pixels. `profile` tabulates the beam at equal steps of r²
    from 0 to `radius`².
    """
    steps_per_squared_pixel = len(profile) / radius**2
    size = len(image)
    for source in range(len(flux)):
        for row in range(max(0, int(y[source] - radius) + 1), min(size, int(y[source] + radius) + 1)):
            for column in range(max(0, int(x[source] - radius) + 1), min(size, int(x[source] + radius) + 1)):
                squared_distance = (column - x[source]) ** 2 + (row - y[source]) ** 2
                step = int(squared_distance * steps_per_squared_pixel)
                if step < len(profile):
                    image[row, column] += flux[source] * profile[step]
