"""Every setting, declared once. Defaults, checks and docs/settings.md all derive from here."""

from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from deconfuse.config.field_types import (
    Arcminutes,
    Arcseconds,
    AstropyAsText,
    Brightness,
    ColumnOrWavelength,
    Count,
    Declination,
    Flux,
    Label,
    Magnitudes,
    NormalisedName,
    Positive,
    PositiveBrightness,
    PositiveFlux,
    RightAscension,
    ScalarAsList,
    Seconds,
    TileOrder,
    UnitName,
    UserPath,
)
from deconfuse.core.bands import BANDS, SPIRE_BANDS
from deconfuse.errors import InputError, format_suggestion

CONTROL_METHOD, BASELINE_METHOD = "no_maps", "lasso"
CATALOGUE_LIST_NAME = "catalogue"  # in the column `source_list`
DEFAULT_DRAW_COUNTS = {"gibbs": 500, "stan": 750}
DEFAULT_SENTINELS = (-99, -99.9, -99.99, -999, -999.9, -9999)


class Section(BaseModel):
    """An immutable mapping of a config, which rejects unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
    )

    @model_validator(mode="before")
    @classmethod
    def _validate_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        if unknown_keys := [str(key) for key in values if key not in cls.model_fields]:
            raise ValueError(
                " ".join(f"unknown key {key!r}. {format_suggestion(key, cls.model_fields)}" for key in unknown_keys)
            )
        for key, value in values.items():
            annotation = cls.model_fields[key].annotation
            if isinstance(value, bool) and bool not in (annotation, *get_args(annotation)):
                raise ValueError(f"`{key}` cannot be true or false. Put a name such as yes, no, on or off in quotes")
        # YAML reads a key without a value as null, which counts as omitted, and a name such as 2024-05-13 as a date.
        return {
            key: str(value) if isinstance(value, date) else value for key, value in values.items() if value is not None
        }


class CatalogueBandSettings(Section):
    filter: str
    """A sedpy filter's name, or the path of a curve: wavelength and response, in Å unless the file states a unit."""
    flux: str
    """The column of fluxes, or of AB magnitudes."""
    error: str
    """The column of 1σ errors."""
    unit: UnitName | None = None
    """This band's unit, if it differs from the catalogue's."""
    upper_limit: str | None = None
    """A column that is true where the flux is an upper limit, or `negative_error` for CIGALE's way of marking one."""
    reject: str | None = None
    """A column that is true where this band must not be used; or `not COLUMN`, for one that is false there."""
    offset: str | None = None
    """A column of aperture-to-total corrections to apply, in magnitudes."""
    zero_point_offset: Magnitudes = 0.0
    """A correction in magnitudes that is added for every source. A positive one makes them fainter."""
    ebv: str | None = None
    """A column of Galactic E(B−V) to correct for."""


class RedshiftSettings(Section):
    column: str
    """The column of redshifts."""
    lower: str | None = None
    """The column of their 16th percentiles. With `upper`, it widens the `learned` prior."""
    upper: str | None = None
    """The column of their 84th percentiles."""
    quality: str | None = None
    """A column of quality flags, in which higher is better."""
    min_quality: float = 3
    """A redshift whose `quality` is below this is not used."""

    @model_validator(mode="after")
    def _validate_limits(self) -> Self:
        if bool(self.lower) != bool(self.upper):
            raise ValueError("give both `lower` and `upper`, or neither")
        return self

    @model_validator(mode="before")
    @classmethod
    def _expand_column_name(cls, value: Any) -> Any:
        return value if isinstance(value, Mapping | cls) else {"column": value}


class CatalogueSettings(Section):
    path: UserPath
    """The table: FITS, CSV or other delimited text, ECSV, VOTable, Parquet or another format that astropy reads."""
    preset: (
        Annotated[Literal["cosmos2015", "cosmos2020_classic", "cosmos2020_farmer", "help"], NormalisedName] | None
    ) = None
    """A survey whose columns, filters, units and corrections are the defaults of the other keys."""
    id: str | None = None
    """The column of unique identifiers. By default `id`, or the row numbers if there is no such column."""
    ra: str | None = None
    """The column of right ascensions; `ra` by default."""
    dec: str | None = None
    """The column of declinations; `dec` by default."""
    redshift: Annotated[list[RedshiftSettings], ScalarAsList] = []
    """A column, or a list in order of preference. Each source takes the first that it has."""
    is_galaxy: str | None = None
    """A column that is true for galaxies. Without it, every source is one."""
    galaxy_values: Annotated[list[float | str], ScalarAsList] | None = None
    """The values of `is_galaxy` that mean a galaxy, if the column holds classes."""
    radius: str | None = None
    """A column of circularised half-light radii in arcseconds, with which galaxies are modelled as discs."""
    bands: list[CatalogueBandSettings] = []
    """The photometry, for the SED fit and for the colours that inform `learned`."""
    features: Annotated[list[str], ScalarAsList] = []
    """Columns of numbers or booleans that inform `learned`, such as a radio or 24 µm flux. Values may be missing."""
    filter: Annotated[str, Field(min_length=1, max_length=2000)] | None = None
    """A condition that selects the rows to use, such as `mag < 19.8 or flux > 15`."""
    unit: UnitName | None = None
    """The unit of all fluxes, such as `uJy` or `ABmag`. It overrides the columns' units."""
    missing: Annotated[list[float], ScalarAsList] | None = None
    """The sentinels that mark a missing value, besides NaN and empty cells. By default, the preset's, or else
    `[-99, -99.9, -99.99, -999, -999.9, -9999]`."""
    check_scale: bool = True
    """Stop if the fluxes are implausible by a factor like 1000."""

    @property
    def has_photometry(self) -> bool:
        """Whether there are bands and redshifts: explicit ones, or the preset's where a key is omitted."""
        return all(getattr(self, key) if key in self.model_fields_set else self.preset for key in ("bands", "redshift"))

    @property
    def sentinels(self) -> list[float]:
        """`missing`, or its default."""
        return list(DEFAULT_SENTINELS if self.missing is None else self.missing)

    @model_validator(mode="after")
    def _validate_galaxy_values(self) -> Self:
        if self.galaxy_values is not None and not (self.is_galaxy or self.preset):
            raise ValueError("`galaxy_values` needs `is_galaxy`, the column that holds them")
        return self


class ExtraSourceSettings(CatalogueSettings):
    name: Label
    """The list's name in the results."""
    match_radius: Arcseconds = 1.0
    """A row within this many arcseconds of a source of the catalogue, or of an earlier list, is that source."""


class MapSettings(Section):
    band: Label
    """`spire_250`, `spire_350`, `spire_500`, `mips_24`, `pacs_100`, `pacs_160`, `scuba2_850`, or a custom name."""
    path: UserPath
    """A FITS image."""
    extension: int | str | None = None
    """The name or index of the image's HDU, if the HDU names do not identify it."""
    error: Annotated[float | str, AstropyAsText] | None = None
    """The 1σ noise: a file, an HDU's name, or one number in the map's unit. By default, the HDU named as such."""
    mask: str | None = None
    """A file or an HDU's name. By default, the HDU named `mask` or `flag`, if any. `none` ignores it."""
    mask_good: int | None = None
    """The mask's value at good pixels. By default, that of the survey's layout, or else of most pixels with data."""
    unit: UnitName | None = None
    """`Jy/beam`, `mJy/beam`, `Jy/pixel`, `MJy/sr` and so on. It overrides the header."""
    fwhm: Arcseconds | None = None
    """The FWHM of a pure Gaussian beam, in arcseconds. It also sets the solid angle."""
    psf: UserPath | None = None
    """A FITS image of the beam, in place of a Gaussian."""
    psf_pixel_size: Arcseconds | None = None
    """The pixel size of `psf`, in arcseconds. It overrides that file's header."""
    encircled_fraction: Annotated[float, Field(gt=0, le=1)] | None = None
    """For a map per pixel or steradian: the fraction of a source's flux in `psf` or in the Gaussian beam."""
    use_header_beam: bool = True
    """Use the cards `BMAJ`, `BMIN` and `BPA`, and stop if `fwhm` or `psf` contradicts them."""
    filter: str | None = None
    """The filter, as for a catalogue band. Only a custom band needs one."""
    check_scale: bool = True
    """Stop if a SPIRE map's values are implausible by a factor like 1000."""

    @model_validator(mode="after")
    def _validate_beam(self) -> Self:
        if self.band not in BANDS and not self.filter:
            raise ValueError(
                f"{self.band!r} is not a known band. {format_suggestion(self.band, BANDS)} "
                "Any other needs `filter`, and a beam from `fwhm`, `psf` or the map's header."
            )
        if self.fwhm and self.psf:
            raise ValueError("give `fwhm` or `psf`, not both")
        if self.psf_pixel_size and not self.psf:
            raise ValueError("`psf_pixel_size` needs `psf`")
        return self


class MagphysSettings(Section):
    folder: UserPath
    """The installation directory. Programs and libraries are named relative to it."""
    filters: dict[str, Annotated[int, Field(ge=0)]]
    """Each filter's number in the installation's `filters.log`, or 0 to leave the band out."""
    optical_program: str = "get_optic_colors"
    """The program that computes the stellar models' magnitudes."""
    infrared_program: str = "get_infrared_colors"
    """The program that computes the dust models' magnitudes."""
    fit_program: str = "fit_sed"
    """The program that fits one galaxy."""
    filter_library: str = "FILTERBIN.RES"
    """The filter curves."""
    stellar_library: str = "OptiLIB_cb07.bin"
    """The first half of the stellar models."""
    second_stellar_library: str = "OptiLIBis_cb07.bin"
    """The second half of the stellar models."""
    dust_library: str = "InfraredLIB.bin"
    """The dust models."""
    timeout: Seconds = 3600
    """The timeout of one run of a program, in seconds."""


class ValidationSettings(Section):
    path: UserPath
    """A table of ALMA or other interferometric fluxes."""
    ra: str = "ra"
    """The column of right ascensions."""
    dec: str = "dec"
    """The column of declinations."""
    wavelength: ColumnOrWavelength = "wavelength"
    """The column of observed wavelengths, in µm unless the column has a unit; or one number for all rows."""
    flux: str = "flux"
    """The column of fluxes, in mJy unless the column has a unit."""
    error: str = "error"
    """The column of their 1σ errors."""
    unit: UnitName | None = None
    """The unit of fluxes and errors. It overrides the columns' units."""
    reject: str | None = None
    """A column that is true for rows to leave out."""
    radius: Arcseconds = 1.0
    """The match radius, in arcseconds."""
    magphys: MagphysSettings | None = None
    """A MAGPHYS installation to score as well."""


class FluxColumnSettings(Section):
    band: Label
    """The band's name, as for a map."""
    flux: str
    """The column of fluxes, or of a prior's means."""
    error: str
    """The column of 1σ errors, or of a prior's widths."""


class FluxTableSettings(Section):
    path: UserPath | None = None
    """The table; by default, the catalogue."""
    id: str | None = None
    """The column of the catalogue's identifiers; by default, it has the same name as in the catalogue."""
    unit: UnitName | None = None
    """The unit of the fluxes. It overrides the columns' units."""
    bands: Annotated[list[FluxColumnSettings], Field(min_length=1)]
    """The flux and error columns of each band."""

    @property
    def band_names(self) -> list[str]:
        return [columns.band for columns in self.bands]

    @model_validator(mode="after")
    def _validate_unique_bands(self) -> Self:
        if duplicates := {band for band in self.band_names if self.band_names.count(band) > 1}:
            raise ValueError(f"the band {min(duplicates)!r} is listed twice")
        return self


class ExternalSettings(FluxTableSettings):
    name: Label
    """The method name of these fluxes in the results."""


class SedSettings(Section):
    engine: Annotated[Literal["builtin", "pcigale"], NormalisedName] = "builtin"
    """The SED fitting engine."""
    grid: dict[str, dict[str, Any]] | UserPath = {}
    """CIGALE modules and values to use in place of the paper's, or the path of a `pcigale.ini`."""
    templates: UserPath | None = None
    """A CIGALE `database_builder` directory, for its Draine 2014 and Fritz models."""
    conventions: Literal["current", "cigale_0.9.0"] = "current"
    """`cigale_0.9.0` computes as the paper's version did, faults included."""
    extra_error: Annotated[float, Field(ge=0, le=1)] = 0.1
    """The fraction of each flux that is added to its error in quadrature."""
    executable: str = "pcigale"
    """The `pcigale` program."""
    filter_names: dict[str, str] = {}
    """Filters to take from the `pcigale` installation: a mapping from deconfuse's names to CIGALE's."""
    timeout: Seconds = 86400
    """The timeout of one run of `pcigale`, in seconds."""
    sources_per_job: Count | None = None
    """The number of sources in a job. It changes no result."""


class FluxPriorSettings(Section):
    inflation: Positive = 2.0
    """The width of the `gaussian` prior, in errors of the prediction."""
    fallback_mean: Flux = 7.0
    """The prior mean of sources with no prediction, in mJy."""
    fallback_sigma: PositiveFlux = 1000.0
    """The prior width of sources with no prediction and of non-galaxies, in mJy."""
    table: FluxTableSettings | None = None
    """A table of prior means and widths, which are used unchanged instead of the SED fit's."""
    log_flat_lower: PositiveFlux = 0.01
    """The lower bound of `log_flat`, in mJy."""
    upper_bound: Literal["generous", "brightest_pixel", "xidplus"] | PositiveFlux = "generous"
    """`generous` never cuts off a real source. The others are the paper's, XID+'s, or a number in mJy."""

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if not isinstance(self.upper_bound, str) and self.upper_bound <= self.log_flat_lower:
            raise ValueError(
                f"upper_bound is {self.upper_bound:g}; expected above log_flat_lower, {self.log_flat_lower:g}"
            )
        return self


class RegionSettings(Section):
    ra: RightAscension
    """The right ascension of the centre, in degrees, or in sexagesimal hours such as `10:00:28.6`."""
    dec: Declination
    """The declination of the centre, in decimal or sexagesimal degrees."""
    radius: Arcminutes
    """The radius, in arcminutes."""


class DeblendSettings(Section):
    engine: Annotated[Literal["gibbs", "stan"], NormalisedName] = "gibbs"
    """The posterior sampler."""
    order: TileOrder | None = None
    """The HEALPix order of the tiles: 11, but 10 for `learned`."""
    tiles: Annotated[Literal["all", "validation"], NormalisedName] = "all"
    """`validation` fits only the tiles that hold ALMA sources."""
    region: RegionSettings | None = None
    """Fit only the tiles that touch this circle."""
    margin: Annotated[float, Field(ge=0, le=20)] = 1.5
    """How far beyond a tile pixels are fitted, in beam widths."""
    model_sizes: bool = True
    """Model resolved galaxies as discs, from `catalogue.radius` or a fitted size. If false, all sources are points."""
    footprint: Literal["catalogue", "map"] | UserPath = "catalogue"
    """Which pixels are fitted: those that the catalogue's positions cover, all, or those in a MOC file."""
    background_mean: Brightness = -5.0
    """The mean of the background's prior, in mJy/beam for SPIRE. Other bands scale it, and add their sky level."""
    background_sigma: PositiveBrightness = 5.0
    """The standard deviation of the background's Gaussian prior, in mJy/beam for SPIRE. Other bands scale it."""
    confusion_scale: PositiveBrightness = 0.5
    """The scale of the confusion noise's half-Cauchy prior, in mJy/beam for SPIRE. Other bands scale it."""
    confusion_limit: PositiveBrightness | None = None
    """The upper bound of the confusion noise, scaled likewise. By default, 1.25 times the tile's pixel scatter."""
    draws: Annotated[int, Field(ge=20, le=100_000)] | None = None
    """Draws per chain: 500 for `gibbs`, 750 for `stan`. There are four chains."""
    warmup: Count | None = None
    """Warm-up iterations per chain: 100 for `gibbs`, 750 for `stan`."""
    max_rhat: Annotated[float, Field(gt=1)] = 1.05
    """The largest R-hat of a converged parameter."""
    min_ess: Annotated[float, Field(ge=0)] = 100
    """The smallest effective sample size of a converged parameter. A flux's tails are tested too, with no retry."""
    retries: Annotated[int, Field(ge=0, le=6)] = 3
    """How often a tile that has not converged is sampled again, three times as long each time."""
    stored_draws: Annotated[int, Field(ge=4, multiple_of=4)] = 100
    """How many draws of each flux are kept at most, evenly thinned."""
    cmdstan: UserPath | None = None
    """A CmdStan installation, if not in `CMDSTAN` or where `make stan` puts it."""
    timeout: Seconds = 86400
    """The timeout of one run of Stan, in seconds."""
    tiles_per_job: Count | None = None
    """The number of tiles in a job. It changes no result."""

    @property
    def stored_draws_per_chain(self) -> int:
        return min(self.stored_draws // 4, self.draws or DEFAULT_DRAW_COUNTS[self.engine])


class CheckSettings(Section):
    sources: Annotated[int, Field(ge=10, le=100_000)] = 600
    """How many sources the `injection` target adds to the maps, and how many positions the `null` target fits."""


class TruthSettings(Section):
    path: UserPath
    """A simulation's true fluxes: `id`, and a column in mJy for each band. It may be the catalogue's own file."""
    columns: dict[Label, str] = {}
    """The column of each band, as in `{spire_250: S250}`. By default, it is named after the band."""

    def get_column(self, band: str) -> str:
        """Return the name of the column of true fluxes in `band`."""
        return self.columns.get(band, band)


class Settings(Section):
    name: str = ""
    """The field's name, for the report."""
    catalogue: CatalogueSettings
    """The sources."""
    extra_sources: list[ExtraSourceSettings] = []
    """Further source lists, such as radio or ALMA detections. Each also takes the keys of `catalogue`."""
    maps: list[MapSettings] = []
    """The maps to de-blend."""
    priors: Annotated[list[Label], ScalarAsList] = ["learned"]
    """Out of `flat`, `log_flat`, `gaussian` and `learned`. Only `gaussian` needs more than positions and maps."""
    flux_prior: FluxPriorSettings = FluxPriorSettings()
    """The parameters of the flux priors."""
    sed: SedSettings = SedSettings()
    """The SED fits."""
    deblend: DeblendSettings = DeblendSettings()
    """The de-blending."""
    validation: ValidationSettings | None = None
    """Fluxes to score against. They never enter a fit."""
    external: list[ExternalSettings] = []
    """Published or other external far-infrared fluxes, to refit, score and compare."""
    checks: CheckSettings = CheckSettings()
    """The tests that need no truth."""
    truth: TruthSettings | None = None
    """The true fluxes of a simulated field."""
    calibrate: bool = True
    """Measure and apply each map's offset, beam and noise scale. Without it, the maps are used as stated."""
    skip_checks: Annotated[
        list[Literal["alignment", "beam_width", "matched_filter", "noise", "sed_fit"]], ScalarAsList
    ] = []
    """The consistency checks to skip, for unusual data that are known to be right."""
    results: UserPath = Path("results")
    """The output directory."""
    seed: Annotated[int, Field(ge=0)] = 0
    """The seed from which each tile's is derived."""

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        if CATALOGUE_LIST_NAME in self.extra_source_names:
            raise ValueError(f"extra_sources: the name {CATALOGUE_LIST_NAME!r} is taken; choose another")
        for key, names in (
            ("maps", self.map_bands),
            ("priors and external", self.methods),
            ("extra_sources", self.extra_source_names),
        ):
            if duplicates := {name for name in names if names.count(name) > 1}:
                raise ValueError(f"{key}: {min(duplicates)!r} is listed twice")
        reserved_names = {CONTROL_METHOD, BASELINE_METHOD, *RESERVED_OUTPUT_NAMES, "simulated"}
        if collisions := reserved_names.intersection(self.external_names):
            raise ValueError(f"external: the name {min(collisions)!r} is taken; choose another")
        return self

    @model_validator(mode="after")
    def _validate_required_inputs(self) -> Self:
        if not (self.maps or self.has_predictions):
            raise ValueError("there is nothing to do: give `maps`, or catalogue.bands and catalogue.redshift")
        if self.deblend.tiles == "validation" and not self.validation:
            raise ValueError("deblend.tiles is `validation`, but there is no validation.path")
        return self

    @model_validator(mode="after")
    def _validate_table_bands(self) -> Self:
        prior_table = self.flux_prior.table
        if prior_table and (missing_bands := set(self.map_bands) - set(prior_table.band_names)):
            raise ValueError(f"flux_prior.table has no columns for the map {min(missing_bands)}")
        for table in self.external:
            if unknown_bands := set(table.band_names) - {*BANDS, *self.map_bands}:
                band = min(unknown_bands)
                raise ValueError(f"external: {band!r} is not a known band. {format_suggestion(band, BANDS)}")
        return self

    @property
    def has_predictions(self) -> bool:
        return self.catalogue.has_photometry or self.flux_prior.table is not None

    @property
    def map_bands(self) -> list[str]:
        return [map_settings.band for map_settings in self.maps]

    @property
    def measured_bands(self) -> list[str]:
        """The bands with a map or with external fluxes."""
        return sorted({*self.map_bands, *(band for table in self.external for band in table.band_names)})

    @property
    def extra_source_names(self) -> list[str]:
        return [source_list.name for source_list in self.extra_sources]

    @property
    def external_names(self) -> list[str]:
        return [table.name for table in self.external]

    @property
    def active_priors(self) -> list[str]:
        return list(self.priors) if self.maps else []

    @property
    def methods(self) -> list[str]:
        """Every source of far-infrared fluxes that is refitted and scored."""
        return [*self.active_priors, *self.external_names]

    @property
    def predicted_filters(self) -> dict[str, str]:
        """The filter of each band that is predicted: SPIRE's three, and any other with a map or external fluxes."""
        filters = {band: BANDS[band].filter for band in BANDS if band in [*SPIRE_BANDS, *self.measured_bands]}
        filters |= {map_settings.band: map_settings.filter for map_settings in self.maps if map_settings.filter}
        return dict(sorted(filters.items()))


# The entries of the results directory, besides one subdirectory per method.
RESERVED_OUTPUT_NAMES = (
    *("work", "logs", "validation", "figures", "tables", "checks", "outdated"),
    *("priors.fits", "footprint.fits", "calibration.json", "summary.json", "report.html"),
)


def parse_settings(config: Mapping[str, Any]) -> Settings:
    """Validate a config, and report every invalid setting in one `InputError`."""
    try:
        return Settings.model_validate(config)
    except ValidationError as validation_error:
        messages_by_key: dict[str, list[str]] = {}
        for error in validation_error.errors():
            message = error["msg"].removeprefix("Value error, ").replace("Field required", "is required")
            if error["type"] not in ("value_error", "missing"):
                message += f", not {error['input']!r:.60}"
            messages_by_key.setdefault(_format_key_path(error["loc"]), []).append(message)
        lines = [f"{key}: {'; or '.join(messages)}".removeprefix(": ") for key, messages in messages_by_key.items()]
        raise InputError("\n".join(lines)) from None


def _format_key_path(location: tuple[int | str, ...]) -> str:
    """Return a path such as `maps[0].fwhm`, without the union members that pydantic adds to a location."""
    keys = {key for section in _iter_subclasses(Section) for key in section.model_fields}
    parts = [
        f"[{part}]" if isinstance(part, int) else f".{part}"
        for part in location
        if isinstance(part, int) or part in keys
    ]
    return "".join(parts).lstrip(".")


def _iter_subclasses(section: type[Section]) -> Iterator[type[Section]]:
    for subclass in section.__subclasses__():
        yield subclass
        yield from _iter_subclasses(subclass)
