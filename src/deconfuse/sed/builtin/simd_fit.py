"""The fit over the factorised grid: it packs the inputs of the SIMD kernel, and refines the kernel's best model."""

import numpy as np
from scipy.spatial import KDTree

from deconfuse.sed.builtin.reference_fit import Measurements, Moments, ThresholdFunction, compute_chi2
from deconfuse.sed.builtin.simd_kernel import LANES, PackedGrid, fit_sources
from deconfuse.sed.conventions import MAX_DELTA_CHI2
from deconfuse.sed.projection import Projection

# Outside this range of flux over error, the kernel's squares leave the range of single precision.
MIN_SIGNIFICANCE, MAX_SIGNIFICANCE = 1e-12, 1e12
_MIN_NORM = 1e-100
_INFRARED_NORM_WEIGHT = 1e-4
_MIN_COLOUR_FLUX = 1e-3
_MAX_COLOUR_COUNT = 6


class SimdFit:
    """Fits sources to the first `band_count` quantities of a projection."""

    def __init__(self, projection: Projection, band_count: int) -> None:
        self._projection, self._band_count = projection, band_count
        stellar, absorbed, settings = projection.stellar, projection.absorbed, projection.infrared_settings
        infrared_norm = absorbed * projection.templates[:, :band_count].max() * _INFRARED_NORM_WEIGHT
        norm = stellar[:, :band_count].max(axis=1) + infrared_norm + _MIN_NORM
        stellar, absorbed = stellar / norm[:, None], absorbed / norm
        colour_bands = slice(0, band_count, 1 + band_count // _MAX_COLOUR_COUNT)
        self._stellar_order, padding = _group_by_colour(np.log(stellar[:, colour_bands] + _MIN_COLOUR_FLUX))
        absorbed_unit = absorbed.max() or 1.0
        self._units = np.maximum(stellar.max(axis=0), absorbed_unit * projection.templates.max(axis=0)) + _MIN_NORM
        self._units[:band_count] = 1

        # A setting without an AGN can join any family of its dust template.
        agn_template = np.where(settings.agn_ratio > 0, settings.agn_template, settings.agn_template.max())
        self._setting_order = np.lexsort((agn_template, settings.dust_template))
        pairs, sizes = np.unique(np.column_stack([settings.dust_template, agn_template]), axis=0, return_counts=True)
        setting_terms = np.column_stack([settings.agn_ratio, settings.agn_ratio**2, np.log2(settings.weight)])
        fractions, fraction_index = np.unique(settings.agn_fraction[self._setting_order], return_inverse=True)
        stellar_blocks = (stellar / self._units).astype(np.float32)[self._stellar_order]
        self._grid = PackedGrid(
            stellar=np.ascontiguousarray(stellar_blocks.transpose(0, 2, 1)),
            absorbed=(absorbed / absorbed_unit)[self._stellar_order].astype(np.float32),
            padding=padding,
            templates=(projection.templates * absorbed_unit / self._units).astype(np.float32),
            families=np.column_stack([pairs, sizes.cumsum() - sizes, sizes.cumsum()]).astype(np.uint32),
            settings=setting_terms[self._setting_order].astype(np.float32),
            fractions=fractions,
            fraction_index=fraction_index.astype(np.uint32),
        )

    def __call__(self, measurements: Measurements, compute_threshold: ThresholdFunction) -> Moments:
        """Return the moments under the weights exp(−χ²/2), over the models below the threshold."""
        flux, inverse_sigma, is_limit = measurements
        source_count = len(flux)
        significance, max_inverse_sigma = flux * inverse_sigma, inverse_sigma.max(axis=1, keepdims=True)
        inputs = [
            np.ascontiguousarray(values) for values in (significance, inverse_sigma / max_inverse_sigma, is_limit)
        ]
        moments, candidates, min_chi2 = fit_sources(self._grid, *inputs, np.full(source_count, np.inf))
        thresholds = compute_threshold(min_chi2)
        # A threshold tighter than the kernel's own depends on the minimum χ², so it needs a second pass.
        if (thresholds < min_chi2 + MAX_DELTA_CHI2 - 1).any():
            moments = fit_sources(self._grid, *inputs, thresholds)[0]

        # The kernel's `minimum` and `maximum` discard NaN, so its results count only for inputs within range.
        peak_significance = np.abs(significance).max(axis=1)
        is_in_range = (peak_significance > MIN_SIGNIFICANCE) & (peak_significance < MAX_SIGNIFICANCE)
        is_valid = is_in_range & (candidates[..., 0] >= 0).any(axis=1)
        stellar_index, setting_index = np.zeros((2, source_count), int)
        scale, chi2 = np.full((2, source_count), np.nan)
        stellar_index[is_valid], setting_index[is_valid], scale[is_valid], chi2[is_valid] = self._select_best_models(
            measurements.take(is_valid), candidates[is_valid]
        )
        moments[~is_valid] = np.nan
        units = np.column_stack([self._units[self._band_count :] / max_inverse_sigma, np.ones(source_count)])
        return Moments(moments[:, 0] * units, moments[:, 1] * units**2, stellar_index, setting_index, scale, chi2)

    def _select_best_models(self, measurements: Measurements, candidates: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the stellar index, setting index, scale and χ² of each source's best candidate in double precision."""
        source, candidate = np.nonzero(candidates[..., 0] >= 0)
        stellar_index = self._stellar_order.flat[candidates[source, candidate, 0]]
        setting_index = self._setting_order[candidates[source, candidate, 1]]
        models = self._projection.compute_models(stellar_index, setting_index)[:, : self._band_count]
        chi2, scale = compute_chi2(models, measurements.take(source))
        order = np.lexsort((setting_index, stellar_index, chi2, source))
        best = order[np.searchsorted(source, np.arange(len(candidates)))]
        return stellar_index[best], setting_index[best], scale[best], chi2[best]


def _group_by_colour(colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return model indices of shape (block, lane) with similar colours in each block, and the padding.

    Similar models exceed the threshold together. The blocks are shuffled, so that a good model occurs early.
    """
    order = KDTree(colours, leafsize=LANES, compact_nodes=False).indices
    blocks = np.pad(order, (0, -len(order) % LANES), "edge").reshape(-1, LANES)
    padding = np.where(np.arange(blocks.size) < len(order), 0, np.inf).astype(np.float32).reshape(blocks.shape)
    permutation = np.random.default_rng(0).permutation(len(blocks))
    return blocks[permutation], padding[permutation]
