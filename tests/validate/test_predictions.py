import numpy as np
import pandas as pd

from deconfuse.validate.predictions import compute_agreement, select_brightest


def test_select_brightest_requires_flux_and_prediction_in_every_band():
    measured = pd.DataFrame({"a": [9, 8, 1, 7, 6], "b": [np.nan, 1, 50, 1, 1]})
    predicted = pd.DataFrame({"a": [1, np.nan, 1, 1, 1], "b": 1})
    assert list(select_brightest(measured, predicted, 2)) == [3, 4]


def test_compute_agreement_uses_prediction_errors():
    agreement = compute_agreement(np.full(4, 10), np.array([9, 13, 5, 1]), np.array([2, 2, 2, 10]))
    assert agreement == {"share_within_1": 0.5, "share_within_2": 0.75, "share_below": 0.75}
