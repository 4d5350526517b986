"""`deconfuse run`: Snakemake on the bundled workflow."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile

from platformdirs import user_cache_path

from deconfuse.config.loader import read_config
from deconfuse.package import BUNDLED

_FALLBACK_CACHE_DIRECTORY = Path(".snakemake/cache")


def main(_: ArgumentParser, arguments: Sequence[str]) -> None:
    """Replace this process by Snakemake."""
    snakemake_arguments = build_snakemake_arguments(arguments)
    if not _is_writable(user_cache_path("snakemake")):
        os.environ["XDG_CACHE_HOME"] = str(_FALLBACK_CACHE_DIRECTORY.resolve())
    os.execv(sys.executable, [sys.executable, "-m", "snakemake", *snakemake_arguments])


def build_snakemake_arguments(arguments: Sequence[str]) -> list[str]:
    """Return the user's arguments, preceded by those that select the bundled workflow and its default profile."""
    arguments = [resolve_bundled_path(argument) for argument in arguments]
    parser = ArgumentParser("deconfuse run", add_help=False, allow_abbrev=False)
    parser.add_argument("--configfile", "--configfiles", nargs="+", default=[])
    parser.add_argument("--profile", action="append")
    options, _ = parser.parse_known_args(arguments)
    read_config(options.configfile)  # Snakemake's message for an invalid config does not locate the error

    default_profile = str(BUNDLED / "profiles/default")
    environment_profile = None if options.profile else os.environ.get("SNAKEMAKE_PROFILE")
    if "none" in (options.profile or [environment_profile]):
        profile_arguments = ["--workflow-profile", default_profile]
    else:
        # A workflow profile would override the keys of the user's profiles; an earlier --profile does not.
        profile_arguments = ["--workflow-profile", "none", "--profile", default_profile]
        if environment_profile:
            profile_arguments += ["--profile", environment_profile]
    return ["--snakefile", str(BUNDLED / "Snakefile"), *profile_arguments, *arguments]


def resolve_bundled_path(argument: str) -> str:
    """Return the bundled file for an argument ``config/…`` that the working directory lacks, and else the argument."""
    if argument.startswith("config/") and not Path(argument).exists() and (BUNDLED / argument).exists():
        return str(BUNDLED / argument)
    return argument


def _is_writable(directory: Path) -> bool:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=directory).close()
    except OSError:
        return False
    return True
