import healpy
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from deconfuse.core.footprint import Footprint, get_cell_centres

ORDER = 2
ALL_CELLS = np.arange(healpy.order2npix(ORDER))


@given(st.lists(st.integers(0, len(ALL_CELLS) - 1), min_size=1))
def test_footprint_contains_and_intersects_match_set_membership(cells):
    cells = np.array(cells)
    footprint = Footprint.from_cells(cells, ORDER)
    parents = np.arange(len(ALL_CELLS) // 4)
    np.testing.assert_array_equal(footprint.contains(get_cell_centres(ALL_CELLS, ORDER)), np.isin(ALL_CELLS, cells))
    np.testing.assert_array_equal(footprint.intersects(parents, ORDER - 1), np.isin(parents, cells // 4))
