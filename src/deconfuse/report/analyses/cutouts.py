"""Cutouts of a map and of its result images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deconfuse.core.positions import Positions
from deconfuse.report.images import read_window
from deconfuse.report.run_results import RunResults


@dataclass(frozen=True)
class Cutouts:
    """Square images around one position in one band."""

    band: str
    images: dict[str, np.ndarray]  # "map", then the result images by kind; empty if the position is outside the map
    extent: tuple[float, ...] = ()  # left, right, bottom and top, in arcseconds from the position
    median_noise: float = np.nan  # mJy/beam


def load_cutouts(
    results: RunResults, prior: str, band: str, position: Positions, radius: float, kinds: Sequence[str]
) -> Cutouts:
    """Read the map and the result images of `kinds`, within `radius` arcseconds of one `position`."""
    sky_map = results.load_map(band)
    if not (position.is_known[0] and sky_map.contains(position)[0]):
        return Cutouts(band, {})
    (pixel,) = sky_map.to_pixels(position)
    pixel_radius = int(np.ceil(radius / sky_map.pixel_size))
    centre = np.rint(pixel).clip(0, np.array(sky_map.image.shape[::-1]) - 1).astype(int)
    paths = {"map": results.get_map_path(band)} | {kind: results.get_image_path(prior, kind, band) for kind in kinds}
    pixel_extent = (centre - pixel)[:, None] + (pixel_radius + 0.5) * np.array([-1, 1])
    return Cutouts(
        band,
        images={kind: read_window(path, centre, pixel_radius) for kind, path in paths.items()},
        extent=tuple(pixel_extent.ravel() * sky_map.pixel_size),
        median_noise=sky_map.levels.noise,
    )
