import numpy as np
import pytest

from deconfuse.core.positions import Positions
from deconfuse.validate.pairs import find_close_pair, summarise_pair


def test_find_close_pair_selects_brightest_fainter_member():
    positions = Positions(np.full(7, 20.0), 10 + np.array([0, 2, 30, 33, 60, 90, 91]) / 3600)
    flux = np.array([50, 1, 4, 5, 99, 70, np.nan])
    assert list(find_close_pair(positions, flux, 5, 0)) == [3, 2]
    assert find_close_pair(positions, flux, 1.5, 0) is None
    assert find_close_pair(positions, flux, 5, 20) is None  # tiles of 0.2″ separate every pair


def test_summarise_pair_reports_zero_error_for_fixed_sum():
    first = np.array([1.0, 2, 3])
    expected = {"first": 2, "second": 8, "correlation": -1, "total": 10, "error": 0, "error_if_independent": 2**0.5}
    assert summarise_pair(np.array([first, 10 - first])) == pytest.approx(expected)
