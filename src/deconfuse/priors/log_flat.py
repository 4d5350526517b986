"""A prior that is uniform in the logarithm of the flux."""

import numpy as np
import pandas as pd

from deconfuse.config.schema import FluxPriorSettings
from deconfuse.priors.distributions import FluxPrior


def build_prior(sources: pd.DataFrame, band: str, upper: np.ndarray, settings: FluxPriorSettings) -> FluxPrior:
    """Return a prior that is log-uniform from `settings.log_flat_lower` to `upper`."""
    lower = settings.log_flat_lower
    if isinstance(settings.upper_bound, str):
        # A bound that is derived from the map can fall below the lower one.
        upper = np.maximum(upper, 2 * lower)
    return FluxPrior.from_bounds(upper, lower, logarithmic=True)
