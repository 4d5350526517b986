"""The `deconfuse` command. A subcommand is imported only when it is called, so that `--help` is fast."""

import signal
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module

from deconfuse import __version__
from deconfuse.errors import InputError

COMMANDS = {
    "init": "Write a commented config for a catalogue and its maps.",
    "check": "Check a config and its data, and estimate what the run will cost.",
    "run": "Run the workflow. Takes Snakemake's arguments, such as --cores 2 --configfile config.yaml.",
    "show": "Draw one source of a finished run.",
    "simulate": "Simulate a field, and write a config that runs it.",
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a subcommand. Invalid input and file system errors exit with one message and no traceback."""
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = ArgumentParser(prog="deconfuse", description="Far-infrared fluxes of galaxies in confused maps.")
    parser.add_argument("--version", action="version", version=f"deconfuse {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    parsers = {name: subparsers.add_parser(name, help=text, description=text) for name, text in COMMANDS.items()}
    command = parser.parse_args(arguments[:1]).command
    try:
        import_module(f"{__name__}.{command}").main(parsers[command], arguments[1:])
    except (InputError, OSError) as error:
        sys.exit(f"deconfuse {command}: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
