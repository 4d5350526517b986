from types import SimpleNamespace

import numpy as np
import pytest

from deconfuse.errors import InputError
from deconfuse.pipeline.deblend import iter_tile_results


@pytest.mark.parametrize(
    ("error_type", "expected_type"),
    [(InputError, InputError), (OSError, InputError), (TypeError, TypeError), (MemoryError, MemoryError)],
)
def test_iter_tile_results_keeps_other_tiles_and_reports_the_true_error(error_type, expected_type):
    def fit_tile(tile, _):
        if tile.index == 1:
            raise error_type("injected")
        return []

    def iter_tiles(order, tiles, margin):
        return ((SimpleNamespace(index=index), None) for index in tiles)

    deblender, sources = SimpleNamespace(fit=fit_tile, source_margin=0), SimpleNamespace(iter_tiles=iter_tiles)
    results = iter_tile_results(deblender, sources, 11, np.arange(3))
    assert [next(results)[0], next(results)[0]] == [0, 2]
    with pytest.raises(expected_type, match=r"1 of 3 tiles failed.*\ntile 1 of order 11: \w+: injected") as raised:
        next(results)
    assert (raised.traceback[-1].name == "fit_tile") == (expected_type is not InputError)
