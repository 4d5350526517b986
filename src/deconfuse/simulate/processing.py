"""Steps of survey pipelines that correlate the noise of neighbouring pixels."""

import numpy as np
from scipy.ndimage import affine_transform
from scipy.signal import oaconvolve

from deconfuse.core.bands import BANDS
from deconfuse.simulate.beams import compute_response
from deconfuse.simulate.geometry import compute_squared_radii
from deconfuse.simulate.scenario import Scenario
from deconfuse.simulate.survey import get_map_spec

_BACKGROUND_FWHM = 2.0  # of the Gaussian that smooths the subtracted background, in units of the beam's FWHM
_KERNEL_RADIUS = 3.5  # in units of the beam's FWHM


def build_matched_filter(scenario: Scenario, band: str) -> np.ndarray:
    """Return the kernel on the instrument's pixels: the Gaussian beam minus a smoothed copy of it.

    It sums to 0, and is normalised so that a point source's filtered peak equals its flux.
    """
    fwhm, pixel_size = BANDS[band].fwhm, get_map_spec(band).pixel_size
    squared_radius = compute_squared_radii(pixel_size, _KERNEL_RADIUS * fwhm)
    beam = np.exp2(-4 * squared_radius / fwhm**2)
    smoothed_beam = beam ** (1 / (1 + _BACKGROUND_FWHM**2))
    kernel = beam / beam.sum() - smoothed_beam / smoothed_beam.sum()
    return kernel / (kernel * compute_response(scenario, band, squared_radius)).sum()


def apply_filter(image: np.ndarray, error: np.ndarray, kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the convolved image and its noise per pixel, given independent errors."""
    # The convolution pads with zeros, so a non-zero mean would ring at the edges.
    filtered_image = oaconvolve(image - image.mean(), kernel, mode="same")
    variance = oaconvolve(error**2, kernel**2, mode="same")
    return filtered_image.astype(np.float32), np.sqrt(variance).astype(np.float32)


def resample_image(image: np.ndarray, factor: float) -> np.ndarray:
    """Interpolate a square image by cubic splines onto a concentric grid of pixels `factor` times smaller."""
    size = round(len(image) * factor)
    first_centre = (len(image) - 1) / 2 - (size - 1) / 2 / factor
    return affine_transform(image, np.eye(2) / factor, first_centre, (size, size), order=3, mode="reflect")
