"""Fluxes against a simulation's true ones, as in Section 3 of Hurley et al. (2017)."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

MIN_SCORED_FLUX, BRIGHT_FLUX = 1.0, 5.0  # mJy
_MAX_Z_SCORE = 3.0
_MIN_PROBABILITY = 1e-300  # avoids a division by zero


def compute_draw_spread(draws: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the interquartile range and Z score of `draws` [source, draw]. Z > 0 if the truth exceeds the median."""
    sorted_draws, draw_count = np.sort(draws, axis=1), draws.shape[1]
    truth_quantile = ((draws < truth[:, None]).sum(axis=1) + 0.5) / (draw_count + 1)
    width = sorted_draws[:, round(0.75 * (draw_count - 1))] - sorted_draws[:, round(0.25 * (draw_count - 1))]
    z_score = ndtri(truth_quantile).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
    return width, np.where(np.isnan(width + truth), np.nan, z_score)


def compute_error_spread(flux: np.ndarray, error: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the interquartile range and Z score of a Gaussian truncated at zero, as Hurley et al. do for DESPHOT."""
    positive_probability = ndtr(flux / error) + _MIN_PROBABILITY
    width = error * (ndtri(0.75 * positive_probability) - ndtri(0.25 * positive_probability))
    z_score = -ndtri((ndtr((flux - truth) / error) / positive_probability).clip(0, 1))
    return width, z_score.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)


def compute_source_metrics(flux: np.ndarray, width: np.ndarray, z_score: np.ndarray, truth: np.ndarray) -> pd.DataFrame:
    """Return `truth`, `precision`, `accuracy` and `z_score` of the sources measured above `MIN_SCORED_FLUX`."""
    is_scored = (flux > MIN_SCORED_FLUX) & (truth > 0)
    true_flux = truth[is_scored]
    return pd.DataFrame(
        {
            "truth": true_flux,
            "precision": width[is_scored] / true_flux,
            "accuracy": flux[is_scored] / true_flux - 1,
            "z_score": z_score[is_scored],
        }
    )


def compute_scores(flux: np.ndarray, lower: np.ndarray, upper: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Return the accuracy of one band's fluxes, over the sources that have both a flux and a true value.

    `bright_bias` selects on a measured flux above `BRIGHT_FLUX`, and `bright_error` on a true flux above it.
    """
    sources = pd.DataFrame({"flux": flux, "lower": lower, "upper": upper, "truth": truth}, dtype=float).dropna()
    error = sources["flux"] - sources["truth"]
    relative_error = error / sources["truth"]
    return {
        "sources": len(sources),
        "rms": (error**2).mean() ** 0.5,
        "bright_bias": relative_error[sources["flux"] > BRIGHT_FLUX].median(),
        "bright_error": relative_error[sources["truth"] > BRIGHT_FLUX].abs().median(),
        "coverage": sources["truth"].between(sources["lower"], sources["upper"]).mean(),
    }
