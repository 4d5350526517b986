"""Tiles, footprints, bounds and flags, on maps that contain only listed sources."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic_data import build_wcs, deblend_sources, fit_tiles, simulate_map

from deconfuse.config.schema import RegionSettings
from deconfuse.core.constants import MAX_HEALPIX_ORDER
from deconfuse.core.flags import Flag
from deconfuse.core.footprint import Footprint, get_cell_centres
from deconfuse.core.positions import Positions
from deconfuse.core.tables import to_records
from deconfuse.deblend.samplers.gibbs import GibbsSampler
from deconfuse.deblend.source_index import SourceIndex, filter_tiles_by_region
from deconfuse.deblend.tiles import Tile
from deconfuse.errors import InputError
from deconfuse.io.inputs.moc import read_moc
from deconfuse.io.outputs.moc import write_moc


@given(st.floats(0, 1), st.floats(0, 1), st.sampled_from([0, 33, 90]))
def test_fit_is_invariant_to_subpixel_position_and_map_rotation(dx, dy, degrees):
    sky, source = simulate_map(15 + dx, 15 + dy, 50.0, 30, noise=0.05, wcs=build_wcs(30, degrees=degrees))
    assert deblend_sources(sky, source)["flux"].item() == pytest.approx(50, abs=0.15)


@pytest.mark.parametrize("centre", [(0.0, 0.0), (45.0, 41.81), (10.0, 89.99)], ids=["wrap", "corner", "pole"])
def test_fit_reports_each_source_once_anywhere_on_the_sphere(centre):
    x, y = 8 + 7 * np.indices((5, 5)).reshape(2, -1)
    sky, sources = simulate_map(x, y, np.full(25, 30.0), 45, noise=0.2, wcs=build_wcs(45, centre=centre))
    result = deblend_sources(sky, sources)
    assert result.index.to_list() == list(range(25))
    assert result["flux"].to_numpy() == pytest.approx(30, abs=0.5)


def test_fit_handles_galactic_coordinates():
    wcs = build_wcs(30, centre=(120.0, 50.0))
    wcs.wcs.ctype = ["GLON-TAN", "GLAT-TAN"]
    sky, source = simulate_map(12.3, 17.6, 50.0, 30, noise=0.05, wcs=wcs)
    assert deblend_sources(sky, source)["flux"].item() == pytest.approx(50, abs=0.15)


def test_tiled_fit_equals_untiled_fit_near_very_bright_sources():
    rng = np.random.default_rng(0)
    flux = np.append(rng.uniform(5, 20, 110), np.full(10, 2000.0))
    sky, sources = simulate_map(*rng.uniform(2, 58, (2, 120)), flux)
    tiled, untiled = (deblend_sources(sky, sources, order=order, sampler=GibbsSampler(2000)) for order in (11, 5))
    assert len(np.unique(Positions.from_table(sources).to_healpix(11))) > 10
    difference = (tiled["flux"] - untiled["flux"]) / ((untiled["upper"] - untiled["lower"]) / 2)
    assert difference.std() < 0.3
    assert difference.abs().max() < 1.2


def test_footprint_removes_the_bias_at_the_catalogue_boundary():
    errors = {"footprint": [], "whole map": []}
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x, y, flux = *rng.uniform(-5, 65, (2, 1500)), rng.lognormal(0.5, 0.8, 1500)
        sky, sources = simulate_map(x, y, flux, background=-15, seed=seed)
        predicted = flux * (1 + 0.4 * rng.normal(size=1500))
        sources = sources.assign(spire_250_mean=predicted, spire_250_sigma=0.4 * flux)[x < 30]
        near_edge = sources.index[x[x < 30] > 22]
        footprints = {"footprint": Footprint.from_positions(Positions.from_table(sources)), "whole map": None}
        for name, footprint in footprints.items():
            result = deblend_sources(
                sky, sources, "gaussian", footprint=footprint, sampler=GibbsSampler(200), retries=0
            )
            rows = result.index.intersection(near_edge)
            errors[name].append(result["flux"][rows].sum() / flux[rows].sum() - 1)
    assert abs(np.mean(errors["footprint"])) < 0.03
    assert np.mean(errors["whole map"]) < -0.08


def test_footprint_follows_the_outline_and_holes():
    rng, wcs = np.random.default_rng(0), build_wcs(100)

    def to_positions(points):
        return Positions(*wcs.pixel_to_world_values(*points.T))

    def compute_edge_distance(points):
        return np.minimum(np.minimum(points, 100 - points).min(axis=1), np.linalg.norm(points - 50, axis=1) - 12)

    sources, points = rng.uniform(0, 100, (8000, 2)), rng.uniform(-30, 130, (20_000, 2))
    antipode = Positions(np.array([330.0]), np.array([-2.0]))
    catalogue = to_positions(sources[compute_edge_distance(sources) > 0])
    footprint = Footprint.from_positions(
        Positions(np.append(catalogue.ra, antipode.ra), np.append(catalogue.dec, antipode.dec))
    )
    is_covered = footprint.contains(to_positions(points))
    assert is_covered[compute_edge_distance(points) > 2].mean() > 0.998
    assert not is_covered[compute_edge_distance(points) < -1.5].any()


def test_footprint_round_trips_through_a_moc(tmp_path):
    footprint = Footprint.from_cells(np.array([5, 6, 7, 8, 100, 4**9]), 10)
    write_moc(tmp_path / "moc.fits", footprint.ranges, {})
    assert read_moc(tmp_path / "moc.fits").tolist() == footprint.ranges.tolist()
    positions = get_cell_centres(np.array([4, 5, 8, 9, 100]), 10)
    assert footprint.contains(positions).tolist() == [False, True, True, False, True]
    assert footprint.intersects(np.array([0, 1, 2, 3]), 9).tolist() == [False, True, True, False]


@given(st.integers(0, 12 * 4**11 - 1), st.floats(5, 400))
def test_select_near_includes_all_sources_within_the_margin(index, margin):
    tile, rng = Tile(11, index), np.random.default_rng(index)
    positions = Positions.from_vectors(get_cell_centres(np.array([index]), 11).vectors + rng.normal(0, 300, (1000, 3)))
    frame = pd.DataFrame({"cell": positions.to_healpix(MAX_HEALPIX_ORDER), "ra": positions.ra, "dec": positions.dec})
    candidates = SourceIndex(to_records(frame.sort_values("cell"))).select_near(tile, margin)
    assert set(np.flatnonzero(tile.is_within(positions, margin))) <= set(candidates.index)


def test_filter_tiles_by_region_keeps_intersecting_tiles():
    rng, region = np.random.default_rng(0), RegionSettings(ra=150, dec=2, radius=3)
    points = Positions(150 + rng.uniform(-0.2, 0.2, 200_000), 2 + rng.uniform(-0.2, 0.2, 200_000))
    separation = np.linalg.norm(points.vectors - Positions(np.array([150.0]), np.array([2.0])).vectors, axis=1)
    selected = set(filter_tiles_by_region(np.unique(points.to_healpix(11)), 11, region))
    assert set(points.to_healpix(11)[separation < 177]) <= selected <= set(points.to_healpix(11)[separation < 190])


def test_fit_excludes_invalid_pixels_and_unobserved_sources():
    sky, sources = simulate_map([10, 20, 40], [10, 30, 40], [30.0, 30, 30], noise=0.1)
    sky.image[5:16, 5:16] = sky.image[:, 41:] = np.nan
    original_image, result = sky.image.copy(), deblend_sources(sky, sources)
    assert result.index.to_list() == [1, 2]
    assert result["flux"].to_numpy() == pytest.approx(30, abs=0.3)
    assert (result["flags"] & Flag.EDGE != 0).to_list() == [False, True]
    np.testing.assert_array_equal(sky.image, original_image)


@pytest.mark.parametrize("bound", ["generous", "brightest_pixel", "xidplus"])
def test_fit_handles_a_region_of_negative_pixels(bound):
    sky, sources = simulate_map([10, 20], [10, 20], [0.0, 0], 30, background=-40)
    result = deblend_sources(sky, sources, flux_prior={"upper_bound": bound})
    assert result["flux"].between(0, 1.5).all()
    assert result["background"].to_numpy() == pytest.approx(-40, abs=0.5)


def test_only_the_brightest_pixel_bound_truncates_a_bright_source():
    sky, source = simulate_map(15.5, 15.5, 300.0, 30, background=-10)
    unbounded, truncated = (
        deblend_sources(sky, source, flux_prior={"upper_bound": value}) for value in ("generous", "brightest_pixel")
    )
    assert unbounded["flux"].item() == pytest.approx(300, abs=2)
    assert truncated["flux"].item() < 260
    assert [bool(result["flags"].item() & Flag.AT_BOUND) for result in (unbounded, truncated)] == [False, True]


def test_fit_flags_prior_dominated_resolved_and_fallback_sources():
    sky, sources = simulate_map([10, 30, 31, 50], [10, 30, 31, 50], [0.1, 80, 5, 20])
    sources = sources.assign(spire_250_mean=[0.1, 80, 5, 7], spire_250_sigma=[0.05, 40, 5, 1000], radius=[0, 6, 0, 0])
    result = deblend_sources(sky, sources.assign(fallback=[False, False, False, True]), "gaussian", model_sizes=False)
    assert result["flags"].to_list() == [Flag.MOSTLY_PRIOR, Flag.UNDERSIZED, Flag.NEAR_RESOLVED, Flag.FALLBACK_PRIOR]


def test_p_values_reveal_an_unlisted_source():
    sky, sources = simulate_map([20, 23, 40], [20, 20, 40], [20.0, 25, 20], 100)
    (result,) = fit_tiles(sky, sources.drop(1), order=5)
    assert result.sources["misfit"].round().to_list() == [1, 0]
    assert result.pixels.set_index(["x", "y"])["p_value"][23, 20] < 1e-6


def test_fit_flags_low_tail_ess_without_retry(monkeypatch):
    sky, sources = simulate_map([10, 20], [10, 20], [50.0, 50.0], 30)
    expected = deblend_sources(sky, sources, order=5)
    monkeypatch.setattr("deconfuse.deblend.deblender.compute_tail_ess", lambda draws: np.array([99, 101]))
    result = deblend_sources(sky, sources, order=5, min_ess=100)
    assert not (expected["flags"] & Flag.NOT_CONVERGED).any()
    assert (result["flags"] & Flag.NOT_CONVERGED).to_list() == [Flag.NOT_CONVERGED, 0]
    pd.testing.assert_frame_equal(result.drop(columns="flags"), expected.drop(columns="flags"))


def test_fit_retries_unconverged_chains_and_flags_them_otherwise():
    rng = np.random.default_rng(0)
    sky, sources = simulate_map(*rng.uniform(5, 25, (2, 150)), rng.exponential(5, 150), 30)
    options = {"sampler": replace(GibbsSampler(), draws=150, warmup=5), "order": 5, "min_ess": 300}
    without_retries = deblend_sources(sky, sources, retries=0, **options)
    with_retries = deblend_sources(sky, sources, retries=4, **options)
    assert (without_retries["flags"] & Flag.NOT_CONVERGED).any()
    assert not (with_retries["flags"] & Flag.NOT_CONVERGED).any()
    assert with_retries["ess"].min() > 300


@pytest.mark.parametrize("band", ["mips_24", "spire_250"])
def test_fit_is_invariant_to_the_sky_level(band):
    rng = np.random.default_rng(0)
    arguments = *rng.uniform(3, 27, (2, 120)), np.append(np.full(110, 0.1), np.full(10, 30)), 30
    at_zero, raised = (
        deblend_sources(*simulate_map(*arguments, background=value, band=band), order=5) for value in (0, 3000)
    )
    assert (raised["flux"] / at_zero["flux"])[110:].to_numpy() == pytest.approx(1, abs=0.12)


def test_log_flat_recovers_a_bright_source_and_leaves_a_faint_one_near_its_lower_bound():
    sky, sources = simulate_map([10, 20], [10, 20], [30.0, 0], 30)
    log_flat = deblend_sources(sky, sources, "log_flat", flux_prior={"log_flat_lower": 0.001})
    flat = deblend_sources(sky, sources, "flat")
    assert log_flat["flux"][0] == pytest.approx(30, abs=1.5)
    assert 0.001 < log_flat["lower"][1] < log_flat["flux"][1] < flat["flux"][1] / 3


@pytest.mark.parametrize(("prior", "lower", "upper"), [("flat", 0.01, 0.5), ("log_flat", 30, 50)])
def test_numeric_upper_bound_is_obeyed(prior, lower, upper):
    sky, source = simulate_map(15, 15, 100.0, 30)
    (result,) = fit_tiles(sky, source, prior, flux_prior={"upper_bound": upper, "log_flat_lower": lower})
    assert 0.9 * upper < result.flux.max() <= upper


def test_unknown_prior_is_an_error():
    with pytest.raises(InputError, match="Unknown prior 'flatt'\\. Did you mean 'flat'"):
        deblend_sources(*simulate_map(15, 15, 100.0, 30), "flatt")
