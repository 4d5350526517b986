"""Linear interpolation and integration as weights, so that one matrix product applies them to many spectra."""

import numpy as np
from scipy.sparse import csr_array


def compute_interpolation_weights(points: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the two `grid` nodes around each point and their weights, both of shape (point, 2)."""
    lower_index = np.searchsorted(grid[1:-1], points)
    fraction = ((points - grid[lower_index]) / (grid[lower_index + 1] - grid[lower_index])).clip(0, 1)
    return np.column_stack([lower_index, lower_index + 1]), np.column_stack([1 - fraction, fraction])


def build_interpolation_matrix(points: np.ndarray, grid: np.ndarray) -> csr_array:
    """Return the matrix of shape (point, grid node) that interpolates linearly from `grid` to `points`."""
    indices, weights = compute_interpolation_weights(points, grid)
    row_starts = 2 * np.arange(len(points) + 1)
    return csr_array((weights.ravel(), indices.ravel(), row_starts), shape=(len(points), len(grid)))


def compute_trapezoid_weights(points: np.ndarray) -> np.ndarray:
    """Return the weights of the trapezoidal rule on `points`."""
    steps = np.diff(points, prepend=points[0], append=points[-1])
    return (steps[1:] + steps[:-1]) / 2
