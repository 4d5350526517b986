"""The fit of an inclined exponential disc to each bright source whose model does not explain its light."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from deconfuse.deblend.disc_evidence import ComponentPriors, DiscEvidence, estimate_scales
from deconfuse.deblend.discs import build_shape
from deconfuse.deblend.extended import MAX_RADIUS, compute_expected_radii
from deconfuse.deblend.samplers.interface import BandDraws
from deconfuse.deblend.tile_model import TileModel
from deconfuse.priors.distributions import JointPrior
from deconfuse.priors.learned import SourceClass
from deconfuse.priors.learned.predictors import get_column

_MIN_CANDIDATE_SNR = 4.0  # of the flux over the pixel noise, in quadrature over the bands
_MAX_CANDIDATE_COUNT = 30
_MAX_CANDIDATE_REDSHIFT = 0.8
_MIN_RADIUS_PER_FWHM = 1 / 8  # an error of a few percent in the beam's width imitates a smaller disc
_MIN_RADIUS = 2.2  # arcsec; in a sharp map most bright galaxies are slightly resolved, and fitting all is too slow
_WINDOW_FWHMS, _WINDOW_RADII = 4.1, 3  # the fitted window's radius, in the sharpest beam and in half-light radii
_GRID_SIZE = 6
_MAX_ELLIPTICITY, _ELLIPTICITY_SIGMA = 1.5, 0.5
# The prior of ln(radius) is a Gaussian around the catalogue's or the redshift's value, on a floor for outliers.
_CATALOGUE_SIGMA, _REDSHIFT_SIGMA, _OUTLIER_DENSITY = 0.1, 0.6, 0.01
_MIN_SCREENING_GAIN = 3.0  # in ln L, before the neighbours' scales adapt to the disc
_RELAXED_SCALE_EXPONENT = 0.3
_MIN_LOG_ODDS = 7.0
_MAX_FIT_ROUNDS, _MIN_ROUND_GAIN = 8, 1.0
# L-BFGS-B's first trial step reaches the bounds for a bright disc, and the line search needs over 5 steps to return.
_SOLVER_OPTIONS = {"eps": 0.005, "maxiter": 5, "maxls": 10, "gtol": 0.5}
_MAX_SIZE_ERROR = 0.5
_FITTED_FLUX_WIDTH = 0.2  # the fractional prior width of an accepted disc, in the fits of its neighbours
_ERROR_GRID = 0.7 * np.sinh(np.linspace(-3, 3, 11)) / np.sinh(3)  # offsets in ln(radius), densest at the best fit


class _DiscFit(NamedTuple):
    log_odds: float  # against the source's present model
    shape: np.ndarray  # in arcsec² on the tile's plane
    flux: np.ndarray  # [band], in mJy
    size_error: float  # the fractional error of the flux that is due to the radius
    neighbours: np.ndarray  # rows of the model
    neighbour_scales: np.ndarray


def fit_sizes(model: TileModel, prior: JointPrior, draws: Sequence[BandDraws]) -> TileModel:
    """Return the model with the discs that the maps favour, or `model` itself if there are none."""
    rows = _select_candidates(model, draws)
    if not rows.size:
        return model
    priors, coordinates = _approximate_priors(prior, draws), model.coordinates
    fits = {row: fit for row in rows if (fit := _fit_disc(model, priors, row))}
    # Several sources inside one disc can each improve the fit. The best is accepted, and the others are fitted again.
    while fits:
        best_row = max(fits, key=lambda row: fits[row].log_odds)
        best = fits.pop(best_row)
        model = model.replace_shape(best_row, best.shape, best.flux, best.size_error)
        priors.scale[best.neighbours], priors.scale[best_row] = best.neighbour_scales, 1
        priors.mean[:, best_row] = best.flux
        priors.sigma[:, best_row] = np.hypot(_FITTED_FLUX_WIDTH * best.flux, priors.confusion)
        distance = np.linalg.norm(coordinates - coordinates[best_row], axis=1)
        refits = {row: _fit_disc(model, priors, row) for row in fits if distance[row] < _compute_window_radius(model)}
        fits = {row: fit for row, fit in (fits | refits).items() if fit}
    return model


def _select_candidates(model: TileModel, draws: Sequence[BandDraws]) -> np.ndarray:
    """Return the rows of the brightest listed sources that can be extended."""
    band_snr = [
        band_draws.flux.mean(axis=(1, 2)) * pointing.is_observed / cutout.sky.levels.noise
        for band_draws, pointing, cutout in zip(draws, model.pointings, model.cutouts, strict=True)
    ]
    snr, kind = np.linalg.norm(band_snr, axis=0), model.sources["kind"].to_numpy()
    is_distant = get_column(model.sources, "redshift") > _MAX_CANDIDATE_REDSHIFT
    is_compact = (is_distant | (kind == SourceClass.STAR)) & (model.radii < _compute_min_radius(model))
    rows = np.flatnonzero((kind < SourceClass.UNLISTED) & ~is_compact & (snr > _MIN_CANDIDATE_SNR))
    return rows[np.argsort(-snr[rows])[:_MAX_CANDIDATE_COUNT]]


def _compute_min_radius(model: TileModel) -> float:
    return max(_MIN_RADIUS, _MIN_RADIUS_PER_FWHM * min(cutout.sky.beam.fwhm for cutout in model.cutouts))


def _compute_window_radius(model: TileModel) -> float:
    return _WINDOW_FWHMS * min(cutout.sky.beam.fwhm for cutout in model.cutouts)


def _approximate_priors(prior: JointPrior, draws: Sequence[BandDraws]) -> ComponentPriors:
    """Return Gaussians with the prior's means and 68 % ranges, and the scales that `draws` imply."""
    lower, upper = prior.compute_interval(np.arange(len(prior.weight)))
    mean, sigma = prior.compute_mean_flux().T, np.maximum(upper - lower, 1e-10).T / 2
    flux_mean = np.array([band_draws.flux.mean(axis=(1, 2), dtype=float) for band_draws in draws])
    flux_variance = np.array([band_draws.flux.var(axis=(1, 2), dtype=float) for band_draws in draws])
    scale = estimate_scales(((flux_mean - mean) ** 2 + flux_variance) / sigma**2)
    return ComponentPriors(mean, sigma, scale, np.array([np.median(band_draws.confusion) for band_draws in draws]))


@dataclass(frozen=True)
class _ShapePosterior:
    """The posterior of one source's parameters: ln(radius), and the two components of the ellipticity."""

    evidence: DiscEvidence
    expected_radius: float
    log_radius_sigma: float
    log_radius_range: np.ndarray

    def evaluate(self, parameters: np.ndarray) -> float:
        """Return the logarithm of the density, at the present scales of the neighbours."""
        log_radius, ellipticity = parameters[0], parameters[1:]
        z_score = (log_radius - np.log(max(self.expected_radius, 1e-3))) / self.log_radius_sigma
        log_prior = np.log(_OUTLIER_DENSITY + np.exp(-(z_score**2) / 2))
        log_prior -= ellipticity @ ellipticity / _ELLIPTICITY_SIGMA**2 / 2
        return self.evidence.evaluate(_unpack_shape(parameters))[0] + log_prior

    def maximise(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the maximum and its parameters, by fitting the scales and the shape in turn."""
        bounds, score = [self.log_radius_range, *[(-_MAX_ELLIPTICITY, _MAX_ELLIPTICITY)] * 2], -np.inf
        for _ in range(_MAX_FIT_ROUNDS):
            self.evidence.fit_scales(_unpack_shape(parameters), self.evidence.scales)
            result = minimize(lambda trial: -self.evaluate(trial), parameters, bounds=bounds, options=_SOLVER_OPTIONS)
            previous_score, score, parameters = score, -result.fun, result.x
            if score < previous_score + _MIN_ROUND_GAIN:
                break
        return score, parameters

    def compute_size_error(self, parameters: np.ndarray) -> float:
        """Return the fractional scatter of the flux over the posterior of the radius, around `parameters`."""
        trials = parameters + np.outer(_ERROR_GRID, [1, 0, 0])
        flux = np.array([self.evidence.evaluate(_unpack_shape(trial))[1].sum() for trial in trials]) + 1e-30
        weight = softmax(np.log(np.gradient(_ERROR_GRID)) + [self.evaluate(trial) for trial in trials])
        return float(min(np.sqrt(weight @ (flux / flux[len(flux) // 2] - 1) ** 2), _MAX_SIZE_ERROR))


def _fit_disc(model: TileModel, priors: ComponentPriors, row: int) -> _DiscFit | None:
    """Return the best disc for the source at `row`, or None for a point source that the maps do not clearly resolve."""
    source, present_radius, min_radius = model.sources.iloc[[row]], model.radii[row], _compute_min_radius(model)
    evidence = DiscEvidence(model, priors, row, max(_compute_window_radius(model), _WINDOW_RADII * present_radius))
    log_radius_sigma = _CATALOGUE_SIGMA if get_column(source, "radius")[0] > 0 else _REDSHIFT_SIGMA
    log_radius_range = np.log([min_radius / 2, MAX_RADIUS])
    posterior = _ShapePosterior(evidence, compute_expected_radii(source)[0], log_radius_sigma, log_radius_range)

    present_shape, is_disc = present_radius**2 * np.eye(2), present_radius > min_radius
    present_score = evidence.fit_scales(present_shape, evidence.scales)
    present_scales = evidence.scales
    log_radii = np.log(np.geomspace(min_radius, MAX_RADIUS / 2, _GRID_SIZE))
    grid = np.outer(np.append(log_radii, np.log(present_radius)) if is_disc else log_radii, [1, 0, 0])
    scores = [evidence.evaluate(_unpack_shape(parameters))[0] for parameters in grid]
    if not is_disc and max(scores) < present_score + _MIN_SCREENING_GAIN:
        return None

    # The neighbours have absorbed the disc's light, which favours a small disc. A second start relaxes their scales.
    starts = []
    for scales in (present_scales, present_scales**_RELAXED_SCALE_EXPONENT):
        evidence.set_scales(scales)
        parameters = max(grid, key=posterior.evaluate)
        evidence.fit_scales(_unpack_shape(parameters), scales)
        starts.append((posterior.evaluate(parameters), parameters, evidence.scales))
    _, parameters, scales = max(starts, key=lambda start: start[0])
    evidence.set_scales(scales)
    score, parameters = posterior.maximise(parameters)
    shape, scales, size_error = _unpack_shape(parameters), evidence.scales, posterior.compute_size_error(parameters)
    _, flux = evidence.evaluate(shape)
    # The disc's scales may also suit the present shape better, for reasons that have nothing to do with the source.
    log_odds = score - max(present_score, evidence.fit_scales(present_shape, scales))
    if is_disc or (log_odds > _MIN_LOG_ODDS and parameters[0] > np.log(min_radius)):
        return _DiscFit(log_odds, shape, flux, size_error, evidence.components, scales)
    return None


def _unpack_shape(parameters: np.ndarray) -> np.ndarray:
    return build_shape(np.exp(parameters[0]), parameters[1:])
