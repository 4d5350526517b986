"""The SED fit with far-infrared fluxes."""

import numpy as np
import pandas as pd
from astropy.table import Table

from deconfuse.config.schema import Settings
from deconfuse.core.photometry import Photometry
from deconfuse.core.tables import to_table
from deconfuse.pipeline.engines import build_sed_engine, describe_sed_engine, load_far_infrared_filters
from deconfuse.pipeline.sed_tables import SED_COLUMN_UNITS, SED_COLUMNS, to_single_precision
from deconfuse.priors.registry import PRIORS
from deconfuse.validate.scoring import append_fluxes, extract_refit_fluxes


def refit_seds(settings: Settings, photometry: Photometry, catalogue: Table) -> pd.DataFrame:
    """Fit the sources that have a far-infrared flux in `catalogue`, whose rows correspond to those of `photometry`."""
    fluxes = extract_refit_fluxes(catalogue, settings.measured_bands)
    filters = {band: curve for band, curve in load_far_infrared_filters(settings).items() if band in fluxes}
    measured_rows = np.flatnonzero(fluxes.notna().any(axis=1))
    extended_photometry = append_fluxes(photometry.take(measured_rows), fluxes.iloc[measured_rows], filters)
    sed_results = build_sed_engine(settings.sed).fit(extended_photometry, {})[SED_COLUMNS]
    sed_results = sed_results.set_axis(measured_rows).reindex(range(len(fluxes)))
    return to_single_precision(sed_results.fillna({"unfitted": "no_far_infrared", "bands": 0}))


def build_refit_table(settings: Settings, method: str, ids: np.ndarray, sed_results: pd.DataFrame) -> Table:
    """Return ``<method>/seds.fits``, from the results of `refit_seds` in the catalogue's order."""
    # Under a trained prior the refit takes F_map; any other informed prior remains in the refitted fluxes.
    counts_photometry_twice = method in PRIORS and PRIORS[method].is_informed and not PRIORS[method].is_trained
    table = to_table(sed_results, SED_COLUMN_UNITS)
    table.add_column(ids, 0, "id")
    table.meta |= {"ENGINE": describe_sed_engine(settings.sed), "METHOD": method, "TWICE": counts_photometry_twice}
    if counts_photometry_twice:
        table.meta["comments"] = ["The photometry counts twice: in this fit, and in its SPIRE fluxes' prior."]
    return table
