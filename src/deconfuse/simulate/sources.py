"""All galaxies and stars in the field, and the catalogue's selection among them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from deconfuse.core.bands import BANDS, SPIRE_BANDS
from deconfuse.core.filters import Filter, load_filter, make_top_hat_filter
from deconfuse.simulate import population
from deconfuse.simulate.galaxies import simulate_galaxy_fluxes
from deconfuse.simulate.scenario import Scenario
from deconfuse.simulate.spectra import FluxLibrary, compute_planck
from deconfuse.simulate.survey import (
    ALMA_ERRORS,
    CAMERAS,
    DETECTION_BANDS,
    SELECTION_CAMERAS,
    convert_ab_to_millijansky,
)

_MARGIN = 1.5  # arcmin of unlisted sky around the field, which contributes to the maps' edges
_INCOMPLETENESS = 0.03  # the fraction of detectable sources that the catalogue loses, as to blends and bright stars
_ALMA_BANDWIDTH = 0.04  # fractional
_BATCH_SIZE = 20_000
_PILOT_GALAXIES_PER_CELL = 6
_PILOT_SAFETY_FACTOR = 1.5  # allows for galaxies brighter than a cell's pilot sample
# Unlisted galaxies are omitted below a flux at 250 µm: the lowest of these, in mJy, that meets _MAX_GALAXY_COUNT.
_FLUX_FLOORS = (0.002, 0.02, 0.2, 1.0)
_MAX_GALAXY_COUNT = 4e6
_SHALLOW_MIN_R_FLUX, _SHALLOW_MIN_250_FLUX = convert_ab_to_millijansky(19.8), 15.48  # mJy
_STAR_DENSITY = 0.17  # per arcmin², above 1 mJy
_STAR_COUNT_SLOPE = 0.35
_MAX_STAR_FLUX = 100.0  # mJy


class Sources(NamedTuple):
    """The noiseless sky."""

    truth: pd.DataFrame  # with `x` and `y` in arcseconds from the centre
    photometry: np.ndarray  # the true fluxes of the listed rows, [source, camera] in mJy
    detection_flux: np.ndarray  # of the listed rows, in mJy
    detection_limit: float  # mJy


class _Selection(NamedTuple):
    cells: pd.DataFrame  # the population's cells that can contribute a source
    detection_limit: float  # mJy, of the mean flux in DETECTION_BANDS
    flux_floor: float  # mJy at 250 µm


def simulate_sources(scenario: Scenario, rng: np.random.Generator) -> Sources:
    """Return the sources in the field and its margin."""
    cameras = CAMERAS[scenario.bands] | SELECTION_CAMERAS
    filters = (
        {name: load_filter(camera.filter) for name, camera in cameras.items()}
        | {band: load_filter(BANDS[band].filter) for band in (*SPIRE_BANDS, *scenario.maps)}
        | {f"alma_{micron}": make_top_hat_filter(micron, _ALMA_BANDWIDTH) for micron in ALMA_ERRORS}
    )
    side = scenario.side + 2 * _MARGIN
    selection = _plan_selection(scenario, side**2, filters)

    truth_batches, photometry_batches, detection_batches = [], [], []
    for batch, flux in _iter_source_batches(scenario, selection, side, filters, rng):
        flux_by_band = dict(zip(filters, flux.T, strict=True))
        is_inside = (batch[["x", "y"]].abs().max(axis=1) < scenario.half_side).to_numpy()
        is_listed = is_inside & _detect_sources(scenario, flux_by_band, selection.detection_limit, rng)
        batch = batch.assign(listed=is_listed, **{name: flux_by_band[name] for name in filters if name not in cameras})
        truth_batches.append(batch[is_listed | (flux_by_band[SPIRE_BANDS[0]] > selection.flux_floor)])
        photometry_batches.append(flux[is_listed, : scenario.bands])
        detection_batches.append(_compute_detection_flux(flux_by_band)[is_listed])
    truth = pd.concat(truth_batches, ignore_index=True)
    photometry, detection_flux = np.concatenate(photometry_batches), np.concatenate(detection_batches)
    return Sources(truth, photometry, detection_flux, selection.detection_limit)


def _compute_detection_flux(flux_by_band: dict[str, np.ndarray]) -> np.ndarray:
    return np.mean([flux_by_band[name] for name in DETECTION_BANDS], axis=0)


def _detect_sources(
    scenario: Scenario, flux_by_band: dict[str, np.ndarray], detection_limit: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the mask of sources that pass the catalogue's selection."""
    detection_flux = _compute_detection_flux(flux_by_band)
    is_recovered = rng.random(len(detection_flux)) > _INCOMPLETENESS
    if scenario.shallow_list:
        is_optically_bright = flux_by_band["selection_r"] > _SHALLOW_MIN_R_FLUX
        return is_optically_bright | (flux_by_band[SPIRE_BANDS[0]] > _SHALLOW_MIN_250_FLUX)
    return is_recovered & (detection_flux > detection_limit)


def _plan_selection(scenario: Scenario, area: float, filters: dict[str, Filter]) -> _Selection:
    """Derive the selection for `area` arcmin² from a fixed pilot sample of the default scenario."""
    cells, default_scenario, rng = population.tabulate_cells(), Scenario(), np.random.default_rng(0)
    cell_density = cells["density"].to_numpy()
    library = FluxLibrary([filters[name] for name in (*DETECTION_BANDS, SPIRE_BANDS[0])], default_scenario.dust)
    pilot_galaxies = population.draw_galaxies(cells, _PILOT_GALAXIES_PER_CELL, rng)
    _, flux = simulate_galaxy_fluxes(pilot_galaxies, library, default_scenario, rng)
    detection_flux, infrared_flux = flux[:, :-1].mean(axis=1), flux[:, -1]

    order = np.argsort(-detection_flux)
    cumulative_density = np.cumsum(cell_density[order // _PILOT_GALAXIES_PER_CELL]) / _PILOT_GALAXIES_PER_CELL
    cumulative_density += _STAR_DENSITY * detection_flux[order] ** -_STAR_COUNT_SLOPE
    limit = float(np.interp(scenario.density / (1 - _INCOMPLETENESS), cumulative_density, detection_flux[order]))
    if scenario.shallow_list:
        limit = min(limit, _SHALLOW_MIN_R_FLUX)

    is_detectable = _PILOT_SAFETY_FACTOR * detection_flux.reshape(len(cells), -1).max(axis=1) > limit
    cell_infrared_flux = _PILOT_SAFETY_FACTOR * infrared_flux.reshape(len(cells), -1).mean(axis=1)
    for flux_floor in _FLUX_FLOORS:
        is_needed = is_detectable | (cell_infrared_flux > flux_floor)
        if area * cell_density[is_needed].sum() < _MAX_GALAXY_COUNT:
            break
    return _Selection(cells[is_needed], limit, flux_floor)


def _iter_source_batches(
    scenario: Scenario, selection: _Selection, side: float, filters: dict[str, Filter], rng: np.random.Generator
) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
    """Yield properties and fluxes [source, filter]: the galaxies in batches that bound the memory, then the stars."""
    library = FluxLibrary(list(filters.values()), scenario.dust)
    galaxies = population.draw_galaxies(selection.cells, rng.poisson(selection.cells["density"] * side**2), rng)
    positions = population.draw_clustered_positions(galaxies["redshift"].to_numpy(), side, rng)
    for start in range(0, len(galaxies), _BATCH_SIZE):
        rows = slice(start, start + _BATCH_SIZE)
        properties, flux = simulate_galaxy_fluxes(galaxies.iloc[rows], library, scenario, rng)
        yield properties.assign(x=positions[rows, 0], y=positions[rows, 1], is_galaxy=True), flux

    flux = _simulate_star_fluxes(filters, selection.detection_limit, side**2, rng)
    x, y = rng.uniform(-30 * side, 30 * side, (2, len(flux)))
    stars = pd.DataFrame({name: np.zeros(len(flux), dtype) for name, dtype in properties.dtypes.items()})
    yield stars.assign(x=x, y=y, is_galaxy=False), flux


def _simulate_star_fluxes(
    filters: dict[str, Filter], detection_limit: float, area: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the fluxes [star, filter] in mJy of black bodies with power-law counts, on `area` arcmin²."""
    # The cumulative counts are proportional to flux^-slope, which is therefore uniformly distributed.
    bright_end, faint_end = _MAX_STAR_FLUX**-_STAR_COUNT_SLOPE, detection_limit**-_STAR_COUNT_SLOPE
    count = rng.poisson(_STAR_DENSITY * (faint_end - bright_end) * area)
    detection_flux = rng.uniform(bright_end, faint_end, (count, 1)) ** (-1 / _STAR_COUNT_SLOPE)
    temperature = rng.uniform(2800, 6500, (count, 1))
    spectra = compute_planck(np.array([curve.micron for curve in filters.values()]), temperature)
    normalisation = spectra[:, [list(filters).index(name) for name in DETECTION_BANDS]].mean(axis=1)
    return (detection_flux * spectra / normalisation[:, None]).astype(np.float32)
