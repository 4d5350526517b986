"""Which catalogue radii are modelled, and how far they widen a tile. Radii are half-light radii in arcseconds."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd
from astropy.cosmology import WMAP7

from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap
from deconfuse.deblend.discs import SUPPORT_RADII
from deconfuse.deblend.tiles import Tile
from deconfuse.priors.learned.predictors import get_column

MAX_RADIUS = 60.0
MIN_RADIUS_PER_FWHM = 0.06  # a point source fitted to a smaller disc loses under 1 % of its flux
_TYPICAL_RADIUS = 3.0  # kpc, of the dust in a star-forming disc
# Two limits keep wrong radii cheap: large discs are limited in number, and the largest must be visible in a map.
_LARGE_RADIUS_PER_FWHM, _MAX_LARGE_DISC_COUNT = 0.5, 100
_MAX_UNCONFIRMED_RADIUS, _MIN_CONFIRMED_SNR = 30.0, 3.0
# A tile that lies within _OVERLAP_RADII of a disc's centre fits the pixels within _FITTED_RADII of that centre.
_OVERLAP_RADII, _FITTED_RADII = 1.5, 2.5
MAX_DISC_REACH = (_OVERLAP_RADII + _FITTED_RADII + SUPPORT_RADII) * MAX_RADIUS  # from a tile whose fit it affects


def select_model_radii(sources: pd.DataFrame, maps: Sequence[SkyMap]) -> np.ndarray:
    """Return the radius with which each source is modelled: its `radius` up to MAX_RADIUS, or 0 for a point."""
    radius = clip_radii(get_column(sources, "radius"))
    large = np.flatnonzero(radius > _LARGE_RADIUS_PER_FWHM * min(sky.beam.fwhm for sky in maps))
    if len(large) > _MAX_LARGE_DISC_COUNT or (radius > _MAX_UNCONFIRMED_RADIUS).any():
        positions = Positions.from_table(sources.iloc[large])
        snr = np.max([_measure_aperture_snr(sky, positions, radius[large]) for sky in maps], axis=0, initial=0)
        snr[(radius[large] > _MAX_UNCONFIRMED_RADIUS) & (snr < _MIN_CONFIRMED_SNR)] = -np.inf
        radius[large[np.isinf(snr)]] = 0
        radius[large[np.argsort(-snr, kind="stable")[_MAX_LARGE_DISC_COUNT:]]] = 0
    return radius


def clip_radii(radius: np.ndarray) -> np.ndarray:
    """Return `radius` limited to MAX_RADIUS, with 0 for missing and negative values."""
    return np.nan_to_num(radius).clip(0, MAX_RADIUS)


def compute_disc_margin(tile: Tile, positions: Positions, radius: np.ndarray) -> float:
    """Return the margin of pixels, in arcseconds, that `tile` needs to constrain the discs that overlap it."""
    discs = np.flatnonzero(radius)
    distance = tile.compute_distance(positions.take(discs), _OVERLAP_RADII * radius.max(initial=0))
    is_overlapping = distance < _OVERLAP_RADII * radius[discs]
    return float(np.max(distance + _FITTED_RADII * radius[discs], where=is_overlapping, initial=0))


def compute_expected_radii(sources: pd.DataFrame) -> np.ndarray:
    """Return each source's `radius`, or else that of a typical disc at its redshift, or else 0."""
    radius = get_column(sources, "radius")
    typical_radius = np.interp(get_column(sources, "redshift"), *_tabulate_typical_radius(), left=0)
    return np.where(radius > 0, radius, np.nan_to_num(typical_radius))


def _measure_aperture_snr(sky: SkyMap, positions: Positions, radii: np.ndarray) -> np.ndarray:
    """Return the significance of the light within each radius, above the median of a square 6 radii wide."""
    snr, centres = np.zeros(len(radii)), sky.to_pixels(positions)
    for index in np.flatnonzero(sky.contains(positions)):
        radius = max(radii[index], sky.beam.fwhm / 2) / sky.pixel_size
        (left, bottom), (right, top) = (centres[index] + [[-3 * radius], [3 * radius + 1]]).clip(0).astype(int)
        window = sky.image[bottom:top, left:right]
        y, x = np.nonzero(np.isfinite(window))
        is_inside = np.hypot(x + left - centres[index, 0], y + bottom - centres[index, 1]) < radius
        if is_inside.any():
            values, beam_count = window[y, x], is_inside.sum() * (sky.pixel_size / sky.beam.fwhm) ** 2 / 2
            scatter = max(sky.levels.scatter, sky.levels.noise)
            snr[index] = (values[is_inside].mean() - np.median(values)) * np.sqrt(beam_count) / scatter
    return snr


@cache
def _tabulate_typical_radius() -> tuple[np.ndarray, np.ndarray]:
    redshift = np.geomspace(1e-3, 1, 50)
    return redshift, _TYPICAL_RADIUS * WMAP7.arcsec_per_kpc_proper(redshift).value
