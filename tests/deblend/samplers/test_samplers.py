"""The built-in sampler against exact posteriors, simulation-based calibration and XID+'s own result."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from scipy import stats
from scipy.sparse import csr_array
from synthetic_data import build_response, simulate_band

from deconfuse.config.schema import FluxPriorSettings, MapSettings
from deconfuse.core.footprint import Footprint
from deconfuse.core.positions import Positions
from deconfuse.deblend.deblender import Deblender
from deconfuse.deblend.map_check import check_map
from deconfuse.deblend.map_flux import approximate_bounded_prior, measure_map_flux
from deconfuse.deblend.samplers.gibbs import GibbsSampler
from deconfuse.deblend.samplers.interface import NoisePrior, SamplingProblem
from deconfuse.deblend.tiles import Tile
from deconfuse.io.inputs.maps import read_map
from deconfuse.priors.distributions import FluxPrior, JointPrior

NO_CONFUSION = NoisePrior(confusion_scale=1e-4, confusion_limit=1e-3)


def compute_linear_posterior(band_data, mean, precision):
    """Return the mean and covariance of the fluxes and the background, ignoring the bounds."""
    design = np.vstack([band_data.pointing.toarray(), np.ones(len(band_data.data))]) / band_data.error
    mean, precision = np.append(mean, -5), np.append(precision, 1 / 25)
    covariance = np.linalg.inv(design @ design.T + np.diag(precision))
    return covariance @ (design @ (band_data.data / band_data.error) + precision * mean), covariance


@pytest.fixture
def bright_blend():
    rng = np.random.default_rng(1)
    coordinates, mean = rng.uniform(5, 55, (25, 2)), rng.uniform(40, 80, 25)
    band_data = simulate_band(
        build_response(coordinates, 10), rng.normal(mean, 4), rng, confusion=0, prior=NO_CONFUSION
    )
    return SamplingProblem([band_data], coordinates, FluxPrior(np.zeros(25), np.full(25, 1e3), mean, np.full(25, 4.0)))


def test_sample_matches_the_analytic_gaussian_posterior(bright_blend):
    (draws,) = GibbsSampler(5000).sample(bright_blend, np.random.default_rng(0))
    mean, covariance = compute_linear_posterior(
        bright_blend.bands[0], bright_blend.prior.mean, bright_blend.prior.sigma**-2
    )
    sampled = np.vstack([draws.flux.reshape(25, -1), draws.background.ravel()])
    sigma = np.sqrt(np.diag(covariance))
    assert np.abs((sampled.mean(axis=1) - mean) / sigma).max() < 0.05
    assert np.abs((np.cov(sampled) - covariance) / np.outer(sigma, sigma)).max() < 0.05


def test_measure_map_flux_matches_the_posterior_without_the_source_prior(bright_blend):
    (band_data,), prior = bright_blend.bands, bright_blend.prior
    (draws,) = GibbsSampler().sample(bright_blend, np.random.default_rng(0))
    check = check_map(band_data, draws, np.arange(25), np.arange(100))
    gaussians = approximate_bounded_prior(band_data, draws)
    map_flux, map_error = measure_map_flux(
        band_data, draws, gaussians, np.arange(25), np.zeros((25, 2)), np.zeros((100, 2))
    )
    exact = [
        compute_linear_posterior(band_data, prior.mean, prior.sigma**-2 * (np.arange(25) != source))
        for source in range(25)
    ]
    flux, error = np.array([(mean[i], covariance[i, i] ** 0.5) for i, (mean, covariance) in enumerate(exact)]).T
    assert np.median(np.abs(map_flux - flux) / error) < 0.15
    assert np.median(np.abs(map_error / error - 1)) < 0.15
    assert np.std(check.p_value) > 0.15
    assert check.model == pytest.approx(
        draws.flux.mean(axis=(1, 2)) @ band_data.pointing + draws.background.mean(), abs=0.3
    )


@pytest.mark.parametrize("logarithmic", [False, True])
def test_sample_matches_grid_integration_for_a_faint_pair(logarithmic):
    rng, coordinates = np.random.default_rng(2), np.array([[13.0, 15], [19, 15]])
    response = build_response(coordinates, 5)
    band_data = simulate_band(response, np.array([0.5, 3]), rng, prior=NoisePrior(confusion_limit=4))
    prior = FluxPrior.from_bounds(np.array([6.0, 6.0]), 0.01, logarithmic)
    (draws,) = GibbsSampler(20_000).sample(SamplingProblem([band_data], coordinates, prior), rng)

    bin_centres = (np.arange(60) + 0.5) / 60
    fluxes = 0.01 * 600**bin_centres if logarithmic else 0.01 + 5.99 * bin_centres
    grid = np.meshgrid(fluxes, fluxes, np.linspace(-7, 3, 30), 4 * bin_centres[1::3], indexing="ij", sparse=True)
    first_flux, second_flux, background, confusion = (axis[..., None] for axis in grid)
    model = first_flux * response[0] + second_flux * response[1] + background
    density = stats.norm.logpdf(band_data.data, model, np.hypot(band_data.error, confusion)).sum(axis=-1)
    density = np.exp(density - density.max()) * stats.norm.pdf(grid[2], -5, 5) * stats.cauchy.pdf(grid[3], 0, 0.5)
    for values, sampled in zip(grid, [*draws.flux, draws.background, draws.confusion], strict=True):
        mean, mean_square = ((density * values**power).sum() / density.sum() for power in (1, 2))
        assert sampled.mean() == pytest.approx(mean, abs=0.04 * float(sampled.std()))
        assert sampled.std() == pytest.approx(np.sqrt(mean_square - mean**2), rel=0.04)


def build_mixture(rng, source_count, band_count):
    """Return a skewed, heavy-tailed prior with correlated bands."""
    centre = rng.normal(0.3, 1, (source_count, 1, 1)) + rng.normal(0, 0.2, (source_count, 1, band_count))
    covariance = np.array([scatter**2 + (0.15 + scatter / 8) ** 2 * np.eye(band_count) for scatter in (0.4, 1.3)])
    return JointPrior(
        np.tile([0.75, 0.25], (source_count, 1)),
        centre + np.array([[0], [0.5]]),
        np.tile(covariance, (source_count, 1, 1, 1)),
    )


def simulate_from_prior(kind, rng, source_count):
    """Return a prior, and fluxes [band, source] sampled from it."""
    if kind == "learned":
        prior = build_mixture(rng, source_count, 2)
        component_index = np.arange(source_count), (rng.random(source_count) > 0.75).astype(int)
        log_flux = prior.mean[component_index] + np.matvec(
            np.linalg.cholesky(prior.covariance[component_index]), rng.normal(size=(source_count, 2))
        )
        return prior, np.exp(log_flux.T)
    if kind == "gaussian":
        mean = rng.lognormal(0.5, 1, source_count)
        prior = FluxPrior(np.zeros(source_count), np.full(source_count, 60.0), mean, mean)
        return prior, stats.truncnorm.rvs(-1, 60 / mean - 1, mean, mean, random_state=rng)[None]
    upper = np.full(source_count, 30.0)
    if kind == "log_flat":
        return FluxPrior.from_bounds(upper, 0.01, logarithmic=True), 0.01 * 3000 ** rng.random((1, source_count))
    return FluxPrior.from_bounds(upper), rng.uniform(0, 30, (1, source_count))


def compute_flux_statistics(flux, pair):
    """Return the first flux, the maximum, the product over `pair` and the sum, along the source axis 0."""
    return flux[0], flux.max(axis=0), flux[pair].prod(axis=0), flux.sum(axis=0)


@pytest.mark.parametrize("kind", ["flat", "log_flat", "gaussian", "learned"])
def test_sample_passes_simulation_based_calibration(kind):
    """Truths that are drawn from the prior must rank uniformly among the posterior's draws."""
    rng, ranks = np.random.default_rng(3), []
    for _ in range(400):
        coordinates = rng.uniform(0, 42, (14, 2))
        prior, fluxes = simulate_from_prior(kind, rng, 14)
        noise_parameters = [(rng.normal(-5, 5), 0.5 * np.tan(rng.uniform(0, np.arctan(16)))) for _ in fluxes]
        bands = [
            simulate_band(build_response(coordinates, 7, 18 + 9 * band), flux, rng, *noise)
            for band, (flux, noise) in enumerate(zip(fluxes, noise_parameters, strict=True))
        ]
        draws = GibbsSampler(25, 20).sample(SamplingProblem(bands, coordinates, prior), rng, chain_length_factor=6)[-1]
        nearest_pair = np.linalg.norm(coordinates - coordinates[0], axis=1).argsort()[:2]
        sampled_values = [*compute_flux_statistics(draws.flux, nearest_pair), draws.background, draws.confusion]
        true_values = [*compute_flux_statistics(fluxes[-1], nearest_pair), *noise_parameters[-1]]
        ranks.append([(sampled < true).sum() for sampled, true in zip(sampled_values, true_values, strict=True)])
    rank_fractions = (np.array(ranks) + rng.random(np.shape(ranks))) / 101
    assert min(stats.kstest(column, "uniform").pvalue for column in rank_fractions.T) > 0.002


def test_sample_swaps_coincident_sources_under_a_joint_prior():
    """Of two identical coincident sources, each must be the brighter in half of every chain's draws."""
    rng, coordinates = np.random.default_rng(4), np.array([[21.0, 21], [21, 21]])
    bands = [simulate_band(build_response(coordinates, 7, fwhm), np.array([80.0, 0.3]), rng) for fwhm in (18, 27)]
    source_prior = build_mixture(rng, 1, 2)
    prior = JointPrior(*(np.repeat(values, 2, axis=0) for values in vars(source_prior).values()))
    draws = GibbsSampler(1000).sample(SamplingProblem(bands, coordinates, prior), rng)[0]
    assert (draws.flux[0] > 40).mean(axis=1) == pytest.approx([0.5] * 4, abs=0.07)
    assert draws.flux.sum(axis=0).mean() == pytest.approx(80, abs=3)


def test_sample_stays_bounded_with_more_sources_than_pixels():
    rng = np.random.default_rng(5)
    coordinates = rng.uniform(0, 96, (400, 2))
    band_data = simulate_band(build_response(coordinates, 8, 36, 12), rng.exponential(0.5, 400), rng, background=-20)
    band_data = replace(band_data, noise_prior=NoisePrior(confusion_limit=8))
    (draws,) = GibbsSampler().sample(
        SamplingProblem([band_data], coordinates, FluxPrior.from_bounds(np.full(400, 100.0))), rng
    )
    assert draws.confusion.max() <= 8
    assert np.median(draws.flux) < 5


@pytest.mark.parametrize("band", [250, 350, 500])
def test_sample_matches_the_xidplus_posterior(shared, band):
    directory = shared / "xidplus"
    reference = pd.read_csv(directory / "posterior.csv")
    sky = read_map(MapSettings(band=f"spire_{band}", path=directory / f"spire_{band}.fits"))
    prior_settings, rng = FluxPriorSettings(upper_bound="xidplus"), np.random.default_rng(0)
    deblender = Deblender([sky], Footprint.from_full_sky(), "flat", GibbsSampler(10_000), flux_prior=prior_settings)
    tile = Tile(5, int(Positions.from_table(reference).to_healpix(5)[0]))
    tile_model = deblender.build_tile_model(tile, [sky], reference)
    # XID+ looks its beam up on a coarse grid, which suffices to move a mean by a sixth of its error.
    entries = fits.getdata(directory / "pointing.fits", f"POINTING_{band}")
    reference_pointing = np.zeros((51, *sky.image.shape), "f4")
    reference_pointing[entries["id"] - 1, entries["y"], entries["x"]] = entries["value"]
    (cutout,) = tile_model.cutouts
    band_data = replace(tile_model.bands[0], pointing=csr_array(reference_pointing[:, cutout.y, cutout.x]))
    assert abs(band_data.pointing - tile_model.bands[0].pointing).max() < 0.03
    (draws,) = deblender.sampler.sample(
        SamplingProblem([band_data], tile_model.coordinates, deblender.build_distribution(tile_model)), rng
    )
    flux = draws.flux.reshape(51, -1)
    assert np.abs((flux.mean(axis=1) - reference[f"mean_{band}"]) / reference[f"sd_{band}"]).max() < 0.15
    assert np.abs(flux.std(axis=1) / reference[f"sd_{band}"] - 1).max() < 0.1
