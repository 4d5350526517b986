import json
from datetime import date
from functools import reduce

import astropy.units as u
import pytest
from astropy.coordinates import Angle

from deconfuse.config.loader import merge_configs
from deconfuse.config.schema import parse_settings
from deconfuse.errors import InputError

BASE_CONFIG = {
    "catalogue": {"path": "sources.fits"},
    "maps": [{"band": "spire_250", "path": "map.fits"}],
    "validation": {"path": "alma.csv"},
    "deblend": {"region": {"ra": 150, "dec": 2, "radius": 1}},
}


def parse_with(key_path, value):
    """Return the settings of the base config with one value replaced."""
    override = reduce(lambda inner, key: {key: inner}, reversed(key_path.split(".")), value)
    return parse_settings(merge_configs(BASE_CONFIG, override))


@pytest.mark.parametrize(
    ("key_path", "value", "expected"),
    [
        ("validation.radius", 0.1 * u.arcmin, 6),
        ("validation.radius", "500 mas", 0.5),
        ("validation.radius", "5e-1", 0.5),
        ("deblend.region.radius", 0.5 * u.deg, 30),
        ("deblend.region.ra", "0:02:24.0", 0.6),
        ("deblend.region.ra", "10h00m30s", 150.125),
        ("deblend.region.ra", Angle(10, u.hourangle), 150),
        ("deblend.region.dec", "-0:30:00", -0.5),
        ("deblend.background_mean", -0.002 * u.Jy / u.beam, -2),
        ("deblend.timeout", 2 * u.h, 7200),
        ("flux_prior.fallback_mean", 500 * u.uJy, 0.5),
        ("flux_prior.upper_bound", "0.5 Jy", 500),
        ("catalogue.unit", u.uJy, "uJy"),
        ("catalogue.unit", u.ABmag, "mag(AB)"),
        ("name", date(2024, 5, 13), "2024-05-13"),
    ],
)
def test_parse_settings_converts_value_that_survives_json_round_trip(key_path, value, expected):
    dump = parse_with(key_path, value).model_dump_json(exclude_unset=True)
    assert reduce(getattr, key_path.split("."), parse_settings(json.loads(dump))) == pytest.approx(expected)


def test_parse_settings_converts_map_fwhm():
    assert parse_with("maps", [{"band": "spire_250", "path": "a", "fwhm": 0.3 * u.arcmin}]).maps[0].fwhm == 18


@pytest.mark.parametrize(
    ("key_path", "value", "message"),
    [
        ("validation.radius", 1 * u.mJy, "validation.radius: expected one number in arcsec"),
        ("validation.radius", [1, 2] * u.arcsec, "expected one number"),
        ("validation.radius", -1 * u.arcsec, "greater than 0"),
        ("validation.radius", True, "`radius` cannot be true or false"),
        ("deblend.region.ra", "10:61:00", "deblend.region.ra: "),
        ("deblend.order", 2048, "not NSIDE"),
        ("results", "~nosuchuser/x", "results: cannot expand '~nosuchuser'"),
        ("catalogue.galaxy_values", [0], "needs `is_galaxy`"),
        ("catalogue.redshift", {"column": "z", "lower": "low"}, "both `lower` and `upper`"),
        ("catalogue.redshfit", "z", "Did you mean 'redshift'"),
    ],
)
def test_parse_settings_names_invalid_value(key_path, value, message):
    with pytest.raises(InputError, match=message):
        parse_with(key_path, value)
