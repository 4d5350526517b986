"""The figure of one source: its SED, and the maps around it."""

from pathlib import Path

from matplotlib.backend_bases import FigureCanvasBase

from deconfuse.config.schema import Settings
from deconfuse.errors import InputError
from deconfuse.report.analyses.source import load_source_view
from deconfuse.report.plotting.source import plot_source
from deconfuse.report.plotting.style import assign_colours, use_report_style
from deconfuse.report.run_results import RunResults
from deconfuse.utils.files import write_atomically

_DPI = 150


def write_source_figure(settings: Settings, source_id: str, output_path: Path) -> None:
    """Draw a listed or unlisted source from the results so far. The extension of `output_path` sets the format."""
    if output_path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(
            f"Invalid output {output_path}: expected the file extension of an image format, such as .pdf, .png or .svg."
        )
    view = load_source_view(RunResults(settings), source_id)
    with use_report_style(), write_atomically(output_path) as temporary_path:
        plot_source(view, assign_colours(settings.external_names)).savefig(temporary_path, dpi=_DPI)
