"""Training of the learned prior on maps of known sources."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from synthetic_data import simulate_map, simulate_predictions

from deconfuse.core.footprint import Footprint
from deconfuse.core.positions import Positions
from deconfuse.deblend.calibration.spikes import mask_spikes
from deconfuse.deblend.deblender import Deblender
from deconfuse.deblend.samplers.gibbs import GibbsSampler
from deconfuse.deblend.tiles import Tile
from deconfuse.deblend.training import train_prior
from deconfuse.priors.learned import LearnedPrior, classify_sources

FWHMS, NOISE = {"spire_250": 18.15, "spire_500": 36.3}, 1.5


def simulate_maps(x, y, fluxes, side):
    """Return a map for each band of `fluxes`, and the sources' positions."""
    maps = []
    for seed, (band, flux) in enumerate(fluxes.items()):
        sky, positions = simulate_map(x, y, flux, side, NOISE, -20, seed, fwhm=FWHMS[band], band=band)
        maps.append(sky)
    return maps, positions[["ra", "dec"]]


def train_deblender(maps, sources):
    """Return a deblender with the trained prior, and the tile that contains all sources."""
    bands = [sky.band for sky in maps]
    prior = LearnedPrior.from_sources(sources, bands, [float(band[-3:]) for band in bands], [NOISE] * len(bands))
    deblender = Deblender(maps, Footprint.from_full_sky(), prior, GibbsSampler(200))
    tile = Tile(5, int(Positions.from_table(sources).to_healpix(5)[0]))
    return replace(deblender, prior=train_prior(deblender, [(tile, sources)])), tile


def compute_prior_centre(prior, sources):
    sources = sources.assign(kind=classify_sources(sources, prior.bands))
    return np.exp(np.log(prior.build_distribution(sources).compute_interval(np.arange(len(sources)))).mean(axis=0))


def test_train_prior_recovers_an_offset_and_the_fit_detects_an_unlisted_source():
    rng, count = np.random.default_rng(1), 900
    sources, (x, y) = simulate_predictions(rng, count), rng.uniform(0, 79, (2, count))
    excess = 3 * rng.lognormal(0, 0.3, count)
    fluxes = {band: np.append(excess * sources[f"{band}_pred"], 60) for band in FWHMS}
    maps, positions = simulate_maps(np.append(x, 40), np.append(y, 40), fluxes, 80)
    sources = sources.join(positions)[np.hypot(x - 40, y - 40) > 1.5]
    deblender, tile = train_deblender(maps, sources)

    assert deblender.prior.converged
    bright = sources[sources["spire_250_pred"] > 1]
    ratio = compute_prior_centre(deblender.prior, bright) / bright[[f"{band}_pred" for band in FWHMS]]
    assert np.median(ratio) == pytest.approx(3, rel=0.15)
    result = deblender.fit(tile, sources)[0].sources
    unlisted, listed = result[result.index < 0].nlargest(1, "flux"), result[result.index >= 0]
    assert np.linalg.norm(Positions.from_table(unlisted).vectors - Positions.from_table(positions[count:]).vectors) < 3
    assert unlisted["flux"].item() == pytest.approx(60, rel=0.2)
    assert np.abs(listed["flux"] - fluxes["spire_250"][listed.index]).max() < 15


@pytest.mark.parametrize("column", ["feature_radio", "magnitude_7"])
def test_train_prior_follows_an_informative_column_when_the_predictions_are_useless(column):
    rng, count = np.random.default_rng(2), 500
    sources, flux = simulate_predictions(rng, count), rng.lognormal(0.5, 1, count)
    tracer = flux * rng.lognormal(0, 0.2, count)
    sources[column] = tracer if column.startswith("feature") else np.log(tracer)
    sources["spire_250_pred_err"] = sources["spire_250_pred"]
    maps, positions = simulate_maps(*rng.uniform(0, 69, (2, count)), {"spire_250": flux}, 70)
    deblender, _ = train_deblender(maps, sources := sources.join(positions))
    error = np.log(compute_prior_centre(deblender.prior, sources)[:, 0] / flux)[flux > 1]
    assert np.log(sources["spire_250_pred"] / flux).std() > 1.4
    assert np.sqrt(np.mean(error**2)) < 0.45


@settings(max_examples=4)
@example(log_predictions=[0] * 6, log_errors=[0] * 6, pixel_value=1e6, pixel_error=1e-4)
@example(log_predictions=[0] * 6, log_errors=[0] * 6, pixel_value=-1e6, pixel_error=NOISE)
@given(
    log_predictions=st.lists(st.floats(-30, 30), min_size=6, max_size=6),
    log_errors=st.lists(st.floats(-30, 30), min_size=6, max_size=6),
    pixel_value=st.sampled_from([1e6, -1e6, 1e3, 0]),
    pixel_error=st.sampled_from([1e-4, NOISE, 1e6]),
)
def test_train_prior_stays_finite_with_extreme_sources_and_pixels(
    log_predictions, log_errors, pixel_value, pixel_error
):
    rng, count = np.random.default_rng(3), 80
    sources = simulate_predictions(rng, count)
    flux = 2 * sources["spire_250_pred"].to_numpy()
    (sky,), positions = simulate_maps(*rng.uniform(0, 24, (2, count)), {"spire_250": flux}, 25)
    sources.loc[:5, "spire_250_pred"] = np.power(10.0, log_predictions)
    sources.loc[:5, "spire_250_pred_err"] = np.power(10.0, log_errors)
    sky.image[3, 3], sky.error[3, 3] = pixel_value, pixel_error
    sky, _ = mask_spikes(sky)
    deblender, _ = train_deblender([sky], sources := sources.join(positions))
    json.dumps(asdict(deblender.prior), allow_nan=False)
    ratio = compute_prior_centre(deblender.prior, sources[6:])[:, 0] / flux[6:]
    assert 1 / 3 < np.median(ratio) < 3
