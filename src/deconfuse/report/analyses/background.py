"""The fraction of the infrared background that the sources resolve."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from deconfuse.core.bands import BANDS, get_display_name
from deconfuse.report import literature
from deconfuse.report.analyses.fitted_area import list_selection_caveats, measure_fitted_region
from deconfuse.report.analyses.preconditions import require_fluxes
from deconfuse.report.findings import Findings, ReportTable
from deconfuse.report.labels import join_words
from deconfuse.report.run_results import RunResults
from deconfuse.validate.counts import compute_intensity

_MAX_FIRAS_FRACTION = 1.5
_UNITS = {"area": "deg2", "intensity": "nW/(m2 sr)", "intensity_error": "nW/(m2 sr)"}


def run_analysis(results: RunResults) -> Findings:
    """Sum the fluxes under each prior, and compare them with the background that FIRAS measured."""
    best_prior = require_fluxes(results)
    rows = [_measure_band(results, prior, band) for prior in results.priors for band in results.bands]
    fractions = pd.DataFrame(rows).dropna(subset="share_of_firas")
    attention = [
        f"The {prior} fluxes sum to as much as {fraction:.1f} times the infrared background. The fluxes of sources "
        "with a broad prior are biased high, and so are their sums and counts."
        for prior, fraction in fractions.groupby("method", sort=False)["share_of_firas"].max().items()
        if fraction > _MAX_FIRAS_FRACTION
    ]
    resolved = join_words(
        f"{row.share_of_firas:.0%} in {get_display_name(row.band)}"
        for row in fractions[fractions["method"] == best_prior].itertuples()
    )
    verdict = [f"Of the background that FIRAS measured, the sources resolve {resolved}."] if resolved else []
    details = [
        "The summed flux of the catalogue's sources in each posterior draw, over the fitted area.",
        "The error is the posterior's alone: it excludes calibration, cosmic variance and the 25% error of FIRAS.",
        "A map has no zero level, so the flux of the faintest sources is set by their priors.",
    ]
    if not results.truth.empty:
        details.append("“Over truth” is the ratio of the sums over the scored sources.")
    table = pd.DataFrame(rows + _list_published_rows(results.bands))
    return Findings(
        details + list_selection_caveats(results),
        [ReportTable("background", table, "The resolved infrared background", _UNITS)],
        verdict=verdict,
        attention=attention,
    )


def _measure_band(results: RunResults, prior: str, band: str) -> dict[str, Any]:
    summary = results.summarise_posterior(prior)[band]
    area = measure_fitted_region(results, prior, band).area
    if band in literature.BACKGROUNDS:
        wavelength, firas_intensity = BANDS[band].wavelength, literature.BACKGROUNDS[band].firas
    else:
        wavelength, firas_intensity = results.filters[band].micron, np.nan
    row: dict[str, Any] = {"origin": literature.RUN_ORIGIN, "method": prior, "band": band, "area": area}
    row |= compute_resolved_background(summary.total, wavelength, area, firas_intensity)
    if band in results.truth:
        row["over_truth"] = compute_sum_ratio(summary.mean, results.truth[band].to_numpy())
    return row


def compute_resolved_background(
    total_flux: np.ndarray, wavelength: float, area: float, firas_intensity: float
) -> dict[str, float]:
    """Return νIν in nW/m²/sr and its error, from each draw's `total_flux` in mJy at `wavelength` µm on `area` deg²."""
    lower, median, upper = np.percentile(compute_intensity(total_flux, wavelength, area), [16, 50, 84])
    return {"intensity": median, "intensity_error": (upper - lower) / 2, "share_of_firas": median / firas_intensity}


def compute_sum_ratio(flux: np.ndarray, true_flux: np.ndarray) -> float:
    """Return the sum of `flux` over that of `true_flux`, for the sources that have both; NaN if the latter is 0."""
    totals = pd.DataFrame({"measured": flux, "true": true_flux}).dropna().sum()
    return totals["measured"] / totals["true"] if totals["true"] else np.nan


def _list_published_rows(bands: Sequence[str]) -> list[dict[str, Any]]:
    backgrounds = {band: values for band, values in literature.BACKGROUNDS.items() if band in bands}
    intensities = {
        ("Lagache & Puget 2000", "FIRAS"): {band: values.firas for band, values in backgrounds.items()},
        ("Hurley et al. 2017", "XID+"): {band: values.xidplus for band, values in backgrounds.items()},
    }
    return [
        {
            "origin": literature.PUBLISHED_PREFIX + paper,
            "method": method,
            "band": band,
            "intensity": intensity,
            "share_of_firas": intensity / backgrounds[band].firas,
        }
        for (paper, method), by_band in intensities.items()
        for band, intensity in by_band.items()
    ]
