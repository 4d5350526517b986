import numpy as np
import pandas as pd
from astropy.table import MaskedColumn, Table

from deconfuse.core.tables import to_catalogue_order, to_frame, to_records


def test_to_records_round_trip_preserves_index_and_nan():
    frame = pd.DataFrame({"flux": [np.nan, 2.0], "count": [1, 2]}, index=[7, 3])
    pd.testing.assert_frame_equal(to_catalogue_order(to_records(frame)), frame.loc[[3, 7]])


def test_to_frame_decodes_text_fills_masks_and_skips_absent_columns():
    flux = MaskedColumn([1, 2], mask=[False, True], dtype=">f4")
    table = Table({"id": ["α".encode(), b"b"], "flux": flux, "unused": [0, 0]})
    frame = to_frame(table, ["id", "flux", "absent"])
    assert list(frame) == ["id", "flux"]
    assert frame["id"].tolist() == ["α", "b"]
    assert frame["flux"].dtype.isnative
    np.testing.assert_array_equal(frame["flux"], [1, np.nan])
