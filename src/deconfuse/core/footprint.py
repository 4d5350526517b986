"""The part of the sky that a catalogue covers.

Outside it a map contains sources that the model lacks, and fitting those pixels would bias the other fluxes.
"""

from dataclasses import dataclass
from typing import Self

import healpy
import numpy as np
from scipy.spatial import KDTree

from deconfuse.core.constants import MAX_HEALPIX_ORDER
from deconfuse.core.positions import Positions

_NEIGHBOUR_COUNT = 15  # an empty circle in which this many sources are expected is a hole
_MIN_SOURCE_COUNT = 20  # fewer sources do not constrain an outline
_MAX_FOOTPRINT_ORDER = 16  # cells of 3″
_CELLS_PER_CHUNK = 1_000_000
# The footprint extends half a source spacing beyond the outermost sources: this fraction of a hole's radius.
_PADDING_FRACTION = 0.5 * np.sqrt(np.pi / _NEIGHBOUR_COUNT)
# In units of the median hole radius: the largest hole radius, the search radius, and the width of a parent cell.
_MAX_HOLE_RADIUS, _SEARCH_RADIUS, _PARENT_WIDTH = 3, 4, 6


@dataclass(frozen=True, eq=False)
class Footprint:
    """A set of nested HEALPix cells.

    `ranges` holds sorted half-open intervals at `MAX_HEALPIX_ORDER`, as in a MOC: start, stop, start, stop and so on.
    """

    ranges: np.ndarray

    @classmethod
    def from_full_sky(cls) -> Self:
        return cls(np.array([0, healpy.order2npix(MAX_HEALPIX_ORDER)]))

    @classmethod
    def from_cells(cls, cells: np.ndarray, order: int) -> Self:
        cells = np.unique(cells)
        # Where one cell stops and the next starts, the two bounds cancel.
        bounds = np.setxor1d(cells, cells + 1, assume_unique=True)
        return cls(bounds << _get_bit_shift(order))

    @classmethod
    def from_positions(cls, positions: Positions) -> Self:
        """Return the sky minus every circle that is too large to be empty by chance at the local source density."""
        positions = positions.take(positions.is_known)
        vectors = np.unique(positions.vectors, axis=0)
        if len(vectors) < _MIN_SOURCE_COUNT:
            return cls.from_full_sky()
        source_tree = KDTree(vectors, balanced_tree=False)
        hole_radii = source_tree.query(vectors, [_NEIGHBOUR_COUNT + 1])[0][:, 0]
        median_radius = np.median(hole_radii)
        max_radius, search_radius = _MAX_HOLE_RADIUS * median_radius, _SEARCH_RADIUS * median_radius
        # The extra element is for cells with no source in reach, to which KDTree gives the index len(vectors).
        hole_radii = np.append(hole_radii.clip(median_radius, max_radius), median_radius)

        order = min(get_healpix_order(_PADDING_FRACTION * median_radius), _MAX_FOOTPRINT_ORDER)
        parent_order = min(get_healpix_order(_PARENT_WIDTH * median_radius), order)
        parents = add_neighbour_cells(positions.to_healpix(parent_order), parent_order)
        child_offsets = np.arange(4 ** (order - parent_order))
        chunk_count = 1 + len(parents) * len(child_offsets) // _CELLS_PER_CHUNK

        covered_cells, hole_centres, undecided_chunks = [positions.to_healpix(order)], [np.zeros((0, 3))], []
        for parent_chunk in np.array_split(parents, chunk_count):
            cells = (parent_chunk[:, None] * len(child_offsets) + child_offsets).ravel()
            centres = get_cell_centres(cells, order).vectors
            distance, nearest_source = source_tree.query(centres, distance_upper_bound=search_radius)
            hole_radius = hole_radii[nearest_source]
            is_covered = distance <= _PADDING_FRACTION * hole_radius
            is_undecided = ~is_covered & (distance <= hole_radius)
            covered_cells.append(cells[is_covered])
            hole_centres.append(centres[(distance > hole_radius) & (distance < search_radius)])
            undecided_chunks.append((cells[is_undecided], hole_radius[is_undecided].astype(np.float32)))

        # A cell at an intermediate distance from the sources is covered unless it lies inside a hole.
        hole_tree = KDTree(np.concatenate(hole_centres), balanced_tree=False)
        for cells, hole_radius in undecided_chunks:
            hole_distance = hole_tree.query(get_cell_centres(cells, order).vectors, distance_upper_bound=max_radius)[0]
            covered_cells.append(cells[hole_distance > (1 - _PADDING_FRACTION) * hole_radius])
        return cls.from_cells(np.concatenate(covered_cells), order)

    def contains(self, positions: Positions) -> np.ndarray:
        """Return whether each position lies in the footprint."""
        return np.searchsorted(self.ranges, positions.to_healpix(MAX_HEALPIX_ORDER), side="right") % 2 == 1

    def intersects(self, cells: np.ndarray, order: int) -> np.ndarray:
        """Return whether each nested cell of `order` overlaps the footprint."""
        bit_shift = _get_bit_shift(order)
        bounds_before_start = np.searchsorted(self.ranges, cells << bit_shift, side="right")
        bounds_before_stop = np.searchsorted(self.ranges, (cells + 1) << bit_shift)
        return (bounds_before_start % 2 == 1) | (bounds_before_stop > bounds_before_start)


def get_healpix_order(arcseconds: float) -> int:
    """Return the lowest order whose cells are at most `arcseconds` wide."""
    base_cell_width = healpy.nside2resol(1, arcmin=True) * 60
    return int(np.clip(np.ceil(np.log2(base_cell_width / arcseconds)), 0, MAX_HEALPIX_ORDER))


def get_cell_centres(cells: np.ndarray, order: int) -> Positions:
    """Return the centres of nested cells."""
    return Positions(*healpy.pix2ang(2**order, cells, nest=True, lonlat=True))


def add_neighbour_cells(cells: np.ndarray, order: int) -> np.ndarray:
    """Return the sorted union of nested cells and their neighbours."""
    cells = np.unique(cells)
    dilated_cells = np.union1d(cells, healpy.get_all_neighbours(2**order, cells, nest=True))
    return dilated_cells[dilated_cells >= 0]  # healpy marks a missing neighbour with -1


def _get_bit_shift(order: int) -> int:
    """Return the left shift that converts a nested index from `order` to `MAX_HEALPIX_ORDER`."""
    return 2 * (MAX_HEALPIX_ORDER - order)
