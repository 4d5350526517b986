"""`deconfuse init`: generate a config from the user's files."""

import shlex
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from deconfuse.config.loader import PLACEHOLDER, find_placeholders, read_config
from deconfuse.errors import InputError


def main(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    parser.add_argument("catalogue", type=Path, help="The table of sources.")
    parser.add_argument("maps", type=Path, nargs="*", help="FITS images, one for each band.")
    parser.add_argument("--validation", type=Path, help="A table of ALMA fluxes to score against.")
    parser.add_argument("-o", "--output", type=Path, default=Path("config.yaml"), help="Default: config.yaml.")
    options = parser.parse_intermixed_args(arguments)
    if options.output.exists():
        raise InputError(f"{options.output} exists. Delete it, or name another file with --output.")
    from deconfuse.cli.config_generator.render import generate_config  # slow to import

    text = generate_config(options.catalogue, options.maps, options.validation)
    try:
        options.output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {options.output}: {error.strerror}. Name another file with --output.") from None
    print(f"Wrote {options.output}.")
    if key_paths := list(find_placeholders(read_config([options.output]))):
        print(f"The files do not determine these keys, which are marked {PLACEHOLDER}:", *key_paths, sep="\n  ")
    print(f"Review it, then run: deconfuse check {shlex.quote(str(options.output))}")
