"""The joint posterior of two sources in one beam."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deconfuse.core.bands import get_display_name
from deconfuse.priors.registry import get_tile_order
from deconfuse.report.analyses.preconditions import require_fluxes
from deconfuse.report.findings import Findings, MissingInputError, ReportTable
from deconfuse.report.run_results import RunResults
from deconfuse.validate.pairs import find_close_pair, summarise_pair

_UNITS = dict.fromkeys(["first", "second", "total", "error", "error_if_independent"], "mJy")


@dataclass(frozen=True)
class ClosePair:
    """The fluxes of two sources in one band, in mJy."""

    ids: np.ndarray
    band: str
    draws: dict[str, np.ndarray]  # [2, draw], by prior
    point_estimates: dict[str, np.ndarray]  # [2], by method without a posterior, and for "truth"


def run_analysis(results: RunResults) -> Findings:
    """Select the pair, and gather its fluxes under every method."""
    best_prior = require_fluxes(results)
    band = results.select_primary_band(results.bands)
    rows = _select_pair(results, best_prior, band)
    ids = results.ids[rows]
    draws = {}
    for prior in results.priors:
        with results.open_posterior(prior) as posterior:
            draws[prior] = posterior.flux(band, ids).reshape(2, -1)
    catalogues = {method: results.read_fluxes(method) for method in results.comparison_methods}
    point_estimates = {
        method: fluxes[band].to_numpy()[rows]
        for method, fluxes in (catalogues | {"truth": results.truth}).items()
        if band in fluxes and np.isfinite(fluxes[band].to_numpy()[rows]).all()
    }
    pair = ClosePair(ids, band, draws, point_estimates)
    separation = np.linalg.norm(np.subtract(*results.positions.take(rows).vectors))
    return Findings(
        details=[
            "Where the fluxes are correlated, take the error of their sum from the draws (`Posterior.total`), not from "
            "the catalogue's errors."
        ],
        tables=[ReportTable("close_pair", compute_pair_table(pair), "The pair, and its summed flux", _UNITS)],
        figure_data=pair,
        literal_text=f"The sources are {ids[0]} and {ids[1]}, {separation:.1f}″ apart, in {get_display_name(band)}.",
    )


def _select_pair(results: RunResults, best_prior: str, band: str) -> np.ndarray:
    """Return the rows of the brightest pair that every prior, and the truth if there is one, has fluxes for."""
    fluxes = [results.read_fluxes(prior)[band] for prior in results.priors]
    is_complete = pd.concat([*fluxes, results.truth.filter([band])], axis=1).notna().all(axis=1)
    best_flux = results.read_fluxes(best_prior)[band].where(is_complete).to_numpy()
    order = max(get_tile_order(results.settings.deblend, prior) for prior in results.priors)
    rows = find_close_pair(results.positions, best_flux, results.load_map(band).beam.fwhm / 3, order)
    if rows is None:
        raise MissingInputError("two sources within a third of a beam of each other")
    return rows


def compute_pair_table(pair: ClosePair) -> pd.DataFrame:
    """Return each method's two fluxes and their sum, with its errors where there are draws."""
    rows = [{"method": prior, "band": pair.band, **summarise_pair(draws)} for prior, draws in pair.draws.items()]
    rows += [
        {"method": method, "band": pair.band, "first": first, "second": second, "total": first + second}
        for method, (first, second) in pair.point_estimates.items()
    ]
    return pd.DataFrame(rows)
