"""Small dense linear algebra in compiled code, with one matrix per chain.

Operands are rows of arrays of shape [row, band, chain]. A `factor` has shape [band, band, chain], and holds a lower
Cholesky factor L with the reciprocals of its diagonal elements in their place.
"""

import numpy as np

from deconfuse.utils.simd import Vector, compile_inline, full4, load4, store


@compile_inline
def load_element(array: np.ndarray, row: int, band: int) -> Vector:
    """Return `array[row, band]` as a vector over the chains."""
    return load4(array, row * array.shape[1] + band)


@compile_inline
def store_element(array: np.ndarray, row: int, band: int, value: Vector) -> None:
    """Set `array[row, band]` from a vector over the chains."""
    store(array, row * array.shape[1] + band, value)


@compile_inline
def solve_lower(factor: np.ndarray, array: np.ndarray, row: int) -> None:
    """Replace x = `array[row]` with L⁻¹·x, by forward substitution."""
    for band in range(len(factor)):
        remainder = load_element(array, row, band)
        for k in range(band):
            remainder -= load_element(factor, band, k) * load_element(array, row, k)
        store_element(array, row, band, remainder * load_element(factor, band, band))


@compile_inline
def solve_upper(factor: np.ndarray, array: np.ndarray, row: int) -> None:
    """Replace x = `array[row]` with L⁻ᵀ·x, by back substitution."""
    for band in range(len(factor) - 1, -1, -1):
        remainder = load_element(array, row, band)
        for k in range(band + 1, len(factor)):
            remainder -= load_element(factor, k, band) * load_element(array, row, k)
        store_element(array, row, band, remainder * load_element(factor, band, band))


@compile_inline
def compute_squared_mahalanobis(
    factor: np.ndarray, points: np.ndarray, point_row: int, means: np.ndarray, mean_row: int
) -> Vector:
    """Return |Lᵀ·(`points[point_row]` − `means[mean_row]`)|², where L·Lᵀ is a precision matrix."""
    squared_distance = full4(0)
    for band in range(len(factor)):
        offset = load_element(points, point_row, band) - load_element(means, mean_row, band)
        whitened = offset / load_element(factor, band, band)
        for k in range(band + 1, len(factor)):
            offset = load_element(points, point_row, k) - load_element(means, mean_row, k)
            whitened += load_element(factor, k, band) * offset
        squared_distance += whitened * whitened
    return squared_distance
