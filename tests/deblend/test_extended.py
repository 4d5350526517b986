"""Resolved galaxies: their response, their reach across tiles, and the fit of their sizes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import fftconvolve
from synthetic_data import deblend_sources, fit_tiles, simulate_map

from deconfuse.config.schema import DeblendSettings
from deconfuse.core.constants import MAX_HEALPIX_ORDER
from deconfuse.core.flags import Flag
from deconfuse.core.footprint import Footprint
from deconfuse.core.positions import Positions
from deconfuse.core.tables import to_records
from deconfuse.deblend.cutout import Cutout
from deconfuse.deblend.deblender import Deblender
from deconfuse.deblend.discs import build_shape
from deconfuse.deblend.extended import MAX_RADIUS, select_model_radii
from deconfuse.deblend.samplers.gibbs import GibbsSampler
from deconfuse.deblend.source_index import SourceIndex
from deconfuse.deblend.summaries import widen_draws
from deconfuse.deblend.tiles import Tile
from deconfuse.priors.learned import LearnedPrior

FWHM, PIXEL_SIZE, OVERSAMPLING = 18.15, 6.0, 12


def render_disc(side, x, y, radius, axis_ratio=1.0, angle=0.0):
    """Return the image of a disc of 1 mJy at the pixel (x, y), by a convolution on a fine grid."""
    fine_y, fine_x = np.indices((side * OVERSAMPLING, side * OVERSAMPLING)) / OVERSAMPLING
    offset = PIXEL_SIZE * (fine_x - x + 1j * (fine_y - y)) * np.exp(-1j * angle)
    disc = np.exp(-1.678347 * np.sqrt(offset.real**2 * axis_ratio + offset.imag**2 / axis_ratio) / radius)
    kernel_y, kernel_x = np.mgrid[-80:81, -80:81] * PIXEL_SIZE / OVERSAMPLING
    beam = np.exp2(-4 * (kernel_x**2 + kernel_y**2) / FWHM**2)
    return fftconvolve(disc / disc.sum(), beam, "same")[::OVERSAMPLING, ::OVERSAMPLING]


def simulate_disc_with_neighbours(radius, axis_ratio=1.0):
    """Return a map and the sources: a disc of 300 mJy, and points of 10 and 1 mJy on it."""
    sky, sources = simulate_map([25, 29, 23], [25, 26, 23], [0, 10, 1], side=50)
    return replace(sky, image=sky.image + 300 * render_disc(50, 25, 25, radius, axis_ratio, 0.5)), sources


def fit_with_learned_prior(sky, sources, **options):
    """Return the listed and the unlisted sources' results under an untrained prior."""
    prior = LearnedPrior.from_sources(sources, [sky.band], [250.0], [1.0])
    results = fit_tiles(sky, sources, prior, order=5, sampler=GibbsSampler(100), retries=0, **options)
    table = pd.concat([result.sources for result in results])
    return table[table.index >= 0].sort_index(), table[table.index < 0]


@pytest.mark.parametrize(("radius", "axis_ratio"), [(2.0, 1.0), (8.0, 0.6), (20.0, 0.35)])
def test_compute_disc_pointing_matches_direct_convolution(radius, axis_ratio):
    sky, sources = simulate_map([30.4, 10], [29.7, 12], [0, 0])
    positions, angle = Positions.from_table(sources), 0.6
    cutout = Cutout.from_map(sky, Tile(5, int(positions.to_healpix(5)[0])), 600, Footprint.from_full_sky())
    shape = build_shape(radius / PIXEL_SIZE, -np.log(axis_ratio) * np.array([np.cos(2 * angle), np.sin(2 * angle)]))
    disc, point = cutout.compute_disc_pointing(positions, np.array([shape, 0 * shape])).matrix.toarray()
    expected = render_disc(60, 30.4, 29.7, radius, axis_ratio, angle)[cutout.y, cutout.x]
    assert disc == pytest.approx(expected, abs=0.004 * expected.max())
    assert np.array_equal(point, cutout.compute_pointing(positions).matrix.toarray()[1])


def test_fit_measures_total_flux_from_catalogue_radius_across_tiles():
    sky, sources = simulate_disc_with_neighbours(20)
    assert len(np.unique(Positions.from_table(sources).to_healpix(14))) == 3
    result = deblend_sources(sky, sources.assign(radius=[20, 0.5, np.nan]), order=14)
    assert result["flux"].to_numpy() == pytest.approx([300, 10, 1], rel=0.03, abs=1.5)
    assert result["radius"].to_list() == [20, 0, 0]
    size_flags = result["flags"] & (Flag.RESOLVED | Flag.NEAR_RESOLVED | Flag.UNDERSIZED | Flag.EDGE)
    assert size_flags.to_list() == [Flag.RESOLVED, Flag.NEAR_RESOLVED, Flag.NEAR_RESOLVED]


def test_fit_flags_disc_as_undersized_without_model_sizes():
    sky, sources = simulate_disc_with_neighbours(20)
    disc = deblend_sources(sky, sources.assign(radius=[20, 0, 0]), model_sizes=False).iloc[0]
    assert disc["flux"] < 100
    assert int(disc["flags"]) & (Flag.RESOLVED | Flag.UNDERSIZED) == Flag.UNDERSIZED


def test_select_near_includes_disc_beyond_the_source_margin():
    sky, sources = simulate_map([10, 40, 40], [10, 10, 12], [0, 0, 0])
    positions = Positions.from_table(sources)
    sources = sources.assign(cell=positions.to_healpix(MAX_HEALPIX_ORDER), radius=[0, 30, 0])
    tile, index = Tile(13, int(positions.to_healpix(13)[0])), SourceIndex(to_records(sources.sort_values("cell")))
    deblender = Deblender([sky], Footprint.from_full_sky(), "flat", GibbsSampler(), DeblendSettings(margin=3))
    model = deblender.build_tile_model(tile, [sky], index.select_near(tile, deblender.source_margin))
    assert sorted(model.sources.index) == [0, 1]


def test_select_model_radii_keeps_huge_radius_only_if_the_map_shows_it():
    sky, sources = simulate_map([30, 90, 95, 90, 80], [30, 90, 20, 50, 80], [0] * 5, side=110)
    sky = replace(sky, image=sky.image + 2000 * render_disc(110, 30, 30, 70))
    radii = select_model_radii(sources.assign(radius=[70, 9999, -99, np.inf, 4]), [sky])
    assert radii.tolist() == [MAX_RADIUS, 0, 0, 0, 4]


def test_select_model_radii_limits_large_discs_to_the_brightest():
    x, y = np.random.default_rng(0).uniform(0, 59, (2, 300))
    sky, sources = simulate_map(x, y, np.append(np.zeros(299), 50))
    radii = select_model_radii(sources.assign(radius=15.0), [sky])
    assert (np.count_nonzero(radii), radii[-1]) == (100, 15)


@pytest.mark.parametrize("catalogue_radius", [np.nan, 4.0])
def test_learned_prior_fits_missing_or_wrong_radius(catalogue_radius):
    sky, sources = simulate_disc_with_neighbours(12, axis_ratio=0.4)
    listed, unlisted = fit_with_learned_prior(sky, sources.assign(radius=[catalogue_radius, 0, 0]))
    assert listed["radius"].to_numpy() == pytest.approx([12, 0, 0], rel=0.07)
    assert listed["flux"].to_numpy() == pytest.approx([300, 10, 1], rel=0.05, abs=2)
    assert not (unlisted["flux"] > 3).any()


@pytest.mark.parametrize("listed_count", [1, 4])
def test_learned_prior_fits_no_disc_to_a_blend(listed_count):
    x, y = [25, 26.6, 23.5, 25.4], [25, 25.5, 24.2, 23.2]
    sky, sources = simulate_map(x, y, [60, 30, 12, 8] if listed_count == 4 else [60, 30, 0, 0], side=50)
    listed, _ = fit_with_learned_prior(sky, sources[:listed_count])
    assert not listed["radius"].any()


def test_widen_draws_adds_fractional_error_in_quadrature():
    flux = np.random.default_rng(0).lognormal(3, 0.03, (2, 4, 2000))
    widened = widen_draws(flux, np.array([0, 0.04]))
    assert np.array_equal(widened[0], flux[0])
    assert (np.log(widened[1]).mean(), np.log(widened[1]).std()) == pytest.approx((3, 0.05), abs=0.002)
