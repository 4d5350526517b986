"""The infrared luminosities against redshift."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deconfuse.config.schema import CONTROL_METHOD
from deconfuse.core.bands import BANDS
from deconfuse.report import literature
from deconfuse.report.analyses.dust_templates import load_dust_template
from deconfuse.report.analyses.frames import build_percentile_units, concatenate_frames
from deconfuse.report.findings import Findings, ReportTable, require_input
from deconfuse.report.labels import format_refit_label
from deconfuse.report.run_results import RunResults
from deconfuse.validate.binned import compute_running_percentiles
from deconfuse.validate.tracks import compute_limiting_luminosity

_LUMINOSITY_COLUMN = "infrared_luminosity_best"
_LIMIT_UMIN = 10
_REDSHIFT_EDGES = np.arange(21) / 2


@dataclass(frozen=True)
class Luminosities:
    """Each frame has the columns `redshift` and `luminosity`, in L☉."""

    all_galaxies: pd.DataFrame  # under the best method
    samples: dict[str, pd.DataFrame]  # by method
    is_alma_sample: bool  # whether `samples` have the ALMA sources, or all galaxies
    confusion_limit: pd.DataFrame

    @property
    def sample_name(self) -> str:
        """What `samples` consist of."""
        return "ALMA sources" if self.is_alma_sample else "galaxies"


def run_analysis(results: RunResults) -> Findings:
    """Compare each method's luminosities with the confusion limit."""
    require_input(
        results.settings.catalogue.has_photometry and (results.methods or results.has_sed_predictions),
        "`catalogue.bands` and `catalogue.redshift`",
    )
    file_names = {method: f"{method}/seds.fits" for method in results.methods} or {CONTROL_METHOD: "priors.fits"}
    fits = {method: _read_luminosities(results, file_name) for method, file_name in file_names.items()}
    best_method = results.best_prior or next(iter(fits))
    galaxies = fits[best_method].query("luminosity > 0").dropna()
    require_input(len(galaxies), "a galaxy with an SED fit")
    is_alma_sample = len(results.alma_rows) > 0
    rows = results.alma_rows if is_alma_sample else galaxies.index
    samples = {method: frame.loc[rows].query("luminosity > 0") for method, frame in fits.items()}
    limit = compute_confusion_limit(max(1.1 * galaxies["redshift"].max(), 1))
    luminosities = Luminosities(galaxies, samples, is_alma_sample, limit)

    statistics, curves = [], []
    for method, sample in samples.items():
        statistics.append({"method": method, **compute_luminosity_statistics(sample, limit)})
        curve = compute_running_percentiles(
            sample["redshift"].to_numpy(), sample["luminosity"].to_numpy(), _REDSHIFT_EDGES
        )
        curves.append(curve.assign(method=method))
    return Findings(
        details=[
            f"Grey is the density of all galaxies, from {format_refit_label(best_method)}; colours are the "
            f"{luminosities.sample_name}, by method.",
            f"The limit is a Draine & Li (2007) template with Umin = {_LIMIT_UMIN}, scaled to the published "
            f"{literature.CONFUSION_LIMIT:g} mJy of Nguyen et al. (2010).",
            "Far below it, a luminosity depends mostly on the photometry.",
        ],
        tables=[
            ReportTable(
                "luminosities",
                pd.DataFrame(statistics),
                f"The {luminosities.sample_name}",
                {"median_luminosity": "solLum"},
            ),
            ReportTable(
                "luminosity_curves", concatenate_frames(curves, "method"), units=build_percentile_units("solLum")
            ),
        ],
        figure_data=luminosities,
    )


def _read_luminosities(results: RunResults, file_name: str) -> pd.DataFrame:
    luminosity = results.read_columns(file_name, [_LUMINOSITY_COLUMN])[_LUMINOSITY_COLUMN]
    return pd.DataFrame({"redshift": results.galaxy_redshifts, "luminosity": luminosity})


def compute_confusion_limit(max_redshift: float) -> pd.DataFrame:
    """Return the `luminosity` of a galaxy at the published confusion limit, against `redshift`."""
    redshift = np.geomspace(0.05, max_redshift, 60)
    wavelength = BANDS[literature.CONFUSION_BAND].wavelength
    template = load_dust_template(_LIMIT_UMIN)
    luminosity = compute_limiting_luminosity(template, wavelength, literature.CONFUSION_LIMIT, redshift)
    return pd.DataFrame({"redshift": redshift, "luminosity": luminosity})


def compute_luminosity_statistics(sample: pd.DataFrame, limit: pd.DataFrame) -> dict[str, float]:
    """Return the size and median luminosity of `sample`, and its fraction below the curve `limit`."""
    limiting_luminosity = np.interp(sample["redshift"], limit["redshift"], limit["luminosity"])
    return {
        "sources": len(sample),
        "median_luminosity": sample["luminosity"].median(),
        "share_below_limit": (sample["luminosity"] < limiting_luminosity).mean(),
    }
