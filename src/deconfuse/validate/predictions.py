"""Predicted fluxes against measured ones, as in Section 4.1 of Pearson et al. (2017)."""

import numpy as np
import pandas as pd

FLUX_BOOST_FACTOR = 0.4  # the true fraction of a catalogued flux that blending raised by 150 %


def select_brightest(measured: pd.DataFrame, predicted: pd.DataFrame, count: int = 100) -> pd.Index:
    """Select the brightest sources in the first band, among those with positive fluxes and predictions in all."""
    is_usable = (measured > 0).all(axis=1) & (predicted > 0).all(axis=1)
    return measured[is_usable].iloc[:, 0].nlargest(count).index


def compute_agreement(measured: np.ndarray, predicted: np.ndarray, error: np.ndarray) -> dict[str, float]:
    """Return the fractions of predictions within one and two times `error` of the measured flux, and below it."""
    deviation = np.abs(predicted - measured) / error
    return {
        "share_within_1": np.mean(deviation <= 1),
        "share_within_2": np.mean(deviation <= 2),
        "share_below": np.mean(predicted < measured),
    }
