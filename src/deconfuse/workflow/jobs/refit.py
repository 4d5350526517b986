"""The SED fit that includes the far-infrared fluxes of one method."""

from collections.abc import Sequence
from pathlib import Path

from deconfuse.workflow.jobs.deblend import merge_tiles
from deconfuse.workflow.jobs.predict import SED_FIT_SETTINGS, load_sed_results
from deconfuse.workflow.jobs.read import read_external_fluxes, read_photometry, read_sources
from deconfuse.workflow.partitions import select_partition
from deconfuse.workflow.registry import JobContext, define_job


@define_job(wildcard="method", settings=SED_FIT_SETTINGS, upstream=[read_photometry, merge_tiles, read_external_fluxes])
def refit_partition(
    context: JobContext, method: str, part: str, photometry: Path, filters: Path, catalogue: Path, sed_results: Path
) -> None:
    """Fit the SEDs of one partition of the catalogue to its photometry and the fluxes in `catalogue`."""
    from deconfuse.io.outputs.intermediates import load_array, load_filters, save_array, to_photometry
    from deconfuse.io.outputs.results import read_table
    from deconfuse.pipeline.refit import refit_seds

    records = select_partition(load_array(photometry), part)
    fluxes = read_table(catalogue)[records["row"]]
    refits = refit_seds(context.settings, to_photometry(records, load_filters(filters)), fluxes)
    save_array(sed_results, refits.set_axis(records["row"]))


@define_job(wildcard="method", upstream=[read_sources, refit_partition])
def merge_refits(context: JobContext, method: str, ids: Path, sed_results: Sequence[Path], table: Path) -> None:
    """Write ``<method>/seds.fits``."""
    from deconfuse.io.outputs.intermediates import load_array
    from deconfuse.io.outputs.results import write_table
    from deconfuse.pipeline.refit import build_refit_table

    refit_table = build_refit_table(context.settings, method, load_array(ids), load_sed_results(sed_results))
    write_table(table, refit_table, context.provenance)
