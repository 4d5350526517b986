"""Inference of each column's role from its name."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from sedpy.observate import list_available_filters

from deconfuse.core.bands import BANDS
from deconfuse.errors import InputError
from deconfuse.io.inputs.presets import PRESETS, resolve_preset
from deconfuse.io.inputs.tables import UserTable
from deconfuse.io.inputs.units import get_flux_scale, is_magnitude

# Patterns for `find_matching_columns`.
ID_PATTERN = "id|number|(source|object|obj|help)id"
RA_PATTERN = "(ra|alpha|rightascension)(j2000|icrs|deg)?"
DEC_PATTERN = "(dec?|delta|declination)(j2000|icrs|deg)?"
SPECTROSCOPIC_REDSHIFT_PATTERN = "(z|redshift)spec|specz"
PHOTOMETRIC_REDSHIFT_PATTERN = "(z|redshift)phot|photo?z|redshift"
ANY_REDSHIFT_PATTERN = "z.*|.*redshift.*|.*photo?z.*|specz"

_ERROR_AFFIXES = ("_?err(or)?", "^err(or)?_", "^e_?", "^d", "_(e|unc|sigma)$")
_MIN_PRESET_BAND_COUNT = 5
_MIN_UNAMBIGUOUS_LABEL_LENGTH = 3  # one or two letters never identify the camera


class ColumnPair(NamedTuple):
    """A column of values and the column of their errors."""

    value_column: str
    error_column: str

    @property
    def config_keys(self) -> dict[str, str]:
        """The pair as the keys of a band in a config."""
        return {"flux": self.value_column, "error": self.error_column}

    @property
    def band_label(self) -> str:
        """The table's name for the band."""
        return _normalise_name(re.sub(r"flux|mag|^[fm]_|^f(?=ch\d|\d+$)", "", _strip_unit(self.value_column)))

    @property
    def far_infrared_band(self) -> str | None:
        """The built-in band whose name or wavelength the label gives."""
        for name, band in BANDS.items():
            if self.band_label == f"{band.wavelength:g}" or _normalise_name(name) in self.band_label:
                return name
        return None

    @property
    def candidate_filters(self) -> list[str]:
        """The sedpy filters that the label could stand for."""
        return _index_filters_by_label().get(self.band_label, [])

    @property
    def unambiguous_filter(self) -> str | None:
        """The sedpy filter, if the label identifies it."""
        if len(self.candidate_filters) == 1 and len(self.band_label) >= _MIN_UNAMBIGUOUS_LABEL_LENGTH:
            return self.candidate_filters[0]
        return None


def _strip_unit(name: str) -> str:
    return re.sub(r"\s*[(\[].*", "", name.casefold())


def _normalise_name(name: str) -> str:
    return re.sub(r"[\W_]", "", _strip_unit(name))


@cache
def _index_filters_by_label() -> dict[str, list[str]]:
    """Return the ultraviolet to mid-infrared filters under every suffix of their names."""
    filters_by_label = defaultdict(list)
    for name in sorted(list_available_filters()):
        if re.search("herschel|mips|sofia|FILTER", name):
            continue
        words = re.sub(r"(?<=sdss_.)0$|s?_9\d{3}$|_8\d{3}$", "", name).split("_")  # without a version or serial number
        suffixes = [_normalise_name("".join(words[start:])) for start in range(len(words))]
        for label in {*suffixes, *(suffix.replace("iracch", "irac") for suffix in suffixes)}:
            filters_by_label[label].append(name)
    return filters_by_label


def find_matching_columns(table: UserTable, pattern: str) -> list[str]:
    """Return the columns that match `pattern`, ignoring letter case, punctuation and a unit."""
    return [name for name in table.names if re.fullmatch(pattern, _normalise_name(name))]


def find_column_pairs(table: UserTable) -> list[ColumnPair]:
    """Return every column that has a column of errors."""
    columns_by_name = {_strip_unit(column): column for column in table.names}
    pairs_by_name: dict[str, ColumnPair] = {}
    for error_name, error_column in columns_by_name.items():
        for affix in _ERROR_AFFIXES:
            value_name = re.sub(affix, "", error_name, count=1)
            if value_name != error_name and value_name in columns_by_name:
                pairs_by_name.setdefault(value_name, ColumnPair(columns_by_name[value_name], error_column))
    return list(pairs_by_name.values())


def has_flux_unit(table: UserTable, name: str) -> bool:
    """Return whether a column has a unit in which fluxes can be read."""
    with suppress(InputError):
        unit = table.get_unit(name)
        return is_magnitude(unit) or get_flux_scale(unit) > 0
    return False


def detect_preset(table: UserTable) -> str | None:
    """Return the preset whose identifier, redshifts and most bands the table has."""
    band_counts = {}
    for preset in PRESETS:
        with suppress(InputError):  # column names that differ only in letter case
            keys, _ = resolve_preset(preset, table)
            has_id = table.find_column(keys.get("id", "id"))
            if has_id and keys["redshift"] and len(keys["bands"]) >= _MIN_PRESET_BAND_COUNT:
                band_counts[preset] = len(keys["bands"])
    return max(band_counts, key=band_counts.__getitem__, default=None)
