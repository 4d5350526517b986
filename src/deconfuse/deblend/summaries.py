"""Summaries of one band's draws, as the catalogue and the result maps show them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from deconfuse.core.flags import Flag
from deconfuse.deblend.flagging import compute_shape_flags, compute_size_flags
from deconfuse.deblend.map_check import check_map
from deconfuse.deblend.map_flux import approximate_bounded_prior, approximate_joint_prior, measure_map_flux
from deconfuse.deblend.samplers.interface import BandDraws
from deconfuse.deblend.tile_model import TileModel
from deconfuse.priors.distributions import ONE_SIGMA, FluxPrior, JointPrior
from deconfuse.priors.learned import SourceClass
from deconfuse.priors.learned.predictors import get_column


class BandResult(NamedTuple):
    """One band of one tile: the observed sources and the pixels inside the tile."""

    band: str
    sources: pd.DataFrame  # indexed by catalogue row; negative for sources detected in the residuals
    flux: np.ndarray  # [source, chain, draw], thinned
    noise: np.ndarray  # [background or confusion, chain, draw], thinned
    pixels: pd.DataFrame  # `x`, `y`, `model` and `p_value`
    divergences: int


TileResult = tuple[int, list[BandResult]]


class Convergence(NamedTuple):
    """The convergence test of one band. The arrays have one element per reported source."""

    rhat: np.ndarray
    ess: np.ndarray
    has_failed: np.ndarray
    has_noise_failed: bool  # for the background or the confusion noise


def summarise_band(
    model: TileModel,
    band_index: int,
    rows: np.ndarray,
    prior: FluxPrior | JointPrior,
    draws: BandDraws,
    convergence: Convergence,
    is_informed: bool,
    stored_count: int,
) -> BandResult:
    """Summarise the sources at `rows` of the model, keeping `stored_count` draws of each chain."""
    cutout, pointing, sources = model.cutouts[band_index], model.pointings[band_index], model.sources.iloc[rows]
    pixels = np.flatnonzero(model.tile.contains(cutout.positions))
    band, fwhm = model.bands[band_index], cutout.sky.beam.fwhm
    check = check_map(band, draws, rows, pixels)
    pixel_coordinates = model.plane.project(cutout.positions)
    if isinstance(prior, JointPrior):
        gaussians = approximate_joint_prior(prior.compute_mean_flux()[:, band_index], draws)
    else:
        gaussians = approximate_bounded_prior(band, draws)
    map_flux, map_error = measure_map_flux(
        band, draws, gaussians, rows, model.coordinates / fwhm, pixel_coordinates / fwhm
    )
    noise = compute_noise_draws(model, band_index, draws)
    size_error = np.nan_to_num(get_column(sources, "size_error"))
    flux, map_error = widen_draws(draws.flux[rows], size_error), np.hypot(map_error, size_error * map_flux)
    lower, median, upper = percentiles = compute_percentiles(flux)
    bound = prior.upper[rows] if isinstance(prior, FluxPrior) else np.inf
    flags = (
        compute_shape_flags(percentiles, prior.compute_interval(rows)[..., band_index], bound)
        | compute_size_flags(model, cutout.sky, draws)[rows]
        | np.where(convergence.has_failed | convergence.has_noise_failed, Flag.NOT_CONVERGED, 0)
        | np.where(pointing.is_complete[rows], 0, Flag.EDGE)
    )
    if is_informed and "fallback" in sources:
        flags |= np.where(sources["fallback"].to_numpy() != 0, Flag.FALLBACK_PRIOR, 0)
    table = pd.DataFrame(
        {
            "ra": sources["ra"],
            "dec": sources["dec"],
            "flux": median,
            "upper": upper,
            "lower": lower,
            "background": np.median(noise[0]),
            "confusion": np.median(draws.confusion),
            "rhat": convergence.rhat,
            "ess": convergence.ess,
            "misfit": check.misfit,
            "map_flux": map_flux,
            "map_error": map_error,
            "radius": model.compute_band_radii(cutout.sky)[rows],
            "flags": flags,
        }
    )
    is_observed = pointing.is_observed[rows]
    return BandResult(
        cutout.sky.band,
        table[is_observed],
        thin_draws(flux[is_observed], stored_count),
        thin_draws(noise, stored_count),
        pd.DataFrame({"x": cutout.x[pixels], "y": cutout.y[pixels], "model": check.model, "p_value": check.p_value}),
        0 if band_index else draws.divergences,  # jointly sampled bands have the same divergences
    )


def compute_noise_draws(model: TileModel, band_index: int, draws: BandDraws) -> np.ndarray:
    """Return the background and the confusion noise, with shape [2, chain, draw].

    The background includes the mean level of the diffuse and cirrus components.
    """
    sources = model.sources
    smooth = np.flatnonzero(sources["kind"] >= SourceClass.DIFFUSE) if "kind" in sources else np.arange(0)
    mean_response = model.pointings[band_index].matrix[smooth].sum(axis=1) / len(model.cutouts[band_index])
    background = draws.background + np.tensordot(mean_response, draws.flux[smooth], 1)
    return np.array([background, draws.confusion], np.float32)


def widen_draws(flux: np.ndarray, fractional_error: np.ndarray) -> np.ndarray:
    """Return draws [source, chain, draw] whose logarithms have the further variance `fractional_error`² [source]."""
    rows, widened = np.flatnonzero(fractional_error), flux.copy()
    log_flux = np.log(np.maximum(flux[rows], np.finfo(flux.dtype).tiny))
    mean, variance = log_flux.mean(axis=(1, 2), keepdims=True), log_flux.var(axis=(1, 2), keepdims=True)
    stretch = np.sqrt(1 + fractional_error[rows, None, None] ** 2 / (variance + 1e-12))
    widened[rows] = np.exp(mean + stretch * (log_flux - mean))
    return widened


def compute_percentiles(flux: np.ndarray) -> np.ndarray:
    """Return the 16th, 50th and 84th percentiles of [source, chain, draw], with shape [3, source]."""
    pooled = np.sort(flux.reshape(len(flux), flux.shape[1] * flux.shape[2]), axis=1)
    return pooled[:, (np.insert(ONE_SIGMA, 1, 0.5) * pooled.shape[1]).astype(int)].T


def thin_draws(draws: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced draws along the last axis."""
    length = draws.shape[-1]
    return draws[..., np.linspace(0, length - 1, min(max_count, length)).astype(int)]
