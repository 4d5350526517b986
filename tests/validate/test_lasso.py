import numpy as np
import pytest
from scipy.sparse import csr_array

from deconfuse.validate.lasso import fit_weighted_lasso


def build_pointing_matrix(*centres):
    values = np.exp(-((np.arange(3000) - np.array(centres)[:, None]) ** 2) / 8)
    return np.where(values > 1e-3, values, 0)


def test_fit_weighted_lasso_shrinks_isolated_sources_by_adaptive_lasso_formula():
    pointing, error = build_pointing_matrix(100, 200, 300), np.where(np.arange(3000) < 150, 2.0, 0.5)
    noise = (pointing**2 @ error**-2) ** -0.5
    flux, flux_error = fit_weighted_lasso(csr_array(pointing), (np.array([20, 6, 1.5]) * noise) @ pointing - 7, error)
    # At a threshold of 2, a signal to noise s becomes s − 4 / (s − 2).
    assert flux / noise == pytest.approx([20 - 4 / 18, 5, 0], abs=0.02)
    assert flux_error == pytest.approx(noise, rel=0.01)


def test_fit_weighted_lasso_gives_zero_flux_for_negative_signal():
    pointing = build_pointing_matrix(100)
    assert fit_weighted_lasso(csr_array(pointing), -30 * pointing[0], np.ones(3000))[0] == [0]


def test_fit_weighted_lasso_gives_least_squares_errors_for_blend():
    pointing = build_pointing_matrix(100, 103)
    flux, error = fit_weighted_lasso(csr_array(pointing), np.array([50, 30]) @ pointing, np.ones(3000))
    assert flux == pytest.approx([50, 30], rel=0.02)
    assert error == pytest.approx(np.sqrt(np.linalg.inv(pointing @ pointing.T).diagonal()), rel=0.01)
