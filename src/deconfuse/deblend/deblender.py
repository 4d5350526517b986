"""De-blending of one tile."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from zlib import crc32

import numpy as np
import pandas as pd

from deconfuse.config.schema import DeblendSettings, FluxPriorSettings
from deconfuse.core.footprint import Footprint
from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap
from deconfuse.deblend.bounds import compute_upper_bounds
from deconfuse.deblend.cutout import Cutout
from deconfuse.deblend.diagnostics import compute_convergence, compute_tail_ess
from deconfuse.deblend.discs import SUPPORT_RADII
from deconfuse.deblend.extended import compute_disc_margin, select_model_radii
from deconfuse.deblend.samplers.interface import BandDraws, Sampler, SamplingProblem
from deconfuse.deblend.samplers.joint import JointChains
from deconfuse.deblend.size_fit import fit_sizes
from deconfuse.deblend.summaries import BandResult, Convergence, compute_noise_draws, summarise_band
from deconfuse.deblend.tile_model import TileModel, build_noise_prior
from deconfuse.deblend.tiles import Tile
from deconfuse.deblend.unlisted import add_cirrus_components, add_diffuse_components, add_unlisted_sources
from deconfuse.priors.distributions import FluxPrior, JointPrior
from deconfuse.priors.learned import LearnedPrior, SourceClass, classify_sources
from deconfuse.priors.registry import get_prior_spec

# Under a joint prior, this fraction of a tile's fluxes may move between modes without triggering a retry.
_MAX_UNCONVERGED_FRACTION = 0.02
_RETRY_LENGTH_FACTOR = 3
# Under a joint prior, a background that its own prior held near zero would bias every faint flux low.
_BACKGROUND_WIDTH_FACTOR = 20
_SEARCH_SWEEPS = 30
_MAX_SIZE_FIT_COUNT, _MIN_REFIT_VARIANCE_RATIO = 2, 1.5


@dataclass(frozen=True)
class Deblender:
    """Fits tiles of `maps` under `prior`: a trained prior, or the registry name of one that needs no training."""

    maps: Sequence[SkyMap]
    footprint: Footprint
    prior: str | LearnedPrior
    sampler: Sampler
    options: DeblendSettings = field(default_factory=DeblendSettings)
    flux_prior: FluxPriorSettings = field(default_factory=FluxPriorSettings)
    seed: int = 0

    @property
    def is_joint(self) -> bool:
        """Whether all bands are sampled together."""
        return isinstance(self.prior, LearnedPrior)

    @property
    def source_margin(self) -> float:
        """The distance from a tile, in arcseconds, within which a point source can affect its fit."""
        return max(self._compute_pixel_margin(sky) + sky.beam.support_radius for sky in self.maps)

    def fit(self, tile: Tile, sources: pd.DataFrame) -> list[BandResult]:
        """Return a result for each band that has pixels in `tile`.

        `sources` must include those that `SourceIndex.select_near` returns for `source_margin`, with `ra`, `dec` and
        the columns that the prior reads.
        """
        results = []
        for maps in [self.maps] if self.is_joint else [[sky] for sky in self.maps]:
            if model := self.build_tile_model(tile, maps, sources):
                rng = self.create_rng(tile, "+".join(sorted(sky.band for sky in maps)))
                results += self._fit_model(model, rng)
        return results

    def create_rng(self, tile: Tile, purpose: str) -> np.random.Generator:
        """Return a generator that depends only on the seed, the tile and `purpose`."""
        return np.random.default_rng([self.seed, tile.order, tile.index, crc32(purpose.encode())])

    def build_tile_model(self, tile: Tile, maps: Sequence[SkyMap], sources: pd.DataFrame) -> TileModel | None:
        """Return the model of `tile` in `maps`, or None if it has no valid pixel."""
        positions = Positions.from_table(sources)
        radii = select_model_radii(sources, self.maps) if self.options.model_sizes else np.zeros(len(sources))
        disc_margin = compute_disc_margin(tile, positions, radii)
        margins = [max(self._compute_pixel_margin(sky), disc_margin) for sky in maps]
        cutouts = [
            Cutout.from_map(sky, tile, margin, self.footprint) for sky, margin in zip(maps, margins, strict=True)
        ]
        if not (cutouts := [cutout for cutout in cutouts if len(cutout)]):
            return None
        source_margin = max(margin + sky.beam.support_radius for sky, margin in zip(maps, margins, strict=True))
        reach = source_margin + SUPPORT_RADII * radii
        sources = sources.assign(model_radius=radii)[tile.compute_distance(positions, reach.max(initial=0)) < reach]
        noise_priors = [build_noise_prior(cutout, self.options) for cutout in cutouts]
        if not isinstance(self.prior, LearnedPrior):
            return TileModel.from_sources(tile, cutouts, noise_priors, sources)
        noise_priors = [
            replace(prior, background_sigma=_BACKGROUND_WIDTH_FACTOR * prior.background_sigma) for prior in noise_priors
        ]
        sources = sources.assign(kind=classify_sources(sources, self.prior.bands))
        return add_cirrus_components(
            add_diffuse_components(TileModel.from_sources(tile, cutouts, noise_priors, sources))
        )

    def build_distribution(self, model: TileModel) -> FluxPrior | JointPrior:
        """Return the prior of the model's components in the model's bands."""
        if isinstance(self.prior, LearnedPrior):
            return self.prior.build_distribution(model.sources, model.band_names)
        (cutout,), (pointing,) = model.cutouts, model.pointings
        upper = compute_upper_bounds(cutout, pointing.matrix, self.flux_prior.upper_bound)
        module = get_prior_spec(self.prior).load_module()
        return module.build_prior(model.sources, cutout.sky.band, upper, self.flux_prior)

    def search_residuals(self, model: TileModel, rng: np.random.Generator) -> TileModel:
        """Return the model with the discs and the unlisted sources that a short run under the joint prior reveals."""
        prior = self.build_distribution(model)
        assert isinstance(prior, JointPrior)
        draws = _run_short_chains(model, prior, rng)
        if self.options.model_sizes:
            model, draws = _fit_discs(model, prior, draws, rng)
        return add_unlisted_sources(model, draws)

    def _compute_pixel_margin(self, sky: SkyMap) -> float:
        # Under a joint prior, a high-resolution map also constrains the neighbours that matter in the other bands.
        max_fwhm = max(other.beam.fwhm for other in self.maps) if self.is_joint else 0
        return self.options.margin * max(sky.beam.fwhm, max_fwhm / 2)

    def _fit_model(self, model: TileModel, rng: np.random.Generator) -> list[BandResult]:
        if self.is_joint:
            model = self.search_residuals(model, rng)
            rows = np.flatnonzero(model.is_in_tile & (model.sources["kind"] <= SourceClass.UNLISTED))
        else:
            rows = np.flatnonzero(model.is_in_tile)
        prior = self.build_distribution(model)
        problem = SamplingProblem(model.bands, model.coordinates, prior)
        max_failed_fraction = _MAX_UNCONVERGED_FRACTION if self.is_joint else 0
        for retry in range(1 + self.options.retries):
            draws = self.sampler.sample(problem, rng, _RETRY_LENGTH_FACTOR**retry)
            tests = [self._test_convergence(model, index, rows, draws[index]) for index in range(len(draws))]
            failed_fraction = np.sum([test.has_failed for test in tests]) / (len(tests) * (len(rows) + 2))
            if failed_fraction <= max_failed_fraction and not any(test.has_noise_failed for test in tests):
                break
        # The tail test only flags: a retry for it would triple the run time of most tiles that it affects.
        tests = [self._add_tail_test(test, band.flux[rows]) for test, band in zip(tests, draws, strict=True)]
        is_informed = self.is_joint or get_prior_spec(str(self.prior)).is_informed
        stored_count = self.options.stored_draws_per_chain
        return [
            summarise_band(model, index, rows, prior, draws[index], tests[index], is_informed, stored_count)
            for index in range(len(draws))
        ]

    def _test_convergence(self, model: TileModel, band_index: int, rows: np.ndarray, draws: BandDraws) -> Convergence:
        noise = compute_noise_draws(model, band_index, draws)
        rhat, ess = compute_convergence(np.concatenate([draws.flux[rows], noise]))
        has_failed = ~((rhat < self.options.max_rhat) & (ess > self.options.min_ess))
        flux_count = len(rows)
        has_noise_failed = bool(has_failed[flux_count:].any())
        return Convergence(rhat[:flux_count], ess[:flux_count], has_failed[:flux_count], has_noise_failed)

    def _add_tail_test(self, test: Convergence, flux_draws: np.ndarray) -> Convergence:
        """Return `test` with a failure also for each flux whose percentiles rest on too few effective draws."""
        return test._replace(has_failed=test.has_failed | (compute_tail_ess(flux_draws) < self.options.min_ess))


def _fit_discs(
    model: TileModel, prior: JointPrior, draws: list[BandDraws], rng: np.random.Generator
) -> tuple[TileModel, list[BandDraws]]:
    """Return the model with fitted discs, and its draws.

    A bright disc that is modelled as a point inflates the confusion noise, under which the fit gives it some of its
    neighbours' flux. The fit is therefore repeated if the discs lower the pixel variance substantially.
    """
    for _ in range(_MAX_SIZE_FIT_COUNT):
        resized = fit_sizes(model, prior, draws)
        if resized is model:
            break
        previous_variance = _compute_typical_variances(model, draws)
        model, draws = resized, _run_short_chains(resized, prior, rng)
        if (previous_variance < _MIN_REFIT_VARIANCE_RATIO * _compute_typical_variances(model, draws)).all():
            break
    return model, draws


def _compute_typical_variances(model: TileModel, draws: list[BandDraws]) -> np.ndarray:
    """Return each band's median pixel variance, including the confusion noise."""
    variances = [
        band.compute_pixel_variance(np.median(band_draws.confusion))
        for band, band_draws in zip(model.bands, draws, strict=True)
    ]
    return np.array([np.median(variance) for variance in variances])


def _run_short_chains(model: TileModel, prior: JointPrior, rng: np.random.Generator) -> list[BandDraws]:
    chains = JointChains(model.bands, model.coordinates, rng)
    chains.warm_up(prior, _SEARCH_SWEEPS)
    return chains.run(prior, _SEARCH_SWEEPS)
