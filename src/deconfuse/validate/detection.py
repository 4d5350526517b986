"""Criteria for the detection of a source in a map."""

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtri_exp

MAX_SYMMETRIC_RATIO = 1.1  # the asymmetry below which a posterior counts as Gaussian
DETECTION_SNR = 3.0
_LOG_TAIL_PROBABILITY = np.log(0.05)  # above an upper limit
_MAX_ASYMPTOTIC_SNR = -1e3


def compute_asymmetry(lower: np.ndarray, median: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return (84th − 50th) / (50th − 16th percentile), as in Fig. 7 of Hurley et al. (2017)."""
    return (upper - median) / np.where(median > lower, median - lower, np.nan)


def compute_detection_limit(curve: pd.DataFrame) -> float:
    """Return the flux above which the median asymmetry stays below `MAX_SYMMETRIC_RATIO`, or NaN if there is none.

    `curve` holds the running percentiles of the asymmetry against flux.
    """
    flux, asymmetry = curve["at"].to_numpy(), curve["p50"].to_numpy()
    if not len(flux) or asymmetry[-1] > MAX_SYMMETRIC_RATIO:
        return np.nan
    asymmetric_bins = np.flatnonzero(asymmetry > MAX_SYMMETRIC_RATIO)
    if not asymmetric_bins.size:
        return float(flux[0])
    crossing_bins = [asymmetric_bins[-1] + 1, asymmetric_bins[-1]]
    return float(np.exp(np.interp(MAX_SYMMETRIC_RATIO, asymmetry[crossing_bins], np.log(flux[crossing_bins]))))


def is_detected(map_flux: np.ndarray, map_error: np.ndarray) -> np.ndarray:
    """Return whether the map's own estimate exceeds `DETECTION_SNR` times its error.

    The posterior is no criterion, since an informed prior can make it narrow without evidence from the map.
    """
    return map_flux > DETECTION_SNR * map_error


def compute_upper_limit(map_flux: np.ndarray, map_error: np.ndarray) -> np.ndarray:
    """Return the 95th percentile of N(`map_flux`, `map_error`) truncated at zero, in their unit."""
    snr = np.asarray(map_flux, float) / map_error
    exact_limit = snr - ndtri_exp(_LOG_TAIL_PROBABILITY + log_ndtr(snr))
    # Far below zero those two terms cancel, and the truncated distribution is exponential with the rate -snr.
    asymptotic_limit = _LOG_TAIL_PROBABILITY / np.minimum(snr, _MAX_ASYMPTOTIC_SNR)
    return map_error * np.where(snr < _MAX_ASYMPTOTIC_SNR, asymptotic_limit, exact_limit)
