import astropy.units as u
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deconfuse.errors import InputError
from deconfuse.io.inputs.units import get_flux_scale, get_map_scale, is_magnitude

BEAM, PIXEL = 400.0, 36.0
PER_MJY_SR = (u.MJy / u.sr * BEAM * u.arcsec**2).to_value("mJy")


@pytest.mark.parametrize(
    ("scale", "spellings"),
    [
        (1e3, ["Jy", "JY", "Jansky", "janskys", "[Jy]", "1000 mJy"]),
        (1, ["mJy", "MJY", "milliJy", "milli-Jansky", "1e-3 Jy", "10**-3 Jy", "10-3Jy", "0.001 Jy", "1.0E-3Jy"]),
        (1e-3, ["uJy", "µJy", "μJy", "muJy", "microJy", "micro Jansky", r"$\mu$Jy", "10^(-6) Jy"]),
        (1e-5, ["10 nJy", "10nJy"]),
        (1e9, ["MJy"]),
        (3.6307805e-3, ["nanomaggy", "nanomaggies", "nMgy", "nmgy", "1e-9 mgy"]),
        (1e-3, [r"$\mathrm{\mu Jy}$", "10-32W/m2/Hz", "UJY"]),
        (1e26, ["erg/s/cm2/Hz", "erg s-1 cm-2 Hz-1"]),
    ],
)
def test_get_flux_scale_converts_each_spelling(scale, spellings):
    assert [get_flux_scale(text) for text in spellings] == pytest.approx([scale] * len(spellings))


@pytest.mark.parametrize(
    "text", ["", "mag", "counts", "Jy/beam", "erg/s/cm2/Angstrom", "Hz", "0 Jy", "-1 Jy", "AB", "dex(mJy)"]
)
def test_get_flux_scale_refuses_other_units(text):
    with pytest.raises(InputError, match="not a unit of flux"):
        get_flux_scale(text)


def test_is_magnitude_accepts_only_ab():
    assert all(map(is_magnitude, ["AB", "ABmag", "mag(AB)", "AB mag"]))
    assert not any(map(is_magnitude, ["mag", "Vega", "mag(ST)"]))


@pytest.mark.parametrize(
    ("scale", "spellings"),
    [
        (1e3, ["Jy/beam", "Jy / beam", "JY/BEAM", "beam-1 Jy", "Jy beam^-1", "Jy.beam**(-1)", "Jy beam⁻¹"]),
        (1, ["mJy/beam", "mJy/Beam", "MJY/BEAM", "mJy per beam", "1e-3 Jy/beam", "10**-3 Jy beam-1"]),
        (1e3 * BEAM / PIXEL, ["Jy/pixel", "Jy/pix", "Jy pix-1"]),
        (BEAM, ["mJy/arcsec2", "mJy/arcsec**2", "mJy arcsec^-2", "arcsec-2 mJy"]),
        (PER_MJY_SR, ["MJy/sr", "MJY/SR", "MJy sr-1", "sr-1 MJy", "1e6 Jy/sr", "MJy/Sr", "MJy per steradian"]),
        (PER_MJY_SR / 1e9, ["mJy/sr", "mJy / sr", "mJy/Sr", "milliJy/sr"]),
        (1e9, ["MJy/beam"]),
    ],
)
def test_get_map_scale_converts_each_spelling(scale, spellings):
    assert [get_map_scale(text, BEAM, PIXEL) for text in spellings] == pytest.approx([scale] * len(spellings))


@pytest.mark.parametrize("text", ["Jy", "K", "pW", "mJy**2/beam**2", "Jy/beam km/s", "mjy/sr"])
def test_get_map_scale_refuses_other_units(text):
    with pytest.raises(InputError, match="not a map unit"):
        get_map_scale(text, BEAM, PIXEL)


@given(st.sampled_from([u.Jy, u.mJy, u.uJy, u.nJy]), st.integers(-6, 6), st.sampled_from(["generic", "fits", "cds"]))
def test_unit_scales_match_astropy_in_each_format(base, power, style):
    unit = u.Unit(10.0**power * base)
    assert get_flux_scale(unit.to_string(style)) == pytest.approx(unit.to(u.mJy))
    assert get_map_scale((unit / u.pix).to_string(style), BEAM, PIXEL) == pytest.approx(unit.to(u.mJy) * BEAM / PIXEL)
    if style != "cds":  # which has no beam
        assert get_map_scale((unit / u.beam).to_string(style), BEAM, PIXEL) == pytest.approx(unit.to(u.mJy))
