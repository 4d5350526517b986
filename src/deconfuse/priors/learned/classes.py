"""The classes of source. Each has its own parameters in the learned prior."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import pandas as pd


class SourceClass(IntEnum):
    """The values of a component's `kind`. Those up to UNLISTED are reported in the catalogues."""

    GALAXY = 0
    NON_GALAXY = 1  # with a prediction, as X-ray sources have
    UNPREDICTED = 2
    STAR = 3
    EXTRA = 4  # from one of `extra_sources`
    UNLISTED = 5  # detected in the residuals
    DIFFUSE = 6  # a node of the lattice that represents the faint sources that the catalogue lacks
    CIRRUS = 7


# These are the keys of `values` in learned/prior.json.
CLASS_KEYS = {
    SourceClass.GALAXY: "galaxy",
    SourceClass.NON_GALAXY: "non_galaxy",
    SourceClass.UNPREDICTED: "unpredicted",
    SourceClass.STAR: "star",
    SourceClass.EXTRA: "extra",
    SourceClass.UNLISTED: "unlisted",
    SourceClass.DIFFUSE: "diffuse",
    SourceClass.CIRRUS: "cirrus",
}
PREDICTED_CLASSES = (SourceClass.GALAXY, SourceClass.NON_GALAXY)


def classify_sources(sources: pd.DataFrame, bands: Sequence[str]) -> np.ndarray:
    """Return the SourceClass of each listed source."""
    predictions = sources.reindex(columns=[f"{band}_pred{suffix}" for suffix in ("", "_err") for band in bands])
    errors = predictions.iloc[:, len(bands) :]
    is_predicted = (np.isfinite(predictions).all(axis=1) & errors.gt(0).all(axis=1)).to_numpy()
    galaxy_class = np.where(is_predicted, SourceClass.GALAXY, SourceClass.UNPREDICTED)
    other_class = np.where(is_predicted, SourceClass.NON_GALAXY, SourceClass.STAR)
    classes = np.where(sources.get("is_galaxy", True), galaxy_class, other_class)
    return np.where(sources.get("source_list", 0) > 0, SourceClass.EXTRA, classes)
