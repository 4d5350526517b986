"""Rendering of a generated config as commented YAML."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from textwrap import wrap
from typing import Any

import yaml

from deconfuse.cli.config_generator import columns
from deconfuse.cli.config_generator.columns import ColumnPair, find_matching_columns
from deconfuse.config.loader import PLACEHOLDER
from deconfuse.core.bands import BANDS
from deconfuse.errors import InputError, collect_results
from deconfuse.io.inputs.coordinates import has_cds_positions
from deconfuse.io.inputs.map_file import ERROR_NAMES, IMAGE_NAMES, MapFile
from deconfuse.io.inputs.presets import DEFAULT_PRESET_UNIT, resolve_preset
from deconfuse.io.inputs.tables import UserTable
from deconfuse.priors.registry import COMPARED_PRIORS

Lines = Iterator[str]

_COMMENT_WIDTH = 110
_MAX_LISTED_COLUMNS = 80


def generate_config(catalogue: Path, maps: Sequence[Path] = (), validation: Path | None = None) -> str:
    """Return the text of a config for these files, with `PLACEHOLDER` for each value that they do not determine."""
    sections = [_render_catalogue(catalogue, has_maps=bool(maps))]
    if maps:
        sections += [iter(["", "maps:"]), *map(_render_map, maps)]
    if validation:
        sections.append(_render_validation(validation))
        sections.append(iter(["", f"priors: {_format_yaml(list(COMPARED_PRIORS))}  # `gaussian` needs photometry"]))
    lines = [
        f"# Replace each {PLACEHOLDER}, or delete its line. Then run `deconfuse check` on this file.",
        "# Paths are relative to the working directory. docs/settings.md lists every key.",
        *collect_results(partial("\n".join, section) for section in sections),
        "",
        "results: results",
    ]
    return "\n".join(lines) + "\n"


def _format_yaml(value: Any) -> str:
    """Return a value as one line of YAML."""
    text = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf)
    return text.strip()[1:-1]


def _render_comment(text: str) -> Lines:
    return (f"  # {line}" for line in wrap(text, _COMMENT_WIDTH))


def _render_column_list(title: str, names: Sequence[str]) -> Lines:
    return _render_comment(f"{title}: {', '.join(names[:_MAX_LISTED_COLUMNS])}")


def _format_column_key(key: str, candidates: Sequence[str], description: str) -> str:
    """Return the line of a key that names a column, with a placeholder unless there is exactly one candidate."""
    if len(candidates) == 1:
        return f"  {key}: {_format_yaml(candidates[0])}"
    hint = f": {' or '.join(map(_format_yaml, candidates))}" if candidates else ""
    return f"  {key}: {PLACEHOLDER}  # the column of {description}{hint}"


def _render_positions(table: UserTable) -> Lines:
    ra_columns = find_matching_columns(table, columns.RA_PATTERN) or list(table.sky_coordinates)
    dec_columns = find_matching_columns(table, columns.DEC_PATTERN) or list(table.sky_coordinates)
    if not ra_columns and has_cds_positions(table):
        ra_columns, dec_columns = ["RAh"], ["DEd"]
    yield _format_column_key("ra", ra_columns, "right ascensions")
    yield _format_column_key("dec", dec_columns, "declinations")


def _render_catalogue(path: Path, has_maps: bool) -> Lines:
    table = UserTable(path)
    pairs = columns.find_column_pairs(table)
    yield from ("", "catalogue:", f"  path: {_format_yaml(str(path))}")
    if preset := columns.detect_preset(table):
        yield from _render_preset(table, preset, pairs)
    else:
        if id_columns := find_matching_columns(table, columns.ID_PATTERN):
            yield _format_column_key("id", id_columns, "unique identifiers")
        else:
            yield "  # id: COLUMN  # unique identifiers; without them, the rows are numbered"
        yield from _render_positions(table)
        if pairs or not has_maps:
            yield from _render_redshift(table)
            yield from _render_bands(table, [pair for pair in pairs if not pair.far_infrared_band])
    yield "  # features: [COLUMN]  # numbers or booleans that inform the learned prior, such as a radio or 24 µm flux"
    yield "  # filter: COLUMN > 0  # a condition that selects the rows to use"
    paired_columns = {name for pair in pairs for name in pair}
    yield from _render_column_list(
        "Columns without errors", [name for name in table.names if name not in paired_columns]
    )
    if far_infrared_pairs := [pair for pair in pairs if pair.far_infrared_band]:
        yield from _render_external(table, far_infrared_pairs)


def _render_external(table: UserTable, pairs: Sequence[ColumnPair]) -> Lines:
    yield from ("", "# If these are far-infrared fluxes of these bands, they can be refitted and scored.")
    yield from ("# external:", "#   - name: published")
    if not all(columns.has_flux_unit(table, pair.value_column) for pair in pairs):
        yield f"#     unit: {PLACEHOLDER}"
    yield "#     bands:"
    yield from (f"#       - {_format_yaml({'band': pair.far_infrared_band, **pair.config_keys})}" for pair in pairs)


def _render_preset(table: UserTable, preset: str, pairs: Sequence[ColumnPair]) -> Lines:
    keys, _ = resolve_preset(preset, table)
    flux_columns = [table.require_column(band["flux"]) for band in keys["bands"]]
    units = {table.get_unit(name) or DEFAULT_PRESET_UNIT for name in flux_columns}
    yield f"  preset: {preset}"
    yield from _render_comment(f"Redshifts: {', then '.join(entry['column'] for entry in keys['redshift'])}.")
    yield from _render_comment(f"Fluxes, in {' and '.join(sorted(units))}: {', '.join(flux_columns)}.")
    yield from _render_comment("Your own `redshift`, `unit` or `bands` replace these.")
    if unused_columns := [pair.value_column for pair in pairs if pair.value_column not in flux_columns]:
        yield from _render_column_list("Other columns with errors", unused_columns)


def _render_redshift(table: UserTable) -> Lines:
    patterns = columns.SPECTROSCOPIC_REDSHIFT_PATTERN, columns.PHOTOMETRIC_REDSHIFT_PATTERN
    columns_by_kind = [find_matching_columns(table, pattern) for pattern in patterns]
    if max(map(len, columns_by_kind)) == 1:
        entries = [_build_redshift_entry(table, names[0]) for names in columns_by_kind if names]
        yield f"  redshift: {_format_yaml(entries)}  # in order of preference"
    else:
        candidates = find_matching_columns(table, columns.ANY_REDSHIFT_PATTERN)
        hint = f"; see {', '.join(map(_format_yaml, candidates))}" if candidates else ""
        yield f"  redshift: {PLACEHOLDER}  # a column, or a list in order of preference{hint}"
    if galaxy_columns := find_matching_columns(table, "isgalaxy"):
        yield _format_column_key("is_galaxy", galaxy_columns, "galaxies")
    else:
        yield "  # is_galaxy: COLUMN  # without it, every source is fitted as a galaxy"


def _build_redshift_entry(table: UserTable, name: str) -> str | dict[str, str]:
    lower, upper = table.find_column(f"{name}_lower", f"{name}_l68"), table.find_column(f"{name}_upper", f"{name}_u68")
    return {"column": name, "lower": lower, "upper": upper} if lower and upper else name


def _render_bands(table: UserTable, pairs: Sequence[ColumnPair]) -> Lines:
    bands = [pair for pair in pairs if pair.candidate_filters]
    if not bands or not all(columns.has_flux_unit(table, band.value_column) for band in bands):
        yield f"  unit: {PLACEHOLDER}  # of the fluxes, such as uJy, mJy or ABmag"
    yield "  # Total fluxes from the ultraviolet to the mid-infrared. A filter is a sedpy name, or the path of a curve."
    yield "  bands:" if bands else f"  bands: {PLACEHOLDER}  # a list of {{filter, flux, error}}; it is optional"
    for band in bands:
        is_duplicate = sum(other.candidate_filters == band.candidate_filters for other in bands) > 1
        if band.unambiguous_filter and not is_duplicate:
            yield f"    - {_format_band(band, band.unambiguous_filter)}"
        else:
            hint = "keep one line for each band; " if is_duplicate else ""
            yield f"    - {_format_band(band, PLACEHOLDER)}  # {hint}such as {', '.join(band.candidate_filters)}"
    if unrecognised_pairs := [pair for pair in pairs if not pair.candidate_filters]:
        yield "    # These have errors too, but their names do not identify a band:"
        yield from (f"    # - {_format_band(pair, PLACEHOLDER)}" for pair in unrecognised_pairs)


def _format_band(pair: ColumnPair, filter_name: str) -> str:
    return _format_yaml({"filter": filter_name, **pair.config_keys})


def _render_map(path: Path) -> Lines:
    with MapFile(path) as file:
        try:
            index, extension = file.select_image(None, IMAGE_NAMES, "extension", allow_unnamed=True), []
        except InputError as error:
            index, extension = 0, [f"    extension: {PLACEHOLDER}  # {' '.join(str(error).split())}"]
        bands_in_name = [band for band in BANDS if re.search(band.replace("_", r"[\W_]?") + r"(?!\d)", path.name, re.I)]
        band = file.get_band(index) or (bands_in_name[0] if len(bands_in_name) == 1 else None)
        yield f"  - path: {_format_yaml(str(path))}"
        yield f"    band: {band}" if band else f"    band: {PLACEHOLDER}  # one of {', '.join(BANDS)}"
        yield from extension
        if unit := file.get_unit(index):
            yield f"    # The header gives the unit as {unit}."
        else:
            yield f"    unit: {PLACEHOLDER}  # such as Jy/beam, mJy/beam, Jy/pixel or MJy/sr"
        if len(file.find_images(ERROR_NAMES)) != 1:
            yield f"    error: {PLACEHOLDER}  # the 1σ noise: a file, an HDU's name, or one number in the map's unit"
        yield "    # psf: FILE  # the survey's own beam, in place of the band's nominal Gaussian"


def _render_validation(path: Path) -> Lines:
    table = UserTable(path)
    yield from ("", "validation:", f"  path: {_format_yaml(str(path))}", *_render_positions(table))
    for key, pattern, description in (
        ("wavelength", "(obs)?wavelength(um)?", "wavelengths, or one number in µm"),
        ("flux", "flux(mjy)?", "fluxes"),
        ("error", "(flux)?err(or)?(mjy)?|eflux", "their errors"),
    ):
        yield _format_column_key(key, find_matching_columns(table, pattern), description)
    yield from _render_comment("Fluxes in a column without a unit are read as mJy, unless you give `unit`.")
    yield "  # reject: COLUMN  # true for rows to leave out"
    yield from _render_column_list("Columns", table.names)
