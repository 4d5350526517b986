"""The pixels of one map that are fitted for a tile, and their response to sources."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, vstack

from deconfuse.core.footprint import Footprint
from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap
from deconfuse.deblend.discs import compute_padding, convolve_stamps
from deconfuse.deblend.tiles import TangentPlane, Tile

_OFF_MAP = -1e6  # pixel coordinate of a position that the projection cannot represent
_MIN_OBSERVED_RESPONSE = 0.5  # fraction of the beam's peak
_MIN_COMPLETE_FRACTION = 0.9  # fraction of the beam's sum


class Pointing(NamedTuple):
    """The response of a cutout's pixels to sources of unit flux."""

    matrix: csr_array  # [source, pixel]
    is_observed: np.ndarray  # whether a fitted pixel lies in the core of the source's beam
    is_complete: np.ndarray  # whether nearly all of the beam falls on fitted pixels

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Return the pointing of the sources of all `parts`, in order."""
        matrices, is_observed, is_complete = zip(*parts, strict=True)
        return cls(csr_array(vstack(matrices)), np.concatenate(is_observed), np.concatenate(is_complete))

    def take(self, rows: np.ndarray) -> Self:
        """Return the pointing of the sources at `rows`."""
        return type(self)(self.matrix[rows], self.is_observed[rows], self.is_complete[rows])


@dataclass(frozen=True, eq=False)
class Cutout:
    """The valid pixels of one map in and around a tile, as flat arrays. Values are in mJy/beam."""

    sky: SkyMap
    x: np.ndarray
    y: np.ndarray
    positions: Positions
    data: np.ndarray
    error: np.ndarray

    @classmethod
    def from_map(cls, sky: SkyMap, tile: Tile, margin: float, footprint: Footprint) -> Self:
        """Select the pixels inside `footprint` and within `margin` arcseconds of `tile`."""
        rows, columns = tile.get_window(sky, margin)
        y, x = np.nonzero(np.isfinite(sky.image[rows, columns])) + np.array([[rows.start], [columns.start]])
        positions = sky.to_sky(x, y)
        mask = positions.is_known & footprint.contains(positions)
        mask[mask] = tile.is_within(positions.take(mask), margin)
        x, y = x[mask], y[mask]
        return cls(sky, x, y, positions.take(mask), sky.image[y, x].astype(float), sky.error[y, x].astype(float))

    def __len__(self) -> int:
        return len(self.x)

    @cached_property
    def metric(self) -> np.ndarray:
        """The matrix that converts pixel offsets to arcseconds at the cutout's centre."""
        return self.sky.compute_metric(self.x.mean(), self.y.mean())

    @cached_property
    def origin(self) -> np.ndarray:
        """The map's x and y at element [0, 0] of `to_image`."""
        return np.array([self.x.min(), self.y.min()]) - 1

    def to_image(self, values: np.ndarray, fill_value: float = 0) -> np.ndarray:
        """Arrange one value per pixel as the smallest image that has a border of `fill_value`."""
        x, y = self.x - self.origin[0], self.y - self.origin[1]
        image = np.full((y.max() + 2, x.max() + 2), fill_value, values.dtype)
        image[y, x] = values
        return image

    def locate_sources(self, positions: Positions) -> np.ndarray:
        """Return the map's x and y at `positions`, with shape [source, 2]."""
        return np.nan_to_num(self.sky.to_pixels(positions), nan=_OFF_MAP)

    def compute_jacobian(self, plane: TangentPlane) -> np.ndarray:
        """Return the matrix J for which `offset @ J` is in pixels, for an offset on `plane` in arcseconds."""
        centre = plane.project(self.positions.take(np.array([len(self) // 2])))
        pixels = self.sky.to_pixels(plane.deproject(centre + np.array([[0, 0], [1, 0], [0, 1]])))
        return pixels[1:] - pixels[0]

    def compute_pointing(self, positions: Positions) -> Pointing:
        """Return the pixels' response to point sources at `positions`."""
        return self._extract_pointing(*self.sky.compute_stamps(self.locate_sources(positions), self.metric))

    def compute_disc_pointing(self, positions: Positions, shapes: np.ndarray) -> Pointing:
        """Return the pixels' response to exponential discs of `shapes` [source, 2, 2] in pixel². Zero is a point."""
        x, y, stamps = self.sky.compute_stamps(self.locate_sources(positions), self.metric)
        paddings, parts = compute_padding(shapes), []
        for padding in np.unique(paddings):
            rows = np.flatnonzero(paddings == padding)
            response = convolve_stamps(stamps[rows], shapes[rows], padding) if padding else stamps[rows]
            offsets = np.arange(response.shape[1]) - padding
            parts.append(self._extract_pointing(x[rows, :, :1] + offsets, y[rows, :1] + offsets[:, None], response))
        return Pointing.concatenate(parts).take(np.argsort(np.argsort(paddings, kind="stable")))

    def _extract_pointing(self, x: np.ndarray, y: np.ndarray, response: np.ndarray) -> Pointing:
        """Return the part of the stamps `response` [source, row, column] that falls on the cutout's pixels."""
        index_image = self.to_image(np.arange(len(self), dtype=np.int32), -1)
        height, width = index_image.shape
        pixel_index = index_image[(y - self.origin[1]).clip(0, height - 1), (x - self.origin[0]).clip(0, width - 1)]
        fitted_response = response * (pixel_index >= 0)
        is_nonzero = fitted_response != 0
        row_starts = np.append(0, is_nonzero.sum(axis=(1, 2)).cumsum()).astype(np.int32)
        values = fitted_response[is_nonzero].astype(np.float32)
        peak = response.max(axis=(1, 2), initial=1e-3)
        return Pointing(
            csr_array((values, pixel_index[is_nonzero], row_starts), (len(response), len(self))),
            fitted_response.max(axis=(1, 2), initial=0) >= _MIN_OBSERVED_RESPONSE * peak,
            fitted_response.sum(axis=(1, 2)) >= _MIN_COMPLETE_FRACTION * response.sum(axis=(1, 2)),
        )
