"""The weighted LASSO fit that the report compares with the priors."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from astropy.table import Table

from deconfuse.config.schema import BASELINE_METHOD, DeblendSettings, Settings
from deconfuse.core.footprint import Footprint
from deconfuse.core.sky_map import SkyMap
from deconfuse.deblend.cutout import Cutout
from deconfuse.deblend.source_index import SourceIndex
from deconfuse.deblend.tile_model import TileModel, build_noise_prior
from deconfuse.deblend.tiles import Tile
from deconfuse.pipeline.inputs import extract_positions
from deconfuse.pipeline.merge import build_flux_table
from deconfuse.priors.registry import get_tile_order

# The fit stops at whichever limit it reaches first; either suffices for the report's statistics.
MAX_TILE_COUNT = 500
MAX_SOURCE_COUNT = 20_000


def fit_baseline(
    settings: Settings,
    prior: str,
    ids: np.ndarray,
    sources: SourceIndex,
    tiles: np.ndarray,
    maps: Sequence[SkyMap],
    footprint: Footprint,
) -> Table:
    """Return the LASSO catalogue of a seeded random subset of `tiles`, which are those of `prior`."""
    order = get_tile_order(settings.deblend, prior)
    positions = extract_positions(sources.records)
    sampled_tiles = _sample_tiles(tiles, positions.to_healpix(order), settings.seed)
    source_margin = max(settings.deblend.margin * sky.beam.fwhm + sky.beam.support_radius for sky in maps)

    estimates = np.full((len(positions), len(maps), 2), np.nan, np.float32)
    for tile, nearby_sources in sources.iter_tiles(order, sampled_tiles, source_margin):
        for band_index, sky in enumerate(maps):
            rows, tile_estimates = _fit_tile(sky, tile, nearby_sources, footprint, settings.deblend)
            estimates[rows, band_index] = tile_estimates

    columns = [sky.band + suffix for sky in maps for suffix in ("", "_err")]
    table = build_flux_table(ids, positions, pd.DataFrame(estimates.reshape(len(positions), -1), columns=columns))
    table.meta |= {"METHOD": BASELINE_METHOD, "TILES": len(sampled_tiles), "OFTILES": len(tiles)}
    return table


def _sample_tiles(tiles: np.ndarray, source_tiles: np.ndarray, seed: int) -> np.ndarray:
    """Return tiles in random order, up to MAX_TILE_COUNT tiles or MAX_SOURCE_COUNT sources."""
    shuffled_tiles = np.random.default_rng(seed).permutation(tiles)
    source_counts = pd.Series(source_tiles).value_counts().reindex(shuffled_tiles, fill_value=0)
    preceding_counts = source_counts.cumsum() - source_counts
    return shuffled_tiles[preceding_counts < MAX_SOURCE_COUNT][:MAX_TILE_COUNT]


def _fit_tile(
    sky: SkyMap, tile: Tile, nearby_sources: pd.DataFrame, footprint: Footprint, settings: DeblendSettings
) -> tuple[np.ndarray, np.ndarray]:
    """Return the catalogue rows of the tile's sources, shape (n,), and their flux and error in mJy, shape (n, 2)."""
    from deconfuse.validate.lasso import fit_weighted_lasso  # scikit-learn is slow to import

    if cutout := Cutout.from_map(sky, tile, settings.margin * sky.beam.fwhm, footprint):
        model = TileModel.from_sources(tile, [cutout], [build_noise_prior(cutout, settings)], nearby_sources)
        is_reported = model.is_in_tile & model.pointings[0].is_observed
        if is_reported.any():
            estimates = np.column_stack(fit_weighted_lasso(model.pointings[0].matrix, cutout.data, cutout.error))
            return model.sources.index.to_numpy()[is_reported], estimates[is_reported]
    return np.arange(0), np.empty((0, 2))
