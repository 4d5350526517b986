"""The directions in flux space along which the slice sampler steps.

Any fixed set leaves the posterior invariant. These follow its long axes, so that blended sources mix.
"""

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack
from scipy.spatial import KDTree

from deconfuse.deblend.samplers.interface import BandData
from deconfuse.priors.distributions import FluxPrior
from deconfuse.utils.kernel_cache import compile_kernel

_NEIGHBOUR_COUNT = 8  # nearest neighbours examined for each source
_PARTNER_COUNT = 2  # of which the most correlated form pair moves
_GROUP_SIZE = 6  # and a group move
_MIN_PAIR_CORRELATION = 0.3
_MIN_EXPLAINED_FRACTION = 0.25  # of a source's precision, by its group
_MIN_PRECISION_RATIO = 0.1  # of the map to the prior; below it, single-source moves suffice
_POSITIVITY_SIGMA = 6  # in map errors: the width of a prior that constrains crowded sources as positivity does
_MIN_COEFFICIENT = 0.02


def build_directions(band: BandData, coordinates: np.ndarray, prior: FluxPrior) -> csr_array:
    """Return a matrix of shape [move, source]: every single source, followed by the pair moves and group moves."""
    whitened_beams = csr_array(band.pointing.multiply(1 / band.error))
    map_precision = whitened_beams.power(2).sum(axis=1)
    uniform_precision = 12 / (prior.upper - prior.lower) ** 2
    prior_precision = prior.sigma**-2 + uniform_precision
    ridge = prior_precision + map_precision / _POSITIVITY_SIGMA**2

    map_informed = np.flatnonzero(map_precision > _MIN_PRECISION_RATIO * prior_precision)
    map_dominated = np.flatnonzero(map_precision > prior_precision)
    source_sets = [map_informed]
    # Where they are a minority, map-dominated sources blend most with one another although others lie between them.
    if len(map_dominated) <= len(map_informed) / 2:
        source_sets.append(map_dominated)

    moves = [eye_array(len(coordinates), format="csr")]
    for sources in source_sets:
        if len(sources) > 1:
            moves += _build_blend_moves(whitened_beams, ridge, coordinates, sources)
    return csr_array(vstack(moves))


def _build_blend_moves(
    whitened_beams: csr_array, ridge: np.ndarray, coordinates: np.ndarray, sources: np.ndarray
) -> list[csr_array]:
    """Return the pair moves and the group moves among `sources`, from the local posterior precision of each."""
    source_count, pixel_count = whitened_beams.shape
    tree = KDTree(coordinates[sources])
    _, nearest = tree.query(tree.data, min(_NEIGHBOUR_COUNT + 1, len(sources)))
    neighbourhoods = sources[nearest]  # [centre, member], where member 0 is the centre
    precision = _compute_gram_matrices(
        whitened_beams.indptr, whitened_beams.indices, whitened_beams.data, pixel_count, neighbourhoods
    )
    diagonal = np.einsum("sii->si", precision)  # a writable view
    diagonal += ridge[neighbourhoods]
    correlation = precision[:, 0, 1:] / np.sqrt(diagonal[:, :1] * diagonal[:, 1:])
    ranked_members = 1 + np.argsort(-correlation, axis=1)

    partners = ranked_members[:, :_PARTNER_COUNT]
    centres, ranks = np.nonzero(np.take_along_axis(correlation, partners - 1, axis=1) > _MIN_PAIR_CORRELATION)
    pair_members = np.column_stack([np.zeros_like(centres), partners[centres, ranks]])
    pairs = neighbourhoods[centres[:, None], pair_members]
    pair_coefficients = [1, -1] / np.sqrt(diagonal[centres[:, None], pair_members])
    _, distinct = np.unique(pairs.min(axis=1) * source_count + pairs.max(axis=1), return_index=True)

    groups, group_coefficients = _find_groups(neighbourhoods, precision, ranked_members[:, :_GROUP_SIZE])
    return [
        _assemble_moves(pairs[distinct], pair_coefficients[distinct], source_count),
        _assemble_moves(groups, group_coefficients, source_count),
    ]


def _find_groups(
    neighbourhoods: np.ndarray, precision: np.ndarray, members: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sources and coefficients of moves in which a centre's `members` follow their conditional mean.

    For the precision matrix Q, a unit step of the centre c shifts that mean by −Q[m, m]⁻¹·Q[m, c].
    """
    centres = np.arange(len(neighbourhoods))[:, None]
    coupling = precision[centres, 0, members]
    member_precision = precision[centres[..., None], members[:, :, None], members[:, None]]
    regression = np.linalg.solve(member_precision, coupling[..., None])[..., 0]
    is_blended = (regression * coupling).sum(axis=1) > _MIN_EXPLAINED_FRACTION * precision[:, 0, 0]
    groups = np.column_stack([neighbourhoods[:, 0], neighbourhoods[centres, members]])
    return groups[is_blended], np.insert(-regression[is_blended], 0, 1, axis=1)


def _assemble_moves(sources: np.ndarray, coefficients: np.ndarray, source_count: int) -> csr_array:
    """Return a matrix [move, source] from two arrays [move, member], with a largest coefficient of 1 in each move."""
    move_count, member_count = sources.shape
    coefficients = coefficients / np.abs(coefficients).max(axis=1, keepdims=True)
    # A source with a negligible coefficient would still limit the step through its bounds.
    coefficients[np.abs(coefficients) < _MIN_COEFFICIENT] = 0
    row_starts = np.arange(move_count + 1) * member_count
    moves = csr_array((coefficients.ravel(), sources.ravel(), row_starts), (move_count, source_count))
    moves.eliminate_zeros()
    return moves


@compile_kernel
def _compute_gram_matrices(
    row_starts: np.ndarray, columns: np.ndarray, values: np.ndarray, column_count: int, groups: np.ndarray
) -> np.ndarray:
    """Return the inner products [group, member, member] of the rows `groups` [group, member] of a CSR matrix."""
    products = np.zeros((len(groups), groups.shape[1], groups.shape[1]))
    dense_row = np.zeros(column_count)
    for group, rows in enumerate(groups):
        for i, row in enumerate(rows):
            for entry in range(row_starts[row], row_starts[row + 1]):
                dense_row[columns[entry]] = values[entry]
            for j in range(i + 1):
                product = 0.0
                for entry in range(row_starts[rows[j]], row_starts[rows[j] + 1]):
                    product += dense_row[columns[entry]] * values[entry]
                products[group, i, j] = products[group, j, i] = product
            for entry in range(row_starts[row], row_starts[row + 1]):
                dense_row[columns[entry]] = 0
    return products
