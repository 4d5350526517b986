"""Conversion of the inputs to the form that the other stages use."""

from pathlib import Path

import numpy as np
import pandas as pd
from astropy.table import Table

from deconfuse.config.schema import DeblendSettings, ExternalSettings
from deconfuse.core.constants import MAX_HEALPIX_ORDER
from deconfuse.core.footprint import Footprint
from deconfuse.core.positions import Positions
from deconfuse.core.tables import to_catalogue_order, to_records
from deconfuse.io.inputs.moc import read_moc
from deconfuse.io.inputs.source_lists import CombinedCatalogue
from deconfuse.pipeline.merge import build_flux_table
from deconfuse.priors.learned.predictors import FEATURE_PREFIX, tabulate_magnitudes


def build_footprint(settings: DeblendSettings, source_records: np.ndarray) -> Footprint:
    """Return the sky area whose pixels are fitted. Extra source lists do not enlarge it."""
    if isinstance(settings.footprint, Path):
        return Footprint(read_moc(settings.footprint))
    if settings.footprint == "map":
        return Footprint.from_full_sky()
    return Footprint.from_positions(Positions.from_table(source_records).take(source_records["source_list"] == 0))


def build_external_table(catalogue: CombinedCatalogue, settings: ExternalSettings) -> Table:
    """Return one entry of `external` under the column names of ``catalogue.fits``."""
    table = build_flux_table(catalogue.ids, catalogue.positions, catalogue.read_flux_table(settings))
    table.meta["METHOD"] = settings.name
    return table


def build_source_records(catalogue: CombinedCatalogue) -> np.ndarray:
    """Return the columns that every prior needs, sorted by HEALPix cell, with each source's catalogue `row`."""
    frame = pd.DataFrame(
        {
            "cell": catalogue.positions.to_healpix(MAX_HEALPIX_ORDER),
            "ra": catalogue.positions.ra,
            "dec": catalogue.positions.dec,
            "radius": catalogue.radius,
            "redshift": catalogue.redshift["value"],
            "redshift_err": catalogue.redshift["error"],
            "is_galaxy": catalogue.is_galaxy,
            "source_list": catalogue.list_indices,
        }
    )
    frame = frame.join(catalogue.features.add_prefix(FEATURE_PREFIX))
    if catalogue.main.settings.bands:
        frame = frame.join(tabulate_magnitudes(catalogue.photometry))
    return to_records(frame.sort_values("cell", kind="stable"))


def extract_positions(source_records: np.ndarray) -> Positions:
    """Return the positions in the result of `build_source_records`, in the catalogue's order."""
    return Positions.from_table(to_catalogue_order(source_records))
