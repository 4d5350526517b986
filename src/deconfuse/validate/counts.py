"""Number counts and the infrared background. Each posterior draw is one realisation of the catalogue."""

import astropy.units as u
import numpy as np

COUNT_EDGES = np.geomspace(1, 1000, 16)  # mJy


def compute_histograms(draws: np.ndarray, edges: np.ndarray = COUNT_EDGES) -> np.ndarray:
    """Return the source counts [draw, bin] of the fluxes `draws` [source, draw]."""
    cumulative_counts = [np.count_nonzero(draws >= edge, axis=0) for edge in edges.astype(draws.dtype)]
    return -np.diff(cumulative_counts, axis=0).T


def compute_euclidean_counts(counts: np.ndarray, area: float, edges: np.ndarray = COUNT_EDGES) -> np.ndarray:
    """Return S^2.5 dN/dS in Jy^1.5/sr, for `counts` between `edges` in mJy on `area` square degrees."""
    edges_jansky = edges / 1e3
    euclidean_weight = (edges_jansky[1:] * edges_jansky[:-1]) ** 1.25  # S^2.5 at each bin's geometric centre
    return counts / np.diff(edges_jansky) * euclidean_weight / (area * u.deg**2).to_value(u.sr)


def compute_intensity(total_flux: np.ndarray, micron: float, area: float) -> np.ndarray:
    """Return νIν in nW/m²/sr, for `total_flux` mJy on `area` square degrees."""
    frequency = (micron * u.um).to(u.Hz, u.spectral())
    return (total_flux * u.mJy * frequency / (area * u.deg**2)).to_value("nW / (m2 sr)")
