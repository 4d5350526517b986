"""Copying of the report's figures and tables into directories that may also hold the user's files.

Snakemake deletes a directory that is an output. The report is therefore rendered into directories under ``work/``,
and its files are copied from there one by one.
"""

import shutil
from pathlib import Path

from deconfuse.report.manifest import FIGURE_NAMES, TABLE_NAMES
from deconfuse.utils.files import write_atomically
from deconfuse.workflow.ownership import check_collisions


def list_published_files(results: Path) -> list[Path]:
    """Return every figure and table that a report can have."""
    figures = [results / "figures" / f"{name}.pdf" for name in FIGURE_NAMES]
    return figures + [results / "tables" / f"{name}.ecsv" for name in TABLE_NAMES]


def publish_files(rendered_directories: list[Path], results: Path) -> None:
    """Copy the rendered files to their names under `results`, and remove those that this report does not have."""
    rendered_files = {path.name: path for directory in rendered_directories for path in directory.iterdir()}
    destinations = list_published_files(results)
    check_collisions(results, destinations)
    for destination in destinations:
        if destination.name in rendered_files:
            with write_atomically(destination) as partial_file:
                shutil.copyfile(rendered_files[destination.name], partial_file)
        else:
            destination.unlink(missing_ok=True)
