"""The report."""

from collections.abc import Sequence
from pathlib import Path

from deconfuse.config.schema import Settings
from deconfuse.workflow.jobs.baseline import write_baseline
from deconfuse.workflow.jobs.deblend import merge_tiles
from deconfuse.workflow.jobs.predict import SED_FIT_SETTINGS, write_priors
from deconfuse.workflow.jobs.read import SOURCE_SETTINGS, read_external_fluxes, read_sources
from deconfuse.workflow.jobs.refit import merge_refits
from deconfuse.workflow.jobs.score import score_methods
from deconfuse.workflow.publishing import publish_files
from deconfuse.workflow.registry import JobContext, JobSpec, define_job


def _list_upstream(settings: Settings, _: str) -> list[JobSpec]:
    jobs = [read_sources, read_external_fluxes, merge_tiles]
    if settings.has_predictions:
        jobs.append(write_priors)
    if settings.catalogue.has_photometry:
        jobs += [merge_refits, score_methods] if settings.validation else [merge_refits]
    if settings.truth and settings.active_priors:
        jobs.append(write_baseline)
    return jobs


@define_job(
    settings=["name", "priors", "seed", "truth", *SOURCE_SETTINGS, "validation", *SED_FIT_SETTINGS],
    upstream=_list_upstream,
)
def render_report(
    context: JobContext, notes: Sequence[str], page: Path, summary: Path, figures: Path, tables: Path
) -> None:
    """Write the report, with the `notes` of the input checks, and publish its figures and tables."""
    from deconfuse.report.render import write_report
    from deconfuse.report.run_results import RunResults

    write_report(RunResults(context.settings), context.provenance, page, summary, figures, tables, notes=notes)
    publish_files([figures, tables], context.settings.results)
