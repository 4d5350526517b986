import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import Angle, SkyCoord
from astropy.table import QTable, Table
from hypothesis import given
from hypothesis import strategies as st

from deconfuse.errors import InputError
from deconfuse.io.inputs.coordinates import read_positions
from deconfuse.io.inputs.tables import UserTable

COORDINATES = SkyCoord([150.125, 0.6], [2.25, -1.5], unit="deg")
DEGREES = [[150.125, 0.6], [2.25, -1.5]]


def read_degrees(source, ra="ra", dec="dec", missing=()):
    positions = read_positions(UserTable(source), ra, dec, missing)
    return [positions.ra, positions.dec]


def test_read_positions_converts_quantities_without_modifying_them():
    table = QTable({"ra": [np.pi, -99] * u.rad, "dec": [30, 60] * u.arcmin})
    np.testing.assert_allclose(read_degrees(table, missing=[-99]), [[180, np.nan], [0.5, 1]])
    assert table["ra"][1] == -99 * u.rad


@pytest.mark.parametrize("frame", ["icrs", "galactic", "fk4"])
@pytest.mark.parametrize("names", [("ra", "dec"), ("coord", "coord"), ("coord.ra", "coord.dec")])
def test_read_positions_converts_sky_coord_column_to_icrs(frame, names):
    table = QTable({"coord": COORDINATES.transform_to(frame)})
    np.testing.assert_allclose(read_degrees(table, *names), DEGREES, atol=1e-7)


@pytest.mark.parametrize("table_format", ["fits", "ascii.ecsv", "ascii.mrt"])
def test_read_positions_reads_serialised_sky_coord(tmp_path, table_format):
    Table({"id": [1, 2], "coord": COORDINATES}).write(tmp_path / "table", format=table_format)
    np.testing.assert_allclose(read_degrees(tmp_path / "table"), DEGREES, atol=1e-7)


def test_read_positions_parses_sexagesimal_text(tmp_path):
    (tmp_path / "t.csv").write_text(
        "id,ra,dec\n1,10:00:30,-00:30:00\n2,,\n3,10h01m00s,+02 15 00\n4,150d30m00s,−2°15′36″\n", encoding="utf-8"
    )
    expected = [[150.125, np.nan, 150.25, 150.5], [-0.5, np.nan, 2.25, -2.26]]
    np.testing.assert_allclose(read_degrees(tmp_path / "t.csv"), expected)


@given(st.floats(0, 359.9), st.floats(-90, 90), st.sampled_from([":", " ", "fromunit"]))
def test_read_positions_inverts_astropy_sexagesimal_format(ra, dec, separator):
    ra_text = Angle([ra], u.deg).to_string(u.hourangle, sep=separator, precision=6)
    dec_text = Angle([dec], u.deg).to_string(u.deg, sep=separator, precision=6)
    np.testing.assert_allclose(read_degrees(Table({"ra": ra_text, "dec": dec_text})), [[ra], [dec]], atol=1e-8)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (Table({"ra": [2.2], "dec": [150.1]}), "RA and Dec exchanged"),
        (Table({"ra": ["10:61:00"], "dec": ["02:00:00"]}), "'10:61:00' in row 1"),
        (Table({"ra": ["10:01:00", "150.1"], "dec": [2, 2]}), "'150.1' in row 2"),
        (Table({"ra": ["25:00:00"], "dec": [2]}), "375 in row 1"),
        (Table({"ra": [20] * u.pix, "dec": [30] * u.pix}), "unit 'pix'; expected an angle"),
    ],
)
def test_read_positions_refuses_invalid_angles(table, message):
    with pytest.raises(InputError, match=message):
        read_degrees(table)
