"""Result files. Each is written atomically, and records its format version and provenance."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table

from deconfuse import __version__
from deconfuse.core.calibration import MapCalibration
from deconfuse.core.sky_map import SkyMap
from deconfuse.errors import InputError
from deconfuse.utils.files import write_atomically

FORMAT_VERSION = 1
Provenance = Mapping[str, Any]


def build_header_cards(provenance: Provenance) -> dict[str, Any]:
    """Return the cards that identify a result file."""
    provenance_json = json.dumps(provenance, separators=(",", ":"))
    for character in "'& ":  # these do not survive in a long FITS string
        provenance_json = provenance_json.replace(character, f"\\u{ord(character):04x}")
    return {"CREATOR": f"deconfuse {__version__}", "DCFORMAT": FORMAT_VERSION, "PROVENAN": provenance_json}


def check_format(cards: Mapping[str, Any], path: object) -> None:
    """Raise InputError unless the cards are those of a result that this release can read."""
    if "DCFORMAT" not in cards:
        raise InputError(f"{path} is not a result of deconfuse: it has no DCFORMAT card.")
    if cards["DCFORMAT"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {cards['DCFORMAT']}, from a later release; expected at most {FORMAT_VERSION}. "
            "Upgrade deconfuse."
        )


def write_table(path: Path, table: Table, provenance: Provenance) -> None:
    """Write a table as FITS or ECSV, according to the file extension."""
    table = Table(table, copy=False, meta={**table.meta, **build_header_cards(provenance)})
    if path.suffix == ".fits":
        for name in table.colnames:
            if table[name].dtype.kind == "U":
                table.replace_column(name, np.char.encode(table[name], "utf-8"), copy=False)
    with write_atomically(path) as temporary_path:
        table.write(temporary_path)


def read_table(path: Path | str) -> Table:
    """Read a result table of this release or an earlier one.

    Parameters
    ----------
    path : path-like
        A `.fits` or `.ecsv` file that deconfuse wrote, such as `learned/catalogue.fits`.

    Returns
    -------
    astropy.table.Table
        Columns have their units; fluxes are in mJy. A FITS table is memory-mapped. `meta["PROVENAN"]` holds the
        provenance as JSON.

    Raises
    ------
    InputError
        If deconfuse did not write the file, or a later release did.
    """
    table = Table.read(path, memmap=True) if Path(path).suffix == ".fits" else Table.read(path)
    check_format(table.meta, path)
    return table


def write_image(
    path: Path,
    image: np.ndarray,
    sky: SkyMap,
    unit: str,
    provenance: Provenance,
    calibration: MapCalibration | None = None,
) -> None:
    """Write an image on the pixel grid of `sky`."""
    header = sky.wcs.to_header(relax=True)
    header.update(calibration.build_cards() if calibration else {})
    header.update({"BUNIT": unit, "BAND": sky.band, **build_header_cards(provenance)})
    with write_atomically(path) as temporary_path:
        fits.writeto(temporary_path, image, header)


def write_json(path: Path, content: Mapping[str, Any], provenance: Provenance, *, allow_nan: bool = True) -> None:
    """Write `content`, which may hold numpy values, as standard JSON.

    JSON has no non-finite numbers. With `allow_nan` they are written as null, which suits undefined statistics.
    Without it they raise ValueError and nothing is written, which suits values that later jobs compute with.
    """
    document = {"format": FORMAT_VERSION, **_to_json_value(content, path.name, allow_nan)}
    document["provenance"] = _to_json_value(provenance, "provenance", allow_nan=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(document, indent=1) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Read a file that `write_json` wrote."""
    document = json.loads(path.read_text())
    check_format({"DCFORMAT": document["format"]}, path)
    return document


def read_calibrations(path: Path) -> dict[str, MapCalibration]:
    """Read ``calibration.json``, and return each map's calibration by band."""
    return {band: MapCalibration(**values) for band, values in read_json(path)["maps"].items()}


def _to_json_value(value: Any, location: str, allow_nan: bool) -> Any:
    """Convert `value` recursively to built-in types. `location` names it in the error message."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _to_json_value(item, f"{location}[{key!r}]", allow_nan) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item, f"{location}[{index}]", allow_nan) for index, item in enumerate(value)]
    if isinstance(value, float) and not math.isfinite(value):
        if not allow_nan:
            raise ValueError(f"{location} is {value}; expected a finite number.")
        return None
    return value
