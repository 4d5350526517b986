"""The shapes that a beam can have: a sum of Gaussians, or an image.

Lengths are in arcseconds, and offsets run along the map's axes. A profile's value is the response to a unit source.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage
from scipy.optimize import brentq, minimize

from deconfuse.core.bands import GAUSSIAN_AREA

RESPONSE_CUTOFF = 1e-3  # fraction of the peak below which the response is set to zero, as in XID+
FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))

# Largest support radii, in FWHM. The sampler's cost grows with their square; the background absorbs the far wings.
_MAX_GAUSSIAN_SUPPORT, _MAX_IMAGE_SUPPORT = 2, 4
_MIN_SAMPLES_PER_FWHM = 8  # of a resampled image; cubic interpolation is then accurate to 10⁻⁴ of the peak


class Gaussian(NamedTuple):
    """An elliptical Gaussian, by its FWHM along each axis."""

    peak: float
    major: float
    minor: float
    angle: float = 0.0  # radians, of the major axis, from the map's x axis towards its y axis

    @property
    def area(self) -> float:
        """The integral, in arcsec²."""
        return self.peak * GAUSSIAN_AREA * (self.major * self.minor)

    @property
    def mean_fwhm(self) -> float:
        """The geometric mean of the two axes."""
        return math.sqrt(self.major * self.minor)

    def evaluate(self, dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
        if self.major == self.minor:
            return self.peak * np.exp2(-4 * (dx**2 + dy**2) / self.major**2)
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        along_major, along_minor = dx * cos + dy * sin, dy * cos - dx * sin
        return self.peak * np.exp2(-4 * ((along_major / self.major) ** 2 + (along_minor / self.minor) ** 2))

    def resize(self, major: float, minor: float) -> Self:
        """Return the Gaussian of the same integral with these axes."""
        return type(self)(self.peak * self.major * self.minor / (major * minor), major, minor, self.angle)


@dataclass(frozen=True)
class GaussianProfile:
    """A sum of concentric Gaussians, of which the first is the core."""

    components: tuple[Gaussian, ...]

    @property
    def peak(self) -> float:
        return sum(component.peak for component in self.components)

    @cached_property
    def fwhm(self) -> float:
        """The FWHM; of an elliptical profile, the geometric mean over its axes."""
        widths = [component.mean_fwhm for component in self.components]
        if len(widths) == 1:
            return widths[0]
        return 2 * self._find_radius(0.5, widths)

    @cached_property
    def support_radius(self) -> float:
        widths = [max(component.major, component.minor) for component in self.components]
        if len(widths) == 1:
            return widths[0] * np.sqrt(np.log2(1 / RESPONSE_CUTOFF)) / 2
        major_fwhm = 2 * self._find_radius(0.5, widths)
        return min(self._find_radius(RESPONSE_CUTOFF, widths), _MAX_GAUSSIAN_SUPPORT * major_fwhm)

    def evaluate(self, dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
        core, *wings = self.components
        return sum((wing.evaluate(dx, dy) for wing in wings), start=core.evaluate(dx, dy))

    def scale_width(self, factor: float) -> Self:
        return type(self)(
            tuple(component.resize(factor * component.major, factor * component.minor) for component in self.components)
        )

    def convolve(self, kernel_fwhm: float) -> Self:
        return type(self)(
            tuple(
                component.resize(math.hypot(component.major, kernel_fwhm), math.hypot(component.minor, kernel_fwhm))
                for component in self.components
            )
        )

    def _find_radius(self, peak_fraction: float, widths: list[float]) -> float:
        """Return the radius at which circular components of these FWHM sum to `peak_fraction` of the peak."""
        peaks = np.array([component.peak for component in self.components])

        def compute_excess(radius: float) -> float:
            return peaks @ np.exp2(-4 * (radius / np.array(widths)) ** 2) - peak_fraction * self.peak

        return brentq(compute_excess, 0, 2 * max(widths))


@dataclass(frozen=True, eq=False)
class ImageProfile:
    """A square image of odd size, in the map's orientation, with its peak on the central pixel."""

    image: np.ndarray
    pixel_size: float

    @classmethod
    def from_samples(cls, image: np.ndarray, pixel_size: float) -> Self:
        """Resample an image of any shape around its peak, which may lie anywhere, also between pixels."""
        # On 3 pixels per FWHM, a cubic spline underestimates a peak between pixels by 2 %, and a quintic one by 0.5 %.
        coefficients = ndimage.spline_filter(image, order=5)

        def interpolate(coordinates: np.ndarray) -> np.ndarray:
            return ndimage.map_coordinates(coefficients, coordinates, order=5, prefilter=False)

        brightest_pixel = np.array(np.unravel_index(image.argmax(), image.shape))
        centre = minimize(
            lambda point: -interpolate(point[:, None])[0] / image.max(),
            brightest_pixel,
            method="Nelder-Mead",
            options={"initial_simplex": brightest_pixel + np.array([[0, 0], [0.5, 0], [0, 0.5]])},
        ).x
        fwhm_in_pixels = measure_fwhm(image)
        oversampling = math.ceil(_MIN_SAMPLES_PER_FWHM / fwhm_in_pixels)
        half_size = math.ceil((_MAX_IMAGE_SUPPORT + 1) * fwhm_in_pixels * oversampling)
        offsets = (np.indices((2 * half_size + 1, 2 * half_size + 1)) - half_size) / oversampling
        return cls(interpolate(centre[:, None, None] + offsets), pixel_size / oversampling)

    @property
    def peak(self) -> float:
        return float(self.image[self._centre, self._centre])

    @cached_property
    def fwhm(self) -> float:
        return measure_fwhm(self.image) * self.pixel_size

    @cached_property
    def support_radius(self) -> float:
        offsets = np.argwhere(np.abs(self.image) > RESPONSE_CUTOFF * self.peak) - self._centre
        return float(min(np.hypot(*offsets.T).max() * self.pixel_size, _MAX_IMAGE_SUPPORT * self.fwhm))

    def evaluate(self, dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
        coordinates = np.broadcast_arrays(self._centre + dy / self.pixel_size, self._centre + dx / self.pixel_size)
        return ndimage.map_coordinates(self._spline_coefficients, coordinates, prefilter=False)

    def scale_width(self, factor: float) -> Self:
        return type(self)(self.image / factor**2, self.pixel_size * factor)

    def convolve(self, kernel_fwhm: float) -> Self:
        kernel_width = kernel_fwhm / self.pixel_size
        padded = np.pad(self.image, math.ceil(_MAX_GAUSSIAN_SUPPORT * kernel_width))
        # In Fourier space, a kernel that is narrower than a pixel is still exact.
        spectrum = ndimage.fourier_gaussian(np.fft.fft2(padded), kernel_width / FWHM_PER_SIGMA)
        return type(self)(np.fft.ifft2(spectrum).real.copy(), self.pixel_size)

    @property
    def _centre(self) -> int:
        return len(self.image) // 2

    @cached_property
    def _spline_coefficients(self) -> np.ndarray:
        return ndimage.spline_filter(self.image)


def measure_fwhm(image: np.ndarray) -> float:
    """Return the FWHM, in pixels, of the Gaussian that has the same volume above half its peak as `image`."""
    volume = np.maximum(image / image.max() - 0.5, 0).sum()
    unit_gaussian_volume = GAUSSIAN_AREA * (1 - math.log(2)) / 2
    return math.sqrt(volume / unit_gaussian_volume)
