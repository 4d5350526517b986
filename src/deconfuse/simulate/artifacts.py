"""Extreme but finite values, of the kinds that survey catalogues and maps contain."""

from itertools import product

import numpy as np
from astropy.table import Table

from deconfuse.simulate.scenario import Scenario
from deconfuse.simulate.survey import CAMERAS

# The values in mJy that replace a band's columns, keyed by the column's suffix.
_PHOTOMETRY_ARTIFACTS = (
    {"_err": 1e-20},
    {"_err": 1e5},
    {"": 1e-20, "_err": 1e-20},
    {"": 1e5, "_err": 1e-3},
    {"": -1e5, "_err": 1e-3},
)
_OUTLIER_PIXEL_SNRS = np.array([1e2, -1e2, 1e3, -1e3, 1e4])


def corrupt_photometry(scenario: Scenario, catalogue: Table, rng: np.random.Generator) -> np.ndarray:
    """Apply each artifact in place to one band of one galaxy and to all bands of another, and return their ids."""
    bands = list(CAMERAS[scenario.bands])
    cases = list(product(_PHOTOMETRY_ARTIFACTS, (1, len(bands))))
    rows = rng.permutation(np.flatnonzero(catalogue["redshift"] > 0))[: len(cases)]
    for row, (values, band_count) in zip(rows, cases, strict=False):
        for band, (suffix, value) in product(rng.choice(bands, band_count, replace=False), values.items()):
            catalogue[f"{band}{suffix}"][row] = 1e3 * value  # µJy
    return catalogue["id"].data[rows]


def corrupt_pixels(image: np.ndarray, error: np.ndarray, rng: np.random.Generator) -> None:
    """Add outliers in place to a few valid pixels of `image`, with no sign of them in `error`."""
    pixels = rng.choice(np.flatnonzero(np.isfinite(image)), len(_OUTLIER_PIXEL_SNRS), replace=False)
    image.flat[pixels] += _OUTLIER_PIXEL_SNRS * error.flat[pixels]
