"""The random sample of tiles and sources on which the maps are calibrated."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import healpy
import numpy as np
import pandas as pd

from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap
from deconfuse.deblend.source_index import SourceIndex
from deconfuse.deblend.tiles import Tile
from deconfuse.priors.learned.predictors import Predictors, get_column

_MAX_CATALOGUE_SAMPLE_SIZE = 20_000
_MAX_DENSITY = 20.0  # sources per arcmin²; the diffuse lattice represents the fainter ones
_LATTICE_DENSITY = 25.0  # nodes per arcmin², roughly
_MAX_COST = 5e6  # non-zero elements of the pointing matrices
_COMPONENT_COST = 100  # the cost of a component's prior, in the same unit
_PSF_COST_FACTOR = 2
_ORDERS = (9, 10, 11)
_MIN_TILE_COUNT = 3  # that fit into `_MAX_COST`
_SOURCE_MARGIN = 3.0  # beam widths
_MAX_BRIGHTNESS_SCORE = 2.0


@dataclass(frozen=True)
class CalibrationSample:
    """`catalogue` samples the whole field in random order. `tiles` holds the likely emitters near each tile."""

    catalogue: pd.DataFrame
    tiles: list[tuple[Tile, pd.DataFrame]]
    predictors: Predictors

    @classmethod
    def from_sources(cls, index: SourceIndex, maps: Sequence[SkyMap], seed: int) -> Self:
        """Select the tiles of random sources on the maps, until their estimated cost reaches a fixed limit."""
        catalogue = index.take_sample(_MAX_CATALOGUE_SAMPLE_SIZE)
        catalogue = catalogue.iloc[np.random.default_rng(seed).permutation(len(catalogue))]
        catalogue = catalogue[Positions.from_table(catalogue).is_known]
        predictors, positions = Predictors.from_sources(catalogue), Positions.from_table(catalogue)
        map_counts = np.sum([sky.has_valid_pixel(positions) for sky in maps], axis=0)
        rows = np.argsort(-map_counts, kind="stable")[: np.count_nonzero(map_counts)]

        component_cost = _COMPONENT_COST + sum(map(_estimate_beam_cost, maps))
        max_area = _MAX_COST / component_cost / (_MAX_DENSITY + _LATTICE_DENSITY)
        order = next((order for order in _ORDERS if _MIN_TILE_COUNT * _get_area(order) < max_area), _ORDERS[-1])
        margin = _SOURCE_MARGIN * max(sky.beam.fwhm for sky in maps)
        tiles, cost = [], 0.0
        for tile, sources in index.iter_tiles(order, pd.unique(positions.take(rows).to_healpix(order)), margin):
            sources = _select_emitters(tile, sources, predictors)
            tiles.append((tile, sources))
            source_count = tile.contains(Positions.from_table(sources)).sum()
            cost += component_cost * (source_count + _LATTICE_DENSITY * _get_area(order))
            if cost > _MAX_COST:
                break
        return cls(catalogue, tiles, predictors)

    def list_weighted_sources(self) -> tuple[Positions, np.ndarray]:
        """Return the positions inside the tiles, and a weight that grows with each source's likely flux."""
        frames = [sources[tile.contains(Positions.from_table(sources))] for tile, sources in self.tiles]
        sources = pd.concat([self.catalogue[:0], *frames])
        scores = _score_brightness(sources, self.predictors).clip(max=_MAX_BRIGHTNESS_SCORE)
        return Positions.from_table(sources), np.exp(scores)


def _estimate_beam_cost(sky: SkyMap) -> float:
    """Return the number of pixels that a source covers, weighted by the cost of evaluating the beam."""
    return (
        (_PSF_COST_FACTOR if sky.beam.origin == "psf" else 1) * np.pi * (sky.beam.support_radius / sky.pixel_size) ** 2
    )


def _get_area(order: int) -> float:
    """Return a tile's area in arcmin²."""
    return float(healpy.nside2resol(2**order, arcmin=True) ** 2)


def _score_brightness(sources: pd.DataFrame, predictors: Predictors) -> np.ndarray:
    """Return the standard score of each galaxy's starlight: zero where it is unknown, and -1 for other objects.

    The sources of `extra_sources` are selected at long wavelengths, so they count as bright.
    """
    scores = predictors.standardise(sources).reindex(columns=["brightness"])["brightness"]
    is_extra = get_column(sources, "source_list") > 0
    return np.select([is_extra, sources["is_galaxy"]], [_MAX_BRIGHTNESS_SCORE, scores.fillna(0)], -1)


def _select_emitters(tile: Tile, sources: pd.DataFrame, predictors: Predictors) -> pd.DataFrame:
    """Return the brightest of `sources`, up to `_MAX_DENSITY` in `tile`. Without photometry, return them all."""
    scores = _score_brightness(sources, predictors)
    inside_scores = np.sort(scores[tile.contains(Positions.from_table(sources))])[::-1]
    max_count = round(_MAX_DENSITY * _get_area(tile.order))
    return sources[scores >= inside_scores[max_count]] if len(inside_scores) > max_count else sources
