"""The comparison of every method with the validation fluxes."""

from collections.abc import Sequence
from pathlib import Path

from deconfuse.workflow.jobs.deblend import merge_tiles
from deconfuse.workflow.jobs.predict import SED_FIT_SETTINGS
from deconfuse.workflow.jobs.read import read_external_fluxes, read_photometry, read_sources
from deconfuse.workflow.registry import JobContext, define_job


@define_job(
    settings=["validation", "priors", "seed", *SED_FIT_SETTINGS],
    upstream=[read_sources, read_photometry, merge_tiles, read_external_fluxes],
)
def score_methods(
    context: JobContext,
    ids: Path,
    sources: Path,
    photometry: Path,
    filters: Path,
    gamma: Path,
    summary: Path,
    catalogues: Sequence[Path] = (),
) -> None:
    """Write ``validation/gamma.ecsv`` and ``gamma.json``. `catalogues` are in the order of `settings.methods`."""
    import numpy as np

    from deconfuse.io.inputs.measurements import read_measurements
    from deconfuse.io.outputs.intermediates import load_array, load_filters, to_photometry
    from deconfuse.io.outputs.results import read_table, write_json, write_table
    from deconfuse.pipeline.inputs import extract_positions
    from deconfuse.pipeline.score import score_catalogues

    settings, records = context.settings, load_array(photometry)
    assert settings.validation
    record_indices = np.argsort(records["row"])
    scores = score_catalogues(
        settings,
        load_array(ids),
        extract_positions(np.load(sources)),
        lambda rows: to_photometry(records[record_indices[rows]], load_filters(filters)),
        dict(zip(settings.methods, map(read_table, catalogues), strict=True)),
        read_measurements(settings.validation),
    )
    write_table(gamma, scores.table, context.provenance)
    write_json(summary, scores.summary, context.provenance)
