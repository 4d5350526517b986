"""The injection and null tests."""

from collections.abc import Sequence
from pathlib import Path

from deconfuse.config.schema import Settings
from deconfuse.workflow.jobs.deblend import (
    list_sampling_settings,
    list_sampling_upstream,
    load_deblender,
    load_source_index,
)
from deconfuse.workflow.jobs.predict import write_priors
from deconfuse.workflow.registry import JobContext, JobSpec, define_job


def _list_upstream(settings: Settings, prior: str) -> list[JobSpec]:
    jobs = list_sampling_upstream(settings, prior)
    return [*jobs, write_priors] if settings.has_predictions else jobs


@define_job(
    wildcard="prior",
    settings=lambda settings, prior: ["checks", *list_sampling_settings(settings, prior)],
    excluded_settings=["deblend.footprint"],
    upstream=_list_upstream,
)
def run_check(
    context: JobContext,
    test: str,
    prior: str,
    sources: Path,
    tiles: Path,
    footprint: Path,
    maps: Sequence[Path],
    table: Path,
    summary: Path,
    priors: Path | None = None,
    trained_prior: Path | None = None,
) -> None:
    """Write the table and the summary of the `test` "injection" or "null"."""
    import numpy as np

    from deconfuse.io.outputs.results import write_json, write_table
    from deconfuse.pipeline.injection import run_injection_test

    deblender = load_deblender(context.settings, prior, maps, footprint, trained_prior)
    source_index = load_source_index(sources, priors)
    result = run_injection_test(context.settings, test, prior, deblender, source_index, np.load(tiles))
    write_table(table, result.table, context.provenance)
    write_json(summary, result.summary, context.provenance)
