"""Print the figures of Hurley et al. (2017), sections 3.1 to 3.8, from finished runs: see docs/hurley2017.md."""

from argparse import ArgumentParser
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from astropy.stats import mad_std

from deconfuse.config.loader import read_config
from deconfuse.errors import InputError
from deconfuse.io.inputs.catalogue import SourceCatalogue
from deconfuse.pipeline.settings import load_settings
from deconfuse.priors.registry import INFORMED_PRIORS, get_tile_order
from deconfuse.report.analyses.detections import compute_asymmetry_curve
from deconfuse.report.analyses.stacking import LOG_MASS_EDGES, REDSHIFT_EDGES, stack_band
from deconfuse.report.run_results import RunResults
from deconfuse.validate.binned import compute_log10
from deconfuse.validate.detection import compute_detection_limit
from deconfuse.validate.pairs import find_close_pair, summarise_pair
from deconfuse.validate.stacking import compute_bin_indices
from deconfuse.validate.truth import compute_source_metrics

CONFIG_DIRECTORY = Path(__file__).parents[1] / "config"
REDSHIFT_COLUMN, MASS_COLUMN = "Z_OBS", "MSTARS_TOT"
# The paper's values. Fluxes are in mJy.
DETECTION_LIMITS = {"spire_250": 4, "spire_350": 4, "spire_500": 6}
BRIGHT_FLUX = 25
MAX_RHAT, MIN_ESS = 1.2, 40
PAIR_SEPARATION = 2.0  # arcsec
FLUX_WINDOW = 1.25  # "at 5 mJy" means a true flux within this factor of 5 mJy


def compute_metrics(results: RunResults, prior: str, band: str) -> pd.DataFrame:
    """Return the precision, accuracy and Z score of the sources measured above 1 mJy."""
    summary = results.summarise_posterior(prior)[band]
    flux, truth = results.read_fluxes(prior)[band].to_numpy(), results.truth[band].to_numpy()
    return compute_source_metrics(flux, summary.width, summary.z_score, truth)


def select_near_flux(metrics: pd.DataFrame, flux: float) -> pd.DataFrame:
    """Return the sources whose true flux is within `FLUX_WINDOW` of `flux`."""
    return metrics[metrics["truth"].between(flux / FLUX_WINDOW, flux * FLUX_WINDOW)]


def measure_accuracy(metrics: pd.DataFrame) -> dict[str, str]:
    """Return the median relative error at 5 and 10 mJy, and of the bright sources."""
    samples = {f"at {flux} mJy": select_near_flux(metrics, flux) for flux in (5, 10)}
    samples[f"above {BRIGHT_FLUX} mJy"] = metrics[metrics["truth"] > BRIGHT_FLUX]
    return {f"Median error {name}, %": f"{100 * rows['accuracy'].median():+.1f}" for name, rows in samples.items()}


def measure_pair_correlation(results: RunResults, prior: str, band: str) -> float:
    """Return the correlation of the draws of the truly brightest close pair, or NaN if there is no such pair."""
    true_flux = results.truth[band].where(results.read_fluxes(prior)[band].notna()).to_numpy()
    order = max(get_tile_order(results.settings.deblend, name) for name in results.priors)
    if (rows := find_close_pair(results.positions, true_flux, PAIR_SEPARATION, order)) is None:
        return np.nan
    with results.open_posterior(prior) as posterior:
        return summarise_pair(posterior.flux(band, results.ids[rows]).reshape(2, -1))["correlation"]


def measure_stacks(results: RunResults, prior: str, band: str) -> pd.Series:
    """Return the median ratio of the `prior` and `stacked` means to the true mean, over groups above the limit."""
    table = SourceCatalogue(results.settings.catalogue).table
    redshift, log_mass = table.read_numbers(REDSHIFT_COLUMN), compute_log10(table.read_numbers(MASS_COLUMN))
    stacks = stack_band(results, prior, band, compute_bin_indices(redshift, log_mass, REDSHIFT_EDGES, LOG_MASS_EDGES))
    stacks = stacks[stacks["truth"] > DETECTION_LIMITS[band]]
    return stacks[[prior, "stacked"]].div(stacks["truth"], axis=0).median()


def measure_main_list(results: RunResults, prior: str, band: str) -> dict[str, str]:
    """Return the figures of sections 3.1 to 3.7."""
    metrics = compute_metrics(results, prior, band)
    is_bright = metrics["truth"] > BRIGHT_FLUX
    faint_z_scores, bright_z_scores = metrics["z_score"][~is_bright], metrics["z_score"][is_bright]
    measurements = results.read_measurements(prior, "lower", "flux", "upper", "rhat", "ess")[band].dropna(subset="flux")
    is_converged = (measurements["rhat"] < MAX_RHAT) & (measurements["ess"] > MIN_ESS)
    limit = compute_detection_limit(compute_asymmetry_curve(measurements))
    ratios = measure_stacks(results, prior, band)
    return {
        "3 Sources with a flux": f"{len(measurements):,}",
        "3.1 IQR over true flux at 10 mJy": f"{select_near_flux(metrics, 10)['precision'].median():.2f}",
        **{f"3.2 {name}": value for name, value in measure_accuracy(metrics).items()},
        f"3.3 Median Z score below {BRIGHT_FLUX} mJy": f"{faint_z_scores.median():+.2f}",
        f"3.3 Width of the Z scores below {BRIGHT_FLUX} mJy": f"{mad_std(faint_z_scores):.2f}",
        f"3.3 Median Z score above {BRIGHT_FLUX} mJy": f"{bright_z_scores.median():+.2f}",
        "3.4 Converged, %": f"{100 * is_converged.mean():.2f}",
        "3.5 Correlation of a close pair": f"{measure_pair_correlation(results, prior, band):+.2f}",
        "3.6 Flux above which posteriors are Gaussian, mJy": "n/a" if prior in INFORMED_PRIORS else f"{limit:.1f}",
        "3.7 Mean flux of a group over the truth": f"{ratios[prior]:.2f}",
        "3.7 The same by stacking": f"{ratios['stacked']:.2f}",
    }


def measure_shallow_list(results: RunResults, prior: str, band: str) -> dict[str, str]:
    """Return the figures of section 3.8."""
    figures = {"Sources with a flux": f"{results.read_fluxes(prior)[band].count():,}"}
    figures |= measure_accuracy(compute_metrics(results, prior, band))
    return {f"3.8 {name}": value for name, value in figures.items()}


def load_runs(configs: list[Path]) -> list[RunResults]:
    """Return the run of `configs`, and that of the same list under `learned`, whose directory ends in `_learned`."""
    config = read_config(configs)
    learned_config = read_config([*configs, CONFIG_DIRECTORY / "hurley2017_learned.yaml"])
    learned_config["results"] = f"{config['results']}_learned"
    return [RunResults(load_settings(run_config)) for run_config in (config, learned_config)]


def main() -> None:
    """Print a Markdown table for each list, with a column per prior and the bands separated by slashes."""
    parser = ArgumentParser(description=__doc__)
    add_configs = partial(parser.add_argument, type=Path, nargs="+", metavar="CONFIG")
    add_configs("--main", default=[CONFIG_DIRECTORY / "hurley2017.yaml"], help="The main list's config files.")
    add_configs("--shallow", default=[CONFIG_DIRECTORY / "hurley2017_shallow.yaml"], help="Layered on those.")
    options = parser.parse_args()
    for configs, measure in ((options.main, measure_main_list), (options.main + options.shallow, measure_shallow_list)):
        try:
            runs = load_runs(configs)
        except InputError as error:
            raise SystemExit(str(error)) from None
        columns = {
            prior: pd.DataFrame([measure(results, prior, band) for band in results.bands]).agg(" / ".join)
            for results in runs
            for prior in results.priors
        }
        print(f"\n| Figure | {' | '.join(columns)} |\n|{' --- |' * (1 + len(columns))}")
        for name, cells in pd.DataFrame(columns).iterrows():
            print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
