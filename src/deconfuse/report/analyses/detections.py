"""The asymmetry of the posteriors, and the sources that the maps detect."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deconfuse.core.bands import get_display_name
from deconfuse.priors.registry import INFORMED_PRIORS
from deconfuse.report.analyses.flux_comparison import FLUX_EDGES
from deconfuse.report.analyses.frames import concatenate_frames
from deconfuse.report.analyses.preconditions import require_fluxes
from deconfuse.report.findings import Findings, ReportTable
from deconfuse.report.labels import join_words
from deconfuse.report.run_results import RunResults
from deconfuse.validate.binned import compute_running_percentiles
from deconfuse.validate.detection import (
    DETECTION_SNR,
    MAX_SYMMETRIC_RATIO,
    compute_asymmetry,
    compute_detection_limit,
)

_MIN_BIN_COUNT = 10  # sources
_QUANTITIES = ("lower", "flux", "upper", "detected", "map_error")


@dataclass(frozen=True)
class Detections:
    """The tables `detections` and `asymmetry`."""

    statistics: pd.DataFrame
    curves: pd.DataFrame


def run_analysis(results: RunResults) -> Findings:
    """Measure the asymmetry and count the detections, under each prior and in each band."""
    best_prior = require_fluxes(results)
    curves, rows = [], []
    for prior in results.priors:
        for band, measurements in results.read_measurements(prior, *_QUANTITIES).items():
            curve = compute_asymmetry_curve(measurements)
            curves.append(curve.assign(method=prior, band=band))
            limit = np.nan if prior in INFORMED_PRIORS else compute_detection_limit(curve)
            counts = compute_detection_counts(measurements, results.truth.get(band))
            rows.append({"method": prior, "band": band, "detection_limit": limit, **counts})
    detections = Detections(pd.DataFrame(rows), concatenate_frames(curves, "method", "band"))
    title = "Detections"
    if "share_spurious" in detections.statistics:
        title += "; a spurious one has a true flux below its FErr_map"
    return Findings(
        details=[
            "Under a flat prior, a dashed line marks the detection limit, above which the median stays below "
            f"{MAX_SYMMETRIC_RATIO}, if there is such a flux.",
            "An informed prior can make a posterior symmetric by itself, so a detection must then come from the map "
            f"alone: F_map above {DETECTION_SNR:g} times FErr_map, as in the Detected columns.",
            "F_map excludes the source's own prior.",
        ],
        tables=[
            ReportTable(
                "detections", detections.statistics, title, {"detection_limit": "mJy", "median_map_error": "mJy"}
            ),
            ReportTable("asymmetry", detections.curves, units={"at": "mJy"}),
        ],
        figure_data=detections,
        verdict=[describe_detections(detections.statistics, best_prior)],
    )


def compute_asymmetry_curve(measurements: pd.DataFrame) -> pd.DataFrame:
    """Return the running percentiles of the asymmetry against flux, from `lower`, `flux` and `upper`."""
    lower, flux, upper = measurements[["lower", "flux", "upper"]].to_numpy().T
    return compute_running_percentiles(flux, compute_asymmetry(lower, flux, upper), FLUX_EDGES, _MIN_BIN_COUNT)


def compute_detection_counts(measurements: pd.DataFrame, true_flux: pd.Series | None) -> dict[str, float]:
    """Count the detections from `detected` and `map_error`. With `true_flux`, add the spurious fraction."""
    detected, map_error = measurements["detected"], measurements["map_error"]
    counts = {"detected_in_map": int(detected.sum()), "median_map_error": map_error.dropna().median()}
    if true_flux is not None:
        counts["share_spurious"] = (true_flux / map_error)[detected].dropna().lt(1).mean()
    return counts


def describe_detections(statistics: pd.DataFrame, prior: str) -> str:
    """Return the number of detections under an informed `prior`, or the detection limits under another."""
    bands = statistics[statistics["method"] == prior]
    if prior in INFORMED_PRIORS:
        counts = [f"{row.detected_in_map:,} in {get_display_name(row.band)}" for row in bands.itertuples()]
        return f"Sources detected at {DETECTION_SNR:g}σ by a map alone: {join_words(counts)}."
    limits = [
        f"{row.detection_limit:.3g} mJy in {get_display_name(row.band)}"
        for row in bands.dropna(subset="detection_limit").itertuples()
    ]
    if not limits:
        return "Too few posteriors are symmetric to give a detection limit."
    return f"The detection limit, above which posteriors are symmetric, is {join_words(limits)}."
