import astropy.units as u
import numpy as np
import pytest
from astropy.table import Table
from mocpy import MOC

from deconfuse.errors import InputError
from deconfuse.io.inputs.moc import read_moc


@pytest.fixture
def cone():
    return MOC.from_cone(150 * u.deg, 2 * u.deg, radius=20 * u.arcmin, max_depth=11)


@pytest.mark.parametrize("name", ["moc.fits", "moc.fits.gz"])
@pytest.mark.parametrize("is_version_1", [True, False])
@pytest.mark.parametrize("removed_cards", [(), ("MOCORDER", "MOCORD_S", "MOCVERS", "MOCDIM", "ORDERING")])
def test_read_moc_reads_fits_variants(tmp_path, cone, name, is_version_1, removed_cards):
    hdus = cone.serialize("fits", v1_compatible=is_version_1)
    for keyword in removed_cards:
        hdus[1].header.remove(keyword, ignore_missing=True)
    hdus.writeto(tmp_path / name)
    assert read_moc(tmp_path / name).tolist() == cone.to_depth29_ranges.ravel().tolist()


def test_read_moc_merges_unsorted_and_repeated_32_bit_cells(tmp_path, cone):
    Table({"UNIQ": np.tile(cone.uniq_hpx[::-1], 2).astype(np.int32)}).write(tmp_path / "moc.fits")
    assert read_moc(tmp_path / "moc.fits").tolist() == cone.to_depth29_ranges.ravel().tolist()


@pytest.mark.parametrize(("name", "text_format"), [("moc.json", "json"), ("moc.txt", "ascii")])
def test_read_moc_reads_text_formats(tmp_path, cone, name, text_format):
    (tmp_path / name).write_text(cone.to_string(text_format))
    assert read_moc(tmp_path / name).tolist() == cone.to_depth29_ranges.ravel().tolist()


@pytest.mark.parametrize(
    ("columns", "cards", "message"),
    [
        ({"UNIQ": [20]}, {"COORDSYS": "G"}, "COORDSYS = 'G'"),
        ({"RANGE": [0, 4]}, {"MOCDIM": "TIME"}, "MOCDIM = 'TIME'"),
        ({"MASK": [0, 1]}, {"ORDERING": "RING"}, "ORDERING is 'RING'"),
        ({"UNIQ": [20], "PROBDENSITY": [1.0]}, {}, "one column"),
        ({"UNIQ": [3]}, {}, "not valid HEALPix cells"),
        ({"UNIQ": np.zeros(0, int)}, {}, "is empty"),
    ],
)
def test_read_moc_rejects_other_tables(tmp_path, columns, cards, message):
    Table(columns, meta=cards).write(tmp_path / "moc.fits")
    with pytest.raises(InputError, match=message):
        read_moc(tmp_path / "moc.fits")
