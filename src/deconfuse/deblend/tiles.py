"""HEALPix tiles, and a flat coordinate system for each."""

from dataclasses import dataclass
from functools import cached_property

import healpy
import numpy as np
from scipy.spatial import KDTree

from deconfuse.core.constants import RADIANS_PER_ARCSEC
from deconfuse.core.footprint import Footprint, get_healpix_order
from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap

_OUTLINE_SPACING = 4.0  # arcsec
_MAX_OUTLINE_POINTS_PER_SIDE = 5000


@dataclass(frozen=True)
class Tile:
    """A nested HEALPix cell."""

    order: int
    index: int

    def contains(self, positions: Positions) -> np.ndarray:
        """Return a mask of the positions inside the tile."""
        return positions.to_healpix(self.order) == self.index

    def is_within(self, positions: Positions, margin: float) -> np.ndarray:
        """Return a mask of the positions inside the tile or less than `margin` arcseconds from it."""
        return np.isfinite(self.compute_distance(positions, margin))

    def compute_distance(self, positions: Positions, limit: float) -> np.ndarray:
        """Return the distances from the tile in arcseconds: 0 inside it, and infinity beyond `limit`."""
        distance, is_outside = np.zeros(len(positions)), ~self.contains(positions)
        distance[is_outside], _ = self._outline_tree.query(positions.vectors[is_outside], distance_upper_bound=limit)
        return distance

    def compute_cell_ranges(self, margin: float) -> np.ndarray:
        """Return HEALPix ranges, as in a Footprint, that cover the sky within `margin` arcseconds of the tile."""
        centre = np.array(healpy.pix2vec(2**self.order, self.index, nest=True))
        radius = np.linalg.norm(self.outline.vectors - centre / RADIANS_PER_ARCSEC, axis=1).max() * 1.1 + margin
        order = get_healpix_order(radius / 3)
        cells = healpy.query_disc(2**order, centre, min(radius * RADIANS_PER_ARCSEC, np.pi), inclusive=True, nest=True)
        return Footprint.from_cells(cells, order).ranges

    def get_window(self, sky: SkyMap, margin: float) -> tuple[slice, slice]:
        """Return the rows and columns of `sky` that cover the sky within `margin` arcseconds of the tile."""
        size, outline = np.array(sky.image.shape[::-1]), sky.to_pixels(self.outline)
        if np.isnan(outline).any():
            # The tile extends beyond the projection's domain. Only a very large one can also overlap the map.
            outline = np.array([[0, 0], size if self.order < 4 else [0, 0]])
        padding = 1.3 * margin / sky.pixel_size + 2
        start = (outline.min(axis=0) - padding).clip(0, size).astype(int)
        stop = (outline.max(axis=0) + padding).clip(0, size).astype(int)
        return slice(int(start[1]), int(stop[1])), slice(int(start[0]), int(stop[0]))

    @cached_property
    def outline(self) -> Positions:
        """Points along the tile's boundary."""
        side = healpy.nside2resol(2**self.order) / RADIANS_PER_ARCSEC
        point_count = int(np.clip(side / _OUTLINE_SPACING, 2, _MAX_OUTLINE_POINTS_PER_SIDE))
        return Positions.from_vectors(healpy.boundaries(2**self.order, self.index, point_count, nest=True).T)

    @cached_property
    def _outline_tree(self) -> KDTree:
        return KDTree(self.outline.vectors)


class TangentPlane:
    """Flat coordinates in arcseconds, on the plane that touches the sphere at the mean of some positions."""

    def __init__(self, positions: Positions) -> None:
        self._centre = positions.vectors.mean(axis=0)
        self._centre /= np.linalg.norm(self._centre) * RADIANS_PER_ARCSEC
        self._axes = np.linalg.svd(self._centre[None]).Vh[1:]

    def project(self, positions: Positions) -> np.ndarray:
        """Return the coordinates of `positions`, with shape [position, 2]."""
        return positions.vectors @ self._axes.T

    def deproject(self, coordinates: np.ndarray) -> Positions:
        """Return the sky positions of `coordinates`, which have shape [position, 2]."""
        return Positions.from_vectors(self._centre + coordinates @ self._axes)
