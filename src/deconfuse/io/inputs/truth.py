"""A simulation's true fluxes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from deconfuse.config.schema import TruthSettings
from deconfuse.io.inputs.source_lists import CombinedCatalogue
from deconfuse.io.inputs.tables import UserTable
from deconfuse.io.inputs.units import get_flux_scale


def read_truth(settings: TruthSettings, catalogue: CombinedCatalogue, bands: Sequence[str]) -> pd.DataFrame:
    """Return a column in mJy for each band, in the catalogue's order, with NaN for sources absent or not `scored`."""
    main = catalogue.main
    table = main.table if settings.path == main.settings.path else UserTable(settings.path)
    fluxes = pd.DataFrame(index=range(len(table)))
    for band in bands:
        column = settings.get_column(band)
        fluxes[band] = table.read_numbers(column) * get_flux_scale(table.get_unit(column) or "mJy")
    if table.find_column("scored"):
        fluxes.loc[~table.read_booleans("scored")] = np.nan
    return catalogue.align_rows(fluxes, main.read_matching_ids(table), table.label)
