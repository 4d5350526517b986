import gzip

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import FK4, FK5, BarycentricMeanEcliptic, FK4NoETerms, SkyCoord
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from map_files import (
    ERROR,
    IMAGE,
    REFERENCE_POSITION,
    build_header,
    read_map_file,
    replace_card,
    write_image,
    write_map,
)

from deconfuse.core.positions import Positions
from deconfuse.errors import InputError
from deconfuse.io.inputs.map_file import MAX_PIXEL_COUNT
from deconfuse.io.outputs.intermediates import load_map, save_map

ONES = np.ones(IMAGE.shape)
FIRST_50_PIXELS = np.arange(IMAGE.size).reshape(IMAGE.shape) < 50


def assert_map_equals_input(sky, is_masked=False):
    np.testing.assert_allclose(sky.image, np.where(is_masked, np.nan, 1e3 * IMAGE), rtol=1e-6)
    np.testing.assert_allclose(sky.error[np.isfinite(sky.image)], 2, rtol=1e-6)


def build_layouts(is_masked):
    ones_good_mask, zeros_good_mask = (~is_masked).astype("i2"), is_masked.astype("i2")
    return {
        "hermes": {"image": IMAGE, "error": ERROR, "exposure": ONES, "flag": 4 * zeros_good_mask},
        "helms": {"image": IMAGE, "error": ERROR, "exposure": ONES, "mask": ones_good_mask},
        "help": {"image": IMAGE, "nebfilt": 2 * IMAGE, "error": ERROR, "exposure": None, "mask": zeros_good_mask}
        | {"mfilt": 3 * IMAGE, "mfilt_error": 3 * ERROR, "matchedfilter": np.ones((5, 5))},
        "nep": {"image": IMAGE, "flag": zeros_good_mask, "coverage": ONES, "error": ERROR},
        "ones good": {"noise": ERROR, "mask": ones_good_mask, "signal": IMAGE},
        "zeros good": {"sci": IMAGE.astype(">f4"), "err": ERROR, "mask": zeros_good_mask},
    }


@pytest.mark.parametrize("layout", build_layouts(FIRST_50_PIXELS))
def test_read_map_reads_survey_layouts(tmp_path, layout):
    assert_map_equals_input(
        read_map_file(write_map(tmp_path / "map.fits", build_layouts(FIRST_50_PIXELS)[layout])), FIRST_50_PIXELS
    )


@pytest.mark.parametrize("layout", ["hermes", "help", "nep"])
def test_read_map_keeps_mask_polarity_when_mostly_masked(tmp_path, layout):
    assert_map_equals_input(
        read_map_file(write_map(tmp_path / "map.fits", build_layouts(~FIRST_50_PIXELS)[layout])), ~FIRST_50_PIXELS
    )


@pytest.mark.parametrize(("layout", "is_masked"), [("helms", ~FIRST_50_PIXELS), ("ones good", IMAGE > 0)])
def test_read_map_requires_mask_good_for_ambiguous_mask(tmp_path, layout, is_masked):
    path = write_map(tmp_path / "map.fits", build_layouts(is_masked)[layout])
    with pytest.raises(InputError, match="mask_good"):
        read_map_file(path)
    assert_map_equals_input(read_map_file(path, mask_good=1), is_masked)
    assert_map_equals_input(read_map_file(path, mask="None"))


def test_read_map_reads_error_and_mask_files_on_same_grid_only(tmp_path):
    path = write_image(tmp_path / "HATLAS_BACKSUB250.FITS", IMAGE, BUNIT=None, QTTY____="Jy/beam")
    error = write_image(tmp_path / "HATLAS_SIGMA250.FITS", 1e3 * ERROR, BUNIT="mJy/beam")
    mask = write_image(tmp_path / "HATLAS_MASK250.FITS", 1.0 * ~FIRST_50_PIXELS)
    assert_map_equals_input(read_map_file(path, error=str(error), mask=str(mask)), FIRST_50_PIXELS)
    with pytest.raises(InputError, match="not on the same pixels"):
        read_map_file(path, error=str(write_image(tmp_path / "shifted.fits", ERROR, CRPIX1=12)))
    with pytest.raises(InputError, match="has the shape"):
        read_map_file(path, error=str(write_image(tmp_path / "small.fits", ERROR[1:])))


@pytest.mark.parametrize("error", [0.002, "2e-3"])
def test_read_map_reads_single_image_with_degenerate_axis(tmp_path, error):
    path = write_image(tmp_path / "map.fits.gz", IMAGE[None], BUNIT=None)
    assert_map_equals_input(read_map_file(path, unit="Jy/beam", error=error))
    with pytest.raises(InputError, match="no unit"):
        read_map_file(path, error=error)
    with pytest.raises(InputError, match="Set `error`"):
        read_map_file(path, unit="Jy/beam")


def test_read_map_sets_unusable_pixels_to_nan(tmp_path):
    image, error = IMAGE.copy(), ERROR.copy()
    image[0, :2], error[0, 2:5] = [np.nan, np.inf], [np.nan, 0, -1]
    sky = read_map_file(write_map(tmp_path / "map.fits", {"image": image, "error": error, "coverage": ONES}))
    assert np.flatnonzero(np.isnan(sky.image)).tolist() == [0, 1, 2, 3, 4]


def test_read_map_lists_unknown_hdu_names_and_accepts_a_selection(tmp_path):
    path = write_map(tmp_path / "map.fits", {"a": ERROR, "b": IMAGE, "variance": ERROR**2})
    with pytest.raises(InputError, match=r"1 \(A\), 2 \(B\)"):
        read_map_file(path)
    assert_map_equals_input(read_map_file(path, extension=2, error="a"))
    with pytest.raises(InputError, match="1σ noise, not 'VARIANCE'"):
        read_map_file(path, extension="b", error="variance")


@given(st.floats(0, 360), st.sampled_from([None, 1.0, 0.01]))
def test_read_map_uses_cd_matrix_and_ignores_cdelt(tmp_path_factory, degrees, unused_cdelt):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    cards = {"CD1_1": -cos / 600, "CD1_2": sin / 600, "CD2_1": sin / 600, "CD2_2": cos / 600}
    path = write_map(tmp_path_factory.mktemp("cd") / "map.fits", CDELT1=unused_cdelt, CDELT2=unused_cdelt, **cards)
    sky = read_map_file(path, unit="Jy/pixel", fwhm=18)
    np.testing.assert_allclose(sky.image, 1e3 * IMAGE * 1.13309 * 9, rtol=1e-5)
    north = Positions(REFERENCE_POSITION.ra, REFERENCE_POSITION.dec + 30 / 3600)
    np.testing.assert_allclose(sky.to_pixels(north), [[10 + 5 * sin, 7 + 5 * cos]], atol=1e-4)
    # Half of the FWHM from a source, the beam is at half its peak.
    assert sky.render_sources(Positions(REFERENCE_POSITION.ra, REFERENCE_POSITION.dec + 9 / 3600), np.ones(1))[
        7, 10
    ] == pytest.approx(0.5, 1e-4)


@pytest.mark.parametrize(
    ("cards", "settings", "message"),
    [
        ({"primary": {"DETECTOR": "PLW"}}, {}, "header says spire_500"),
        ({"primary": {"FILTER": "SPIRE-350"}}, {}, "header says spire_350"),
        ({"primary": {"FILTER": "Spire_350"}}, {}, "header says spire_350"),
        ({"primary": {"WAVELNTH": 70.0}}, {"band": "pacs_100"}, "header has WAVELNTH = 70"),
        ({"RADESYS": "GAPPT"}, {}, "map.fits: Unsupported coordinate frame.*GAPPT"),
        ({"CTYPE1": "HPLN-TAN", "CTYPE2": "HPLT-TAN"}, {}, "Unsupported coordinate frame.*HPLN-TAN"),
        ({"CTYPE1": "ELON-TAN", "CTYPE2": "ELAT-TAN", "RADESYS": "FK4"}, {}, "Unsupported coordinate frame.*FK4"),
        ({"CRPIX1": "centre"}, {}, "CRPIX1 card is 'centre'"),
        ({"CTYPE1": None, "CTYPE2": None}, {}, "no celestial"),
        ({"CDELT1": None, "CDELT2": None}, {}, "do not suit a beam"),
        ({"BUNIT": "K"}, {}, "map.fits: 'K' is not a map unit"),
        ({"BUNIT": "mJy/beam"}, {}, "factor of 1000"),
        ({"BUNIT": "kJy/beam"}, {}, "factor of 1000"),
        ({}, {"error": 2}, "map's own unit"),
        ({}, {"error": 0}, "no unmasked pixel"),
    ],
)
def test_read_map_rejects_inconsistent_input(tmp_path, cards, settings, message):
    with pytest.raises(InputError, match=message):
        read_map_file(write_map(tmp_path / "map.fits", **cards), **settings)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("removed_byte_count", [2000, 4000, 20_000, 39_000])
def test_read_map_names_truncated_file(tmp_path, removed_byte_count, compress):
    """The first two cuts are in the data and the header of the mask, without which the map still reads."""
    content = write_map(tmp_path / "whole.fits", build_layouts(FIRST_50_PIXELS)["hermes"]).read_bytes()
    (tmp_path / "cut.fits").write_bytes(compress(content[: max(len(content) - removed_byte_count, 100)]))
    with pytest.raises(InputError, match=r"cut\.fits cannot be read"):
        read_map_file(tmp_path / "cut.fits")


def test_read_map_ignores_trailing_byte(tmp_path):
    path = write_map(tmp_path / "map.fits")
    path.write_bytes(path.read_bytes() + b"\n")
    assert_map_equals_input(read_map_file(path))


def test_read_map_rejects_oversized_map_before_loading(tmp_path):
    side_length = 36_000
    cards = fits.PrimaryHDU(np.zeros((2, 2), "u1"), build_header()).header
    cards["NAXIS1"] = cards["NAXIS2"] = side_length
    with (tmp_path / "map.fits").open("wb") as file:
        file.truncate(file.write(cards.tostring().encode()) + side_length**2)  # sparse
    with pytest.raises(InputError, match=f"limit is {MAX_PIXEL_COUNT:,}"):
        read_map_file(tmp_path / "map.fits", error=0.002)


def test_read_map_treats_zeros_as_unobserved_without_error_map(tmp_path):
    assert_map_equals_input(
        read_map_file(write_image(tmp_path / "map.fits", np.where(FIRST_50_PIXELS, 0, IMAGE)), error=0.002),
        is_masked=FIRST_50_PIXELS,
    )


ECLIPTIC_AXES = {"CTYPE1": "ELON-TAN", "CTYPE2": "ELAT-TAN"}


@pytest.mark.parametrize(
    ("cards", "frame"),
    [
        (ECLIPTIC_AXES, "barycentricmeanecliptic"),
        (ECLIPTIC_AXES | {"RADESYS": "FK5", "EQUINOX": 2010.0}, BarycentricMeanEcliptic(equinox="J2010")),
        ({"CTYPE1": "GLON-TAN", "CTYPE2": "GLAT-TAN"}, "galactic"),
        ({"CTYPE1": "GLON-TAN", "CTYPE2": "GLAT-TAN", "RADESYS": "FK5", "EQUINOX": 2000.0}, "galactic"),
        ({"CTYPE1": "SLON-TAN", "CTYPE2": "SLAT-TAN"}, "supergalactic"),
        ({"RADESYS": "FK4"}, FK4()),
        ({"RADESYS": "FK4-NO-E"}, FK4NoETerms()),
        ({"EPOCH": 1950.0}, FK4()),
        ({"EQUINOX": "B1950"}, FK4()),
        ({"RADECSYS": "fk5", "EQUINOX": "J1975"}, FK5(equinox="J1975")),
        ({"RADESYS": "J2000"}, FK5()),
        ({"CTYPE1": "ra---tan", "CTYPE2": "dec--tan", "RADESYS": "icrs"}, "icrs"),
        ({"CTYPE1": "RA--TAN", "CTYPE2": "DEC-TAN", "CUNIT1": "DEGREES", "CUNIT2": "DEGREES"}, "icrs"),
        ({"CRPIX1": "11", "CRVAL2": "2.0"}, "icrs"),
    ],
)
def test_read_map_converts_frame_to_icrs(tmp_path, cards, frame):
    expected = SkyCoord([150, 150], [2, 2 + 30 / 3600], unit="deg", frame=frame).icrs
    sky = read_map_file(write_map(tmp_path / "map.fits", **cards))
    save_map(tmp_path / "stored.fits", sky)
    for sky_map in (sky, load_map(tmp_path / "stored.fits")):
        pixels = sky_map.to_pixels(Positions(expected.ra.deg, expected.dec.deg))
        np.testing.assert_allclose(pixels, [[10, 7], [10, 12]], atol=1e-3)


def test_read_map_names_malformed_bunit_and_accepts_unit_setting(tmp_path):
    path = replace_card(write_map(tmp_path / "map.fits"), "BUNIT", "BUNIT   = 'Jy/beam")
    with pytest.raises(InputError, match=r"BUNIT card is malformed.*`unit`"):
        read_map_file(path)
    assert_map_equals_input(read_map_file(path, unit="Jy/beam"))


def test_read_map_names_malformed_wcs_card_and_ignores_unrelated_one(tmp_path):
    path = replace_card(write_map(tmp_path / "map.fits", OBJECT="field"), "OBJECT", "OBJECT  = 'field")
    assert_map_equals_input(read_map_file(path))
    with pytest.raises(InputError, match="CRVAL1 card is malformed"):
        read_map_file(replace_card(path, "CRVAL1", "CRVAL1  = 150,0"))


@pytest.mark.parametrize(
    ("name", "cards", "evidence"),
    [
        ("HATLAS_GAMA9_DR1_FILT_BACKSUB250.FITS", {}, "file name"),
        ("HATLAS_NGP_DR2_FBACKSUB250.FITS", {}, "file name"),
        ("S2CLS_COSMOS_MF_FLUX.fits", {}, "file name"),
        ("map.fits", {"HISTORY": "PICARD recipe SCUBA2_MATCHED_FILTER"}, "HISTORY card"),
        ("map.fits", {"primary": {"PRODUCT": "matched-filtered map"}}, "PRODUCT card"),
        ("map.fits", {"MFILT": True}, "MFILT card"),
    ],
)
def test_read_map_rejects_matched_filtered_map(tmp_path, name, cards, evidence):
    with pytest.raises(InputError, match=rf"matched-filtered map, according to its {evidence}.*unfiltered map"):
        read_map_file(write_map(tmp_path / name, **cards))


@pytest.mark.parametrize(
    ("name", "cards"),
    [
        ("S2CLS_COSMOS_NMF_FLUX.fits", {}),
        ("no_matched_filter.fits", {}),
        ("map.fits", {"HISTORY": "Saved before the matched filter"}),
        ("map.fits", {"COMMENT": "Apply a matched filter to detect sources"}),
        ("map.fits", {"MFILT": False}),
    ],
)
def test_read_map_accepts_map_that_only_mentions_matched_filter(tmp_path, name, cards):
    assert_map_equals_input(read_map_file(write_map(tmp_path / name, **cards)))


def test_read_map_rejects_only_filtered_hdus_of_help_file(tmp_path):
    path = write_map(tmp_path / "map.fits", build_layouts(FIRST_50_PIXELS)["help"], {"HISTORY": "Added MFILT"})
    assert_map_equals_input(read_map_file(path), FIRST_50_PIXELS)
    for settings in ({"extension": "mfilt"}, {"error": "mfilt_error"}):
        with pytest.raises(InputError, match="HDU name 'MFILT"):
            read_map_file(path, **settings)


@pytest.mark.parametrize("error", [3 * u.mJy / u.beam, "3000 uJy/beam", "3e-3"])
def test_read_map_converts_constant_error_from_its_unit(tmp_path, error):
    sky = read_map_file(write_map(tmp_path / "map.fits"), error=error, unit="Jy/beam")
    np.testing.assert_allclose(sky.error, 3, rtol=1e-6)
