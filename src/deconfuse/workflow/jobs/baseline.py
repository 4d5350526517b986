"""The LASSO fit that the report compares with the priors."""

from collections.abc import Sequence
from pathlib import Path

from deconfuse.workflow.jobs.calibrate import get_map_job
from deconfuse.workflow.jobs.deblend import NOISE_PRIOR_SETTINGS, load_source_index, select_tiles
from deconfuse.workflow.jobs.read import read_sources, write_footprint
from deconfuse.workflow.registry import JobContext, define_job


@define_job(
    settings=["seed", "calibrate", "priors", "deblend.margin", *NOISE_PRIOR_SETTINGS],
    upstream=lambda settings, _: [read_sources, get_map_job(settings), write_footprint, select_tiles],
)
def write_baseline(
    context: JobContext,
    prior: str,
    ids: Path,
    sources: Path,
    tiles: Path,
    footprint: Path,
    maps: Sequence[Path],
    catalogue: Path,
) -> None:
    """Write the LASSO catalogue of a subset of `tiles`, which are those of `prior`."""
    import numpy as np

    from deconfuse.core.footprint import Footprint
    from deconfuse.io.outputs.intermediates import load_map
    from deconfuse.io.outputs.results import write_table
    from deconfuse.pipeline.baseline import fit_baseline

    table = fit_baseline(
        context.settings,
        prior,
        np.load(ids),
        load_source_index(sources),
        np.load(tiles),
        [load_map(path) for path in maps],
        Footprint(np.load(footprint)),
    )
    write_table(catalogue, table, context.provenance)
