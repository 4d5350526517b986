"""The gradient and curvature of a tile's marginal likelihood in the parameters of each map's response.

For posterior draws of the fluxes f, with residuals r and inverse variances W, the gradient in a parameter θ is the mean
of rᵀ W ∂(Pᵀf)/∂θ (Fisher's identity). At the true θ, r is independent of f. The mean is therefore zero also for an
approximate derivative and for any subset of the sources, which changes the estimate's variance but not its bias.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array, vstack
from scipy.sparse.linalg import LinearOperator, cg

from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap
from deconfuse.deblend.calibration.response import FiniteDifferences, Parameter
from deconfuse.deblend.map_check import iter_residuals
from deconfuse.deblend.prior_scores import PriorScorer
from deconfuse.deblend.samplers.interface import BandDraws
from deconfuse.deblend.samplers.joint import JointChains
from deconfuse.deblend.tile_model import TileModel
from deconfuse.priors.learned import LearnedPrior, SourceClass
from deconfuse.priors.learned.optimiser import ScoreSums

_WARMUP_SWEEPS, _BURN_IN_SWEEPS, _DRAW_COUNT = 30, 4, 6
_SWEEPS_PER_DRAW = 2
_MIN_FLUX_VARIANCE = 1e-30  # mJy²
_BLOCK_WIDTH = 3.0  # FWHM; the gradients of different blocks are nearly independent
_MAX_SOLVER_ITERATIONS = 12
# The other bands constrain the neighbours' fluxes, so a band has more information than it would have alone.
_JOINT_INFORMATION_FACTOR = 1.25


class BlockScores(NamedTuple):
    """Sums over the sources in square blocks of one map."""

    gradient: np.ndarray  # [block, parameter]
    information: np.ndarray  # [block, parameter, parameter]


class CalibrationTile:
    """One tile, with chains that continue while the flux prior and the maps' responses change.

    `differences` and the `maps` of `set_responses` have one item for each band of `prior`.
    """

    def __init__(
        self, model: TileModel, prior: LearnedPrior, differences: Sequence[FiniteDifferences], rng: np.random.Generator
    ) -> None:
        self._prior_scorer = PriorScorer(model, prior)
        self.map_indices = self._prior_scorer.band_indices
        self._scorers = [
            _BandScorer(model, index, differences[map_index]) for index, map_index in enumerate(self.map_indices)
        ]
        self._chains = JointChains(model.bands, model.coordinates, rng)
        self._chains.warm_up(self._prior_scorer.build_distribution(prior), _WARMUP_SWEEPS)

    def set_responses(self, maps: Sequence[SkyMap]) -> None:
        """Continue with the WCS and the beams of `maps`."""
        for scorer, index in zip(self._scorers, self.map_indices, strict=True):
            scorer.set_response(maps[index])
        self._chains.replace_bands([scorer.band for scorer in self._scorers])

    def run_round(self, prior: LearnedPrior, update_information: bool) -> tuple[list[ScoreSums], list[BlockScores]]:
        """Draw fluxes, and return the scores of each class of the prior and of each band's response."""
        distribution = self._prior_scorer.build_distribution(prior)
        skipped_draws = _BURN_IN_SWEEPS // _SWEEPS_PER_DRAW
        draws = self._chains.run(distribution, _DRAW_COUNT, _SWEEPS_PER_DRAW, skipped_draws)
        band_scores = [
            scorer.compute_scores(band_draws, update_information)
            for scorer, band_draws in zip(self._scorers, draws, strict=True)
        ]
        slopes, block_scores = zip(*band_scores, strict=True)
        return self._prior_scorer.compute_sums(prior, distribution, draws, slopes), list(block_scores)


class _BandScorer:
    """One band of a tile. Only the catalogue's point sources follow the response, and those in the tile are scored."""

    def __init__(self, model: TileModel, band_index: int, differences: FiniteDifferences) -> None:
        self.band, self._cutout = model.bands[band_index], model.cutouts[band_index]
        sources, positions, fwhm = model.sources, Positions.from_table(model.sources), self._cutout.sky.beam.fwhm
        is_listed = sources["kind"].to_numpy() < SourceClass.UNLISTED
        is_point = is_listed & (model.compute_band_radii(self._cutout.sky) == 0)
        self._point_positions, self._fixed_pointing = positions.take(is_point), self.band.pointing[~is_point]
        self._row_order = np.argsort(np.append(np.flatnonzero(is_point), np.flatnonzero(~is_point)))

        self._rows = np.flatnonzero(is_point & model.is_in_tile)
        base, *perturbed = (self._compute_matrix(sky, positions.take(self._rows)) for sky in differences.maps)
        self._derivatives = [(matrix - base) / step for matrix, step in zip(perturbed, differences.steps, strict=True)]
        cells = np.floor(model.coordinates[self._rows] / (_BLOCK_WIDTH * fwhm))
        unique_cells, blocks = np.unique(cells, axis=0, return_inverse=True)
        self._block_sum = eye_array(len(unique_cells), format="csr")[blocks].T  # [block, source]
        self._information = np.zeros((len(unique_cells), len(Parameter), len(Parameter)))

    def set_response(self, sky: SkyMap) -> None:
        """Recompute the point sources' rows of the pointing matrix for the WCS and the beam of `sky`."""
        pointing = vstack([self._compute_matrix(sky, self._point_positions), self._fixed_pointing], format="csr")
        self.band = replace(self.band, pointing=pointing[self._row_order])

    def compute_scores(self, draws: BandDraws, update_information: bool) -> tuple[np.ndarray, BlockScores]:
        """Return the log likelihood's gradient in each flux [source, draw], and the scores of the response.

        Unless `update_information` is set, the information is that of the previous call.
        """
        flux = _flatten_draws(draws)
        residuals = np.hstack([residual * weight for residual, weight in iter_residuals(self.band, draws)])
        gradient = [np.mean(flux[self._rows] * (matrix @ residuals), axis=1) for matrix in self._derivatives]
        if update_information:
            self._information = self._compute_information(flux, float(np.median(draws.confusion)))
        block_scores = BlockScores(self._block_sum @ np.column_stack(gradient), self._information)
        return self.band.pointing @ residuals, block_scores

    def _compute_matrix(self, sky: SkyMap, positions: Positions) -> csr_array:
        return replace(self._cutout, sky=sky).compute_pointing(positions).matrix

    def _compute_information(self, flux: np.ndarray, confusion: float) -> np.ndarray:
        """Return each block's part of Tᵀ C⁻¹ T, where T holds the derivatives of the mean model image.

        C is the pixels' covariance if each flux is Gaussian, with its posterior mean square as the variance.
        """
        mean_flux = flux[self._rows].mean(axis=1)
        weight = 1 / self.band.compute_pixel_variance(confusion)
        flux_variance = np.mean(flux.astype(float) ** 2, axis=1).clip(_MIN_FLUX_VARIANCE)
        templates = [mean_flux @ matrix for matrix in self._derivatives]
        whitened = _apply_inverse_covariance(self.band.pointing, flux_variance, weight, templates)
        columns = [self._block_sum @ (mean_flux[:, None] * (matrix @ whitened)) for matrix in self._derivatives]
        information = np.stack(columns, axis=1)
        return _JOINT_INFORMATION_FACTOR * (information + information.mT) / 2


def _flatten_draws(draws: BandDraws) -> np.ndarray:
    """Return the fluxes with shape [source, chain × draw]."""
    return draws.flux.reshape(len(draws.flux), -1)


def _apply_inverse_covariance(
    pointing: csr_array, flux_variance: np.ndarray, weight: np.ndarray, images: Sequence[np.ndarray]
) -> np.ndarray:
    """Return (W⁻¹ + Pᵀ V P)⁻¹ times each image, with shape [pixel, image], by Woodbury's identity."""
    pointing = pointing.astype(float)
    transposed = pointing.T
    precision = LinearOperator(
        (len(flux_variance),) * 2,
        lambda flux: flux / flux_variance + pointing @ (weight * (transposed @ flux)),
        dtype=float,
    )
    preconditioner = diags_array(1 / (1 / flux_variance + pointing.power(2) @ weight))
    columns = []
    for image in images:
        flux, _ = cg(precision, pointing @ (weight * image), maxiter=_MAX_SOLVER_ITERATIONS, M=preconditioner)
        columns.append(weight * (image - transposed @ flux))
    return np.column_stack(columns)
