import numpy as np
import pytest

from deconfuse.validate.counts import compute_euclidean_counts, compute_intensity

STERADIAN = (180 / np.pi) ** 2  # square degrees


def test_compute_intensity_converts_one_megajansky_per_steradian_at_300_micron_to_10_nanowatts():
    assert compute_intensity(np.array(1e9), 299.792458, STERADIAN) == pytest.approx(10)


def test_compute_euclidean_counts_is_constant_for_euclidean_slope():
    edges = np.geomspace(1, 100, 101)
    counts = -np.diff(2 / 3 * 5000 * (edges / 1e3) ** -1.5)
    assert compute_euclidean_counts(2 * counts, 2 * STERADIAN, edges) == pytest.approx(5000, rel=1e-3)
