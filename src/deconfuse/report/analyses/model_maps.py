"""The goodness of fit of the model maps."""

import numpy as np
import pandas as pd

from deconfuse.core.bands import get_display_name
from deconfuse.priors.registry import INFORMED_PRIORS
from deconfuse.report.analyses.cutouts import load_cutouts
from deconfuse.report.analyses.preconditions import require_fluxes
from deconfuse.report.findings import Findings, ReportTable
from deconfuse.report.images import compute_stride, read_strided
from deconfuse.report.manifest import IMAGE_KINDS
from deconfuse.report.run_results import RunResults

_MAX_RADIUS_ARCSEC = 240.0
_MAX_RADIUS_BEAMS = 20
_MAX_PIXEL_COUNT = 1e6
_MAX_MISFIT = 0.5  # of Pval_res
_MAX_POOR_FIT_FRACTION = 0.1
_MIN_BACKGROUND = -3  # in units of the map's pixel scatter


def run_analysis(results: RunResults) -> Findings:
    """Cut out the centre of the field, and measure the residuals under each prior."""
    best_prior = require_fluxes(results)
    sample_positions = results.positions.take(results.sample_rows)
    distances = np.linalg.norm(sample_positions.vectors - np.median(sample_positions.vectors, axis=0), axis=1)
    central_position = sample_positions.take(np.array([distances.argmin()]))
    cutouts = []
    for band in results.bands:
        radius = min(_MAX_RADIUS_ARCSEC, _MAX_RADIUS_BEAMS * results.load_map(band).beam.fwhm)
        cutouts.append(load_cutouts(results, best_prior, band, central_position, radius, IMAGE_KINDS))
    quality = _tabulate_fit_quality(results)
    table = ReportTable(
        "fit_quality",
        quality.drop(columns="pixel_scatter"),
        f"The median background and confusion noise, the residuals, and the sources with Pval_res above {_MAX_MISFIT}",
        {"background": "mJy/beam", "confusion": "mJy/beam"},
    )
    details = [
        f"The model is the posterior mean under the {best_prior} prior, including the background.",
        "The p-value is the probability that a map replicated from the posterior is brighter than the data.",
        "Red pixels, near 0, have flux that the model lacks, and a good fit leaves no coherent structure.",
        "Grey pixels were not fitted.",
    ]
    return Findings(details, [table], cutouts, attention=list_fit_warnings(quality))


def _tabulate_fit_quality(results: RunResults) -> pd.DataFrame:
    rows = []
    for prior in results.priors:
        for band, measurements in results.read_measurements(prior, "background", "confusion", "misfit").items():
            sky_map = results.load_map(band)
            stride = compute_stride(sky_map.image, _MAX_PIXEL_COUNT)
            residual = read_strided(results.get_image_path(prior, "residual", band), stride)
            quality = compute_fit_quality(measurements, residual / sky_map.error[::stride, ::stride])
            rows.append({"method": prior, "band": band, **quality, "pixel_scatter": sky_map.levels.scatter})
    return pd.DataFrame(rows)


def compute_fit_quality(measurements: pd.DataFrame, normalised_residual: np.ndarray) -> dict[str, float]:
    """Summarise the `background`, `confusion` and `misfit` of the sources, and the residual over the noise."""
    return {
        "background": measurements["background"].dropna().median(),
        "confusion": measurements["confusion"].dropna().median(),
        "rms_over_noise": pd.Series(normalised_residual.ravel() ** 2).mean() ** 0.5,
        "share_poor_fit": (measurements["misfit"].dropna() > _MAX_MISFIT).mean(),
    }


def list_fit_warnings(quality: pd.DataFrame) -> list[str]:
    """Warn of a strongly negative background under an uninformed prior, and of many poorly fitted sources."""
    warnings = []
    for prior, bands in quality.groupby("method", sort=False):
        relative_background = (bands["background"] / bands["pixel_scatter"]).fillna(0)
        if prior not in INFORMED_PRIORS and relative_background.min() < _MIN_BACKGROUND:
            lowest = bands.loc[relative_background.idxmin()]
            warnings.append(
                f"Under the {prior} prior the background is {lowest['background']:.0f} mJy/beam in "
                f"{get_display_name(lowest['band'])}. Every flux is positive, so a deep catalogue adds flux that a "
                "negative background compensates. This is inherent in the prior, and its faint fluxes are too high."
            )
        poor_fit_fraction = bands["share_poor_fit"].max()
        if poor_fit_fraction > _MAX_POOR_FIT_FRACTION:
            warnings.append(
                f"Under the {prior} prior, the model fits poorly around up to {poor_fit_fraction:.0%} of the sources."
            )
    return warnings
