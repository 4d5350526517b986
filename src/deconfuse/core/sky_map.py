"""A map with its errors, coordinates and beam."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import astropy.units as u
import numpy as np
from astropy.coordinates import SkyCoord
from astropy.wcs import WCS

from deconfuse.core.bands import SPIRE_BANDS
from deconfuse.core.beam import Beam
from deconfuse.core.constants import SIGMA_PER_MAD
from deconfuse.core.frames import compute_frame_rotation
from deconfuse.core.positions import Positions

_SOURCES_PER_CHUNK = 20_000  # bounds the memory of `render_sources`
_CRPIX_DECIMALS = 7  # few enough for a header card to store a shifted reference pixel exactly
_LEVEL_SAMPLE_SIZE = 1_000_000  # pixels from which the noise and scatter are estimated


class MapLevels(NamedTuple):
    """A map's median error, the robust scatter of its pixels, and its maximum, in mJy/beam."""

    noise: float
    scatter: float
    brightest: float


@dataclass(frozen=True, eq=False)
class SkyMap:
    """A map in mJy/beam, as `read_map` and `make_map` return it.

    Pixel coordinates are zero-based: `image[y, x]` is centred on (x, y). Sky positions are ICRS, whatever the frame
    of `wcs`.

    Attributes
    ----------
    band : str
        The band's name, such as "spire_250".
    image : ndarray, shape (height, width)
        Surface brightness in mJy/beam. NaN at every unusable pixel.
    error : ndarray, shape (height, width)
        The 1σ instrumental noise in mJy/beam.
    wcs : astropy.wcs.WCS
        The two celestial axes.
    beam : Beam
        The response to a point source.
    cached_levels : MapLevels, optional
        Precomputed `levels`, so that a job need not read all of a stored map.
    """

    band: str
    image: np.ndarray
    error: np.ndarray
    wcs: WCS
    beam: Beam
    cached_levels: MapLevels | None = None

    @property
    def needs_survey_beam(self) -> bool:
        """Whether the beam is the nominal one of an instrument whose beam varies between surveys."""
        return self.beam.origin == "nominal" and self.band not in SPIRE_BANDS

    @cached_property
    def pixel_size(self) -> float:
        """The square root of a pixel's area at the centre of the map, in arcseconds."""
        return float(np.sqrt(np.linalg.det(self.compute_metric(*self._size / 2))))

    @cached_property
    def levels(self) -> MapLevels:
        """The median error, robust scatter and maximum of the usable pixels, in mJy/beam."""
        return self.cached_levels or MapLevels(*self.measure_noise_and_scatter(), float(np.nanmax(self.image)))

    def to_pixels(self, positions: Positions) -> np.ndarray:
        """Convert sky positions to pixel coordinates.

        Parameters
        ----------
        positions : Positions
            ICRS, in degrees.

        Returns
        -------
        ndarray, shape (source, 2)
            x and y. NaN for a position outside the domain of the projection.
        """
        native = Positions.from_vectors(positions.vectors @ self._rotation)
        world = (native.ra, native.dec) if self.wcs.wcs.lng == 0 else (native.dec, native.ra)
        return np.column_stack(self.wcs.world_to_pixel_values(*world))

    def to_sky(self, x: np.ndarray, y: np.ndarray) -> Positions:
        """Convert pixel coordinates to sky positions.

        Parameters
        ----------
        x, y : ndarray, shape (source,)
            Zero-based pixel coordinates.

        Returns
        -------
        Positions
            ICRS, in degrees.
        """
        world = self.wcs.pixel_to_world_values(x, y)
        native = Positions(world[self.wcs.wcs.lng], world[self.wcs.wcs.lat])
        return Positions.from_vectors(native.vectors @ self._rotation.T)

    def shift(self, east: float, north: float) -> Self:
        """Correct the WCS for an astrometric offset.

        Parameters
        ----------
        east, north : float
            How far the sources in this map appear from their true positions, in arcseconds along the ICRS axes at
            the centre of the map.

        Returns
        -------
        SkyMap
            A map with the same pixel arrays, in which the sources appear at their true positions.
        """
        if not np.isfinite([east, north]).all():
            raise ValueError(f"east and north are {east} and {north}; expected finite values.")
        centre_pixel = self._size / 2
        centre = self.to_sky(*centre_pixel[:, None])
        apparent = SkyCoord(centre.ra, centre.dec, unit="deg").spherical_offsets_by(east * u.arcsec, north * u.arcsec)
        (apparent_pixel,) = self.to_pixels(Positions(apparent.ra.deg, apparent.dec.deg))
        wcs = self.wcs.deepcopy()
        wcs.wcs.crpix = np.round(wcs.wcs.crpix + apparent_pixel - centre_pixel, _CRPIX_DECIMALS)
        wcs.wcs.set()
        return replace(self, wcs=wcs)

    def compute_metric(self, x: float, y: float) -> np.ndarray:
        """Return the (2, 2) matrix M for which `pixel_offset @ M` is in arcseconds, near the pixel (x, y).

        The result's axes are orthogonal, and the first is parallel to the map's x axis.
        """
        vectors = self.to_sky(x + np.array([0, 1, 0]), y + np.array([0, 0, 1])).vectors
        pixel_steps = vectors[1:] - vectors[0]
        return np.linalg.cholesky(pixel_steps @ pixel_steps.T)

    def contains(self, positions: Positions, margin: float = 0.0) -> np.ndarray:
        """Return whether each position lies within the map's rectangle, widened by `margin` arcseconds."""
        distance_from_centre = np.abs(self.to_pixels(positions) - (self._size - 1) / 2)
        return (distance_from_centre <= self._size / 2 + margin / self.pixel_size).all(axis=1)

    def has_valid_pixel(self, positions: Positions) -> np.ndarray:
        """Return whether each position lies on a usable pixel."""
        is_inside = self.contains(positions)
        x, y = np.rint(self.to_pixels(positions.take(is_inside))).clip(0, self._size - 1).astype(int).T
        is_valid = np.zeros(len(positions), bool)
        is_valid[is_inside] = np.isfinite(self.image[y, x])
        return is_valid

    def compute_stamps(self, pixels: np.ndarray, metric: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return x, y and the beam's response on a square of pixels around each source.

        `pixels` has the shape (source, 2), and `metric` is from `compute_metric`. The results broadcast to
        (source, row, column).
        """
        min_pixel_size = np.linalg.svd(metric)[1][-1]
        half_size = int(self.beam.support_radius / min_pixel_size + 0.5)
        offsets = np.arange(-half_size, half_size + 1)
        nearest_pixel = np.rint(pixels).astype(int)[..., None, None]
        x, y = nearest_pixel[:, 0] + offsets, nearest_pixel[:, 1] + offsets[:, None]
        dx, dy = x - pixels[:, 0, None, None], y - pixels[:, 1, None, None]
        return x, y, self.beam.compute_response(dx * metric[0, 0] + dy * metric[1, 0], dy * metric[1, 1])

    def render_sources(self, positions: Positions, flux: np.ndarray) -> np.ndarray:
        """Compute the noiseless image of point sources.

        Parameters
        ----------
        positions : Positions
            ICRS, in degrees.
        flux : ndarray, shape (source,)
            In mJy.

        Returns
        -------
        ndarray, shape (height, width)
            In mJy/beam, on this map's pixels.
        """
        height, width = self.image.shape
        is_near = self.contains(positions, self.beam.support_radius)
        pixels, flux = self.to_pixels(positions.take(is_near)), flux[is_near]
        metric = self.compute_metric(width / 2, height / 2)
        image = np.zeros(self.image.shape)
        for start in range(0, len(flux), _SOURCES_PER_CHUNK):
            rows = slice(start, start + _SOURCES_PER_CHUNK)
            x, y, response = np.broadcast_arrays(*self.compute_stamps(pixels[rows], metric))
            is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
            np.add.at(image, (y[is_inside], x[is_inside]), (response * flux[rows, None, None])[is_inside])
        return image

    def measure_noise_and_scatter(self) -> tuple[float, float]:
        """Return the median error and the robust scatter of a regular sample of the usable pixels, in mJy/beam."""
        stride = max(1, int(np.sqrt(self.image.size / _LEVEL_SAMPLE_SIZE)))
        image, error = self.image[::stride, ::stride], self.error[::stride, ::stride]
        if not np.isfinite(image).any():  # the sample missed a small observed area
            image, error = self.image, self.error
        is_usable = np.isfinite(image)
        values = image[is_usable]
        scatter = SIGMA_PER_MAD * np.median(np.abs(values - np.median(values)))
        return float(np.median(error[is_usable])), float(scatter)

    @property
    def _size(self) -> np.ndarray:
        """The width and height in pixels."""
        return np.array(self.image.shape[::-1])

    @cached_property
    def _rotation(self) -> np.ndarray:
        """From ICRS to the map's frame. An astropy conversion per call would cost more than fitting a sparse tile."""
        return compute_frame_rotation(self.wcs, *self._size / 2)
