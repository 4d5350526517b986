"""Maps of the sources, with cirrus, noise and a hole."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from deconfuse.simulate.artifacts import corrupt_pixels
from deconfuse.simulate.cirrus import simulate_cirrus
from deconfuse.simulate.geometry import compute_hole_distance, compute_pixel_centres
from deconfuse.simulate.processing import apply_filter, build_matched_filter, resample_image
from deconfuse.simulate.rendering import render_sources
from deconfuse.simulate.scenario import Scenario
from deconfuse.simulate.seeding import create_rng
from deconfuse.simulate.survey import get_map_spec

_ROWS_PER_CHUNK = 256  # bounds the size of temporary arrays


class MockMap(NamedTuple):
    """A map and its stated 1σ noise, [row, column] in mJy/beam regardless of the unit of its file."""

    image: np.ndarray
    error: np.ndarray


def simulate_map(scenario: Scenario, band: str, truth: pd.DataFrame) -> MockMap:
    """Return the band's mean-subtracted map of the sources in `truth`."""
    image, error = _observe_sky(scenario, band, truth)
    if scenario.matched_filter:
        image, error = apply_filter(image, error, build_matched_filter(scenario, band))
    if scenario.resampling > 1:
        image, error = resample_image(image, scenario.resampling), resample_image(error, scenario.resampling)

    centres = compute_pixel_centres(scenario.get_pixel_size(band), len(image))
    for rows in _iter_row_chunks(image):
        in_hole = compute_hole_distance(scenario, centres, centres[rows, None]) < 0
        image[rows][in_hole] = error[rows][in_hole] = np.nan
    image -= image.mean(where=np.isfinite(image), dtype=float)
    if scenario.artifacts:
        corrupt_pixels(image, error, create_rng(scenario, f"{band} artifacts"))
    error *= scenario.error_scale
    return MockMap(image, error)


def _observe_sky(scenario: Scenario, band: str, truth: pd.DataFrame) -> MockMap:
    """Return the sources and the cirrus with independent noise, on the instrument's pixels."""
    map_spec, rng = get_map_spec(band), create_rng(scenario, band)
    image = render_sources(scenario, band, truth)
    error = np.empty_like(image)
    cirrus = simulate_cirrus(scenario, band) if scenario.cirrus else None
    centres = compute_pixel_centres(map_spec.pixel_size, len(image))
    noise_profile = _draw_noise_profile(centres, rng)
    for rows in _iter_row_chunks(image):
        error[rows] = scenario.noise * map_spec.noise * noise_profile[rows, None] * noise_profile
        image[rows] += error[rows] * rng.standard_normal(error[rows].shape, np.float32)
        if cirrus:
            image[rows] += cirrus(centres[rows], centres)
    return MockMap(image, error)


def _draw_noise_profile(centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the relative noise along one axis: scans overlap in stripes, and coverage falls towards the edges."""
    stripes = 0.95 + 0.06 * np.sin(centres / 25 + rng.uniform(0, 2 * np.pi))
    edge_factor = 1 + 0.25 * (centres / centres[-1]) ** 4
    return stripes * edge_factor


def _iter_row_chunks(image: np.ndarray) -> Iterator[slice]:
    for start in range(0, len(image), _ROWS_PER_CHUNK):
        yield slice(start, start + _ROWS_PER_CHUNK)
