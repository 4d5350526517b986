"""Scoring of every method against ALMA."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from astropy.table import Table

from deconfuse.config.schema import Settings
from deconfuse.core.photometry import Photometry
from deconfuse.core.positions import Positions
from deconfuse.core.tables import to_frame, to_table
from deconfuse.errors import InputError
from deconfuse.pipeline.engines import build_magphys_engine, build_sed_engine, load_far_infrared_filters
from deconfuse.validate.gamma import match_measurements, summarise_gamma
from deconfuse.validate.scoring import GAMMA_UNITS, score_methods

_MIN_MEDIAN_FLUX, _MAX_MEDIAN_FLUX = 0.005, 300  # mJy


class Scores(NamedTuple):
    """The contents of ``validation/gamma.ecsv`` and ``gamma.json``."""

    table: Table
    summary: dict[str, Any]


def match_checked_measurements(settings: Settings, measurements: pd.DataFrame, positions: Positions) -> pd.DataFrame:
    """Return the result of `match_measurements`, or raise InputError if it is empty or the flux scale is wrong."""
    validation = settings.validation
    assert validation
    median_flux = measurements["measured"].abs().median()
    if settings.catalogue.check_scale and not _MIN_MEDIAN_FLUX < median_flux < _MAX_MEDIAN_FLUX:
        raise InputError(
            f"validation: the median flux is {median_flux:.2g} mJy, so its `unit` is probably wrong by a "
            "factor of 1000. If it is right, set catalogue.check_scale to false."
        )
    matches = match_measurements(measurements, positions, validation.radius)
    if matches.empty:
        raise InputError(f"validation: no measurement is within {validation.radius:g}″ of a source of the catalogue.")
    return matches


def score_catalogues(
    settings: Settings,
    ids: np.ndarray,
    positions: Positions,
    select_photometry: Callable[[np.ndarray], Photometry],
    catalogues: Mapping[str, Table],
    measurements: pd.DataFrame,
) -> Scores:
    """Compare each method's inferred fluxes with `measurements`.

    `ids`, `positions` and each of `catalogues` are in the input catalogue's order. `select_photometry` returns the
    photometry of the given rows, so that only the matched sources need to be in memory.
    """
    assert settings.validation
    matches = match_checked_measurements(settings, measurements, positions)
    rows = matches.index.to_numpy()
    filters = load_far_infrared_filters(settings)
    scores = score_methods(
        matches.assign(id=ids[rows]),
        select_photometry(rows),
        {method: catalogue[rows] for method, catalogue in catalogues.items()},
        {band: filters[band] for band in settings.measured_bands},
        build_sed_engine(settings.sed),
        build_magphys_engine(settings.validation),
    )
    table = to_table(scores, GAMMA_UNITS)
    return Scores(table, {"matched": len(matches), "gamma": summarise_gamma(to_frame(table), settings.seed)})
