"""The columns, filters and corrections of the large surveys' catalogues."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from deconfuse.config.schema import DEFAULT_SENTINELS, CatalogueSettings
from deconfuse.errors import InputError
from deconfuse.io.inputs.tables import UserTable

DEFAULT_PRESET_UNIT = "uJy"

# Each mapping goes from a survey's name for a band to the name of its sedpy filter.
_INTERMEDIATE_BANDS = "IB427 IB464 IA484 IB505 IA527 IB574 IA624 IA679 IB709 IA738 IA767 IB827"
_SUPRIME_INTERMEDIATE = {name: f"subaru_suprimecam_ia{name[2:]}" for name in _INTERMEDIATE_BANDS.split()}
_SUPRIME_BROAD = {name: f"subaru_suprimecam_{name}" for name in ("B", "V", "rp", "ip", "zp")}
_HSC = {name: f"hsc_{name}" for name in "grizy"}
_VISTA = {name: f"vista_vircam_{name}" for name in ("Y", "J", "H", "Ks")}
_GALEX = {name: f"galex_{name}" for name in ("FUV", "NUV")}
_IRAC = {channel: f"spitzer_irac_ch{channel}" for channel in "1234"}
_MEGACAM_U = "cfht_megacam_us_9301"


def _add_prefix(prefix: str, filters: dict[str, str]) -> dict[str, str]:
    return {prefix + name: curve for name, curve in filters.items()}


_COSMOS2015_FILTERS = {
    "u": _MEGACAM_U,
    **{"r" if name == "rp" else name: curve for name, curve in _SUPRIME_BROAD.items()},
    **_SUPRIME_INTERMEDIATE,
    "yHSC": "hsc_y",
    **_VISTA,
    "Hw": "cfht_wircam_H_8201",
    "Ksw": "cfht_wircam_Ks_8302",
}
_COSMOS2020_FILTERS = {"CFHT_ustar": _MEGACAM_U, **_add_prefix("HSC_", _HSC), **_add_prefix("UVISTA_", _VISTA)}
_COSMOS2020_FILTERS |= _add_prefix("SC_", _SUPRIME_INTERMEDIATE)
# The magnitudes to add for LePhare's redshifts, as (Classic, Farmer), from the survey team's cosmos2020-readcat
# notebook. Bands that are not listed have none.
_COSMOS2020_ZERO_POINT_OFFSETS = {
    "GALEX_NUV": (-0.029, -0.352),
    "CFHT_ustar": (0.053, -0.023),
    "HSC_g": (0.128, 0.073),
    "HSC_r": (0.127, 0.101),
    "HSC_i": (0.094, 0.038),
    "HSC_z": (0.084, 0.036),
    "HSC_y": (0.100, 0.086),
    "UVISTA_Y": (0.049, 0.054),
    "UVISTA_J": (0.025, 0.017),
    "UVISTA_H": (-0.044, -0.045),
    "SC_IB427": (-0.013, -0.104),
    "SC_IB464": (-0.008, -0.044),
    "SC_IA484": (0.022, -0.021),
    "SC_IB505": (0.025, -0.018),
    "SC_IA527": (0.033, -0.045),
    "SC_IB574": (-0.032, -0.084),
    "SC_IA624": (0.031, 0.005),
    "SC_IA679": (0.208, 0.166),
    "SC_IB709": (-0.009, -0.023),
    "SC_IA738": (0.003, -0.034),
    "SC_IA767": (-0.015, -0.032),
    "SC_IB827": (-0.001, -0.069),
    "SC_B": (-0.075, 0.0),
    "SC_V": (0.123, 0.0),
    "SC_rp": (0.035, 0.0),
    "SC_ip": (0.051, 0.0),
    "IRAC_CH1": (-0.087, -0.212),
    "IRAC_CH2": (-0.111, -0.219),
}
# HELP's NEWFIRM J and H, MOIRCS K, 90Prime z and WFI B123 curves differ from the sedpy filters with similar names.
_HELP_FILTERS = {
    **_add_prefix("galex_", _GALEX),
    **{
        f"megacam_{name[0]}": f"cfht_megacam_{name}" for name in ("us_9301", "gs_9401", "rs_9601", "is_9701", "zs_9801")
    },
    **_add_prefix("suprime_", _HSC | _SUPRIME_BROAD | _SUPRIME_INTERMEDIATE | {"rc": "subaru_suprimecam_Rc"}),
    **{f"decam_{name}": f"decam_{name}" for name in "ugrizY"},
    **{f"gpc1_{name}": f"panstarrs_{name}" for name in "grizy"},
    **{f"sdss_{name}": f"sdss_{name}0" for name in "ugriz"},
    **{f"90prime_{name}": f"bass_{name}" for name in "gr"},
    **{f"bessell_{name}": f"bessell_{name}" for name in "UBVRI"},
    **{f"acs_{name}": f"acs_wfc_{name}" for name in ("f435w", "f606w", "f775w", "f814w", "f850lp")},
    **{f"wfc3_{name}": f"wfc3_ir_{name}" for name in ("f098m", "f105w", "f125w", "f140w", "f160w")},
    **{
        f"wfi_{name[0]}": f"mpgeso_wfi_{name}"
        for name in ("U38_eso841", "B_eso842", "V_eso843", "Rc_eso844", "Ic_eso845")
    },
    "mosaic_u": "mayall_mosaic_U_k1001",
    "mosaic_z": "mzls_z",
    **_add_prefix("vista_", _VISTA | {"Z": "vista_vircam_Z"}),
    **{f"ukidss_{name}": f"ukirt_wfcam_{name}" for name in "JHK"},
    **{f"wircam_{name.split('_')[0]}": f"cfht_wircam_{name}" for name in ("J_8101", "H_8201", "Ks_8302")},
    **{f"newfirm_{name}": f"mayall_newfirm_{name}" for name in ("J1", "J2", "J3", "H1", "H2", "K")},
    "isaac_k": "vlt_isaac_Ks",
    "moircs_ks": "subaru_moircs_Ks",
    **_add_prefix("irac_i", _IRAC),
}
_MIN_HELP_REDSHIFT_QUALITY = 3  # 1 is no redshift, and 2 a doubtful one


class Preset(NamedTuple):
    """How to read one survey's catalogue."""

    build_keys: Callable[[UserTable], dict[str, Any]]  # the keys of `catalogue`, for all bands that have a filter curve
    flux_pattern: str  # matches the flux column of each ultraviolet to IRAC band, with or without a filter curve


def _build_bands(filters: dict[str, str], flux: str, error: str, **other_keys: str | None) -> list[dict[str, Any]]:
    """Return the keys of each band. `{}` in a column's name stands for the survey's name for the band."""
    templates = {"flux": flux, "error": error, **other_keys}
    return [
        {"filter": curve} | {key: template.format(name) for key, template in templates.items() if template}
        for name, curve in filters.items()
    ]


def _find_redshift_limits(table: UserTable, lower: str, *upper: str) -> dict[str, str | None]:
    limits = {"lower": table.find_column(lower), "upper": table.find_column(*upper)}
    return limits if all(limits.values()) else {}


def _build_cosmos2015_keys(table: UserTable) -> dict[str, Any]:
    limits = _find_redshift_limits(table, "ZPDF_L68", "ZPDF_H68", "zpdf_u68")
    offset = table.find_column("off_set") or "OFFSET"
    return {
        "id": table.find_column("NUMBER", "ID"),
        "ra": table.find_column("ALPHA_J2000", "RA"),
        "dec": table.find_column("DELTA_J2000", "DEC"),
        "redshift": [{"column": name, **limits} for name in ("PHOTOZ", "ZPDF")],
        "is_galaxy": "TYPE",
        "galaxy_values": [0],
        "bands": [
            *_build_bands(_GALEX, "FLUX_GALEX_{}", "FLUXERR_GALEX_{}", ebv="EBV"),
            *_build_bands(_COSMOS2015_FILTERS, "{}_FLUX_APER3", "{}_FLUXERR_APER3", ebv="EBV", offset=offset),
            *_build_bands(_IRAC, "SPLASH_{}_FLUX", "SPLASH_{}_FLUX_ERR"),
        ],
    }


def _build_cosmos2020_keys(table: UserTable, is_classic: bool) -> dict[str, Any]:
    if is_classic:
        filters = _COSMOS2020_FILTERS | _add_prefix("SC_", _SUPRIME_BROAD)
        bands = _build_bands(filters, "{}_FLUX_APER2", "{}_FLUXERR_APER2", ebv="EBV_MW", offset="total_off2")
    else:
        bands = _build_bands(_COSMOS2020_FILTERS, "{}_FLUX", "{}_FLUXERR", ebv="EBV_MW")
    bands = _build_bands(_GALEX, "GALEX_{}_FLUX", "GALEX_{}_FLUXERR", ebv="EBV_MW") + bands
    for channel, curve in _IRAC.items():
        # Channels 3 and 4 may exist only as the older SPLASH photometry.
        has_only_splash = table.find_column(f"SPLASH_CH{channel}_FLUX") and not table.find_column(
            f"IRAC_CH{channel}_FLUX"
        )
        name = f"SPLASH_CH{channel}" if has_only_splash else f"IRAC_CH{channel}"
        bands += _build_bands({name: curve}, "{}_FLUX", "{}_FLUXERR")
    for band in bands:
        name = band["flux"].partition("_FLUX")[0]
        classic_offset, farmer_offset = _COSMOS2020_ZERO_POINT_OFFSETS.get(name, (0.0, 0.0))
        band["zero_point_offset"] = classic_offset if is_classic else farmer_offset
        if valid_column := table.find_column(f"{name}_VALID"):
            band["reject"] = f"not {valid_column}"
    limits = _find_redshift_limits(table, "lp_zPDF_l68", "lp_zPDF_u68")
    return {
        "id": "ID",
        "ra": "ALPHA_J2000",
        "dec": "DELTA_J2000",
        "redshift": [{"column": name, **limits} for name in ("lp_zBEST", "lp_zPDF")],
        "is_galaxy": "lp_type",
        "galaxy_values": [0],
        "bands": bands,
    }


def _build_help_keys(table: UserTable) -> dict[str, Any]:
    filters = {name.casefold(): curve for name, curve in _HELP_FILTERS.items()}
    bands = _build_bands(filters, "f_{}", "ferr_{}", ebv="ebv", reject="flag_{}")
    quality = {"quality": table.find_column("zspec_qual"), "min_quality": _MIN_HELP_REDSHIFT_QUALITY}
    return {
        "id": "help_id",
        "redshift": [{"column": "zspec", **quality}, {"column": "redshift"}],
        "is_galaxy": "flag_gaia",
        "galaxy_values": [0, 1, ""],
        "missing": [*DEFAULT_SENTINELS, 0],
        "bands": [band | {"reject": table.find_column(band["reject"])} for band in bands],
    }


PRESETS = {
    "cosmos2015": Preset(_build_cosmos2015_keys, r".+_FLUX_APER3"),
    "cosmos2020_classic": Preset(
        partial(_build_cosmos2020_keys, is_classic=True), r"(CFHT|HSC|SC|UVISTA)_.+_FLUX_APER2"
    ),
    "cosmos2020_farmer": Preset(partial(_build_cosmos2020_keys, is_classic=False), r"(CFHT|HSC|SC|UVISTA)_.+_FLUX"),
    "help": Preset(_build_help_keys, r"f_(?!ap_|mips_|pacs_|spire_).+"),
}


def resolve_preset(name: str, table: UserTable) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """Return a preset's keys, restricted to the columns that `table` has, and by key the notes on what is left out."""
    keys = PRESETS[name].build_keys(table)
    notes: dict[str, list[str]] = {"bands": [], "redshift": [], "is_galaxy": []}
    for key, column_key in (("bands", "flux"), ("redshift", "column")):
        absent_columns = [entry[column_key] for entry in keys[key] if not table.find_column(entry[column_key])]
        keys[key] = [entry for entry in keys[key] if entry[column_key] not in absent_columns]
        if absent_columns:
            notes[key].append(f"lacks these columns of the {name} preset's `{key}`: {', '.join(absent_columns)}.")
    used_columns = {table.find_column(band["flux"]) for band in keys["bands"]}
    flux_columns = [column for column in table.names if re.fullmatch(PRESETS[name].flux_pattern, column, re.IGNORECASE)]
    if unused_columns := [column for column in flux_columns if column not in used_columns]:
        notes["bands"].append(
            f"has bands that are not fitted, because the {name} preset has no filter curve for them: "
            f"{', '.join(unused_columns)}. To fit them, give catalogue.bands with a curve for each."
        )
    if not table.find_column(keys["is_galaxy"]):
        notes["is_galaxy"].append(f"lacks the column {keys.pop('is_galaxy')}, so every source is fitted as a galaxy.")
        del keys["galaxy_values"]
    return {key: value for key, value in keys.items() if value is not None}, notes


def apply_preset(settings: CatalogueSettings, table: UserTable) -> tuple[CatalogueSettings, list[str]]:
    """Return the settings with every column named, and notes on the preset. An explicit setting always wins."""
    defaults = {"id": "id", "ra": "ra", "dec": "dec"}
    explicit_keys = settings.model_dump(exclude_unset=True)
    if not settings.preset:
        return type(settings)(**defaults | explicit_keys), []
    keys, notes_by_key = resolve_preset(settings.preset, table)
    for key in ("bands", "redshift"):
        if settings.has_photometry and not (keys[key] or key in explicit_keys):
            raise InputError(
                f"{table.label} has none of the {settings.preset} preset's columns for `{key}`. "
                f"Give catalogue.{key}, or choose another preset."
            )
    if not settings.unit:
        keys["bands"] = [band | {"unit": table.get_unit(band["flux"]) or DEFAULT_PRESET_UNIT} for band in keys["bands"]]
    if settings.is_galaxy and table.find_column(settings.is_galaxy) != table.find_column(keys.get("is_galaxy", "")):
        keys.pop("galaxy_values", None)  # they are the classes of another column
    notes = [f"{table.label} {note}" for key in notes_by_key if key not in explicit_keys for note in notes_by_key[key]]
    return type(settings)(**defaults | keys | explicit_keys), notes
