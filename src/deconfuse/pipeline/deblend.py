"""Prior training, tile selection, tile fits and their merge."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

import h5py
import numpy as np
import pandas as pd
from astropy.table import Table

from deconfuse.config.schema import Settings
from deconfuse.core.calibration import MapCalibration, build_catalogue_cards
from deconfuse.core.footprint import Footprint
from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap
from deconfuse.core.tables import to_table
from deconfuse.deblend.deblender import Deblender
from deconfuse.deblend.samplers.gibbs import GibbsSampler
from deconfuse.deblend.source_index import SourceIndex, filter_tiles_by_region, select_tiles
from deconfuse.deblend.summaries import TileResult
from deconfuse.deblend.training import TRAINING_ORDER, train_prior
from deconfuse.errors import InputError
from deconfuse.io.inputs.measurements import read_measurements
from deconfuse.io.outputs.posterior_writer import PosteriorWriter
from deconfuse.io.outputs.results import Provenance
from deconfuse.pipeline.engines import load_far_infrared_filters
from deconfuse.pipeline.merge import MergedTables, merge_tile_results
from deconfuse.pipeline.samplers import build_sampler
from deconfuse.priors.learned import LearnedPrior
from deconfuse.priors.registry import get_tile_order
from deconfuse.utils.progress import logger, track_progress
from deconfuse.validate.gamma import match_measurements

_MAX_SAMPLE_SIZE = 50_000  # sources from which a trained prior's initial values are computed


def select_fitted_tiles(settings: Settings, prior: str, positions: Positions, footprint: Footprint) -> np.ndarray:
    """Return the HEALPix indices of the tiles to fit under `prior`."""
    order, region = get_tile_order(settings.deblend, prior), settings.deblend.region
    if settings.deblend.tiles == "all" or not settings.validation:
        return select_tiles(positions, footprint, order, region)
    matches = match_measurements(read_measurements(settings.validation), positions, settings.validation.radius)
    return filter_tiles_by_region(np.unique(positions.to_healpix(order)[matches.index]), order, region)


def train_learned_prior(
    settings: Settings, maps: Sequence[SkyMap], footprint: Footprint, sources: SourceIndex, threads: int
) -> LearnedPrior:
    """Train the prior on random tiles of the whole field, regardless of which tiles are selected for fitting."""
    maps = _sort_by_band(maps)
    bands, filters = [sky.band for sky in maps], load_far_infrared_filters(settings)
    source_count = len(sources.records)
    sample = sources.take(np.arange(0, source_count, 1 + source_count // _MAX_SAMPLE_SIZE))
    wavelengths = [filters[band].micron for band in bands]
    noise = [sky.levels.noise for sky in maps]
    initial_prior = LearnedPrior.from_sources(sample, bands, wavelengths, noise, settings.extra_source_names)
    deblender = Deblender(maps, footprint, initial_prior, GibbsSampler(), settings.deblend, seed=settings.seed)
    source_tiles = Positions.from_table(sample).to_healpix(TRAINING_ORDER)
    tiles = np.random.default_rng(settings.seed).permutation(np.unique(source_tiles[source_tiles >= 0]))
    return train_prior(deblender, sources.iter_tiles(TRAINING_ORDER, tiles, deblender.source_margin), threads)


def build_deblender(
    settings: Settings, maps: Sequence[SkyMap], footprint: Footprint, prior: str | LearnedPrior
) -> Deblender:
    """Return the de-blender for a prior's name, or for a trained prior."""
    sampler = build_sampler(settings.deblend)
    return Deblender(
        _sort_by_band(maps), footprint, prior, sampler, settings.deblend, settings.flux_prior, settings.seed
    )


def iter_tile_results(
    deblender: Deblender, sources: SourceIndex, order: int, tiles: np.ndarray
) -> Iterator[TileResult]:
    """Yield the result of every tile that can be fitted, and then raise for those that failed.

    If all failures are due to the inputs or the system, they become one InputError. Otherwise the first unexpected
    exception is raised with its own traceback, and the list of failed tiles as a note.
    """
    failures: list[str] = []
    unexpected_error: Exception | None = None
    tile_indices = track_progress(tiles, "tiles fitted")
    for tile, nearby_sources in sources.iter_tiles(order, tile_indices, deblender.source_margin):
        try:
            band_results = deblender.fit(tile, nearby_sources)
        except Exception as error:
            logger.debug("Tile %d failed", tile.index, exc_info=True)
            failures.append(f"tile {tile.index} of order {order}: {type(error).__name__}: {error}")
            if unexpected_error is None and not isinstance(error, InputError | OSError):
                unexpected_error = error
        else:
            yield tile.index, band_results
    if not failures:
        return
    message = "\n".join([f"{len(failures)} of {len(tiles)} tiles failed. The others are kept.", *failures])
    if unexpected_error is None:
        raise InputError(message)
    unexpected_error.add_note(message)
    raise unexpected_error


def merge_results(
    settings: Settings,
    prior: str,
    tile_results: Iterable[TileResult],
    ids: np.ndarray,
    positions: Positions,
    tiles: np.ndarray,
    maps: Sequence[SkyMap],
    posterior: Path | IO[bytes],
    provenance: Provenance,
) -> MergedTables:
    """Return the catalogue and the unlisted sources of the fitted `tiles`, and write the draws to `posterior`."""
    order = get_tile_order(settings.deblend, prior)
    is_selected = np.isin(positions.to_healpix(order), tiles) | ~positions.is_known
    bands = [sky.band for sky in maps]
    with h5py.File(posterior, "w") as file:
        file.attrs["order"] = order
        writer = PosteriorWriter(file, ids, bands, settings.deblend.stored_draws_per_chain, provenance)
        tables = merge_tile_results(tile_results, ids, positions, is_selected, maps, writer)
    for table in tables:
        table.meta |= {"METHOD": prior, "SAMPLER": settings.deblend.engine, "ORDER": order}
    return tables


def annotate_catalogue(
    catalogue: Table, prior: str | LearnedPrior, memberships: pd.DataFrame, calibrations: Mapping[str, MapCalibration]
) -> None:
    """Add the columns of `memberships`, and the cards that describe the calibration and any training."""
    catalogue.update(to_table(memberships))
    catalogue.meta |= build_catalogue_cards(calibrations)
    if isinstance(prior, LearnedPrior):
        catalogue.meta |= {"TRAINCNV": prior.converged, "TRAINRND": prior.rounds}


def _sort_by_band(maps: Sequence[SkyMap]) -> list[SkyMap]:
    """Return the maps in a fixed order, so that their order in the config changes no result."""
    return sorted(maps, key=lambda sky: sky.band)
