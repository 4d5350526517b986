"""The likelihood of one source's shape, with the fluxes of all other components integrated out.

Component j has a Gaussian prior of variance s_j V_j in each band. The scale s_j is shared by the bands and has an
inverse-gamma prior, which gives the flux the tails of a Student t distribution: a neighbour may be far brighter than
predicted, at a cost. For the components' response A in units of √V and of the noise, the pixels have the covariance
C = I + Aᵀ diag(s) A. With the residual r and the source's response p at its best-fitting flux, each band contributes

    ln L = −(rᵀ C⁻¹ r − (pᵀ C⁻¹ r)² / (pᵀ C⁻¹ p) + ln det C) / 2.

A fixed-point iteration finds the scales for each shape, so that a disc competes with the best blend of points.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array, diags_array, vstack

from deconfuse.core.positions import Positions
from deconfuse.deblend.discs import compute_padding, convolve_stamps
from deconfuse.deblend.tile_model import TileModel

_DEGREES_OF_FREEDOM = 3
_MAX_SCALE_ITERATIONS, _MIN_ITERATION_GAIN = 12, 0.3
_MIN_COMPONENT_POWER = 0.25  # the squared S/N of a prior's width, below which the flux is fixed at the prior's mean
_MAX_PRIOR_SNR = 1e4  # bounds the condition number


class ComponentPriors(NamedTuple):
    """The priors of a tile's components, and the noise of its pixels."""

    mean: np.ndarray  # [band, component], in mJy
    sigma: np.ndarray  # [band, component]: √V, in mJy
    scale: np.ndarray  # [component]: s
    confusion: np.ndarray  # [band], in mJy/beam


def estimate_scales(squared_deviation: np.ndarray) -> np.ndarray:
    """Return the most probable s, given the expected squared deviations [band, component] in units of V."""
    return (_DEGREES_OF_FREEDOM + squared_deviation.sum(axis=0)) / (_DEGREES_OF_FREEDOM + len(squared_deviation))


@dataclass(frozen=True)
class _BandWindow:
    """The pixels of one band around the source, in units of their noise."""

    design: csr_array  # A, with a last row for the background
    gram: np.ndarray  # A Aᵀ
    residual: np.ndarray
    inverse_sigma: np.ndarray
    stamp: np.ndarray  # [1, y, x]: the response to a point source
    offsets: np.ndarray  # [y or x, pixel], from the stamp's central pixel
    jacobian: np.ndarray  # from the tile's plane to pixels

    def compute_response(self, shape: np.ndarray) -> np.ndarray:
        """Return p for a disc of `shape`, in arcsec² on the tile's plane."""
        shapes = (self.jacobian.T @ shape @ self.jacobian)[None]
        image = np.pad(convolve_stamps(self.stamp, shapes, compute_padding(shapes)[0])[0], 1)
        y, x = (self.offsets + len(image) // 2).clip(0, len(image) - 1)
        return image[y, x] * self.inverse_sigma


class DiscEvidence:
    """The likelihood of the shape of the source at `row`, from the pixels within `window_radius` arcseconds."""

    def __init__(self, model: TileModel, priors: ComponentPriors, row: int, window_radius: float) -> None:
        position, windows = Positions.from_table(model.sources.iloc[[row]]), []
        is_other = np.arange(len(model.sources)) != row
        for index, (cutout, band) in enumerate(zip(model.cutouts, model.bands, strict=True)):
            pixels = np.flatnonzero(np.linalg.norm(cutout.positions.vectors - position.vectors, axis=1) < window_radius)
            inverse_sigma = band.compute_pixel_variance(priors.confusion[index])[pixels] ** -0.5
            pointing = band.pointing[:, pixels].astype(float)
            residual = band.data[pixels] - (priors.mean[index] * is_other) @ pointing - band.noise_prior.background_mean
            sigma = np.minimum(priors.sigma[index], _MAX_PRIOR_SNR * cutout.sky.levels.noise) * is_other
            background = csr_array(np.full((1, len(pixels)), band.noise_prior.background_sigma))
            design = csr_array(vstack([diags_array(sigma) @ pointing, background]) @ diags_array(inverse_sigma))
            centre = cutout.locate_sources(position)
            stamp = cutout.sky.compute_stamps(centre, cutout.metric)[2]
            offsets = np.array([cutout.y[pixels], cutout.x[pixels]]) - np.rint(centre).astype(int).T[::-1]
            geometry = stamp, offsets, cutout.compute_jacobian(model.plane)
            windows.append((design, residual * inverse_sigma, inverse_sigma, geometry))
        power = priors.scale * sum(design.power(2).sum(axis=1)[:-1] for design, *_ in windows)
        self.components = np.flatnonzero(power > _MIN_COMPONENT_POWER)
        self._windows = []
        for design, residual, inverse_sigma, geometry in windows:
            free = design[np.append(self.components, len(power))]
            self._windows.append(_BandWindow(free, (free @ free.T).toarray(), residual, inverse_sigma, *geometry))
        self.scales = np.empty(0)
        self.set_scales(priors.scale[self.components])

    def evaluate(self, shape: np.ndarray) -> tuple[float, np.ndarray]:
        """Return ln L plus the scales' log prior, and the source's flux in each band in mJy, at the current scales."""
        fits = [self._fit_flux(index, window.compute_response(shape))[:2] for index, window in enumerate(self._windows)]
        flux, delta_chi2 = np.transpose(fits)
        return self._log_normalisation + delta_chi2.sum() / 2, flux

    def fit_scales(self, shape: np.ndarray, *initial_scales: np.ndarray) -> float:
        """Adapt the scales to a source of `shape` from each of `initial_scales`. Return the best score."""
        results = [(self._iterate_scales(shape, scales), self.scales) for scales in initial_scales]
        score, scales = max(results, key=lambda result: result[0])
        self.set_scales(scales)
        return score

    def _iterate_scales(self, shape: np.ndarray, scales: np.ndarray) -> float:
        """Iterate s = (ν + Σ z²) / (ν + Σ (1 − v / s)), for the posterior means z and variances v in each band."""
        responses, score = [window.compute_response(shape) for window in self._windows], -np.inf
        for _ in range(_MAX_SCALE_ITERATIONS):
            self.set_scales(scales)
            _, delta_chi2, deviations = zip(*map(self._fit_flux, range(len(responses)), responses), strict=True)
            previous_score, score = score, self._log_normalisation + sum(delta_chi2) / 2
            if score < previous_score + _MIN_ITERATION_GAIN:
                break
            constrained_count = sum(1 - (root**2).sum(axis=0)[:-1] / scales for root in self._roots)
            squared_deviation = np.square(deviations).sum(axis=0)[:-1]
            scales = (_DEGREES_OF_FREEDOM + squared_deviation) / (_DEGREES_OF_FREEDOM + constrained_count)
        return score

    def set_scales(self, scales: np.ndarray) -> None:
        """Store all that does not depend on the shape. By the Woodbury identity, C⁻¹ = I − Aᵀ (A Aᵀ + 1/s)⁻¹ A."""
        if np.array_equal(scales, self.scales) and scales.size:
            return
        self.scales, self._roots, self._deviations = scales, [], []
        log_scale_sum = np.log(scales).sum()
        self._log_normalisation = -_DEGREES_OF_FREEDOM / 2 * (log_scale_sum + (1 / scales).sum())
        for window in self._windows:
            factor = linalg.cholesky(window.gram + np.diag(np.append(1 / scales, 1)), lower=True, check_finite=False)
            root, _ = linalg.lapack.dtrtri(factor, lower=True)  # rootᵀ root is the posterior covariance
            projection = window.design @ window.residual
            self._roots.append(root)
            self._deviations.append(root @ projection @ root)
            chi2 = window.residual @ window.residual - projection @ self._deviations[-1]
            self._log_normalisation -= (chi2 + log_scale_sum) / 2 + np.log(np.diag(factor)).sum()

    def _fit_flux(self, band_index: int, response: np.ndarray) -> tuple[float, float, np.ndarray]:
        """Return the source's non-negative flux, the decrease of χ², and the components' deviations in units of √V."""
        window, deviation = self._windows[band_index], self._deviations[band_index]
        projection = window.design @ response
        absorbed = self._roots[band_index] @ projection @ self._roots[band_index]
        signal = max(response @ window.residual - projection @ deviation, 0)
        flux = signal / max(response @ response - projection @ absorbed, 1e-30)
        return flux, flux * signal, deviation - flux * absorbed
