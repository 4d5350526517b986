"""The convergence diagnostics against ArviZ."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from deconfuse.deblend.diagnostics import compute_convergence, compute_tail_ess


@st.composite
def simulate_draws(draw):
    """Return log-normal AR(1) chains with different means."""
    autocorrelation, offset = draw(st.floats(-0.3, 0.95)), draw(st.floats(0, 1))
    draw_count, seed = draw(st.integers(100, 601)), draw(st.integers(0, 99))
    noise = np.random.default_rng(seed).normal(size=(3, 4, draw_count))
    return np.exp((lfilter([1], [1, -autocorrelation], noise) + offset * np.arange(4)[:, None] / 10) / 3)


@given(simulate_draws())
def test_compute_convergence_matches_arviz(draws):
    rhat, ess = compute_convergence(draws)
    assert rhat == pytest.approx(array_stats.rhat(draws, method="rank"), abs=1e-3)
    assert ess == pytest.approx(array_stats.ess(draws, method="bulk"), rel=0.02)


@given(simulate_draws())
def test_compute_tail_ess_matches_arviz(draws):
    assert compute_tail_ess(draws) == pytest.approx(array_stats.ess(draws, method="tail", prob=(0.05, 0.95)), rel=0.02)


def test_diagnostics_detect_constant_chains():
    draws = np.random.default_rng(0).normal(size=(2, 4, 500))
    draws[0, 0], draws[1] = 0.0, 3.0
    assert (compute_convergence(draws)[0] > 1.05).all()
    assert compute_tail_ess(draws)[1] == 0
