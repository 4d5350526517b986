"""The offset, beam and noise scale that were measured for each map."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from deconfuse.core.bands import get_display_name
from deconfuse.core.calibration import MapCalibration
from deconfuse.io.outputs.results import read_calibrations
from deconfuse.report.analyses.preconditions import require_maps
from deconfuse.report.findings import Findings, ReportTable, require_input
from deconfuse.report.run_results import RunResults

_MAX_UNREMARKED_OFFSET = 0.15  # FWHM
_MAX_UNREMARKED_NOISE_FACTOR = 1.5
_TABLE_COLUMNS = {
    "calibration_offsets": ["east", "east_error", "north", "north_error"],
    "calibration_beams": [
        "beam_origin",
        "fwhm",
        "peak",
        "measured_fwhm",
        "measured_fwhm_error",
        "wings",
        "wings_error",
    ],
    "calibration_noise": ["noise_scale", "noise_scale_error", "is_noise_correlated", "masked_pixels"],
}
_TABLE_TITLES = (
    "The offset of each map's sources from the catalogue",
    "The beam that is fitted, and the measured width and wings",
    "The factor on each error map, and the outlier pixels",
)
_ANGLE_COLUMNS = ("east", "east_error", "north", "north_error", "fwhm", "measured_fwhm", "measured_fwhm_error")


def run_analysis(results: RunResults) -> Findings:
    """Tabulate calibration.json, and name the corrections that point to a fault in the inputs."""
    require_maps(results)
    require_input(results.settings.calibrate, "`calibrate: true`")
    by_band = read_calibrations(results.directory / "calibration.json")
    calibrations = [by_band[band] for band in results.bands]
    rows = [{name: np.nan if value is None else value for name, value in asdict(item).items()} for item in calibrations]
    frame = pd.DataFrame(rows)
    tables = [
        ReportTable(name, frame[["band", *columns]], title, {key: "arcsec" for key in columns if key in _ANGLE_COLUMNS})
        for (name, columns), title in zip(_TABLE_COLUMNS.items(), _TABLE_TITLES, strict=True)
    ]
    details = [
        "Every prior is fitted with these offsets, beams and noise scales.",
        "A beam from `fwhm`, `psf` or the map's header is used as stated, and only compared with the measured width.",
        "A value without an error is a default, because the field is too small to measure it.",
    ]
    return Findings(details, tables, attention=[line for item in calibrations for line in list_warnings(item)])


def list_warnings(calibration: MapCalibration) -> list[str]:
    """Return a sentence for a contradicted beam, and for each unusually large correction."""
    name, offset = get_display_name(calibration.band), np.hypot(calibration.east, calibration.north)
    warnings = list(filter(None, [calibration.describe_width_conflict()]))
    if offset > _MAX_UNREMARKED_OFFSET * calibration.fwhm:
        warnings.append(f"The {name} map is offset from the catalogue by {offset:.1f}″, which the fits correct.")
    if abs(np.log(calibration.noise_scale)) > np.log(_MAX_UNREMARKED_NOISE_FACTOR):
        cause = "correlated between pixels" if calibration.is_noise_correlated else "not what its error map states"
        warnings.append(
            f"The noise of the {name} map is {cause}, so the fits multiply the errors by {calibration.noise_scale:.2f}."
        )
    if calibration.masked_pixels:
        warnings.append(f"Isolated outlier pixels that are masked in the {name} map: {calibration.masked_pixels:,}.")
    return warnings
