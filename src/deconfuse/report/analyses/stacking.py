"""Stacked against mean de-blended fluxes, in bins of redshift and stellar mass."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deconfuse.report.analyses.fitted_area import measure_fitted_region
from deconfuse.report.analyses.frames import concatenate_frames
from deconfuse.report.analyses.preconditions import require_fluxes
from deconfuse.report.findings import Findings, ReportTable, require_input
from deconfuse.report.images import read_pixels
from deconfuse.report.run_results import RunResults
from deconfuse.validate.binned import compute_log10
from deconfuse.validate.stacking import compute_bin_indices, stack_map

REDSHIFT_EDGES = np.array([0, 0.5, 1, 1.5, 2, 3, 6])
LOG_MASS_EDGES = np.array([8, 9, 9.5, 10, 10.5, 11, 12.5])  # log10 of solar masses
MASS_BIN_COUNT = len(LOG_MASS_EDGES) - 1
_MIN_SOURCE_COUNT = 3


@dataclass(frozen=True)
class Stacks:
    """The result of `compute_stacks` in each band."""

    priors: list[str]
    by_band: dict[str, pd.DataFrame]


def run_analysis(results: RunResults) -> Findings:
    """Stack each map at the positions of the galaxies."""
    best_prior = require_fluxes(results)
    require_input(
        results.settings.catalogue.has_photometry, "`catalogue.bands` and `catalogue.redshift`, for stellar masses"
    )
    mass_file = "priors.fits" if results.has_sed_predictions else f"{best_prior}/seds.fits"
    log_mass = compute_log10(results.read_columns(mass_file, ["stellar_mass"])["stellar_mass"].to_numpy())
    bin_indices = compute_bin_indices(results.galaxy_redshifts, log_mass, REDSHIFT_EDGES, LOG_MASS_EDGES)
    stacks = {band: stack_band(results, best_prior, band, bin_indices) for band in results.bands}
    table = pd.concat(frame.assign(band=band) for band, frame in stacks.items())
    require_input(len(table), f"{_MIN_SOURCE_COUNT} or more galaxies in one bin of mass and redshift")
    edges = compute_bin_edges(table.index.to_numpy())
    units = dict.fromkeys(["stacked", "error", "truth", *results.priors], "mJy")
    return Findings(
        details=[
            "A stack is the map's mean brightness at the galaxies of a bin, minus its overall mean.",
            "It includes the flux of clustered neighbours, which biases it high for faint galaxies.",
            "A stack that is negative or outside the axis range is not drawn.",
        ],
        tables=[ReportTable("stacking", concatenate_frames([table.assign(**edges)], "band", *edges), units=units)],
        figure_data=Stacks(results.priors, stacks),
    )


def stack_band(results: RunResults, best_prior: str, band: str, bin_indices: np.ndarray) -> pd.DataFrame:
    """Stack the sources that every prior, and the truth if there is one, has a flux for."""
    fluxes = pd.DataFrame({prior: results.summarise_posterior(prior)[band].mean for prior in results.priors})
    if band in results.truth:
        fluxes["truth"] = results.truth[band]
    rows = np.flatnonzero((bin_indices >= 0) & fluxes.notna().all(axis=1))
    sky_map = results.load_map(band)
    pixels = sky_map.to_pixels(results.positions.take(rows))
    nearest_pixels = np.rint(pixels).astype(int)
    metric = sky_map.compute_metric(*np.array(sky_map.image.shape[::-1]) / 2)
    response = sky_map.beam.compute_response(*((nearest_pixels - pixels) @ metric).T)
    mean_brightness = measure_fitted_region(results, best_prior, band).mean_brightness
    brightness = read_pixels(results.get_map_path(band), *nearest_pixels.T) - mean_brightness
    return compute_stacks(brightness, response, bin_indices[rows], fluxes.iloc[rows])


def compute_stacks(
    brightness: np.ndarray, response: np.ndarray, bin_indices: np.ndarray, fluxes: pd.DataFrame
) -> pd.DataFrame:
    """Return the stack and the mean of each column of `fluxes`, indexed by bin, for bins with enough sources.

    Each source has the `brightness` of its nearest pixel, and the beam's `response` at that pixel.
    """
    is_observed = np.isfinite(brightness) & (response > 0)
    observed_bins = bin_indices[is_observed]
    stacks = stack_map(brightness[is_observed], response[is_observed], observed_bins)
    stacks = stacks.rename(columns={"flux": "stacked"}).join(fluxes[is_observed].groupby(observed_bins).mean())
    return stacks[stacks["sources"] >= _MIN_SOURCE_COUNT]


def compute_bin_edges(bin_indices: np.ndarray) -> dict[str, np.ndarray]:
    """Return the limits in redshift and log mass of each bin."""
    redshift_index, mass_index = np.divmod(bin_indices, MASS_BIN_COUNT)
    return {
        "z_from": REDSHIFT_EDGES[redshift_index],
        "z_to": REDSHIFT_EDGES[redshift_index + 1],
        "log_mass_from": LOG_MASS_EDGES[mass_index],
        "log_mass_to": LOG_MASS_EDGES[mass_index + 1],
    }
