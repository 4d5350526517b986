"""Columns shared by priors.fits and seds.fits."""

import numpy as np
import pandas as pd

from deconfuse.sed.interface import get_estimate_columns
from deconfuse.sed.models import PROPERTY_UNITS

SED_COLUMN_UNITS = {column: unit for name, unit in PROPERTY_UNITS.items() for column in get_estimate_columns([name])}
SED_COLUMNS = [*get_estimate_columns([*PROPERTY_UNITS, "agn_fraction"]), "chi2", "bands", "unfitted"]


def to_single_precision(sed_results: pd.DataFrame) -> pd.DataFrame:
    """Return SED results in the data types in which they are stored."""
    return sed_results.astype(dict.fromkeys(sed_results.select_dtypes(float), np.float32) | {"bands": np.int16})
