"""The built-in sampler under a joint prior: initialisation, warm-up and the selection of blended pairs."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack
from scipy.spatial import KDTree

from deconfuse.core.constants import CHAIN_COUNT
from deconfuse.deblend.samplers.finite_checks import check_data, check_prior
from deconfuse.deblend.samplers.interface import BandData, BandDraws
from deconfuse.deblend.samplers.likelihood import build_likelihood, draw_initial_confusion
from deconfuse.deblend.samplers.metropolis import MIN_BRIGHT_SNR, build_chain_state, run_metropolis
from deconfuse.deblend.samplers.mixtures import build_mixture_tables
from deconfuse.deblend.samplers.trace import allocate_trace, extract_draws
from deconfuse.priors.distributions import JointPrior

_WARMUP_STAGE_DRAW_COUNTS = (10, 20)
_INITIAL_LOG_FLUX_SCATTER = 0.5
_KNOWN_FLUX_SCATTER_RATIO = 0.1  # for a source with an `initial_flux`
_MAX_INITIAL_FLUX_RATIO = 100  # relative to the largest absolute pixel value plus its error
# A bright source is paired with its nearest neighbours of any flux, and with the nearest that have some signal.
_NEIGHBOUR_SEARCHES = ((0.0, 4), (1.2, 5))  # minimum S/N, neighbour count
_MIN_BLEND_OVERLAP = 0.4  # the normalised inner product of two beams


class JointChains:
    """Four Markov chains that can continue under a changed prior, as training requires.

    Parameters
    ----------
    bands : sequence of BandData
        The pixels of each band.
    coordinates : numpy.ndarray, shape (source, 2)
        Source positions on a tangent plane, in arcseconds.
    rng : numpy.random.Generator
        The only source of randomness.

    Raises
    ------
    FloatingPointError
        From any method, if an input or a draw is not finite.
    """

    def __init__(self, bands: Sequence[BandData], coordinates: np.ndarray, rng: np.random.Generator) -> None:
        check_data(bands, coordinates)
        self._bands, self._coordinates, self._rng = bands, coordinates, rng
        self._log_flux = np.zeros((len(coordinates), len(bands), CHAIN_COUNT), np.float32)
        self._set_pairs(np.zeros((0, 2), np.intp), np.zeros((0, len(bands))), draw_initial_confusion(bands, rng))

    def warm_up(self, prior: JointPrior, sweep_count: int) -> None:
        """Initialise the chains near the prior's mean, run about `sweep_count` sweeps, and choose the pairs."""
        check_prior(prior)
        scatter = self._rng.normal(0, _INITIAL_LOG_FLUX_SCATTER, (len(self._log_flux), 1, CHAIN_COUNT))
        # A start far above the data would leave rounding errors in the float32 residual that exceed the noise.
        data_scale = np.array([np.max(np.abs(band.data) + band.error) for band in self._bands], float)
        initial_mean = np.minimum(prior.mean[:, 0], np.log(_MAX_INITIAL_FLUX_RATIO * data_scale))
        self._log_flux[:] = initial_mean[..., None] + scatter
        for band_index, band in enumerate(self._bands):
            for source, flux in band.initial_flux.items():
                self._log_flux[source, band_index] = np.log(flux) + _KNOWN_FLUX_SCATTER_RATIO * scatter[source, 0]
        thin = max(1, sweep_count // sum(_WARMUP_STAGE_DRAW_COUNTS))
        for draw_count in _WARMUP_STAGE_DRAW_COUNTS:
            self.choose_pairs(self.run(prior, draw_count, thin))

    def run(self, prior: JointPrior, draw_count: int, thin: int = 1, skip: int = 0) -> list[BandDraws]:
        """Continue the chains.

        Parameters
        ----------
        prior : JointPrior
            Prior on the natural logarithms of the fluxes in mJy.
        draw_count : int
            Number of draws to return for each chain.
        thin : int
            Number of sweeps per draw.
        skip : int
            Number of draws to discard first.

        Returns
        -------
        list of BandDraws
            One item for each band.
        """
        check_prior(prior)
        state = build_chain_state(self._log_flux, self._pairs, self._is_blended)
        trace = allocate_trace(len(self._coordinates), len(self._bands), draw_count, skip, thin)
        run_metropolis(build_mixture_tables(prior), self._likelihood, state, trace, self._rng)
        return extract_draws(trace, self._bands)

    def choose_pairs(self, recent_draws: Sequence[BandDraws]) -> None:
        """Select the pairs that exchange flux: neighbours that are blended, and bright in `recent_draws`."""
        measurements = [_measure_sources(band, draws) for band, draws in zip(self._bands, recent_draws, strict=True)]
        snr = np.array([band_snr for band_snr, _ in measurements])  # [band, source]
        pairs = _find_candidate_pairs(self._coordinates, np.linalg.norm(snr, axis=0))
        overlap = np.array([beams[pairs[:, 0]].multiply(beams[pairs[:, 1]]).sum(axis=1) for _, beams in measurements])
        is_blended = overlap > _MIN_BLEND_OVERLAP  # [band, pair]
        blended_snr = np.where(is_blended, snr[:, pairs].sum(axis=2), 0)
        is_bright = np.linalg.norm(blended_snr, axis=0) > MIN_BRIGHT_SNR
        self._set_pairs(pairs[is_bright], is_blended.T[is_bright], self._likelihood.confusion)

    def replace_bands(self, bands: Sequence[BandData]) -> None:
        """Continue the chains with other pointing matrices for the same sources and pixels."""
        self._bands = bands
        self._set_pairs(self._pairs, self._is_blended, self._likelihood.confusion)

    def _set_pairs(self, pairs: np.ndarray, is_blended: np.ndarray, confusion: np.ndarray) -> None:
        """Rebuild the likelihood with one move for each source and one for each of `pairs`."""
        self._pairs, self._is_blended = pairs, is_blended
        source_moves = eye_array(len(self._coordinates), format="csr")
        pair_moves = source_moves[pairs[:, 0]] - source_moves[pairs[:, 1]]
        self._likelihood = build_likelihood(self._bands, csr_array(vstack([source_moves, pair_moves])), confusion)


def _measure_sources(band: BandData, draws: BandDraws) -> tuple[np.ndarray, csr_array]:
    """Return each source's S/N in its brightest chain, and its whitened beam [source, pixel] with unit norm."""
    pixel_variance = band.compute_pixel_variance(np.median(draws.confusion)).astype(float)
    whitened_beams = csr_array(band.pointing.multiply(pixel_variance**-0.5))
    inverse_error = np.sqrt(whitened_beams.power(2).sum(axis=1))
    late_flux = draws.flux[..., draws.flux.shape[2] // 2 :].mean(axis=2, dtype=float).max(axis=1)
    beam_norm = np.where(inverse_error > 0, inverse_error, 1)
    return inverse_error * late_flux, csr_array(whitened_beams.multiply(1 / beam_norm[:, None]))


def _find_candidate_pairs(coordinates: np.ndarray, snr: np.ndarray) -> np.ndarray:
    """Return the distinct index pairs [pair, 2] of each bright source with its neighbours."""
    bright_sources = np.flatnonzero(snr > MIN_BRIGHT_SNR)
    pair_lists = [np.zeros((0, 2), np.intp)]
    for min_snr, neighbour_count in _NEIGHBOUR_SEARCHES:
        candidates = np.flatnonzero(snr > min_snr)
        if len(candidates) > 1:
            ranks = list(range(2, min(neighbour_count + 1, len(candidates)) + 1))  # rank 1 is the source itself
            _, neighbours = KDTree(coordinates[candidates]).query(coordinates[bright_sources], ranks)
            pair_lists.append(np.column_stack([np.repeat(bright_sources, len(ranks)), candidates[neighbours].ravel()]))
    pairs = np.unique(np.sort(np.concatenate(pair_lists), axis=1), axis=0)
    return pairs[pairs[:, 0] != pairs[:, 1]]
