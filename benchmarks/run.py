"""Time both engines and their baselines, on one core: `make bench`."""

import argparse
import os
import platform
import resource
import shutil
import time
from itertools import product
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from llvmlite import binding

from deconfuse.config.schema import DeblendSettings, SedSettings, parse_settings
from deconfuse.core.footprint import Footprint
from deconfuse.deblend.deblender import Deblender
from deconfuse.deblend.diagnostics import compute_convergence
from deconfuse.deblend.samplers.gibbs import GibbsSampler
from deconfuse.deblend.samplers.interface import SamplingProblem
from deconfuse.deblend.samplers.stan import find_cmdstan
from deconfuse.deblend.tiles import Tile
from deconfuse.errors import InputError
from deconfuse.io.inputs.catalogue import SourceCatalogue
from deconfuse.io.inputs.maps import read_map
from deconfuse.pipeline.engines import build_sed_engine, load_far_infrared_filters
from deconfuse.pipeline.samplers import build_sampler
from deconfuse.priors.gaussian import tabulate_from_predictions
from deconfuse.sed.builtin.reference_fit import Measurements, ReferenceFit
from deconfuse.sed.builtin.simd_fit import SimdFit
from deconfuse.sed.conventions import MAX_DELTA_CHI2
from deconfuse.sed.grid import load_grid
from deconfuse.simulate import Scenario, config, simulate

REDSHIFTS = (0.5, 1.0, 2.0)
SPIRE_ERROR = 2.0  # mJy, of the fluxes that the refit is given
RELATIVE_EXTRA_ERROR = 0.1
COMPARED_PROPERTY_COUNT = 6  # the later, AGN, columns vanish for most galaxies, so have no meaningful relative error
TILE_ORDER = 11
TILE_MARGIN = 70  # arcsec
# The catalogue density at which a tile, margins included, holds about this many sources at 250 µm.
DENSITY_BY_SOURCE_COUNT = {700: 60, 2000: 172}
PRIORS = ("gaussian", "flat")
GIBBS_RUN_COUNT = 10


def measure_cpu_time(function, *arguments, in_subprocess=False):
    """Return the function's result and the CPU seconds of this process, or of its subprocesses."""
    scope = resource.RUSAGE_CHILDREN if in_subprocess else resource.RUSAGE_SELF
    before = resource.getrusage(scope)
    result = function(*arguments)
    after = resource.getrusage(scope)
    return result, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def create_field(directory, **options):
    """Write a mock field, and return its settings and its catalogue."""
    scenario = Scenario(**options)
    simulate(scenario).write(directory)
    settings = parse_settings(config(scenario, directory))
    return settings, SourceCatalogue(settings.catalogue)


def select_at_redshift(photometry, redshift, tolerance, max_count=None):
    """Return the galaxies within `tolerance` of `redshift`, moved to exactly that redshift."""
    galaxies = photometry.take(np.flatnonzero(np.abs(photometry.redshift - redshift) < tolerance)[:max_count])
    galaxies.redshift[:] = redshift
    return galaxies


def compute_chi2_cutoff(min_chi2):
    return min_chi2 + MAX_DELTA_CHI2


def iter_sed_timings(engine, galaxies, samples, predicted_filters):
    """Yield each sample's milliseconds per galaxy for both fits, and their largest relative difference."""
    projection = engine.models.project([*galaxies.filters, *predicted_filters], galaxies.redshift[0])
    simd_fit, reference_fit = (method(projection, len(galaxies.filters)) for method in (SimdFit, ReferenceFit))
    for sample_name, rows in samples.items():
        photometry = galaxies.take(rows)
        is_usable, _ = engine.models.conventions.select_measurements(photometry)
        inverse_sigma = np.where(is_usable, 1 / np.hypot(photometry.error, RELATIVE_EXTRA_ERROR * photometry.flux), 0)
        measurements = Measurements(np.where(is_usable, photometry.flux, 0), inverse_sigma, photometry.is_limit)
        quartiles = np.linspace(0, len(rows) - 1, 5).astype(int)[1:-1]  # the reference fit is too slow for more
        actual, simd_seconds = measure_cpu_time(simd_fit, measurements, compute_chi2_cutoff)
        expected, reference_seconds = measure_cpu_time(reference_fit, measurements.take(quartiles), compute_chi2_cutoff)
        difference = np.abs(actual.mean[quartiles] / (expected.mean + 1e-300) - 1)
        yield {
            "galaxies": sample_name,
            "built-in, ms": 1e3 * simd_seconds / len(rows),
            "reference, ms": 1e3 * reference_seconds / len(quartiles),
            "largest difference": difference[:, : len(predicted_filters) + COMPARED_PROPERTY_COUNT].max(),
        }


def benchmark_sed_fit(directory, seed):
    """Compare the SIMD fit with the reference, by brightness and with and without SPIRE fluxes, over `REDSHIFTS`."""
    settings, catalogue = create_field(directory, side=9, density=167, bands=30, maps=(), seed=seed)
    engine, spire_filters = build_sed_engine(settings.sed), load_far_infrared_filters(settings)
    spire_curves = tuple(spire_filters.values())
    timings = []
    for redshift in REDSHIFTS:
        galaxies = select_at_redshift(catalogue.photometry, redshift, tolerance=0.1)
        predicted = engine.fit(galaxies, spire_filters)[list(spire_filters)].to_numpy()
        spire_flux = np.random.default_rng(seed).normal(predicted, SPIRE_ERROR)
        with_spire = galaxies.append_bands(spire_curves, spire_flux, np.full(spire_flux.shape, SPIRE_ERROR))
        rows = np.argsort(np.nansum(galaxies.flux / galaxies.error, axis=1))
        rows = rows[np.isfinite(predicted[rows, 0])]
        samples = {"all": rows, "faintest tenth": rows[: len(rows) // 10], "brightest tenth": rows[-len(rows) // 10 :]}
        for stage, photometry, predicted_filters in (("prediction", galaxies, spire_curves), ("refit", with_spire, ())):
            timings += [
                {"fit": stage, **row} for row in iter_sed_timings(engine, photometry, samples, predicted_filters)
            ]
    groups = pd.DataFrame(timings).groupby(["fit", "galaxies"], sort=False, as_index=False)
    table = groups.agg({"built-in, ms": "mean", "reference, ms": "mean", "largest difference": "max"})
    return table.assign(ratio=table["reference, ms"] / table["built-in, ms"])


def benchmark_pcigale(directory, seed, executable):
    """Compare the built-in engine with pcigale, on a grid that CIGALE can build in a minute."""
    grid = {"sfh2exp": {"tau_burst": 9000, "age": [1000, 3126], "burst_age": [30, 300]}, "fritz2006": {"tau": 1}}
    settings, catalogue = create_field(directory, side=3, maps=(), seed=seed)
    spire_filters = load_far_infrared_filters(settings)
    galaxies = select_at_redshift(catalogue.photometry, 1, tolerance=0.4, max_count=200)
    seconds = {}
    for name in ("builtin", "pcigale"):
        engine = build_sed_engine(SedSettings(engine=name, executable=executable, grid=grid))
        engine.check_filters([*galaxies.filters, *spire_filters.values()])
        if name == "builtin":
            engine.fit(galaxies.take(np.arange(1)), spire_filters)  # compiles the kernels
        _, seconds[name] = measure_cpu_time(engine.fit, galaxies, spire_filters, in_subprocess=name == "pcigale")
    row = {
        "galaxies": len(galaxies),
        "models": prod(len(values) for module in load_grid(grid).values() for values in module.values()),
        "built-in, s": seconds["builtin"],
        "pcigale, s": seconds["pcigale"],
        "ratio": seconds["pcigale"] / seconds["builtin"],
    }
    return pd.DataFrame([row])


def build_sampling_problem(directory, seed, source_count, prior):
    """Return the problem of the central tile of a 250 µm map, with about `source_count` sources."""
    density = DENSITY_BY_SOURCE_COUNT[source_count]
    settings, catalogue = create_field(directory, side=7, density=density, maps=("spire_250",), seed=seed)
    positions = catalogue.positions
    central_row = np.linalg.norm(positions.vectors - positions.vectors.mean(axis=0), axis=1).argmin()
    tile = Tile(TILE_ORDER, int(positions.to_healpix(TILE_ORDER)[central_row]))
    rows = np.flatnonzero(tile.is_within(positions, TILE_MARGIN))
    predictions = build_sed_engine(settings.sed).fit(
        catalogue.photometry.take(rows), load_far_infrared_filters(settings)
    )
    sources = tabulate_from_predictions(predictions, catalogue.is_galaxy[rows], ["spire_250"], settings.flux_prior)
    sources = sources.assign(ra=positions.ra[rows], dec=positions.dec[rows])
    deblender = Deblender([read_map(settings.maps[0])], Footprint.from_full_sky(), prior, GibbsSampler())
    tile_model = deblender.build_tile_model(tile, deblender.maps, sources)
    return SamplingProblem(tile_model.bands, tile_model.coordinates, deblender.build_distribution(tile_model))


def compute_min_ess(draws):
    """Return the lowest bulk effective sample size among one band's parameters."""
    _, ess = compute_convergence(np.concatenate([draws.flux, [draws.background, draws.confusion]]))
    return ess.min()


def benchmark_samplers(directory, seed, source_counts, priors):
    """Compare the lowest effective sample size per CPU second, including warm-up and excluding compilation."""
    try:
        find_cmdstan()
        stan = build_sampler(DeblendSettings(engine="stan"))
    except InputError as error:
        print(f"Skipping Stan. {error}")
        stan = None
    gibbs, rng = GibbsSampler(), np.random.default_rng(seed)
    rows = []
    for source_count, prior in product(source_counts, priors):
        problem = build_sampling_problem(directory, seed, source_count, prior)
        gibbs.sample(problem, rng)  # compiles the kernels
        runs = [measure_cpu_time(gibbs.sample, problem, rng) for _ in range(GIBBS_RUN_COUNT)]
        gibbs_ess, gibbs_seconds = np.mean([(compute_min_ess(draws), seconds) for (draws,), seconds in runs], axis=0)
        row = {"prior": prior, "sources": len(problem.coordinates), "Gibbs ESS": gibbs_ess, "Gibbs, s": gibbs_seconds}
        if stan:
            (draws,), stan_seconds = measure_cpu_time(stan.sample, problem, rng, in_subprocess=True)
            stan_ess = compute_min_ess(draws)
            row |= {"Stan ESS": stan_ess, "Stan, s": stan_seconds, "divergences": draws.divergences}
            row["ratio"] = (gibbs_ess / gibbs_seconds) / (stan_ess / stan_seconds)
        rows.append(row)
    return pd.DataFrame(rows)


def print_table(title, table):
    text = table.to_string(index=False, float_format=lambda value: f"{value:.0f}" if value >= 100 else f"{value:.3g}")
    print(f"\n{title}\n{text}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=int(time.time()) % 1000, help="The fields' seed; new in each run.")
    parser.add_argument("--only", choices=["sed", "sampler"])
    parser.add_argument(
        "--sizes", type=int, nargs="+", choices=DENSITY_BY_SOURCE_COUNT, default=list(DENSITY_BY_SOURCE_COUNT)
    )
    parser.add_argument("--priors", nargs="+", choices=PRIORS, default=PRIORS)
    options = parser.parse_args()
    print(f"{platform.machine()} {binding.get_host_cpu_name()}, one core, seed {options.seed}")
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        if options.only != "sampler":
            print_table("SED fit per galaxy, on the paper's grid", benchmark_sed_fit(directory, options.seed))
            if executable := shutil.which(os.environ.get("DECONFUSE_PCIGALE", "pcigale")):
                table = benchmark_pcigale(directory, options.seed, executable)
                print_table("Against pcigale, models built and fitted", table)
            else:
                print("\nSkipping pcigale, which is neither on PATH nor in DECONFUSE_PCIGALE.")
        if options.only != "sed":
            table = benchmark_samplers(directory, options.seed, options.sizes, options.priors)
            print_table("Samplers, on one tile at 250 µm", table)


if __name__ == "__main__":
    main()
