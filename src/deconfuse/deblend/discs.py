"""The response of a map to an exponential disc.

A disc's shape is the symmetric matrix S for which xᵀ S⁻¹ x = 1 on its half-light ellipse. With b the ratio of the
half-light radius to the scale length, its Fourier transform is (1 + kᵀ S k / b²)^(−3/2). A map samples its beam finely
enough for the product with this transform to give the convolution, at any position between pixels.
"""

import numpy as np
from scipy import fft
from scipy.special import gammaincinv

from deconfuse.core.beam_profiles import RESPONSE_CUTOFF

SUPPORT_RADII = 4  # half-light radii; they enclose 99 % of the flux
_SCALE_LENGTHS_PER_RADIUS = gammaincinv(2, 0.5)


def build_shape(radius: float, ellipticity: np.ndarray) -> np.ndarray:
    """Return S for a circularised half-light `radius`.

    `ellipticity` is ln(major / minor) × (cos 2θ, sin 2θ), for a major axis at θ from the first coordinate axis.
    """
    (plus, cross), modulus = ellipticity, max(np.hypot(*ellipticity), 1e-12)
    direction = np.array([[plus, cross], [cross, -plus]]) / modulus
    return radius**2 * (np.cosh(modulus) * np.eye(2) + np.sinh(modulus) * direction)


def compute_padding(shapes: np.ndarray) -> np.ndarray:
    """Return the number of pixels by which each disc widens a stamp, for `shapes` [source, 2, 2] in pixel²."""
    return np.ceil(SUPPORT_RADII * np.sqrt(np.maximum(shapes[:, 0, 0], shapes[:, 1, 1]))).astype(int)


def convolve_stamps(stamps: np.ndarray, shapes: np.ndarray, padding: int) -> np.ndarray:
    """Convolve square `stamps` [source, y, x] with discs of `shapes` in pixel², adding `padding` pixels per side."""
    side = stamps.shape[1] + 2 * padding
    fft_side = fft.next_fast_len(side, real=True)
    padded = np.zeros((len(stamps), fft_side, fft_side), np.float32)
    padded[:, padding : side - padding, padding : side - padding] = stamps
    kx, ky = 2 * np.pi * fft.rfftfreq(fft_side), 2 * np.pi * fft.fftfreq(fft_side)[:, None]
    xx, xy, _, yy = shapes.reshape(-1, 4).T[..., None, None] / _SCALE_LENGTHS_PER_RADIUS**2
    transform = (1 + xx * kx**2 + 2 * xy * kx * ky + yy * ky**2) ** -1.5
    response = fft.irfft2(fft.rfft2(padded) * transform, padded.shape[1:])[:, :side, :side]
    return np.where(np.abs(response) < RESPONSE_CUTOFF * response.max(axis=(1, 2), keepdims=True), 0, response)
