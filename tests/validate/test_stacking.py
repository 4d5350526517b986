import numpy as np
import pytest

from deconfuse.validate.stacking import compute_bin_indices, stack_map


def test_stack_map_corrects_for_beam_response():
    stack = stack_map(np.array([1, 4, 3, 9.0]), np.array([0.5, 1, 0.5, 0.9]), np.array([7, 7, 7, 2]))
    assert stack.loc[7].tolist() == pytest.approx([3, 4, 2 / np.sqrt(3)])
    assert stack.loc[2, "flux"] == 10


def test_compute_bin_indices_is_row_major_and_negative_outside_grid():
    row_values, column_values = np.array([0.5, 1.5, 1.5, 2.5, np.nan]), np.array([25, 5, 35, 5, 5])
    assert list(compute_bin_indices(row_values, column_values, np.arange(3), 10 * np.arange(4))) == [2, 3, -1, -1, -1]
