"""Regressors from the catalogue itself: broad-band colours, redshift and the user's features."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import cdist

from deconfuse.core.photometry import Photometry

MAGNITUDE_PREFIX, FEATURE_PREFIX = "magnitude_", "feature_"
TYPICAL_REDSHIFT = 1.5
# Bands are averaged between these wavelengths in µm, so that the regressors do not grow with the number of filters.
_BIN_EDGES = np.array([0.3, 0.41, 0.52, 0.7, 0.84, 1.1, 1.9, 4.0, 10.0])
_MAX_STANDARD_SCORE = 4.0
_SOURCES_PER_CENTRE, _MAX_CENTRE_COUNT = 100, 60
_KERNEL_WIDTH = 0.6  # in units of the rms distance of a source from the mean


def tabulate_magnitudes(photometry: Photometry) -> pd.DataFrame:
    """Return the natural logarithm of the mean flux in each wavelength bin, softened by its error (asinh)."""
    bins = np.searchsorted(_BIN_EDGES, [curve.micron for curve in photometry.filters])
    columns = {}
    for index in np.unique(bins):
        flux, error = (values[:, bins == index].astype(float) for values in (photometry.flux, photometry.error))
        flux[photometry.is_limit[:, bins == index]] = 0
        weight = np.where(np.isfinite(flux) & (error > 0), 1 / np.maximum(error, 1e-100) ** 2, 0)
        total = np.where(weight.any(axis=1), weight.sum(axis=1), np.nan)
        mean, mean_error = np.nansum(weight * flux, axis=1) / total, total**-0.5
        columns[f"{MAGNITUDE_PREFIX}{index}"] = np.log(mean_error) + np.arcsinh(mean / mean_error / 2)
    return pd.DataFrame(columns, dtype=np.float32)


def get_column(sources: pd.DataFrame, name: str) -> np.ndarray:
    """Return a column as floats, with NaN where it is absent or not finite."""
    values = sources[name].to_numpy(float) if name in sources else np.full(len(sources), np.nan)
    return np.where(np.isfinite(values), values, np.nan)


@dataclass(frozen=True)
class Predictors:
    """The scaling of the regressors, which is fixed from a sample of the catalogue."""

    magnitudes: dict[str, float]  # the median of each column, by name
    feature_scales: dict[str, float]  # below this, a feature counts linearly and not logarithmically
    moments: dict[str, list[float]]  # the mean and standard deviation of each input
    centres: list[list[float]]  # of the radial basis functions, in standard scores

    @classmethod
    def from_sources(cls, sources: pd.DataFrame) -> Self:
        """Fix the scaling from the columns of `sources` that have any value."""
        columns = {name: pd.Series(get_column(sources, name)).dropna() for name in _list_predictor_columns(sources)}
        magnitudes = {
            name: float(values.median())
            for name, values in columns.items()
            if name.startswith(MAGNITUDE_PREFIX) and len(values)
        }
        feature_scales = {
            name: float(values[values != 0].abs().quantile(0.1))
            for name, values in columns.items()
            if name.startswith(FEATURE_PREFIX) and values.any()
        }
        inputs = cls(magnitudes, feature_scales, {}, [])._compute_inputs(sources).dropna(axis=1, how="all")
        moments = {str(name): [values.mean(), values.std(ddof=0) or 1.0] for name, values in inputs.items()}
        points = cls(magnitudes, feature_scales, moments, [])._compute_colour_space(sources)
        points = np.unique(points[np.isfinite(points).all(axis=1)], axis=0) if magnitudes else points[:0]
        centre_count = min(len(points) // _SOURCES_PER_CENTRE, _MAX_CENTRE_COUNT)
        centres = _find_centres(points, centre_count).tolist() if centre_count > 1 else []
        return cls(magnitudes, feature_scales, moments, centres)

    def standardise(self, sources: pd.DataFrame) -> pd.DataFrame:
        """Return the standard scores of `brightness`, `colour <n>`, `redshift` and the features. NaN is missing."""
        inputs = self._compute_inputs(sources)
        scores = {name: (inputs[name] - mean) / sigma for name, (mean, sigma) in self.moments.items()}
        return pd.DataFrame(scores, inputs.index).clip(-_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)

    def compute_basis(self, sources: pd.DataFrame) -> dict[str, np.ndarray]:
        """Return radial basis functions of brightness, colours and redshift, whose squares sum to at most about 1."""
        if not self.centres:
            return {}
        centres = np.array(self.centres)
        variance = _KERNEL_WIDTH**2 * centres.shape[1]
        kernel = np.exp(-cdist(self._compute_colour_space(sources), centres, "sqeuclidean") / (2 * variance))
        # This whitening (Nyström) makes independent coefficients equivalent to a Gaussian process of unit variance.
        eigenvalues, eigenvectors = np.linalg.eigh(np.exp(-cdist(centres, centres, "sqeuclidean") / (2 * variance)))
        whitening = eigenvectors / np.sqrt(eigenvalues.clip(0) + 1e-3) @ eigenvectors.T
        return {f"basis function {index}": column for index, column in enumerate(np.nan_to_num(kernel @ whitening).T)}

    def _compute_colour_space(self, sources: pd.DataFrame) -> np.ndarray:
        scores = self.standardise(sources)
        return scores[[name for name in scores if not name.startswith(FEATURE_PREFIX)]].to_numpy(float)

    def _compute_inputs(self, sources: pd.DataFrame) -> pd.DataFrame:
        redshift = get_column(sources, "redshift")
        inputs = {"redshift": np.log1p(np.where(redshift > 0, redshift, np.nan))}
        if self.magnitudes:
            # A missing bin takes the value of its neighbours, relative to the median source.
            excess = pd.DataFrame(
                {name: get_column(sources, name) - median for name, median in self.magnitudes.items()}
            )
            filled = excess.ffill(axis=1).bfill(axis=1).to_numpy()
            inputs["brightness"] = filled[:, filled.shape[1] // 2 :].mean(axis=1)
            inputs |= {f"colour {index}": colour for index, colour in enumerate(np.diff(filled, axis=1).T)}
        inputs |= {name: np.arcsinh(get_column(sources, name) / scale) for name, scale in self.feature_scales.items()}
        return pd.DataFrame(inputs)


def _list_predictor_columns(sources: pd.DataFrame) -> list[str]:
    return [name for name in sources if name.startswith((MAGNITUDE_PREFIX, FEATURE_PREFIX))]


def _find_centres(points: np.ndarray, count: int) -> np.ndarray:
    """Return k-means centres, started from evenly spaced points."""
    start = points[np.linspace(0, len(points) - 1, count).astype(int)]
    with warnings.catch_warnings(action="ignore"):  # an empty cluster keeps its previous centre, which is harmless
        return kmeans2(points, start, minit="matrix")[0]
