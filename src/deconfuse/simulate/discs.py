"""Resolved galaxies: inclined exponential discs."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from deconfuse.core.bands import SPIRE_BANDS
from deconfuse.simulate.scenario import Scenario

_MAX_REDSHIFT = 0.5
_MIN_RADIUS, _MAX_RADIUS = 3.0, 25.0  # arcsec
_MIN_AXIS_RATIO = 0.3
_POINTS_PER_DISC = 4096
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def draw_disc_shapes(scenario: Scenario, truth: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Return each source's `radius` in arcseconds, `axis_ratio` and `position_angle` in degrees east of north.

    The nearby listed galaxies that are brightest at 250 µm become discs, the brightest with the largest circularised
    half-light radius. All other sources have a radius of 0.
    """
    is_candidate = truth["listed"] & truth["is_galaxy"] & (truth["redshift"] < _MAX_REDSHIFT)
    disc_count = int(np.ceil(scenario.resolved * scenario.side**2))
    rows = truth.loc[is_candidate, SPIRE_BANDS[0]].nlargest(disc_count).index
    log_radius = rng.uniform(np.log(_MIN_RADIUS), np.log(_MAX_RADIUS), len(rows))
    shapes = pd.DataFrame({"radius": 0.0, "axis_ratio": 1.0, "position_angle": 0.0}, index=truth.index)
    shapes.loc[rows, "radius"] = np.exp(np.sort(log_radius)[::-1])
    shapes.loc[rows, "axis_ratio"] = rng.uniform(_MIN_AXIS_RATIO, 1, len(rows))
    shapes.loc[rows, "position_angle"] = rng.uniform(0, 180, len(rows))
    return shapes.astype(np.float32)


def sample_disc(radius: float, axis_ratio: float, position_angle: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets in `x` and `y`, in arcseconds, of points of equal flux that represent one disc."""
    unit_major, unit_minor = _sample_unit_disc()
    major, minor = unit_major * radius / np.sqrt(axis_ratio), unit_minor * radius * np.sqrt(axis_ratio)
    sine, cosine = np.sin(np.radians(position_angle)), np.cos(np.radians(position_angle))
    return minor * cosine - major * sine, major * cosine + minor * sine


@cache
def _sample_unit_disc() -> tuple[np.ndarray, np.ndarray]:
    """Return a golden-angle spiral on a face-on disc of half-light radius 1."""
    indices = np.arange(_POINTS_PER_DISC)
    # The flux within a radius of an exponential disc is the regularised incomplete gamma function of order 2.
    radius = gammaincinv(2, (indices + 0.5) / _POINTS_PER_DISC) / gammaincinv(2, 0.5)
    return radius * np.cos(_GOLDEN_ANGLE * indices), radius * np.sin(_GOLDEN_ANGLE * indices)
