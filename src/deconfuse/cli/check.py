"""``deconfuse check``: run the input checks, and estimate the cost of a run."""

from argparse import ArgumentParser
from collections.abc import Sequence

from deconfuse.cli.run import resolve_bundled_path
from deconfuse.config.loader import read_config
from deconfuse.pipeline.settings import load_settings
from deconfuse.workflow.estimates import estimate_cost
from deconfuse.workflow.plan import Plan


def main(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """Print the summary of the inputs, or raise InputError."""
    parser.add_argument("config", nargs="+", type=resolve_bundled_path, help="A config, and any others to layer on it.")
    parser.add_argument("--configfile", action="store_true", help="May precede the configs, as it does for `run`.")
    settings = load_settings(read_config(parser.parse_args(arguments).config))
    from deconfuse.pipeline.input_checks import check_inputs  # slow to import, so after the config's errors

    summary = check_inputs(settings)
    print(f"The catalogue has {summary.sources:,} sources, with {summary.bands} bands to fit.")
    for note in summary.notes:
        print(note)
    for prior, tile_count in summary.tiles.items():
        print(f"{prior}: {tile_count:,} tiles hold sources, {summary.crowding[prior]:,} at most.")

    cost = estimate_cost(Plan(settings, summary))
    print(
        f"Expect about {_format_duration(cost.cpu_seconds)} of CPU time, up to {cost.memory_mb / 1e3:.1f} GB of "
        f"memory for a job, and {max(cost.disk_mb, 1):,.0f} MB of disk."
    )
    if (settings.sed.engine, settings.deblend.engine) != ("builtin", "gibbs"):
        print("That time is for the built-in engines. CIGALE and Stan take far longer.")
    if summary.warnings:
        print(f"The run can start, but read the warnings above: {len(summary.warnings)} in total.")
    else:
        print("No problems found.")


def _format_duration(seconds: float) -> str:
    hours = seconds / 3600
    return f"{60 * hours:.0f} min" if hours < 2 else f"{hours:,.0f} h"
