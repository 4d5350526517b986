"""The SED fit that predicts far-infrared fluxes, and the priors that are built from it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from deconfuse.config.schema import Settings
from deconfuse.workflow.jobs.read import SOURCE_SETTINGS, read_photometry, read_sources
from deconfuse.workflow.partitions import select_partition
from deconfuse.workflow.registry import PREDICTED_FILTERS, JobContext, JobSpec, define_job

if TYPE_CHECKING:
    import pandas as pd

# The SED engine loads the filter curves of `catalogue.bands` and of the predicted bands.
SED_FIT_SETTINGS = ("sed", "catalogue.bands", PREDICTED_FILTERS)


@define_job(settings=SED_FIT_SETTINGS, upstream=[read_photometry])
def predict_partition(context: JobContext, part: str, photometry: Path, filters: Path, sed_results: Path) -> None:
    """Fit the SEDs of one partition of the catalogue, and store the predicted fluxes."""
    from deconfuse.io.outputs.intermediates import load_array, load_filters, save_array, to_photometry
    from deconfuse.pipeline.predict import predict_fluxes

    records = select_partition(load_array(photometry), part)
    predictions = predict_fluxes(context.settings, to_photometry(records, load_filters(filters)))
    save_array(sed_results, predictions.set_axis(records["row"]))


def _list_prior_settings(settings: Settings, _: str) -> list[str]:
    keys = ["flux_prior.inflation", "flux_prior.fallback_mean", "flux_prior.fallback_sigma", "flux_prior.table"]
    return [*keys, *SOURCE_SETTINGS] if settings.flux_prior.table else keys


def _list_prior_upstream(settings: Settings, _: str) -> list[JobSpec]:
    return [read_sources] if settings.flux_prior.table else [read_sources, predict_partition]


@define_job(settings=_list_prior_settings, upstream=_list_prior_upstream)
def write_priors(
    context: JobContext, ids: Path, sources: Path, table: Path, priors: Path, sed_results: Sequence[Path] = ()
) -> None:
    """Write ``priors.fits`` from the SED fits or from `flux_prior.table`, and store the records that tile fits read."""
    from deconfuse.io.inputs.source_lists import CombinedCatalogue
    from deconfuse.io.outputs.intermediates import load_array, save_array
    from deconfuse.io.outputs.results import write_table
    from deconfuse.pipeline.predict import build_prior_records, build_priors_table

    settings, records = context.settings, load_array(sources)
    if settings.flux_prior.table:
        fluxes = CombinedCatalogue(settings).read_flux_table(settings.flux_prior.table)
    else:
        fluxes = load_sed_results(sed_results)
    priors_table = build_priors_table(settings, load_array(ids), records, fluxes)
    save_array(priors, build_prior_records(settings, priors_table, records["row"]))
    write_table(table, priors_table, context.provenance)


def load_sed_results(paths: Sequence[Path]) -> pd.DataFrame:
    """Return the SED fits of all partitions, in the catalogue's order."""
    import numpy as np
    import pandas as pd

    from deconfuse.core.tables import from_records

    return pd.concat([from_records(np.load(path)) for path in paths]).sort_index()
