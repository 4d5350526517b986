"""The parameters of a mock field."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ModelWrapValidatorHandler, ValidationError, model_validator

from deconfuse.core.bands import BANDS, SPIRE_BANDS
from deconfuse.errors import InputError, format_suggestion
from deconfuse.simulate.survey import get_map_spec

MIN_SOURCE_COUNT, MAX_SOURCE_COUNT = 10, 5_000_000
MAX_PIXEL_COUNT = 400_000_000

_Offset = Annotated[float, Field(ge=-30, le=30)]


class Scenario(BaseModel):
    """The parameters of a mock field.

    Parameters
    ----------
    **options
        Any of the attributes below, whose descriptions give the units. Each is also an option of
        ``deconfuse simulate``.

    Raises
    ------
    InputError
        If an option is unknown or out of range, or if the field would have too many sources or pixels.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    seed: int = Field(0, ge=0)
    """The random seed. The same seed and options give the same files."""
    side: float = Field(8.0, ge=2, le=1200)
    """The side of the square field, in arcminutes."""
    ra: float = Field(150.1, ge=0, le=360)
    """The centre's right ascension, in degrees."""
    dec: float = Field(2.2, ge=-90, le=90)
    """The centre's declination, in degrees."""
    density: float = Field(80.0, ge=0.2, le=250)
    """Catalogue sources per square arcminute, which sets its depth. COSMOS2015 has 167."""
    bands: Literal[0, 5, 15, 30] = 15
    """The number of photometric bands: 15, 30, 5 (ugriz only) or 0 (positions only)."""
    maps: tuple[str, ...] = SPIRE_BANDS
    """The bands to make maps of: any built-in bands, such as spire_250, mips_24 or pacs_100."""
    noise: float = Field(1.0, gt=0, le=100)
    """The maps' noise, as a multiple of that in COSMOS."""
    infrared_excess: float = Field(1.0, ge=0.1, le=10)
    """The ratio of dust luminosity to that of energy balance. The background and confusion grow with it."""
    dust: Literal["draine_li", "blackbody"] = "draine_li"
    """The dust SEDs: the family that is fitted, or modified black bodies with a mid-infrared power law."""
    agn: float = Field(0.0, ge=0, le=1)
    """The fraction of galaxies that host an AGN."""
    outliers: float = Field(0.02, ge=0, le=1)
    """The fraction of photometric redshifts that are outliers."""
    wings: bool = False
    """Add wings to the beams, which the config omits. The true beams are written as <band>_psf.fits."""
    cirrus: float = Field(0.0, ge=0, le=1000)
    """The rms of Galactic cirrus over the field, in mJy/beam at 250 µm."""
    shallow_list: bool = False
    """List only sources with r < 19.8 or a 250 µm flux above 15.48 mJy, as in Hurley et al. (2017), section 3.8."""
    pixel_averaged: bool = True
    """Average the sky over each pixel, as real maps do, instead of sampling it at the pixel's centre."""
    offset: tuple[_Offset, _Offset] = (0.0, 0.0)
    """The displacement of sources in the maps from their catalogue positions: arcseconds east, then north."""
    resampling: float = Field(1.0, ge=1, le=4)
    """Interpolate the maps and their errors onto pixels this many times smaller, which correlates the noise."""
    matched_filter: bool = False
    """Convolve the maps with a matched filter that sums to zero. The true beams are written as <band>_psf.fits."""
    error_scale: float = Field(1.0, ge=0.1, le=10)
    """The ratio of the stated error maps to the true noise."""
    resolved: float = Field(0.0, ge=0, le=1)
    """Nearby bright galaxies per square arcminute that are discs, with half-light radii of 3 to 25 arcseconds."""
    radio: bool = False
    """Add 1.4 GHz fluxes to the catalogue, and write the radio sources that it lacks as radio_sources.fits."""
    artifacts: bool = False
    """Give ten galaxies extreme photometry, and each map five outlier pixels."""

    @model_validator(mode="wrap")
    @classmethod
    def _validate_options(cls, options: Any, validate_fields: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            scenario = validate_fields(options)
        except ValidationError as error:
            messages = (
                f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}, not {detail['input']!r}"
                for detail in error.errors()
            )
            raise InputError("\n".join(messages)) from None
        scenario._check_maps()
        scenario._check_size()
        return scenario

    def _check_maps(self) -> None:
        for band in self.maps:
            if band not in BANDS:
                raise InputError(f"maps: {band!r} is not a built-in band. {format_suggestion(band, BANDS)}")
            if self.maps.count(band) > 1:
                raise InputError(f"maps: {band!r} is listed twice; expected each band once.")

    def _check_size(self) -> None:
        source_count = self.density * self.side**2
        if not MIN_SOURCE_COUNT <= source_count <= MAX_SOURCE_COUNT:
            raise InputError(
                f"side={self.side:g} and density={self.density:g} give {source_count:,.0f} sources; "
                f"expected {MIN_SOURCE_COUNT} to {MAX_SOURCE_COUNT:,}."
            )
        pixel_count = sum(round(self.get_map_size(band) * self.resampling) ** 2 for band in self.maps)
        if pixel_count > MAX_PIXEL_COUNT:
            raise InputError(
                f"side={self.side:g}, resampling={self.resampling:g} and maps={list(self.maps)} give "
                f"{pixel_count:,} pixels; expected at most {MAX_PIXEL_COUNT:,}."
            )

    def get_map_size(self, band: str) -> int:
        """Return the number of instrument pixels along one side of the band's map."""
        return round(60 * self.side / get_map_spec(band).pixel_size)

    def get_pixel_size(self, band: str) -> float:
        """Return the pixel size of the band's final map, after any resampling, in arcseconds."""
        return get_map_spec(band).pixel_size / self.resampling

    def get_map_unit(self, band: str) -> str:
        """Return the unit of the band's file. A filtered beam has no solid angle, so its map is per beam."""
        unit = get_map_spec(band).unit
        return "Jy/beam" if self.matched_filter and not unit.endswith("/beam") else unit

    @property
    def half_side(self) -> float:
        """The distance from the field's centre to its edges, in arcseconds."""
        return 30 * self.side

    @property
    def blind_bands(self) -> list[str]:
        """The bands for which the catalogue has blind fluxes."""
        return [band for band in SPIRE_BANDS if band in self.maps] if self.bands else []
