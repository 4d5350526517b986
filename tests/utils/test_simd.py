"""The vector functions against numpy."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from deconfuse.utils import simd


@numba.njit
def evaluate_functions(x):
    results, vector = np.empty((3, 16), np.float32), simd.load16(x, 0)
    simd.store(results, 0, simd.exp(vector))
    simd.store(results, 1, simd.fast_exp2(vector))
    simd.store(results, 2, simd.log(vector))
    return results


@numba.njit
def evaluate_lane_operations(x):
    vector, quarter = simd.load16(x, 0), simd.pack4(x[0], x[1], x[2], x[3])
    results, sums = np.ones((4, 16), np.float32), np.empty(4, np.float32)
    simd.store(results, 0, simd.repeat(quarter))
    simd.store(results, 1, simd.tile(quarter))
    simd.store(results, 2, simd.where(vector < 0, simd.sqrt(simd.absolute(vector)), simd.minimum(vector, 5) / 2))
    simd.add_at(results, 3, vector)
    simd.store(sums, 0, simd.sum_quarters(vector))
    return results, sums, simd.reduce_min(vector), simd.any_lane(vector > 90)


def build_vectors(lower, upper):
    return arrays(np.float32, 16, elements=st.floats(lower, upper, width=32))


@given(build_vectors(-80, 88))
def test_exponentials_match_numpy(x):
    exp, exp2, _ = evaluate_functions(x)
    np.testing.assert_allclose(exp, np.exp(x.astype(float)), rtol=1e-6)
    np.testing.assert_allclose(exp2, np.exp2(x.astype(float)), rtol=1e-4)


@given(build_vectors(-85, 85))
def test_log_matches_numpy(log_x):
    x = np.exp(log_x)
    np.testing.assert_allclose(evaluate_functions(x)[2], np.log(x.astype(float)), rtol=3e-7, atol=2e-7)


@pytest.mark.parametrize("nan", [np.nan, -np.nan])
def test_functions_propagate_nan(nan):
    assert np.isnan(evaluate_functions(np.full(16, nan, np.float32))).all()


@pytest.mark.parametrize("x", [200, 1e30, np.inf])
def test_exponentials_overflow_to_infinity(x):
    assert np.isposinf(evaluate_functions(np.full(16, x, np.float32))[:2]).all()


@pytest.mark.parametrize("x", [-np.inf, -1, 0, np.inf])
def test_log_is_nan_outside_its_domain(x):
    assert np.isnan(evaluate_functions(np.full(16, x, np.float32))[2]).all()


@given(build_vectors(-100, 100))
def test_lane_operations_match_numpy(x):
    results, sums, minimum, has_large_lane = evaluate_lane_operations(x)
    selected = np.where(x < 0, np.sqrt(np.abs(x)), np.minimum(x, 5) / 2)
    np.testing.assert_array_equal(results, [np.repeat(x[:4], 4), np.tile(x[:4], 4), selected, x + 1])
    np.testing.assert_allclose(sums, x.reshape(4, 4).sum(axis=0), atol=1e-4)
    assert minimum == x.min()
    assert has_large_lane == (x > 90).any()
