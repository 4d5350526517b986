"""The Gaussian prior of Pearson et al. (2017)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from deconfuse.config.schema import FluxPriorSettings
from deconfuse.priors.distributions import FluxPrior

_MIN_SIGMA = 1e-6  # mJy


def build_prior(sources: pd.DataFrame, band: str, upper: np.ndarray, settings: FluxPriorSettings) -> FluxPrior:
    """Return the Gaussians in the columns `<band>_mean` and `<band>_sigma`, truncated at zero and at `upper`."""
    mean, sigma = sources[f"{band}_mean"].to_numpy(float), sources[f"{band}_sigma"].to_numpy(float)
    if settings.upper_bound == "generous":
        upper = np.maximum(upper, mean + 5 * sigma)
    return FluxPrior(np.zeros(len(mean)), upper, mean, sigma)


def tabulate_from_predictions(
    predictions: pd.DataFrame, is_galaxy: np.ndarray, bands: Sequence[str], settings: FluxPriorSettings
) -> pd.DataFrame:
    """Return `_pred`, `_pred_err`, `_mean` and `_sigma` per band, and `fallback`: why the prior is broad, or ""."""
    is_predicted = (predictions[list(bands)] > 0).all(axis=1).to_numpy()
    fallback = np.where(predictions["unfitted"] == "", np.where(is_predicted, "", "no_dust"), predictions["unfitted"])
    fallback = np.where(is_galaxy, fallback, "not_a_galaxy")
    columns: dict[str, object] = {}
    for band in bands:
        flux, error = predictions[band].to_numpy(), predictions[f"{band}_err"].to_numpy()
        sigma = np.maximum(settings.inflation * error, _MIN_SIGMA)
        columns |= {
            f"{band}_pred": flux,
            f"{band}_pred_err": error,
            f"{band}_mean": np.where(is_predicted, flux, settings.fallback_mean),
            f"{band}_sigma": np.where(fallback == "", sigma, settings.fallback_sigma),
        }
    return pd.DataFrame(columns | {"fallback": fallback})


def tabulate_from_user_table(table: pd.DataFrame, bands: Sequence[str], settings: FluxPriorSettings) -> pd.DataFrame:
    """Return the columns of `tabulate_from_predictions` from means `<band>` and widths `<band>_err`, uninflated."""
    columns: dict[str, object] = {}
    for band in bands:
        mean, sigma = table[band].to_numpy(), table[f"{band}_err"].to_numpy()
        columns |= {
            f"{band}_pred": np.nan,
            f"{band}_pred_err": np.nan,
            f"{band}_mean": np.where(np.isnan(mean), settings.fallback_mean, mean),
            f"{band}_sigma": np.where(np.isnan(mean), settings.fallback_sigma, np.maximum(sigma, _MIN_SIGMA)),
        }
    return pd.DataFrame(columns | {"fallback": np.where(table[list(bands)].isna().any(axis=1), "not_in_table", "")})
