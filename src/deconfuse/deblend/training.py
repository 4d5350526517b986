"""Training of the learned prior, by maximising the likelihood of the maps with all fluxes integrated out."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain

import pandas as pd
from threadpoolctl import threadpool_limits

from deconfuse.deblend.deblender import Deblender
from deconfuse.deblend.map_check import compute_slopes
from deconfuse.deblend.prior_scores import PriorScorer
from deconfuse.deblend.samplers.joint import JointChains
from deconfuse.deblend.tile_model import TileModel
from deconfuse.deblend.tiles import Tile
from deconfuse.priors.learned import LearnedPrior, SourceClass
from deconfuse.priors.learned.classes import CLASS_KEYS
from deconfuse.priors.learned.optimiser import ClassOptimiser, ScoreSums, update_prior
from deconfuse.utils.progress import logger

TRAINING_ORDER = 9  # large tiles reduce the fraction of margin sources, which are excluded from the gradient
_MARGIN = 0.5  # beam widths
_MAX_COMPONENT_COUNT, _MAX_PIXEL_COUNT = 50_000, 300_000
_MAX_ROUND_COUNT = 30
_SEARCH_ROUND = 5  # the round in which the residuals are searched for unlisted sources
_WINDOW = 3  # the rounds that are averaged
_MAX_DRIFT = 0.5  # χ² per parameter between two windows, in units of the statistical errors
# A lattice's mean level is degenerate with the background, and drifts without affecting any source.
_MAX_LATTICE_DRIFT = 2.5
_WARMUP_SWEEPS, _BURN_IN_SWEEPS, _DRAW_COUNT = 30, 4, 16
_LATTICES = (CLASS_KEYS[SourceClass.DIFFUSE], CLASS_KEYS[SourceClass.CIRRUS])


class _TrainingTile:
    """One tile, with chains that continue from round to round."""

    def __init__(self, deblender: Deblender, model: TileModel) -> None:
        self._deblender, self._model = deblender, model
        self._rng = deblender.create_rng(model.tile, "learning")

    def start_chains(self, prior: LearnedPrior, search: bool) -> None:
        """Start new chains. If `search` is set, first add the sources that `prior` leaves in the residuals."""
        if search:
            self._model = replace(self._deblender, prior=prior).search_residuals(self._model, self._rng)
        self._scorer = PriorScorer(self._model, prior)
        self._chains = JointChains(self._model.bands, self._model.coordinates, self._rng)
        self._chains.warm_up(self._scorer.build_distribution(prior), _WARMUP_SWEEPS)

    def run_round(self, prior: LearnedPrior) -> list[ScoreSums]:
        """Draw fluxes under `prior`, and return the gradient sums of each class."""
        distribution = self._scorer.build_distribution(prior)
        draws = self._chains.run(distribution, _DRAW_COUNT, skip=_BURN_IN_SWEEPS)
        self._chains.choose_pairs(draws)
        return self._scorer.compute_sums(
            prior, distribution, draws, list(map(compute_slopes, self._model.bands, draws))
        )


def train_prior(deblender: Deblender, tiles: Iterable[tuple[Tile, pd.DataFrame]], threads: int = 1) -> LearnedPrior:
    """Train the deblender's prior on the first of `tiles`, each given with the sources around it."""
    prior = deblender.prior
    assert isinstance(prior, LearnedPrior)
    training_tiles = _build_training_tiles(deblender, tiles)
    optimisers: dict[str, ClassOptimiser] = {}
    # Threads within a matrix product would make its rounding depend on the number of cores.
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        for round_count in range(1, _MAX_ROUND_COUNT + 1):
            if round_count in (1, _SEARCH_ROUND):
                list(pool.map(partial(_TrainingTile.start_chains, prior=prior, search=round_count > 1), training_tiles))
            tile_sums = pool.map(partial(_TrainingTile.run_round, prior=prior), training_tiles)
            prior = update_prior(prior, optimisers, chain.from_iterable(tile_sums))
            drifts = {name: round(optimiser.measure_drift(_WINDOW), 2) for name, optimiser in optimisers.items()}
            logger.debug("Training round %d: χ² of the drift per parameter: %s", round_count, drifts)
            converged = all(
                drift < (_MAX_LATTICE_DRIFT if name in _LATTICES else _MAX_DRIFT) for name, drift in drifts.items()
            )
            if converged and round_count >= _SEARCH_ROUND + _WINDOW:
                break
    if not converged:
        logger.warning("Training of the learned prior did not converge in %d rounds.", round_count)
    values = {name: optimiser.get_values(_WINDOW) for name, optimiser in optimisers.items()}
    # The uncertainty is added only now, or the fitted scatter would shrink to compensate for it. The lattices get none,
    # since theirs is shared by all nodes.
    covariances = {name: optimisers[name].compute_covariances() for name in optimisers if name not in _LATTICES}
    return replace(prior, values=values, covariances=covariances, converged=converged, rounds=round_count)


def _build_training_tiles(deblender: Deblender, tiles: Iterable[tuple[Tile, pd.DataFrame]]) -> list[_TrainingTile]:
    deblender = replace(deblender, options=deblender.options.model_copy(update={"margin": _MARGIN}))
    training_tiles, component_count, pixel_count = [], 0, 0
    for tile, sources in tiles:
        if (model := deblender.build_tile_model(tile, deblender.maps, sources)) and model.is_in_tile.any():
            training_tiles.append(_TrainingTile(deblender, model))
            component_count += len(model.sources)
            pixel_count += sum(map(len, model.cutouts))
            if component_count > _MAX_COMPONENT_COUNT or pixel_count > _MAX_PIXEL_COUNT:
                break
    return training_tiles
