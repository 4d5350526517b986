"""`deconfuse simulate`: write a mock field and its config."""

import shlex
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from deconfuse import simulate


def main(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """Run the command, with one option per field of `Scenario`."""
    parser.add_argument("directory", type=Path, help="The directory to write the field to.")
    for name, option in simulate.Scenario.model_fields.items():
        help_text = f"{option.description} Default: {option.default}.".replace("%", "%%")
        flag = f"--{name.replace('_', '-')}"
        parser.add_argument(flag, default=SUPPRESS, help=help_text, **_get_parsing_options(option.default))
    options = vars(parser.parse_args(arguments))
    directory = options.pop("directory")
    field = simulate.simulate(simulate.Scenario(**options))
    field.write(directory)
    print(f"Wrote {len(field.catalogue):,} simulated sources and {len(field.maps)} maps. To run them:")
    print(f"deconfuse run --cores all --configfile {shlex.quote(str(directory / 'config.yaml'))}")


def _get_parsing_options(default: object) -> dict[str, Any]:
    """Return the arguments of `add_argument` that parse values of the type of `default`."""
    if isinstance(default, bool):
        return {"action": BooleanOptionalAction}
    if isinstance(default, tuple):
        return {"nargs": "*"}
    return {"type": type(default)}
