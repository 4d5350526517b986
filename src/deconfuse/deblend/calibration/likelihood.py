"""The fit of every map's offset and beam, by maximising their posterior with all fluxes integrated out.

A stack or the map's own spectrum would be broadened by the clustering of galaxies, whereas this likelihood models the
neighbours. The flux prior is trained in the same rounds, since the gradient is unbiased only under the right prior.
"""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

from deconfuse.config.schema import DeblendSettings
from deconfuse.core.footprint import Footprint
from deconfuse.core.sky_map import SkyMap
from deconfuse.deblend.calibration.response import Estimate, FiniteDifferences, Parameter, ResponsePrior, apply_response
from deconfuse.deblend.calibration.scores import BlockScores, CalibrationTile
from deconfuse.deblend.deblender import Deblender
from deconfuse.deblend.samplers.gibbs import GibbsSampler
from deconfuse.deblend.tiles import Tile
from deconfuse.priors.learned import LearnedPrior
from deconfuse.priors.learned.optimiser import ClassOptimiser, update_prior
from deconfuse.utils.progress import logger

_MARGIN = 0.5  # beam widths
_PRETRAINING_ROUND_COUNT, _PRETRAINING_FRACTION = 10, 0.25  # these rounds use this fraction of the tiles
_ROUND_COUNT = 7
_FIRST_SCORED_ROUND = 1  # earlier rounds train the flux prior only
_FIRST_AVERAGED_ROUND = 4  # from this round on, the scores are averaged to reduce their Monte Carlo noise
_MAX_STEPS = np.array([0.15, 0.15, 0.15, 1.0])  # per round; the offsets are in FWHM
_MAX_BLOCK_CHI2 = 12.0  # a block beyond this, such as one with a resolved galaxy, gets less weight
_MIN_BLOCK_WIDTH_ERROR = 0.01  # no source, however bright, measures the log width better


def fit_responses(
    maps: Sequence[SkyMap],
    footprint: Footprint,
    tiles: Iterable[tuple[Tile, pd.DataFrame]],
    prior: LearnedPrior,
    offsets: np.ndarray,
    seed: int,
    threads: int,
) -> Estimate:
    """Fit the parameters of `maps` on `tiles` with their sources, starting from `offsets` [map, 2] in arcseconds.

    `prior` is the untrained flux prior, with the bands of `maps` in the same order.
    """
    start = np.pad(offsets, ((0, 0), (0, len(Parameter) - 2)))
    differences = list(map(FiniteDifferences.from_parameters, maps, start))
    start_maps = [map_differences.maps[0] for map_differences in differences]
    deblender = Deblender(start_maps, footprint, prior, GibbsSampler(), DeblendSettings(margin=_MARGIN), seed=seed)

    def build_tile(tile_and_sources: tuple[Tile, pd.DataFrame]) -> CalibrationTile | None:
        tile, sources = tile_and_sources
        model = deblender.build_tile_model(tile, start_maps, sources)
        return CalibrationTile(model, prior, differences, deblender.create_rng(tile, "calibration")) if model else None

    with ThreadPoolExecutor(threads) as pool:
        return _run_rounds(maps, list(filter(None, pool.map(build_tile, tiles))), prior, start, pool)


def _run_rounds(
    maps: Sequence[SkyMap], tiles: Sequence[CalibrationTile], prior: LearnedPrior, start: np.ndarray, pool: Executor
) -> Estimate:
    """Alternate between drawing fluxes, and a Newton step in the flux prior and the responses."""
    parameters, response_prior = start, ResponsePrior.from_maps(maps)
    max_steps = np.array([_MAX_STEPS * [sky.beam.fwhm, sky.beam.fwhm, 1, 1] for sky in maps])
    optimisers: dict[str, ClassOptimiser] = {}
    for _ in range(_PRETRAINING_ROUND_COUNT):
        run_round = partial(CalibrationTile.run_round, prior=prior, update_information=False)
        results = list(pool.map(run_round, tiles[: math.ceil(_PRETRAINING_FRACTION * len(tiles))]))
        prior = update_prior(prior, optimisers, [sums for tile_sums, _ in results for sums in tile_sums])
    quadratics: list[tuple[np.ndarray, np.ndarray]] = []
    for round_index in range(_ROUND_COUNT):
        if round_index > _FIRST_SCORED_ROUND:
            trial_maps = list(map(apply_response, maps, parameters))
            list(pool.map(partial(CalibrationTile.set_responses, maps=trial_maps), tiles))
        update_information = round_index in (_FIRST_SCORED_ROUND, _FIRST_AVERAGED_ROUND)
        run_round = partial(CalibrationTile.run_round, prior=prior, update_information=update_information)
        results = list(pool.map(run_round, tiles))
        prior = update_prior(prior, optimisers, [sums for tile_sums, _ in results for sums in tile_sums])
        if round_index < _FIRST_SCORED_ROUND:
            continue
        information, gradient = _sum_scores(len(maps), tiles, [scores for _, scores in results])
        if round_index <= _FIRST_AVERAGED_ROUND:
            quadratics.clear()
        quadratics.append((information, gradient + np.einsum("mpq,mq->mp", information, parameters)))
        estimate = response_prior.compute_posterior(*(np.mean(terms, 0) for terms in zip(*quadratics, strict=True)))
        parameters = parameters + (estimate.values - parameters).clip(-max_steps, max_steps)
        logger.debug("Calibration round %d: %s", round_index, parameters.round(3).tolist())
    return Estimate(parameters, estimate.errors)


def _sum_scores(
    map_count: int, tiles: Sequence[CalibrationTile], tile_scores: Sequence[Sequence[BlockScores]]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the information [map, parameter, parameter] and the gradient [map, parameter] of all tiles."""
    scores_by_map: dict[int, list[BlockScores]] = {}
    for tile, band_scores in zip(tiles, tile_scores, strict=True):
        for index, scores in zip(tile.map_indices, band_scores, strict=True):
            scores_by_map.setdefault(index, []).append(scores)
    information = np.zeros((map_count, len(Parameter), len(Parameter)))
    gradient = np.zeros((map_count, len(Parameter)))
    for index, map_scores in scores_by_map.items():
        blocks = BlockScores(*map(np.concatenate, zip(*map_scores, strict=True)))
        information[index], gradient[index] = _sum_blocks_robustly(blocks)
    return information, gradient


def _sum_blocks_robustly(blocks: BlockScores) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted sums, both reduced by the factor by which the blocks scatter more than they should."""
    variance = np.diagonal(blocks.information, axis1=1, axis2=2).clip(0)
    is_constrained = variance.sum(axis=0) > 0
    if not is_constrained.any():
        return np.zeros(blocks.information.shape[1:]), np.zeros(len(Parameter))
    gradient, variance = blocks.gradient[:, is_constrained], variance[:, is_constrained]
    # Monte Carlo noise dominates the gradient of a block that has little information.
    chi2 = np.sum(gradient**2 / (variance + np.median(variance, axis=0) + variance.mean(axis=0) / 10), axis=1)
    weight = _MAX_BLOCK_CHI2 / np.maximum(chi2, _MAX_BLOCK_CHI2)
    weight /= 1 + blocks.information[:, Parameter.LOG_WIDTH, Parameter.LOG_WIDTH].clip(0) * _MIN_BLOCK_WIDTH_ERROR**2
    ratios = weight**2 @ gradient**2 / (weight @ variance)
    dispersion = max(1, np.median(ratios))
    eigenvalues, eigenvectors = np.linalg.eigh(np.tensordot(weight, blocks.information, 1))
    information = eigenvectors * eigenvalues.clip(0) @ eigenvectors.T
    return information / dispersion, weight @ blocks.gradient / dispersion
