import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from map_files import REFERENCE_POSITION, read_map_file, replace_card, write_image, write_map

from deconfuse.errors import InputError

FLUX, FWHM = 50.0, 18.0  # mJy, arcsec
WING_PEAK, WING_FWHM = 0.016, 72.0
CORE_AREA = np.pi / 4 / np.log(2) * FWHM**2
BEAM_AREA = CORE_AREA * (1 - WING_PEAK + WING_PEAK * (WING_FWHM / FWHM) ** 2)  # a fifth of it is in the wings
SOURCE_PEAK_BY_UNIT = {
    "Jy/beam": FLUX / 1e3,
    "Jy/pixel": FLUX / 1e3 * 36 / BEAM_AREA,
    "MJy/sr": (FLUX * u.mJy / (BEAM_AREA * u.arcsec**2)).to_value("MJy/sr"),
}


def sample_beam(pixel_size, shape=(51, 51), offset=(0, 0)):
    """Return a beam with wings and a peak of 1, which is `offset` pixels from the centre of the array."""
    y, x = (
        pixel_size * (np.arange(length) - (length - 1) / 2 - shift) for length, shift in zip(shape, offset, strict=True)
    )
    squared_radius = x**2 + y[:, None] ** 2
    core, wing = (np.exp2(-4 * squared_radius / fwhm**2) for fwhm in (FWHM, WING_FWHM))
    return (1 - WING_PEAK) * core + WING_PEAK * wing


def write_psf(directory, image, **cards):
    header = fits.Header()
    header.update(cards)
    fits.writeto(directory / "psf.fits", image, header, overwrite=True)
    return directory / "psf.fits"


def fit_source_flux(directory, unit, peak_response=1.0, cards=None, **settings):
    """Return the least-squares flux of a source of FLUX."""
    image = peak_response * SOURCE_PEAK_BY_UNIT[unit] * sample_beam(6)
    path = write_image(directory / "map.fits", image, CRPIX1=26, CRPIX2=26, BUNIT=unit, **cards or {})
    sky = read_map_file(path, error=1, check_scale=False, **settings)
    model = sky.render_sources(REFERENCE_POSITION, np.ones(1))
    return (model * sky.image).sum() / (model**2).sum()


@pytest.fixture
def map_path(tmp_path):
    return write_map(tmp_path / "map.fits")


@pytest.mark.parametrize("unit", SOURCE_PEAK_BY_UNIT)
@pytest.mark.parametrize(("pixel_size", "pixel_sum"), [(6, 1), (2, 1), (6, 400), (6, 0.03)])
def test_psf_gives_total_flux_in_any_unit(tmp_path, unit, pixel_size, pixel_sum):
    image = sample_beam(pixel_size, (300 // pixel_size + 1,) * 2)
    # CRPIX is not at the peak.
    psf = write_image(tmp_path / "psf.fits", pixel_sum * image / image.sum(), pixel_size=pixel_size)
    assert fit_source_flux(tmp_path, unit, psf=psf) == pytest.approx(FLUX, rel=2e-3)


@given(
    st.tuples(st.integers(48, 51), st.integers(48, 51)),
    st.tuples(st.floats(-4, 4), st.floats(-4, 4)),
    st.sampled_from([np.sum, np.max]),
)
def test_psf_flux_is_independent_of_size_parity_and_centring(tmp_path_factory, shape, offset, compute_norm):
    directory = tmp_path_factory.mktemp("psf")
    image = sample_beam(6, shape, offset)
    psf = write_psf(directory, image / compute_norm(image), PIXSCALE=6.0)
    assert fit_source_flux(directory, "Jy/beam", psf=psf) == pytest.approx(FLUX, rel=5e-3)


def test_psf_peak_just_below_one_is_preserved(tmp_path):
    psf = write_image(tmp_path / "psf.fits", 0.94 * sample_beam(6))
    assert fit_source_flux(tmp_path, "Jy/beam", 0.94, psf=psf) == pytest.approx(FLUX, rel=2e-3)


@pytest.mark.parametrize("unit", SOURCE_PEAK_BY_UNIT)
def test_nominal_solid_angle_includes_wings_and_fwhm_excludes_them(tmp_path, unit):
    assert fit_source_flux(tmp_path, unit) == pytest.approx(FLUX, rel=0.04)
    assert fit_source_flux(tmp_path, unit, cards={"BMAJ": 18.15 / 3600}) == pytest.approx(FLUX, rel=0.04)
    core_fraction = 1 if unit == "Jy/beam" else CORE_AREA / BEAM_AREA
    assert fit_source_flux(tmp_path, unit, fwhm=FWHM) == pytest.approx(FLUX * core_fraction, rel=0.02)


@pytest.mark.parametrize("unit", ["Jy/pixel", "MJy/sr"])
def test_encircled_fraction_comes_from_psf_sum_or_setting(tmp_path, unit):
    cropped = sample_beam(6, (11, 11)) / sample_beam(6).sum()
    fraction = cropped.sum()
    assert fraction < 0.93
    assert fit_source_flux(tmp_path, unit, psf=write_psf(tmp_path, cropped)) == pytest.approx(FLUX, rel=2e-3)
    for image in (cropped, cropped / fraction):
        flux = fit_source_flux(tmp_path, unit, psf=write_psf(tmp_path, image), encircled_fraction=fraction)
        assert flux == pytest.approx(FLUX, rel=2e-3)
    flux = fit_source_flux(tmp_path, unit, fwhm=FWHM, encircled_fraction=CORE_AREA / BEAM_AREA)
    assert flux == pytest.approx(FLUX, rel=0.02)


def test_sum_of_daophot_psf_is_not_an_encircled_fraction(tmp_path):
    image = sample_beam(6)
    psf = write_psf(tmp_path, 0.7 * image / image.sum(), PSFMAG=20.0)
    assert fit_source_flux(tmp_path, "Jy/pixel", psf=psf) == pytest.approx(FLUX, rel=2e-3)


@pytest.mark.parametrize("settings", [{"fwhm": FWHM}, {"unit": "MJy/sr"}])
def test_encircled_fraction_is_rejected_where_it_has_no_meaning(map_path, settings):
    with pytest.raises(InputError, match="`encircled_fraction` applies only"):
        read_map_file(map_path, encircled_fraction=0.7, **settings)


@pytest.mark.parametrize("band", ["mips_24", "pacs_100"])
@pytest.mark.parametrize("unit", ["Jy/pixel", "MJy/sr"])
def test_unknown_flux_scale_is_requested(tmp_path, band, unit):
    path = write_map(tmp_path / "map.fits", pixel_size=2, BUNIT=unit)
    with pytest.raises(InputError, match=r"Set `psf`.*`fwhm` with `encircled_fraction`"):
        read_map_file(path, band)
    assert read_map_file(path, band, unit="Jy/beam").beam.origin == "nominal"
    beam = read_map_file(write_map(path, pixel_size=2, BUNIT=unit, BMAJ=7 / 3600), band).beam
    assert (beam.origin, beam.solid_angle) == ("header", pytest.approx(1.13309 * 49, rel=1e-5))


@pytest.mark.parametrize(
    "cards",
    [
        {"PIXSCALE": 2.0},
        {"PIXSCALE": "2 arcsec"},
        {"PIXSCALE": 2 / 3600},
        {"PIXSCALE": (2 / 60, "[arcmin] not arcsec")},
        {"PIXELSCL": 2.0},
        {"SECPIX": 2.0, "CDELT1": 1.0, "CDELT2": 1.0},
        {"PXSCAL1": -2.0, "PXSCAL2": 2.0},
        {"PIXSIZE": (2000, "mas")},
        {"CDELT1": -2 / 3600},
        {"CDELT1": -2.0, "CDELT2": 2.0, "CUNIT1": "arcsec", "CUNIT2": "arcsec"},
        {"CD1_1": -1.2 / 3600, "CD1_2": 1.6 / 3600, "CD2_1": 1.6 / 3600, "CD2_2": 1.2 / 3600},
        {"CDELT1": 1.0, "CDELT2": 1.0, "PC1_1": -2 / 3600, "PC2_2": 2 / 3600},
        {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": -2, "CDELT2": 2, "CUNIT1": "arcsec", "CUNIT2": "arcsec"},
        {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "PIXSCALE": 2.0},
    ],
)
def test_psf_pixel_size_is_read_from_any_usual_card(tmp_path, map_path, cards):
    psf = write_psf(tmp_path, sample_beam(2, (151, 151)), **cards)
    assert read_map_file(map_path, psf=psf).beam.solid_angle == pytest.approx(BEAM_AREA, rel=1e-3)


def test_psf_pixel_size_is_read_from_card_with_misplaced_equals_sign(tmp_path, map_path):
    psf = write_psf(tmp_path, sample_beam(3.6, (85, 85)), PIXSCALE=0)
    replace_card(psf, "PIXSCALE", "PIXSCALE =   0.0010 / [deg] Pixel scale")
    assert read_map_file(map_path, psf=psf).beam.solid_angle == pytest.approx(BEAM_AREA, rel=1e-3)


@pytest.mark.parametrize(
    ("pixel_size", "cards", "message"),
    [
        (2, {}, "does not state its pixel size.*CDELT2"),
        (5, {}, "does not state its pixel size"),
        (7.5, {}, "does not state its pixel size"),
        (2, {"PIXSCALE": 2.0, "CDELT2": 3 / 3600}, "3″ by CDELT2, 2″ by PIXSCALE"),
        (2, {"PIXSCALE": 6.0}, "spire_250 has a beam of 18.15″"),
        (2, {"PIXSCALE": "unknown"}, "PIXSCALE card is 'unknown'"),
    ],
)
def test_psf_pixel_size_is_requested_if_unknown(tmp_path, map_path, pixel_size, cards, message):
    psf = write_psf(tmp_path, sample_beam(pixel_size, (151, 151)), **cards)
    with pytest.raises(InputError, match=message):
        read_map_file(map_path, psf=psf)
    beam = read_map_file(map_path, psf=psf, psf_pixel_size=pixel_size).beam
    assert beam.solid_angle == pytest.approx(BEAM_AREA, rel=5e-3)


def test_psf_without_header_takes_map_pixel_size_only_if_width_confirms_it(tmp_path, map_path):
    psf = write_psf(tmp_path, sample_beam(6))
    assert read_map_file(map_path, psf=psf).beam.solid_angle == pytest.approx(BEAM_AREA, rel=1e-3)
    with pytest.raises(InputError, match="psf_pixel_size"):
        read_map_file(map_path, "custom", filter="herschel_spire_250", psf=psf)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (-sample_beam(6), "maximum of"),
        (np.fft.ifftshift(sample_beam(6)), "at its edge"),
        (np.where(sample_beam(6) == 1, np.inf, sample_beam(6)), "NaN or infinite"),
        (sample_beam(6) - sample_beam(3) / 4, "PSF of a matched-filtered map.*unfiltered map"),
    ],
)
def test_psf_that_cannot_be_a_beam_is_rejected(tmp_path, map_path, image, message):
    with pytest.raises(InputError, match=message):
        read_map_file(map_path, psf=write_psf(tmp_path, image, PIXSCALE=6.0))


def test_elongated_psf_in_another_orientation_is_rejected(tmp_path, map_path):
    y, x = 6 * np.mgrid[-10:11, -10:11]
    elongated = np.exp2(-4 * ((x / 24) ** 2 + (y / 16) ** 2))
    beam = read_map_file(map_path, psf=write_image(tmp_path / "aligned.fits", elongated)).beam
    assert beam.compute_response(np.array([12, 0]), np.array([0, 8])) == pytest.approx(0.5, abs=5e-3)
    with pytest.raises(InputError, match="rotated or mirrored"):
        read_map_file(map_path, psf=write_image(tmp_path / "rotated.fits", elongated, CROTA2=40))
    assert read_map_file(map_path, psf=write_image(tmp_path / "round.fits", sample_beam(6), CROTA2=40))


@given(st.floats(-180, 180), st.floats(0, 360), st.sampled_from([-1, 1]))
def test_header_beam_has_its_position_angle_on_sky(tmp_path_factory, position_angle, map_rotation, parity):
    cards = {"BMAJ": 30 / 3600, "BMIN": 20 / 3600, "BPA": position_angle, "CROTA2": map_rotation}
    sky = read_map_file(write_map(tmp_path_factory.mktemp("bpa") / "map.fits", CDELT1=parity / 600, **cards))
    source = SkyCoord(150, 2, unit="deg")
    pixels = sky.wcs.pixel_to_world(*np.indices(sky.image.shape)[::-1])
    radius, angle = source.separation(pixels).arcsec, source.position_angle(pixels).rad - np.radians(position_angle)
    expected = np.exp2(-4 * radius**2 * ((np.cos(angle) / 30) ** 2 + (np.sin(angle) / 20) ** 2))
    np.testing.assert_allclose(sky.render_sources(REFERENCE_POSITION, np.ones(1)), expected, atol=1.1e-3)
    assert sky.beam.solid_angle == pytest.approx(1.13309 * 600, rel=1e-5)


@pytest.mark.parametrize(
    ("cards", "origin", "fwhm"),
    [
        ({"BMAJ": 25 / 3600}, "header", 25),
        ({"primary": {"BMAJ": 25 / 3600, "BMIN": 25 / 3600}}, "header", 25),
        ({"BMAJ": (25, "[arcsec]"), "BMIN": (25, "[arcsec]")}, "header", 25),
        ({"BMAJ": 0, "BMIN": 0}, "nominal", 18.15),
    ],
)
def test_header_beam_replaces_nominal_beam(tmp_path, cards, origin, fwhm):
    beam = read_map_file(write_map(tmp_path / "map.fits", **cards)).beam
    assert (beam.origin, beam.fwhm) == (origin, pytest.approx(fwhm))


def test_custom_band_needs_beam_from_header_or_settings(tmp_path, map_path):
    settings = {"band": "custom", "filter": "herschel_spire_250"}
    with pytest.raises(InputError, match="Set `fwhm` or `psf`"):
        read_map_file(map_path, **settings)
    assert read_map_file(write_map(map_path, BMAJ=25 / 3600), **settings).beam.fwhm == pytest.approx(25)


@pytest.mark.parametrize(
    ("cards", "message"),
    [
        ({"BMAJ": 25.0}, r"BMAJ and BMIN \(deg\)"),
        ({"BMAJ": 0.008, "BMIN": 0.005}, "no BPA card"),
        ({"BMAJ": 0.008, "BMIN": -1}, "expected both > 0"),
    ],
)
def test_invalid_header_beam_is_rejected(tmp_path, cards, message):
    with pytest.raises(InputError, match=message):
        read_map_file(write_map(tmp_path / "map.fits", **cards))


@pytest.mark.parametrize("key", ["fwhm", "psf"])
def test_setting_that_contradicts_header_beam_is_questioned(tmp_path, key):
    settings = {key: FWHM if key == "fwhm" else write_psf(tmp_path, sample_beam(6), PIXSCALE=6.0)}
    assert read_map_file(write_map(tmp_path / "map.fits", BMAJ=17.6 / 3600), **settings).beam.origin == key
    path = write_map(tmp_path / "map.fits", BMAJ=25 / 3600)
    with pytest.raises(InputError, match=rf"`{key}` gives a FWHM of 18.*BMAJ = 25″.*use_header_beam"):
        read_map_file(path, **settings)
    assert read_map_file(path, use_header_beam=False, **settings).beam.origin == key


@pytest.mark.parametrize(
    ("name", "band", "map_pixel_size", "psf_pixel_size", "encircled_fraction"),
    [
        ("beams/herschel-spire250", "spire_250", 6, 3.6, 1),
        ("beams/dmu18_PACS_100_PSF_GAMA09_20190131", "pacs_100", 2, 3, 0.9065),
        ("beams/dmu18_PACS_160_PSF_GAMA09_20190131", "pacs_160", 4, 3, 0.9852),
        ("beams/herschel-pacs100-vesta", "pacs_100", 1.2, 1.2, 1),
        ("beams/herschel-pacs160-vesta", "pacs_160", 2.4, 2.4, 1),
        ("gama09/p100_psf", "pacs_100", 3, 3, 1),
        ("gama09/p160_psf", "pacs_160", 4, 4, 1),
        ("goodsn/psf_24", "mips_24", 1.2, 1.2, 1),
        ("goodsn/psf_100", "pacs_100", 1.2, 1.2, 1),
        ("goodsn/psf_250", "spire_250", 6, 3.6, 1),
    ],
)
def test_published_psf_has_expected_solid_angle(
    shared, tmp_path, name, band, map_pixel_size, psf_pixel_size, encircled_fraction
):
    psf = shared / f"real/{name}.fits"
    beam = read_map_file(write_map(tmp_path / "map.fits", pixel_size=map_pixel_size), band, psf=psf).beam
    image = fits.getdata(psf)
    expected = image.sum() / image.max() * psf_pixel_size**2 / encircled_fraction
    assert beam.solid_angle == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(("micron", "map_pixel_size"), [(100, 2), (100, 3), (160, 3.2), (160, 4)])
def test_published_psf_without_header_is_rejected_on_other_pixels(shared, tmp_path, micron, map_pixel_size):
    path = write_map(tmp_path / "map.fits", pixel_size=map_pixel_size)
    with pytest.raises(InputError, match="psf_pixel_size"):
        read_map_file(path, f"pacs_{micron}", psf=shared / f"real/beams/herschel-pacs{micron}-vesta.fits")
