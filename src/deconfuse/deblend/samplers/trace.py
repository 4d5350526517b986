"""Storage of the built-in sampler's draws."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deconfuse.core.constants import CHAIN_COUNT
from deconfuse.deblend.samplers.finite_checks import check_draws
from deconfuse.deblend.samplers.interface import BandData, BandDraws
from deconfuse.deblend.samplers.likelihood import Likelihood
from deconfuse.utils.kernel_cache import compile_kernel
from deconfuse.utils.simd import compile_function, load4, store

_FLOATS_PER_CACHE_LINE = 16


class Trace(NamedTuple):
    """The retained states of a run, which keeps every `thin`-th sweep and discards the first `skip` of those."""

    sweep_count: int
    skip: int
    thin: int
    flux: np.ndarray  # [draw, source, band, chain]
    background: np.ndarray  # [draw, band, chain], relative to the prior mean
    confusion: np.ndarray  # [draw, band, chain]


def allocate_trace(source_count: int, band_count: int, draw_count: int, skip: int, thin: int) -> Trace:
    """Return an uninitialised trace for `draw_count` draws per chain."""
    return Trace(
        sweep_count=int((skip + draw_count) * thin),
        skip=int(skip),
        thin=int(thin),
        flux=np.empty((draw_count, source_count, band_count, CHAIN_COUNT), np.float32),
        background=np.empty((draw_count, band_count, CHAIN_COUNT)),
        confusion=np.empty((draw_count, band_count, CHAIN_COUNT)),
    )


@compile_function
def record_sweep(trace: Trace, sweep: int, flux: np.ndarray, likelihood: Likelihood) -> None:
    """Store `flux` [source, band, chain] and the noise parameters, if the trace retains this sweep."""
    draw = sweep // trace.thin - trace.skip
    if draw < 0 or (sweep + 1) % trace.thin != 0:
        return
    vector_count = flux.size // CHAIN_COUNT
    for index in range(vector_count):
        store(trace.flux, draw * vector_count + index, load4(flux, index))
    for band in range(flux.shape[1]):
        for chain in range(CHAIN_COUNT):
            trace.background[draw, band, chain] = likelihood.background[band, chain]
            trace.confusion[draw, band, chain] = likelihood.confusion[band, chain]


def extract_draws(trace: Trace, bands: Sequence[BandData]) -> list[BandDraws]:
    """Return each band's draws from a completed trace, after checking that they are finite."""
    draws = [
        BandDraws(
            flux=_transpose_flux(trace.flux, index),
            background=trace.background[:, index].T + band.noise_prior.background_mean,
            confusion=trace.confusion[:, index].T,
        )
        for index, band in enumerate(bands)
    ]
    check_draws(draws)
    return draws


@compile_kernel
def _transpose_flux(flux: np.ndarray, band: int) -> np.ndarray:
    """Return one band of [draw, source, band, chain] as [source, chain, draw], writing whole cache lines."""
    draw_count, source_count = flux.shape[:2]
    transposed = np.empty((source_count, CHAIN_COUNT, draw_count), np.float32)
    for first_draw in range(0, draw_count, _FLOATS_PER_CACHE_LINE):
        for source in range(source_count):
            for draw in range(first_draw, min(first_draw + _FLOATS_PER_CACHE_LINE, draw_count)):
                for chain in range(CHAIN_COUNT):
                    transposed[source, chain, draw] = flux[draw, source, band, chain]
    return transposed
