"""The SPIRE colours of the posterior draws, and those of dust templates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from deconfuse.core.bands import BANDS, SPIRE_BANDS, get_display_name
from deconfuse.report.analyses.dust_templates import load_dust_template
from deconfuse.report.analyses.flux_comparison import MIN_DENOMINATOR
from deconfuse.report.analyses.preconditions import require_fluxes
from deconfuse.report.findings import Findings, ReportTable, require_input
from deconfuse.report.run_results import RunResults
from deconfuse.validate.binned import PERCENTILES
from deconfuse.validate.tracks import compute_observed_flux

TRACK_REDSHIFTS = np.linspace(0.01, 5, 51)
COOL_UMIN, WARM_UMIN = 5, 25
_MIN_FLUX = 1.0  # mJy, in the shortest band


class FluxRatios(NamedTuple):
    """The ratios of the 250 and 500 µm fluxes to the 350 µm flux."""

    blue: np.ndarray
    red: np.ndarray


@dataclass(frozen=True)
class SpireColours:
    """The colours of the sources by method, and those of the templates by Umin, at `TRACK_REDSHIFTS`."""

    by_method: dict[str, FluxRatios]
    tracks: dict[int, FluxRatios]


def run_analysis(results: RunResults) -> Findings:
    """Compute the colours of the bright sources under each prior, and their true colours."""
    best_prior = require_fluxes(results)
    require_input(set(SPIRE_BANDS) <= set(results.bands), "all three SPIRE maps")
    threshold = f"above {_MIN_FLUX:g} mJy in {get_display_name(SPIRE_BANDS[0])}"
    is_bright = results.read_fluxes(best_prior)[SPIRE_BANDS[0]].to_numpy()[results.sample_rows] > _MIN_FLUX
    require_input(is_bright.any(), f"a source {threshold}")
    ratios = {}
    if set(SPIRE_BANDS) <= set(results.truth):
        true_fluxes = results.truth.iloc[results.sample_rows[is_bright]]
        ratios["truth"] = compute_flux_ratios(*(true_fluxes[band].to_numpy() for band in SPIRE_BANDS))
    for prior in results.priors:
        summaries = results.summarise_posterior(prior)
        ratios[prior] = compute_flux_ratios(*(summaries[band].sample[is_bright] for band in SPIRE_BANDS))
    sampling = ", from a seeded sample" if len(results.sample_rows) < len(results.fitted_rows) else ""
    return Findings(
        details=[
            f"The {is_bright.sum():,} sources are {threshold} in the {best_prior} catalogue{sampling}.",
            "The tracks are cool and warm Draine & Li (2007) templates, with a dot at each unit of redshift.",
            "Only a trained prior fits the bands jointly; under the others, independent errors broaden the colours.",
        ],
        tables=[ReportTable("colours", compute_colour_percentiles(ratios), "Percentiles of the colours")],
        figure_data=SpireColours(ratios, {umin: _compute_track(umin) for umin in (COOL_UMIN, WARM_UMIN)}),
    )


def compute_flux_ratios(flux_250: np.ndarray, flux_350: np.ndarray, flux_500: np.ndarray) -> FluxRatios:
    """Return the colours of fluxes in mJy."""
    denominator = np.maximum(flux_350, MIN_DENOMINATOR)
    return FluxRatios(flux_250 / denominator, flux_500 / denominator)


def _compute_track(umin: float) -> FluxRatios:
    template = load_dust_template(umin)
    flux_250, flux_350, flux_500 = (
        compute_observed_flux(template, BANDS[band].wavelength, TRACK_REDSHIFTS) for band in SPIRE_BANDS
    )
    return FluxRatios(flux_250 / flux_350, flux_500 / flux_350)


def compute_colour_percentiles(ratios_by_method: Mapping[str, FluxRatios]) -> pd.DataFrame:
    """Return the 16th, 50th and 84th percentiles of each method's two colours."""
    rows = [
        [method, colour, *pd.Series(values.ravel()).quantile([0.16, 0.5, 0.84])]
        for method, ratios in ratios_by_method.items()
        for colour, values in (("250/350", ratios.blue), ("500/350", ratios.red))
    ]
    return pd.DataFrame(rows, columns=["method", "colour", *PERCENTILES])
