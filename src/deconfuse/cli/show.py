"""The `show` command: draw one source of a run."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from deconfuse.config.loader import read_config
from deconfuse.pipeline.settings import load_settings


def main(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """Parse `arguments`, and write the figure."""
    parser.add_argument("config", type=Path, help="The config of the run.")
    parser.add_argument("id", help="The source's identifier in the catalogue, or in unlisted.fits.")
    parser.add_argument("-o", "--output", type=Path, help="The figure. Default: source_<id>.png.")
    options = parser.parse_args(arguments)
    settings = load_settings(read_config([options.config]))
    from deconfuse.report.source import write_source_figure  # matplotlib is slow to import

    output_path = options.output or Path(f"source_{quote(options.id, safe='+')}.png")
    write_source_figure(settings, options.id, output_path)
    print(f"Wrote {output_path}.")
