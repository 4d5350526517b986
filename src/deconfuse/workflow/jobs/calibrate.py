"""Calibration of the maps."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from deconfuse.config.schema import Settings
from deconfuse.workflow.jobs.read import read_sky_map, read_sources, write_footprint
from deconfuse.workflow.registry import PREDICTED_FILTERS, JobContext, JobSpec, define_job


@define_job(settings=["seed", "calibrate", PREDICTED_FILTERS], upstream=[read_sources, read_sky_map, write_footprint])
def write_calibration(
    context: JobContext,
    sources: Path,
    footprint: Path,
    maps: Sequence[Path],
    calibrated_maps: Sequence[Path],
    calibration: Path,
) -> None:
    """Store the calibrated maps, and write ``calibration.json``."""
    import numpy as np

    from deconfuse.core.footprint import Footprint
    from deconfuse.deblend.source_index import SourceIndex
    from deconfuse.io.outputs.intermediates import load_array, load_map, save_map
    from deconfuse.io.outputs.results import write_json
    from deconfuse.pipeline.calibrate import calibrate_maps

    sky_maps, source_index = [load_map(path) for path in maps], SourceIndex(load_array(sources))
    result = calibrate_maps(context.settings, sky_maps, Footprint(np.load(footprint)), source_index, context.threads)
    for path, sky in zip(calibrated_maps, result.maps, strict=True):
        save_map(path, sky)
    content = {"maps": {band: asdict(values) for band, values in result.calibrations.items()}}
    write_json(calibration, content, context.provenance, allow_nan=False)


def get_map_job(settings: Settings) -> JobSpec:
    """Return the job that stores the maps which the fits read."""
    return write_calibration if settings.calibrate else read_sky_map
