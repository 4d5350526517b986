import numpy as np
import pytest

from deconfuse.validate.binned import compute_density, compute_running_percentiles


def test_compute_running_percentiles_skips_missing_values_and_sparse_bins():
    x = np.array([*[1.5] * 102, 2.5, np.nan, 99])
    y = np.array([*range(101), np.nan, 7, 7, 7])
    assert compute_running_percentiles(x, y, np.array([1, 2, 3])).to_numpy() == pytest.approx(
        np.array([[1.5, 101, 16, 50, 84]])
    )


def test_compute_density_matches_histogram2d_of_broadcast_points():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(200, 1)), rng.normal(size=(200, 7))
    x[0] = np.nan
    edges = np.linspace(-1, 2, 7), np.linspace(-2, 1, 5)
    assert (compute_density(x, y, *edges) == np.histogram2d(x.repeat(7), y.ravel(), edges)[0].T).all()
