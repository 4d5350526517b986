"""Generate docs/settings.md from the settings schema: python tools/settings_page.py"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo

from deconfuse.config.schema import CatalogueSettings, ExtraSourceSettings, Section, Settings

PAGE = Path(__file__).parents[1] / "docs/settings.md"
INTRODUCTION = """\
<!-- Written by tools/settings_page.py from src/deconfuse/config/schema.py. -->
# Settings

Every key of a config. Unknown keys are errors, and paths are relative to the working directory. `[]` marks the entries
of a list. A number with a unit can also be given in another unit: as text such as `0.3 arcmin`, or in Python as an
astropy `Quantity`. [Inputs](inputs.md) explains how the files are read.

YAML reads an unquoted `10:00:28` in base 60 and `010` in base 8, so both are refused. Put such values in quotes.
"""


def iter_type_arguments(annotation: Any) -> Iterator[Any]:
    """Yield a type annotation and, recursively, its arguments."""
    yield annotation
    for argument in get_args(annotation):
        yield from iter_type_arguments(argument)


def format_default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default in (None, "", [], {}) or isinstance(field.default, Section):
        return ""
    return f"`{json.dumps(field.default, default=str)}`".replace('"', "")


def format_row(name: str, field: FieldInfo) -> str:
    choices = [f"`{argument}`" for argument in iter_type_arguments(field.annotation) if isinstance(argument, str)]
    description = " ".join((field.description or "").split())
    if not all(choice in description for choice in choices):
        description += f" Choices: {', '.join(choices)}."
    return f"| `{name}` | {format_default(field)} | {description} |"


def iter_section_lines(section: type[Section], key_path: str = "") -> Iterator[str]:
    """Yield the Markdown table of `section`, followed by the tables of its subsections."""
    documented_keys = CatalogueSettings.model_fields if section is ExtraSourceSettings else {}
    fields = {name: field for name, field in section.model_fields.items() if name not in documented_keys}
    yield f"## `{key_path}`" if key_path else "## Top level"
    yield from ("", "| Key | Default | Meaning |", "| --- | --- | --- |")
    yield from (format_row(name, field) for name, field in fields.items())
    yield ""
    for name, field in fields.items():
        arguments = list(iter_type_arguments(field.annotation))
        suffix = "[]" if list in map(get_origin, arguments) else ""
        for argument in arguments:
            if isinstance(argument, type) and issubclass(argument, Section):
                yield from iter_section_lines(argument, f"{key_path}.{name}{suffix}".lstrip("."))


def render_page() -> str:
    return "\n".join([INTRODUCTION, *iter_section_lines(Settings)])


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
