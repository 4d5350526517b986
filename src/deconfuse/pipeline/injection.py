"""The injection and null tests, which need no true fluxes."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from astropy.table import Table

from deconfuse.config.schema import Settings
from deconfuse.core.tables import to_table
from deconfuse.deblend.deblender import Deblender
from deconfuse.deblend.source_index import SourceIndex
from deconfuse.priors.registry import get_tile_order
from deconfuse.utils.progress import logger
from deconfuse.validate.injection import (
    MEASURED_COLUMNS,
    fit_injected_sources,
    summarise_injection_test,
    summarise_null_test,
)

_COLUMN_UNITS = {"ra": "deg", "dec": "deg"} | dict.fromkeys(["true", *MEASURED_COLUMNS], "mJy")


class InjectionResult(NamedTuple):
    """The contents of ``checks/<test>_<prior>.fits`` and ``.json``."""

    table: Table
    summary: dict[str, Any]


def run_injection_test(
    settings: Settings, test: str, prior: str, deblender: Deblender, sources: SourceIndex, tiles: np.ndarray
) -> InjectionResult:
    """Fit sources added to the maps, and log the statistics. `test` is "injection", or "null" for zero flux."""
    is_null = test == "null"
    order = get_tile_order(settings.deblend, prior)
    measurements = fit_injected_sources(deblender, sources, order, tiles, settings.checks.sources, is_null)
    if is_null:
        statistics = summarise_null_test(measurements)
        logger.info("\n%s", pd.DataFrame(statistics).to_string(float_format="{:.3g}".format))
    else:
        statistics = summarise_injection_test(measurements)
        for band, band_statistics in statistics.items():
            bins = pd.DataFrame(band_statistics["bins"]).to_string(index=False, float_format="{:.2f}".format)
            logger.info("%s is half complete at %.2g mJy\n%s", band, band_statistics["flux_limit"], bins)
    return InjectionResult(to_table(measurements, _COLUMN_UNITS), {test: statistics})
