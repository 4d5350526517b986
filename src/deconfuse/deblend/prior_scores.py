"""The learned prior of one tile's components, and its gradient given their posterior draws."""

from collections.abc import Sequence

import numpy as np

from deconfuse.deblend.samplers.interface import BandDraws
from deconfuse.deblend.tile_model import TileModel
from deconfuse.priors.distributions import JointPrior
from deconfuse.priors.learned import LearnedPrior
from deconfuse.priors.learned.optimiser import ScoreSums

_MIN_FLUX = 1e-30  # mJy; single-precision fluxes can underflow to zero


class PriorScorer:
    """Keeps a tile's regressors, which stay the same while the prior's parameters change."""

    def __init__(self, model: TileModel, prior: LearnedPrior) -> None:
        self.band_indices = prior.get_band_indices(model.band_names)
        self._classes = list(prior.iter_class_models(model.sources))
        self._is_in_tile = model.is_in_tile

    def build_distribution(self, prior: LearnedPrior) -> JointPrior:
        """Return the prior of all components in the tile's bands."""
        parts = [(rows, prior.build_class_prior(model)) for rows, model in self._classes]
        return JointPrior.from_parts(parts).select_bands(self.band_indices)

    def compute_sums(
        self, prior: LearnedPrior, distribution: JointPrior, draws: Sequence[BandDraws], slopes: Sequence[np.ndarray]
    ) -> list[ScoreSums]:
        """Return each class's sums over the sources inside the tile.

        `draws` were made under `distribution`, the result of `build_distribution` for `prior`. `slopes` holds each
        band's log-likelihood gradient in the fluxes, with shape [source, chain × draw].
        """
        flux = np.stack([band_draws.flux.reshape(len(band_draws.flux), -1) for band_draws in draws], axis=1)
        log_flux, log_slopes = np.log(np.maximum(flux, _MIN_FLUX)), flux * np.stack(slopes, axis=1)
        sums = []
        for rows, model in self._classes:
            values, mask = prior.get_values(model), self._is_in_tile[rows]
            scores = model.compute_scores(
                values, distribution.take(rows), log_flux[rows], log_slopes[rows], self.band_indices
            )
            sums.append(ScoreSums.from_scores(model, scores[mask], model.design[mask]))
        return sums
