"""Pairs of sources within one beam."""

import numpy as np
from scipy.spatial import KDTree

from deconfuse.core.positions import Positions

_MAX_CANDIDATE_COUNT = 5000


def find_close_pair(positions: Positions, flux: np.ndarray, radius: float, order: int) -> np.ndarray | None:
    """Return the rows of the pair whose fainter member is brightest, among pairs within `radius` arcseconds.

    Both members must be in one tile of HEALPix `order`, since only then are their draws joint.
    """
    candidate_count = min(_MAX_CANDIDATE_COUNT, np.isfinite(flux).sum())
    rows = np.argsort(-flux, kind="stable")[:candidate_count]
    candidates = positions.take(rows)
    pairs = KDTree(candidates.vectors).query_pairs(radius, output_type="ndarray")
    first_tile, second_tile = candidates.to_healpix(order)[pairs].T
    pairs = pairs[first_tile == second_tile]
    return rows[pairs[np.lexsort(pairs.T)[0]]] if len(pairs) else None


def summarise_pair(draws: np.ndarray) -> dict[str, float]:
    """Return the statistics of a pair's draws [2, draw]. `error_if_independent` adds the errors in quadrature."""
    covariance = np.cov(draws)
    return {
        "first": np.median(draws[0]),
        "second": np.median(draws[1]),
        "correlation": covariance[0, 1] / (np.sqrt(covariance.diagonal().prod()) or np.nan),
        "total": np.median(draws.sum(axis=0)),
        "error": np.sqrt(covariance.sum()),
        "error_if_independent": np.sqrt(covariance.trace()),
    }
