"""Flags that follow from the shape of a posterior and from the sizes of galaxies."""

import numpy as np
from scipy.spatial import KDTree

from deconfuse.core.flags import Flag
from deconfuse.core.sky_map import SkyMap
from deconfuse.deblend.extended import MAX_RADIUS, compute_expected_radii
from deconfuse.deblend.samplers.interface import BandDraws
from deconfuse.deblend.tile_model import TileModel
from deconfuse.priors.learned.predictors import get_column

_MIN_RESOLVED_RADIUS = 1 / 6  # in beam widths; this half-light radius lowers the peak by a tenth
_MIN_RESOLVED_SNR = 5
_MAX_UNCLIPPED_RADIUS = 0.99 * MAX_RADIUS


def compute_shape_flags(posterior: np.ndarray, prior: np.ndarray, bound: np.ndarray | float) -> np.ndarray:
    """Return MOSTLY_PRIOR and AT_BOUND, from the posterior's three percentiles and the prior's 68 % interval."""
    lower, median, upper = posterior
    prior_lower, prior_upper = prior
    is_inside_prior = (prior_lower <= median) & (median <= prior_upper)
    is_as_wide = upper - lower > (prior_upper - prior_lower) / np.sqrt(2)
    is_at_bound = bound - upper < upper - median
    return np.where(is_inside_prior & is_as_wide, Flag.MOSTLY_PRIOR, 0) | np.where(is_at_bound, Flag.AT_BOUND, 0)


def compute_size_flags(model: TileModel, sky: SkyMap, draws: BandDraws) -> np.ndarray:
    """Return RESOLVED for discs, UNDERSIZED for models that are too small, and NEAR_RESOLVED around both."""
    model_radius = model.compute_band_radii(sky)
    has_size = (model_radius > 0) | np.isfinite(get_column(model.sources, "size_error"))
    radius = np.where(has_size, model_radius, compute_expected_radii(model.sources).clip(max=MAX_RADIUS))
    large = np.flatnonzero(radius > _MIN_RESOLVED_RADIUS * sky.beam.fwhm)
    large = large[draws.flux[large].mean(axis=(1, 2)) > _MIN_RESOLVED_SNR * sky.levels.noise]
    flags = np.zeros(len(radius), int)
    if large.size:
        tree = KDTree(model.coordinates)
        overlapped = tree.query_ball_point(tree.data[large], sky.beam.fwhm / 2 + 2 * radius[large])
        flags[np.concatenate(overlapped)] = Flag.NEAR_RESOLVED
        flags[large] = np.where(has_size[large], 0, Flag.UNDERSIZED)
    flags[model_radius > _MAX_UNCLIPPED_RADIUS] |= Flag.UNDERSIZED
    return flags | np.where(model_radius > 0, Flag.RESOLVED, 0)
