import json

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

from deconfuse.errors import InputError
from deconfuse.io.outputs.results import FORMAT_VERSION, read_json, read_table, write_json, write_table


def test_write_json_converts_numpy_values_and_writes_null_for_undefined_statistics(tmp_path):
    content = {"count": np.int64(3), "values": np.array([1.5, np.nan]), "limits": (np.float32(2), -np.inf)}
    write_json(tmp_path / "summary.json", content, {"seed": 1})
    assert read_json(tmp_path / "summary.json") == {
        "format": FORMAT_VERSION,
        "count": 3,
        "values": [1.5, None],
        "limits": [2.0, None],
        "provenance": {"seed": 1},
    }


@pytest.mark.parametrize("value", [np.nan, np.inf, np.float32("-inf")])
def test_write_json_strict_mode_names_non_finite_value_and_writes_nothing(tmp_path, value):
    with pytest.raises(ValueError, match=r"prior\.json\['prior'\]\['noise'\]\[1\] is"):
        write_json(tmp_path / "prior.json", {"prior": {"noise": np.array([1, value])}}, {}, allow_nan=False)
    assert not list(tmp_path.iterdir())


@given(st.text(max_size=120))
def test_write_table_preserves_any_provenance_text(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("provenance") / "table.fits"
    write_table(path, Table({"id": ["α"]}), {"name": text})
    table = read_table(path)
    assert json.loads(table.meta["PROVENAN"]) == {"name": text}
    assert table["id"][0] == "α"


@pytest.mark.parametrize(("meta", "message"), [({}, "not a result"), ({"DCFORMAT": FORMAT_VERSION + 1}, "Upgrade")])
def test_read_table_rejects_foreign_and_later_formats(tmp_path, meta, message):
    Table({"id": [1]}, meta=meta).write(tmp_path / "table.ecsv")
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "table.ecsv")
