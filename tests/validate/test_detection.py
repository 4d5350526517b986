import numpy as np
import pandas as pd
import pytest
from scipy import stats

from deconfuse.validate.detection import compute_asymmetry, compute_detection_limit, compute_upper_limit, is_detected


def test_compute_asymmetry_matches_known_distributions():
    quantiles = [[0.16], [0.5], [0.84]]
    assert compute_asymmetry(*stats.norm.ppf(quantiles)) == pytest.approx(1)
    assert compute_asymmetry(*stats.expon.ppf(quantiles)) == pytest.approx(np.log(0.5 / 0.16) / np.log(0.84 / 0.5))


@pytest.mark.parametrize(
    ("asymmetry", "limit"), [([1, 2, 1.2, 1], np.sqrt(4 * 16)), ([1, 1, 1, 1], 1), ([2, 1, 1, 1.3], np.nan)]
)
def test_compute_detection_limit_interpolates_last_threshold_crossing(asymmetry, limit):
    assert compute_detection_limit(pd.DataFrame({"at": [1, 2, 4, 16], "p50": asymmetry})) == pytest.approx(
        limit, nan_ok=True
    )


def test_is_detected_requires_map_flux_above_three_sigma():
    assert list(is_detected(np.array([6.1, 5.9, -9, np.nan]), np.full(4, 2))) == [True, False, False, False]


def test_compute_upper_limit_matches_truncated_normal():
    flux = np.array([-60, -8, 0, 3, 500, np.nan])
    expected = stats.truncnorm.ppf(0.95, -flux / 2, np.inf, flux, 2)
    np.testing.assert_allclose(compute_upper_limit(flux, np.full(6, 2.0)), expected, rtol=1e-8)


def test_compute_upper_limit_tends_to_exponential_quantile_for_very_negative_flux():
    flux = -np.geomspace(1e3, 1e15, 30)
    expected = stats.expon.ppf(0.95, scale=2**2 / -flux)
    np.testing.assert_allclose(compute_upper_limit(flux, np.full(30, 2.0)), expected, rtol=1e-4)
