"""Annotated types that normalise a setting's value before pydantic validates it."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import astropy.units as u
from pydantic import AfterValidator, BeforeValidator, Field

MAX_TILE_ORDER = 14
_NUMBER_WITH_UNIT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?+\s*[^\d\s.,].*", re.IGNORECASE)
_SEXAGESIMAL = re.compile(r"[-+−]?\d+[:hd° ]\s*\d.*")


def _normalise_name(value: Any) -> Any:
    """Return a string in lower case, with underscores for hyphens and spaces."""
    return value.strip().casefold().replace("-", "_").replace(" ", "_") if isinstance(value, str) else value


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _validate_tile_order(value: Any) -> Any:
    if value not in range(MAX_TILE_ORDER + 1):
        raise ValueError(f"must be a whole number from 0 to {MAX_TILE_ORDER} (the order, not NSIDE), not {value!r}")
    return value


def _expand_home_directory(path: Path) -> Path:
    if "\0" in str(path):
        raise ValueError(f"the path {str(path)!r} contains a null character")
    try:
        return path.expanduser()
    except RuntimeError:
        raise ValueError(f"cannot expand {path.parts[0]!r} in {path}: there is no such home directory") from None


def _convert_to_unit(unit: u.UnitBase, value: Any) -> Any:
    """Return a `Quantity`, or a string such as `7 arcsec`, as a number in `unit`. Other values are unchanged."""
    if not (isinstance(value, u.Quantity) or (isinstance(value, str) and _NUMBER_WITH_UNIT.fullmatch(value.strip()))):
        return value
    try:
        return float(u.Quantity(value).to_value(unit))
    except (TypeError, ValueError):
        raise ValueError(f"expected one number in {unit} or a convertible unit, not {str(value)!r}") from None


def _convert_coordinate(sexagesimal_unit: u.UnitBase, value: Any) -> Any:
    """Return an angle in degrees. `sexagesimal_unit` is the unit of the first field of `10:00:28.6`."""
    if isinstance(value, str) and _SEXAGESIMAL.fullmatch(value.strip()):
        from astropy.coordinates import Angle  # slow to import

        return float(Angle(value.strip(), sexagesimal_unit).deg)
    return _convert_to_unit(u.deg, value)


def _format_wavelength(value: Any) -> Any:
    """Return a wavelength or frequency `Quantity` as the text of a number in µm."""
    return str(value.to_value(u.um, u.spectral())) if isinstance(value, u.Quantity) else value


def _format_astropy_value(value: Any) -> Any:
    """Return a unit or a scalar `Quantity` as text, which the JSON dump of the settings preserves."""
    if isinstance(value, u.Quantity) and not value.isscalar:
        raise ValueError(f"expected one number, not an array of shape {value.shape}")
    return str(value) if isinstance(value, u.Quantity | u.UnitBase | u.FunctionUnitBase) else value


def _accept_unit(unit: u.UnitBase) -> BeforeValidator:
    return BeforeValidator(partial(_convert_to_unit, unit))


NormalisedName = BeforeValidator(_normalise_name)
ScalarAsList = BeforeValidator(_wrap_in_list)
AstropyAsText = BeforeValidator(_format_astropy_value)

UserPath = Annotated[Path, AfterValidator(_expand_home_directory)]
Label = Annotated[str, NormalisedName, Field(pattern=r"^[a-z][a-z0-9_]{0,23}$")]
UnitName = Annotated[str, AstropyAsText]
ColumnOrWavelength = Annotated[str, BeforeValidator(_format_wavelength)]
TileOrder = Annotated[int, BeforeValidator(_validate_tile_order)]
Count = Annotated[int, Field(gt=0)]
Positive = Annotated[float, Field(gt=0)]

Arcseconds = Annotated[Positive, _accept_unit(u.arcsec)]
Arcminutes = Annotated[Positive, _accept_unit(u.arcmin)]
Seconds = Annotated[Positive, _accept_unit(u.s)]
Magnitudes = Annotated[float, _accept_unit(u.mag)]
Flux = Annotated[float, Field(ge=0), _accept_unit(u.mJy)]
PositiveFlux = Annotated[Positive, _accept_unit(u.mJy)]
Brightness = Annotated[float, _accept_unit(u.mJy / u.beam)]
PositiveBrightness = Annotated[Positive, _accept_unit(u.mJy / u.beam)]
RightAscension = Annotated[float, Field(ge=0, le=360), BeforeValidator(partial(_convert_coordinate, u.hourangle))]
Declination = Annotated[float, Field(ge=-90, le=90), BeforeValidator(partial(_convert_coordinate, u.deg))]
