"""The input files that the settings name."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

_NON_INPUT_KEYS = ("results", "cmdstan")
# Their string values name a file if it exists, and otherwise a filter, a column, an HDU or a row filter.
_OPTIONAL_FILE_KEYS = ("filter", "error", "mask")
_TEMPLATE_SUBDIRECTORIES = ("dl2014", "fritz2006")


def iter_input_files(value: Any, key: str = "") -> Iterator[Path]:
    """Yield every existing file that dumped settings name, including the files of template and program directories."""
    if key in _NON_INPUT_KEYS or value is None:
        return
    if key == "magphys":
        yield from _list_magphys_files(value)
    elif key == "templates":
        yield from sorted(
            path for name in _TEMPLATE_SUBDIRECTORIES for path in Path(value, name).rglob("*") if path.is_file()
        )
    elif isinstance(value, Mapping):
        for child_key, child in value.items():
            yield from iter_input_files(child, child_key)
    elif isinstance(value, list):
        for item in value:
            yield from iter_input_files(item, key)
    elif isinstance(value, Path) or (isinstance(value, str) and key in _OPTIONAL_FILE_KEYS):
        path = Path(os.path.expanduser(value))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for text that is too long for a file name)
            yield path


def _list_magphys_files(magphys: Mapping[str, Any]) -> list[Path]:
    """Return the installation's top-level files, and its programs and libraries wherever they are."""
    installation = magphys["folder"]
    named_files = [installation / name for key, name in magphys.items() if key.endswith(("_program", "_library"))]
    return sorted(path for path in {*installation.glob("*"), *named_files} if path.is_file())
