"""Running every analysis, and writing the figures, tables, summary and page."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from deconfuse.core.tables import to_table
from deconfuse.io.outputs.results import Provenance, write_json, write_table
from deconfuse.report.credits import get_software_versions, list_citations
from deconfuse.report.findings import Findings, MissingInputError
from deconfuse.report.literature import PUBLISHED_PREFIX
from deconfuse.report.manifest import ANALYSES, FIGURE_NAMES, STAGES, TABLE_NAMES
from deconfuse.report.outcome import describe_outcome
from deconfuse.report.plotting.style import assign_colours, use_report_style
from deconfuse.report.run_results import RunResults
from deconfuse.report.tables import format_table
from deconfuse.utils.files import write_atomically
from deconfuse.utils.progress import logger

_DPI = 130


@dataclass(frozen=True)
class _Preview:
    """A figure as the page embeds it."""

    png_base64: str
    width: float  # inches


def write_report(
    results: RunResults,
    provenance: Provenance,
    page: Path,
    summary: Path,
    figures: Path,
    tables: Path,
    notes: Sequence[str] = (),
) -> None:
    """Write the HTML `page`, the JSON `summary`, and the files in the directories `figures` and `tables`.

    In those directories, only the files that the manifest names are replaced or removed. `notes` are the messages of
    the input checks.
    """
    findings, left_out = run_analyses(results)
    frames = {table.name: table.frame for section in findings.values() for table in section.tables}
    headline = {
        "name": results.settings.name,
        "simulated": bool(results.settings.truth or provenance.get("simulated")),
        "sources": len(results.ids),
        "fitted": len(results.fitted_rows),
        "recommended": results.trained_prior,
        "best_prior": results.best_prior,
        "verdict": describe_outcome(results) + [line for section in findings.values() for line in section.verdict],
        "attention": [line for section in findings.values() for line in section.attention],
        "notes": list(notes),
        "left_out": left_out,
    }
    previews = _write_figures(findings, assign_colours(results.settings.external_names), figures)
    _write_tables(findings, provenance, tables)
    records = {name: frame.to_dict("records") for name, frame in frames.items()}
    write_json(summary, headline | {"gamma": results.gamma} | records, provenance)
    citations = list_citations(results.settings, "magphys" in results.gamma, results.has_baseline)
    _write_page(page, provenance, headline | {"findings": findings, "previews": previews, "citations": citations})


def run_analyses(results: RunResults) -> tuple[dict[str, Findings], dict[str, str]]:
    """Return, by name, the findings of each analysis that could run, and the missing input of each other one."""
    findings, left_out = {}, {}
    for name in ANALYSES:
        logger.debug("Running the analysis %s", name)
        try:
            findings[name] = import_module(f"{__package__}.analyses.{name}").run_analysis(results)
        except MissingInputError as error:
            left_out[name] = str(error)
    return findings, left_out


def _write_figures(
    findings: Mapping[str, Findings], colours: Mapping[str, str], directory: Path
) -> dict[str, _Preview]:
    directory.mkdir(parents=True, exist_ok=True)
    previews = {}
    for name in FIGURE_NAMES:
        path = directory / f"{name}.pdf"
        if name in findings:
            previews[name] = _write_figure(name, findings[name].figure_data, colours, path)
        else:
            path.unlink(missing_ok=True)
    return previews


def _write_figure(name: str, figure_data: Any, colours: Mapping[str, str], path: Path) -> _Preview:
    plot_figure = getattr(import_module(f"{__package__}.plotting.{name}"), f"plot_{name}")
    png = BytesIO()
    with use_report_style(), write_atomically(path) as temporary_path:
        figure = plot_figure(figure_data, colours)
        figure.savefig(png, format="png", dpi=_DPI, metadata={"Software": None})
        figure.set_layout_engine(None)  # a second layout pass would take as long as the drawing
        figure.savefig(temporary_path, dpi=_DPI, metadata={"Creator": "deconfuse", "CreationDate": None})
    return _Preview(b64encode(png.getvalue()).decode(), figure.get_figwidth())


def _write_tables(findings: Mapping[str, Findings], provenance: Provenance, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    tables = {table.name: table for section in findings.values() for table in section.tables}
    for name in TABLE_NAMES:
        path = directory / f"{name}.ecsv"
        if name in tables:
            write_table(path, to_table(tables[name].frame, tables[name].units), provenance)
        else:
            path.unlink(missing_ok=True)


def _write_page(path: Path, provenance: Provenance, context: Mapping[str, Any]) -> None:
    environment = Environment(loader=PackageLoader(str(__package__)), autoescape=True, undefined=StrictUndefined)
    html = environment.get_template("page.html").render(
        context,
        stages=STAGES,
        analyses=ANALYSES,
        format_table=format_table,
        published_prefix=PUBLISHED_PREFIX,
        software=get_software_versions(),
        provenance=provenance,
        settings=yaml.safe_dump(provenance.get("settings", {}), allow_unicode=True, default_flow_style=None, width=110),
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8")
