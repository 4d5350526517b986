"""A spatial index of the sources, and the selection of tiles."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import healpy
import numpy as np
import pandas as pd

from deconfuse.config.schema import RegionSettings
from deconfuse.core.footprint import Footprint, add_neighbour_cells
from deconfuse.core.positions import Positions
from deconfuse.core.tables import from_records
from deconfuse.deblend.discs import SUPPORT_RADII
from deconfuse.deblend.extended import MAX_DISC_REACH, clip_radii, compute_disc_margin
from deconfuse.deblend.tiles import Tile

_MIN_WIDENING_RADIUS = 2.0  # arcsec; the light of a smaller disc ends about where its beam does


@dataclass(frozen=True)
class SourceIndex:
    """Two record arrays, both sorted by the HEALPix `cell` of `records`. They may be memory-mapped."""

    records: np.ndarray
    priors: np.ndarray | None = None

    def take(self, indices: np.ndarray) -> pd.DataFrame:
        """Return the columns of both arrays at `indices`, indexed by catalogue row."""
        frames = [from_records(records[indices]) for records in (self.records, self.priors) if records is not None]
        return pd.concat(frames, axis=1)

    def take_sample(self, max_count: int) -> pd.DataFrame:
        """Return at most `max_count` sources, evenly spaced in the index."""
        return self.take(np.arange(0, len(self.records), 1 + len(self.records) // max_count))

    def select_near(self, tile: Tile, margin: float) -> pd.DataFrame:
        """Return a superset of the sources within `margin` arcseconds of `tile`, widened for the discs near it."""
        if "radius" not in (self.records.dtype.names or ()):
            return self.take(self._find_indices(tile, margin))
        indices = self._find_indices(tile, margin + MAX_DISC_REACH)
        discs = indices[self.records["radius"][indices] > _MIN_WIDENING_RADIUS]
        positions = Positions(self.records["ra"][discs], self.records["dec"][discs])
        radius = clip_radii(self.records["radius"][discs])
        margin += compute_disc_margin(tile, positions, radius)
        is_reaching = tile.compute_distance(positions, np.inf) < margin + SUPPORT_RADII * radius
        return self.take(np.union1d(self._find_indices(tile, margin), discs[is_reaching]))

    def iter_tiles(self, order: int, indices: Iterable[int], margin: float) -> Iterator[tuple[Tile, pd.DataFrame]]:
        """Yield each tile with the result of `select_near`."""
        for index in indices:
            tile = Tile(order, int(index))
            yield tile, self.select_near(tile, margin)

    def _find_indices(self, tile: Tile, margin: float) -> np.ndarray:
        cells = self.records["cell"]
        # np.searchsorted would first copy the whole strided column.
        bounds = np.reshape([bisect_left(cells, cell) for cell in tile.compute_cell_ranges(margin)], (-1, 2))
        return np.concatenate([np.arange(start, stop) for start, stop in bounds])


def select_tiles(positions: Positions, footprint: Footprint, order: int, region: RegionSettings | None) -> np.ndarray:
    """Return the tiles that contain `positions`, and their empty neighbours, which complete the model map."""
    occupied = positions.take(positions.is_known).to_healpix(order)
    candidates = add_neighbour_cells(occupied, order)
    tiles = np.union1d(occupied, candidates[footprint.intersects(candidates, order)])
    return filter_tiles_by_region(tiles, order, region)


def filter_tiles_by_region(tiles: np.ndarray, order: int, region: RegionSettings | None) -> np.ndarray:
    """Return the tiles that intersect `region`, or all of them if it is None."""
    if not region:
        return tiles
    centre, radius = healpy.ang2vec(region.ra, region.dec, lonlat=True), np.radians(region.radius / 60)
    separation = np.arccos((centre @ np.array(healpy.pix2vec(2**order, tiles, nest=True))).clip(-1, 1))
    is_borderline = (separation > radius) & (separation < radius + healpy.max_pixrad(2**order))
    position = Positions(np.array([region.ra]), np.array([region.dec]))
    intersecting = [
        tile for tile in tiles[is_borderline] if Tile(order, int(tile)).is_within(position, region.radius * 60)[0]
    ]
    return np.union1d(tiles[separation <= radius], np.array(intersecting, int))
