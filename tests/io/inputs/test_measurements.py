import astropy.units as u
import numpy as np
import pytest
from astropy.table import Table

from deconfuse.config.schema import ValidationSettings
from deconfuse.errors import InputError
from deconfuse.io.inputs.measurements import read_measurement_table, read_measurements


def read_rows(rows, units=None, **keys):
    names = ["wavelength", "flux", "error", "flagged"][: len(rows[0])]
    table = Table(rows=rows, names=names, units=units)
    table["RA"], table["Dec"] = 150.1, 2.2
    return read_measurements(ValidationSettings(path="unused", **keys), table)[["wavelength", "measured", "error"]]


def test_read_measurements_drops_missing_and_rejected_rows_but_keeps_non_detections():
    rows = [(870, 2, 0.2, 0), (-1, -1, -1, 0), (870, -99, 1e10, 0), (1250, -0.1, 0.1, 0), (870, 5, 0.2, 1)]
    assert read_rows(rows, reject="flagged").to_numpy().tolist() == [[870, 2, 0.2], [1250, -0.1, 0.1]]


@pytest.mark.parametrize(("value", "unit"), [(1.25, "mm"), (239.834, "GHz"), (1250, "micron")])
def test_read_measurements_converts_column_units(value, unit):
    measurements = read_rows([(value, 2e-3, 200)], {"wavelength": unit, "flux": "Jy", "error": "uJy"})
    np.testing.assert_allclose(measurements, [[1250, 2, 0.2]], rtol=1e-5)


@pytest.mark.parametrize("wavelength", [860, "0.86 mm", "348.596 GHz", 0.86 * u.mm, 348.596 * u.GHz])
def test_read_measurements_applies_one_wavelength_to_all_rows(wavelength):
    measurements = read_rows([(0, 2, 0.2), (0, 3, 0.2)], wavelength=wavelength)
    assert measurements["wavelength"].tolist() == pytest.approx([860, 860], rel=1e-6)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((0.87, 2, 0.2), "must be in µm"),
        ((870, 2e-3, 2e-4), "1000"),
        ((870, 2e3, 200), "1000"),
        ((870, 2, 0), "no row"),
    ],
)
def test_read_measurements_refuses_implausible_values(row, message):
    with pytest.raises(InputError, match=message):
        read_rows([row])


def test_read_measurements_trusts_explicit_unit():
    assert read_rows([(870, 2e3, 200)], unit="mJy")["measured"].tolist() == [2e3]


def test_read_measurement_table_counts_excluded_rows_by_reason():
    rows = [(150, 2, 870, 2, 0.2, 0), (150, 2, 870, 2, 0.2, 1), (np.nan, 2, 870, 2, 0.2, 0), (150, 2, -1, 2, 0.2, 0)]
    rows += [(150, 2, 870, -99, 0.2, 0), (150, 2, 870, 2, 0, 0), (150, 2, 870, 2, -1, 0)]
    table = Table(rows=rows, names=["ra", "dec", "wavelength", "flux", "error", "bad"])
    measurements, notes = read_measurement_table(ValidationSettings(path="unused", reject="bad"), table)
    assert len(measurements) == 1
    assert [note.removeprefix("the table: ").replace("rows are left out because ", "") for note in notes] == [
        "1 `reject: bad` applies.",
        "1 the position is missing.",
        "1 the flux is blank or a sentinel.",
        "2 the error is zero or negative.",
        "1 the wavelength is missing.",
    ]
