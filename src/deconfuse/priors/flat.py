"""The uniform prior of Hurley et al. (2017)."""

import numpy as np
import pandas as pd

from deconfuse.config.schema import FluxPriorSettings
from deconfuse.priors.distributions import FluxPrior


def build_prior(sources: pd.DataFrame, band: str, upper: np.ndarray, settings: FluxPriorSettings) -> FluxPrior:
    """Return a prior that is uniform from zero to `upper`."""
    return FluxPrior.from_bounds(upper)
