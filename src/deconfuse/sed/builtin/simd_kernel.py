"""The compiled kernel of the SIMD fit: sixteen stellar models at a time, in single precision.

In units of the errors, a model m has a component p parallel to the measured fluxes f, and a perpendicular component q.
At the best scale, s = |f| p / (p² + |q|²) and χ² = |f|² |q|² / (p² + |q|²), which involves no cancellation. With
m = stellar + absorbed × (dust + r × agn), p is linear and |q|² quadratic in the AGN ratio r, so a model costs a few
operations for any number of bands. One pass sums the weights exp(−(χ² − χ²_min) / 2) against the running minimum, and
skips models above the threshold.

A block is sixteen stellar models. A family is the infrared settings with the same dust and AGN templates.
"""

from typing import NamedTuple

import numpy as np

from deconfuse.sed.builtin.upper_limits import refit_scale
from deconfuse.sed.conventions import MAX_DELTA_CHI2
from deconfuse.utils.kernel_cache import compile_kernel
from deconfuse.utils.simd import (
    Vector,
    add_at,
    any_lane,
    compile_function,
    compile_inline,
    fast_exp2,
    full16,
    load16,
    maximum,
    minimum,
    reduce_min,
    store,
    where,
)

LANES = 16
_CANDIDATE_COUNT = 16  # near-best models whose χ² is recomputed in double precision
_MIN_RELATIVE_SQUARE = 1e-30
_MIN_RESCALE_FACTOR = 1e-20  # smaller factors would produce slow subnormal numbers
_THRESHOLD_ROUNDING = 1 + 2e-7  # keeps the threshold above a large minimum in single precision
_CANDIDATE_ABSOLUTE_TOLERANCE, _CANDIDATE_RELATIVE_TOLERANCE = 2e-3, 1e-5
_HALF_LOG2E = 0.5 / np.log(2)
# The columns of PackedGrid.settings, PackedGrid.families and _WhitenedSource.family_terms.
_RATIO, _SQUARED_RATIO, _LOG2_WEIGHT = range(3)
_DUST, _AGN, _START, _STOP = range(4)
_DUST_PARALLEL, _AGN_PARALLEL, _DUST_SQUARE, _DUST_AGN_PRODUCT, _AGN_SQUARE = range(5)
# The rows of `fits` per setting, and the rows of `sums` per family.
_SCALE, _INVERSE_CURVATURE, _FIT_ROW_COUNT = 1, 2, 3  # χ² is in row 0
_FAMILY_SUM_COUNT = 5


class PackedGrid(NamedTuple):
    """A projection scaled to order one. The columns are the fitted bands, then the estimated quantities."""

    stellar: np.ndarray  # (block, column, lane)
    absorbed: np.ndarray  # (block, lane)
    padding: np.ndarray  # (block, lane): infinite where a lane repeats a model, otherwise zero
    templates: np.ndarray  # (template, column)
    families: np.ndarray  # (family, 4): the dust template, the AGN template, and the range of settings
    settings: np.ndarray  # (setting, 3): the AGN ratio, its square, and log2 of the prior weight
    fractions: np.ndarray  # the distinct AGN fractions
    fraction_index: np.ndarray  # (setting,): an index into `fractions`


class _WhitenedSource(NamedTuple):
    """One source's measurements in units of their errors, and the templates' components relative to them."""

    squared_norm: np.float32  # |f|²
    direction: np.ndarray  # (band,): f / |f|
    inverse_sigma: np.ndarray  # (band,): times |f|, which saves a multiplication per model
    perpendicular: np.ndarray  # (template, band): 2 q
    family_terms: np.ndarray  # (family, 5): p of both templates, then |q_dust|², 2 q_dust·q_agn and |q_agn|²
    limit_bands: np.ndarray  # (limit,)
    limits: np.ndarray  # (limit,)
    limit_inverse_sigma: np.ndarray  # (limit,)


@compile_kernel
def fit_sources(
    grid: PackedGrid, significance: np.ndarray, inverse_sigma: np.ndarray, is_limit: np.ndarray, thresholds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit every source to every model.

    `significance` (f / σ), `inverse_sigma` (1 / σ, at most 1) and `is_limit` have shape (source, band). `thresholds`,
    shape (source,), is the χ² from which models are excluded. Return the first two moments of the estimated columns and
    the AGN fraction, shape (source, 2, quantity); the near-best models as shape (source, candidate, 2), with the packed
    stellar index (−1 if unused) and the setting; and the minimum χ², shape (source,).
    """
    source_count, band_count = significance.shape
    moments = np.zeros((source_count, 2, grid.stellar.shape[1] - band_count + 1))
    candidates, min_chi2 = np.full((source_count, _CANDIDATE_COUNT, 2), -1), np.empty(source_count)
    for row in range(source_count):
        source = _whiten_source(grid, significance[row], inverse_sigma[row], is_limit[row])
        min_chi2[row] = _fit_source(grid, source, thresholds[row], moments[row], candidates[row])
    return moments, candidates, min_chi2


@compile_function
def _whiten_source(
    grid: PackedGrid, significance: np.ndarray, inverse_sigma: np.ndarray, is_limit: np.ndarray
) -> _WhitenedSource:
    """Separate the detections from the upper limits, and decompose each template relative to the detections."""
    band_count = len(inverse_sigma)
    squared_norm = 0.0
    for band in range(band_count):
        squared_norm += 0 if is_limit[band] else significance[band] ** 2
    direction, weight = np.zeros(band_count, np.float32), np.zeros(band_count, np.float32)
    limit_bands, limits, limit_inverse_sigma = (
        np.empty(band_count, np.intp),
        np.empty(band_count, np.float32),
        np.empty(band_count, np.float32),
    )
    count = 0
    for band in range(band_count):
        if is_limit[band]:
            limit_bands[count], limits[count], limit_inverse_sigma[count] = (
                band,
                significance[band],
                inverse_sigma[band],
            )
            count += 1
        else:
            direction[band], weight[band] = (
                significance[band] / np.sqrt(squared_norm),
                inverse_sigma[band] * np.sqrt(squared_norm),
            )

    parallel, perpendicular = np.zeros(len(grid.templates)), np.empty((len(grid.templates), band_count), np.float32)
    for template in range(len(parallel)):
        for band in range(band_count):
            parallel[template] += grid.templates[template, band] * weight[band] * direction[band]
        for band in range(band_count):
            perpendicular[template, band] = 2 * (
                grid.templates[template, band] * weight[band] - parallel[template] * direction[band]
            )
    family_terms = np.zeros((len(grid.families), 5), np.float32)
    for family in range(len(family_terms)):
        dust, agn = grid.families[family, _DUST], grid.families[family, _AGN]
        family_terms[family, _DUST_PARALLEL], family_terms[family, _AGN_PARALLEL] = parallel[dust], parallel[agn]
        for band in range(band_count):
            family_terms[family, _DUST_SQUARE] += perpendicular[dust, band] * perpendicular[dust, band] / 4
            family_terms[family, _DUST_AGN_PRODUCT] += perpendicular[dust, band] * perpendicular[agn, band] / 2
            family_terms[family, _AGN_SQUARE] += perpendicular[agn, band] * perpendicular[agn, band] / 4
    return _WhitenedSource(
        np.float32(squared_norm),
        direction,
        weight,
        perpendicular,
        family_terms,
        limit_bands[:count],
        limits[:count],
        limit_inverse_sigma[:count],
    )


@compile_function
def _allocate_vectors(count: int) -> np.ndarray:
    """Return zeros of shape (count, lane)."""
    return np.zeros((count, LANES), np.float32)


@compile_function
def _fit_source(
    grid: PackedGrid, source: _WhitenedSource, threshold: float, moments: np.ndarray, candidates: np.ndarray
) -> float:
    """Fill `moments`, shape (2, quantity), and `candidates`, shape (candidate, 2). Return the minimum χ²."""
    band_count, column_count, family_count = len(source.direction), grid.stellar.shape[1], len(grid.families)
    workspace, cross_terms, template_sums = (
        _allocate_vectors(band_count),
        _allocate_vectors(len(grid.templates)),
        _allocate_vectors(len(grid.templates) + 2),
    )
    fits = _allocate_vectors(
        _FIT_ROW_COUNT * len(grid.settings)
    )  # each family reuses the first rows, which stay in the cache
    # Five sums for each family, two for each column, and one for each AGN fraction.
    sums = _allocate_vectors(_FAMILY_SUM_COUNT * family_count + 2 * column_count + len(grid.fractions))
    candidate_chi2 = np.full(_CANDIDATE_COUNT, np.inf)
    min_chi2 = candidate_threshold = np.inf
    for block in range(len(grid.absorbed)):
        parallel, perpendicular_square = _decompose_starlight(grid, source, block, workspace, cross_terms)
        absorbed, is_block_used = load16(grid.absorbed, block), False
        for family in range(family_count):
            lane_min_chi2 = _fit_family(
                grid, source, family, parallel, perpendicular_square, absorbed, cross_terms, fits
            )
            if len(source.limits) and any_lane(lane_min_chi2 < threshold):
                lane_min_chi2 = _apply_limits(grid, source, block, family, threshold, workspace, fits)
            if not any_lane(lane_min_chi2 < threshold):
                continue
            if any_lane(lane_min_chi2 < candidate_threshold):
                family_min_chi2 = float(reduce_min(lane_min_chi2))
                if family_min_chi2 < min_chi2:
                    _rescale_sums(sums, template_sums, np.exp((family_min_chi2 - min_chi2) / 2))
                    min_chi2, threshold = (
                        family_min_chi2,
                        min(threshold, family_min_chi2 * _THRESHOLD_ROUNDING + MAX_DELTA_CHI2),
                    )
                candidate_threshold = _update_candidates(
                    grid, block, family, fits, min_chi2, candidates, candidate_chi2
                )
            _accumulate_family(
                grid, family, absorbed, min_chi2, threshold - load16(grid.padding, block), fits, sums, template_sums
            )
            is_block_used = True
        if is_block_used:
            _accumulate_starlight(grid, block, band_count, sums, template_sums)
    _compute_moments(grid, band_count, sums, moments)
    for candidate in range(_CANDIDATE_COUNT):
        if candidate_chi2[candidate] > _compute_candidate_threshold(min_chi2):
            candidates[candidate, 0] = -1
    return min_chi2


@compile_inline
def _decompose_starlight(
    grid: PackedGrid, source: _WhitenedSource, block: int, workspace: np.ndarray, cross_terms: np.ndarray
) -> tuple[Vector, Vector]:
    """Return p and |q|² of a block's starlight, and store 2 q·q_template in `cross_terms`, shape (template, lane)."""
    first_row, band_count = block * grid.stellar.shape[1], len(source.direction)
    parallel, perpendicular_square = full16(0), full16(0)
    for band in range(band_count):
        parallel += load16(grid.stellar, first_row + band) * (source.inverse_sigma[band] * source.direction[band])
    for band in range(band_count):
        perpendicular = (
            load16(grid.stellar, first_row + band) * source.inverse_sigma[band] - parallel * source.direction[band]
        )
        perpendicular_square += perpendicular * perpendicular
        store(workspace, band, perpendicular)
    for template in range(len(cross_terms)):
        product = full16(0)
        for band in range(band_count):
            product += load16(workspace, band) * source.perpendicular[template, band]
        store(cross_terms, template, product)
    return parallel, perpendicular_square


@compile_inline
def _fit_family(
    grid: PackedGrid,
    source: _WhitenedSource,
    family: int,
    parallel: Vector,
    perpendicular_square: Vector,
    absorbed: Vector,
    cross_terms: np.ndarray,
    fits: np.ndarray,
) -> Vector:
    """Store χ², the scale and 1 / |m|² of each setting of `family` in `fits`. Return the minimum χ² per lane."""
    terms = source.family_terms
    parallel_constant, parallel_slope = (
        parallel + absorbed * terms[family, _DUST_PARALLEL],
        absorbed * terms[family, _AGN_PARALLEL],
    )
    square_constant = perpendicular_square + absorbed * (
        load16(cross_terms, grid.families[family, _DUST]) + absorbed * terms[family, _DUST_SQUARE]
    )
    square_constant = maximum(square_constant, _MIN_RELATIVE_SQUARE * source.squared_norm)
    square_linear = absorbed * (
        load16(cross_terms, grid.families[family, _AGN]) + absorbed * terms[family, _DUST_AGN_PRODUCT]
    )
    square_quadratic = absorbed * absorbed * terms[family, _AGN_SQUARE]
    lane_min_chi2 = full16(np.inf)
    for offset, setting in enumerate(range(grid.families[family, _START], grid.families[family, _STOP])):
        agn_ratio = grid.settings[setting, _RATIO]
        # A model with p < 0 has a best scale of zero, and χ² = |f|².
        model_parallel = maximum(parallel_constant + parallel_slope * agn_ratio, 0)
        model_square = square_constant + agn_ratio * (square_linear + square_quadratic * agn_ratio)
        inverse_curvature = source.squared_norm / (model_parallel * model_parallel + model_square)
        chi2 = model_square * inverse_curvature
        store(fits, _FIT_ROW_COUNT * offset, chi2)
        store(fits, _FIT_ROW_COUNT * offset + _SCALE, model_parallel * inverse_curvature)
        store(fits, _FIT_ROW_COUNT * offset + _INVERSE_CURVATURE, inverse_curvature)
        lane_min_chi2 = minimum(chi2, lane_min_chi2)
    return lane_min_chi2


@compile_inline
def _apply_limits(
    grid: PackedGrid,
    source: _WhitenedSource,
    block: int,
    family: int,
    threshold: float,
    workspace: np.ndarray,
    fits: np.ndarray,
) -> Vector:
    """Add the upper limits to χ² and to the scale in `fits`. Return the minimum χ² per lane."""
    dust, agn, lane_min_chi2 = grid.families[family, _DUST], grid.families[family, _AGN], full16(np.inf)
    for offset, setting in enumerate(range(grid.families[family, _START], grid.families[family, _STOP])):
        # Limits only add to χ², so models that fail without them need no more work.
        if any_lane(load16(fits, _FIT_ROW_COUNT * offset) < threshold):
            absorbed = load16(grid.absorbed, block)
            for limit in range(len(source.limits)):
                band = source.limit_bands[limit]
                infrared = grid.templates[dust, band] + grid.settings[setting, _RATIO] * grid.templates[agn, band]
                flux = load16(grid.stellar, block * grid.stellar.shape[1] + band) + absorbed * infrared
                store(workspace, limit, flux * source.limit_inverse_sigma[limit])
            free_scale = load16(fits, _FIT_ROW_COUNT * offset + _SCALE)
            curvature = 1 / load16(fits, _FIT_ROW_COUNT * offset + _INVERSE_CURVATURE)
            scale, limit_chi2 = refit_scale(free_scale, curvature, source.limits, workspace)
            add_at(fits, _FIT_ROW_COUNT * offset, limit_chi2)
            store(fits, _FIT_ROW_COUNT * offset + _SCALE, scale)
        lane_min_chi2 = minimum(load16(fits, _FIT_ROW_COUNT * offset), lane_min_chi2)
    return lane_min_chi2


@compile_function
def _rescale_sums(sums: np.ndarray, template_sums: np.ndarray, factor: float) -> None:
    """Multiply every sum by `factor`, to refer its weights to a new minimum χ²."""
    for rows in (sums, template_sums):
        for row in range(len(rows)):
            store(rows, row, load16(rows, row) * (factor if factor > _MIN_RESCALE_FACTOR else 0.0))


@compile_inline
def _compute_candidate_threshold(min_chi2: float) -> float:
    """Return the χ² below which single precision cannot distinguish a model from the best."""
    return min_chi2 + _CANDIDATE_ABSOLUTE_TOLERANCE + _CANDIDATE_RELATIVE_TOLERANCE * min_chi2


@compile_function
def _update_candidates(
    grid: PackedGrid,
    block: int,
    family: int,
    fits: np.ndarray,
    min_chi2: float,
    candidates: np.ndarray,
    chi2: np.ndarray,
) -> float:
    """Replace the worst candidates by the family's better models. Return the χ² that the next must be below."""
    candidate_threshold = min(_compute_candidate_threshold(min_chi2), chi2.max())
    for offset, setting in enumerate(range(grid.families[family, _START], grid.families[family, _STOP])):
        for lane in range(LANES if any_lane(load16(fits, _FIT_ROW_COUNT * offset) < candidate_threshold) else 0):
            if fits[_FIT_ROW_COUNT * offset, lane] < candidate_threshold:
                worst_candidate = chi2.argmax()
                candidates[worst_candidate, 0], candidates[worst_candidate, 1], chi2[worst_candidate] = (
                    block * LANES + lane,
                    setting,
                    fits[_FIT_ROW_COUNT * offset, lane],
                )
                candidate_threshold = min(candidate_threshold, chi2.max())
    return candidate_threshold


@compile_inline
def _accumulate_family(
    grid: PackedGrid,
    family: int,
    absorbed: Vector,
    min_chi2: float,
    threshold: Vector,
    fits: np.ndarray,
    sums: np.ndarray,
    template_sums: np.ndarray,
) -> None:
    """Add one family's terms of the moments.

    With the weight w, the scale s and the AGN ratio r, `sum_ws2r` is Σ w s² r, and so on. `template_sums`, shape
    (template + 2, lane), collects the cross terms with the starlight, followed by Σ w s and Σ w s².
    """
    first_fraction_row = len(sums) - len(grid.fractions)
    sum_ws, sum_wsr, sum_ws2, sum_ws2r, sum_ws2r2 = full16(0), full16(0), full16(0), full16(0), full16(0)
    for offset, setting in enumerate(range(grid.families[family, _START], grid.families[family, _STOP])):
        chi2, scale, agn_ratio = (
            load16(fits, _FIT_ROW_COUNT * offset),
            load16(fits, _FIT_ROW_COUNT * offset + _SCALE),
            grid.settings[setting, _RATIO],
        )
        weight = where(
            chi2 < threshold, fast_exp2((min_chi2 - chi2) * _HALF_LOG2E + grid.settings[setting, _LOG2_WEIGHT]), 0
        )
        add_at(sums, first_fraction_row + grid.fraction_index[setting], weight)
        weighted_scale = weight * scale
        weighted_square = weighted_scale * scale
        sum_ws += weighted_scale
        sum_wsr += weighted_scale * agn_ratio
        sum_ws2 += weighted_square
        sum_ws2r += weighted_square * agn_ratio
        sum_ws2r2 += weighted_square * grid.settings[setting, _SQUARED_RATIO]
    add_at(sums, _FAMILY_SUM_COUNT * family, sum_ws * absorbed)
    add_at(sums, _FAMILY_SUM_COUNT * family + 1, sum_wsr * absorbed)
    add_at(sums, _FAMILY_SUM_COUNT * family + 2, sum_ws2 * (absorbed * absorbed))
    add_at(sums, _FAMILY_SUM_COUNT * family + 3, sum_ws2r * (absorbed * absorbed))
    add_at(sums, _FAMILY_SUM_COUNT * family + 4, sum_ws2r2 * (absorbed * absorbed))
    add_at(template_sums, grid.families[family, _DUST], sum_ws2)
    add_at(template_sums, grid.families[family, _AGN], sum_ws2r)
    add_at(template_sums, len(template_sums) - 2, sum_ws)
    add_at(template_sums, len(template_sums) - 1, sum_ws2)


@compile_inline
def _accumulate_starlight(
    grid: PackedGrid, block: int, band_count: int, sums: np.ndarray, template_sums: np.ndarray
) -> None:
    """Add the terms of the moments that contain the block's starlight, and reset `template_sums`."""
    column_count, template_count, absorbed = grid.stellar.shape[1], len(grid.templates), load16(grid.absorbed, block)
    for column in range(band_count, column_count):
        stellar, infrared = load16(grid.stellar, block * column_count + column), full16(0)
        for template in range(template_count):
            infrared += load16(template_sums, template) * grid.templates[template, column]
        row = _FAMILY_SUM_COUNT * len(grid.families) + 2 * column
        add_at(sums, row, stellar * load16(template_sums, template_count))
        add_at(sums, row + 1, stellar * (stellar * load16(template_sums, template_count + 1) + 2 * absorbed * infrared))
    for row in range(len(template_sums)):
        store(template_sums, row, full16(0))


@compile_function
def _compute_moments(grid: PackedGrid, band_count: int, sums: np.ndarray, moments: np.ndarray) -> None:
    """Reduce `sums` over the lanes, and store Σ w x / Σ w and Σ w x² / Σ w in `moments`.

    For each estimated column, x = s × (stellar + absorbed × (dust + r × agn)).
    """
    totals, family_count = np.zeros(len(sums)), len(grid.families)
    for row in range(len(sums)):
        for lane in range(LANES):
            totals[row] += sums[row, lane]
    evidence = 0.0
    for index, fraction in enumerate(grid.fractions):
        weight = totals[index - len(grid.fractions)]
        evidence += weight
        moments[0, -1] += weight * fraction
        moments[1, -1] += weight * fraction**2
    moments[0, -1], moments[1, -1] = moments[0, -1] / evidence, moments[1, -1] / evidence
    for column in range(band_count, grid.stellar.shape[1]):
        mean, square = (
            totals[_FAMILY_SUM_COUNT * family_count + 2 * column],
            totals[_FAMILY_SUM_COUNT * family_count + 2 * column + 1],
        )
        for family in range(family_count):
            dust, agn = (
                grid.templates[grid.families[family, _DUST], column],
                grid.templates[grid.families[family, _AGN], column],
            )
            sum_ws, sum_wsr, sum_ws2, sum_ws2r, sum_ws2r2 = totals[
                _FAMILY_SUM_COUNT * family : _FAMILY_SUM_COUNT * family + _FAMILY_SUM_COUNT
            ]
            mean += sum_ws * dust + sum_wsr * agn
            square += sum_ws2 * dust * dust + 2 * sum_ws2r * dust * agn + sum_ws2r2 * agn * agn
        moments[0, column - band_count], moments[1, column - band_count] = mean / evidence, square / evidence
