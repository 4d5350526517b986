"""Calibration of the maps against the catalogue, before any prior is trained or any tile is fitted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from deconfuse.config.schema import Settings
from deconfuse.core.calibration import MapCalibration
from deconfuse.core.footprint import Footprint
from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap
from deconfuse.deblend.calibration.correlation import find_correlation_peak
from deconfuse.deblend.calibration.likelihood import fit_responses
from deconfuse.deblend.calibration.response import (
    DEFAULT_PARAMETERS,
    Parameter,
    apply_response,
    build_beam,
    drop_weak_wings,
)
from deconfuse.deblend.calibration.sample import CalibrationSample
from deconfuse.deblend.calibration.spectrum import (
    NoiseScale,
    is_matched_filtered,
    measure_noise_scale,
    measure_spectrum,
)
from deconfuse.deblend.calibration.spikes import mask_spikes
from deconfuse.deblend.source_index import SourceIndex
from deconfuse.errors import InputError
from deconfuse.io.inputs.matched_filter import MATCHED_FILTER_ADVICE
from deconfuse.pipeline.engines import load_far_infrared_filters
from deconfuse.priors.learned import LearnedPrior
from deconfuse.utils.progress import logger

_MIN_SOURCE_COUNT = 60  # a shorter list cannot train a flux prior, and is often selected on the map itself
_MIN_NOISE_SIGNIFICANCE = 2.0  # σ; a smaller difference from the error map is not applied
_MAX_WIDTH_CONFLICT = 0.25  # fraction of the stated FWHM


class CalibratedMaps(NamedTuple):
    """The maps that every prior fits, in the order of the input maps, and their calibrations by band."""

    maps: list[SkyMap]
    calibrations: dict[str, MapCalibration]


def calibrate_maps(
    settings: Settings, maps: Sequence[SkyMap], footprint: Footprint, sources: SourceIndex, threads: int = 1
) -> CalibratedMaps:
    """Measure and apply each map's outlier pixels, noise scale, offset and beam. `threads` changes no result."""
    sorted_maps = sorted(maps, key=lambda sky: sky.band)
    calibrated_maps, calibrations = {}, {}
    with threadpool_limits(1):
        sample = CalibrationSample.from_sources(sources, sorted_maps, settings.seed)
        corrections = [_correct_pixels(settings, sky, Positions.from_table(sample.catalogue)) for sky in sorted_maps]
        responses = _measure_responses(settings, [item.sky for item in corrections], footprint, sample, threads)
    for correction, (parameters, errors) in zip(corrections, responses, strict=True):
        sky = apply_response(correction.sky, drop_weak_wings(parameters))
        if sky.beam.origin != "nominal":
            sky = replace(sky, beam=correction.sky.beam)
        calibration = _build_calibration(correction, sky, parameters, errors)
        _check_and_log(settings, calibration)
        calibrated_maps[sky.band], calibrations[sky.band] = sky, calibration
    return CalibratedMaps([calibrated_maps[sky.band] for sky in maps], calibrations)


class _PixelCorrection(NamedTuple):
    """A map with its outlier pixels masked and its errors scaled."""

    sky: SkyMap
    masked_count: int
    noise_scale: NoiseScale | None


def _correct_pixels(settings: Settings, sky: SkyMap, positions: Positions) -> _PixelCorrection:
    sky, masked_count = mask_spikes(sky)
    spectrum = measure_spectrum(sky, positions)
    if spectrum and "matched_filter" not in settings.skip_checks and is_matched_filtered(spectrum):
        raise InputError(
            f"The {sky.band} map is matched-filtered, according to its power spectrum, which is suppressed both above "
            f"and below the beam's frequencies. {MATCHED_FILTER_ADVICE} If the map is unfiltered, add matched_filter "
            "to skip_checks."
        )
    scale = measure_noise_scale(spectrum) if spectrum else None
    if scale and abs(np.log(scale.value)) < _MIN_NOISE_SIGNIFICANCE * scale.log_error:
        scale = scale._replace(value=1.0)
    elif scale:
        levels = sky.levels._replace(noise=scale.value * sky.levels.noise)
        sky = replace(sky, error=scale.value * sky.error, cached_levels=levels)
    return _PixelCorrection(sky, masked_count, scale)


def _measure_responses(
    settings: Settings, maps: Sequence[SkyMap], footprint: Footprint, sample: CalibrationSample, threads: int
) -> list[tuple[np.ndarray, np.ndarray | None]]:
    """Return each map's parameters and their errors, or the defaults and None if the sources are too few."""
    positions, weights = sample.list_weighted_sources()
    if len(positions) < _MIN_SOURCE_COUNT:
        return [(DEFAULT_PARAMETERS, None) for _ in maps]
    offsets = np.zeros((len(maps), 2))
    peaks = [find_correlation_peak(sky, positions, weights) for sky in maps]
    if best_peak := max(filter(None, peaks), key=lambda peak: peak.significance, default=None):
        offsets[:] = [(peak or best_peak)[:2] for peak in peaks]
    bands, filters = [sky.band for sky in maps], load_far_infrared_filters(settings)
    wavelengths, noise = [filters[band].micron for band in bands], [sky.levels.noise for sky in maps]
    prior = LearnedPrior.from_sources(sample.catalogue, bands, wavelengths, noise, settings.extra_source_names)
    estimate = fit_responses(maps, footprint, sample.tiles, prior, offsets, settings.seed, threads)
    return list(zip(*estimate, strict=True))


def _build_calibration(
    correction: _PixelCorrection, calibrated: SkyMap, parameters: np.ndarray, errors: np.ndarray | None
) -> MapCalibration:
    east, north, _, wings = parameters.tolist()
    east_error, north_error, width_error, wings_error = (None,) * len(Parameter) if errors is None else errors.tolist()
    measured_fwhm = float(build_beam(correction.sky, parameters).fwhm)
    beam, scale, is_nominal = calibrated.beam, correction.noise_scale, calibrated.beam.origin == "nominal"
    return MapCalibration(
        band=calibrated.band,
        east=east,
        east_error=east_error,
        north=north,
        north_error=north_error,
        beam_origin=beam.origin,
        fwhm=float(beam.fwhm),
        peak=float(beam.peak),
        measured_fwhm=None if width_error is None else measured_fwhm,
        measured_fwhm_error=None if width_error is None else measured_fwhm * width_error,
        wings=wings if is_nominal else None,
        wings_error=wings_error if is_nominal else None,
        noise_scale=scale.value if scale else 1.0,
        noise_scale_error=scale.value * scale.log_error if scale else None,
        is_noise_correlated=bool(scale and scale.is_correlated),
        masked_pixels=correction.masked_count,
    )


def _check_and_log(settings: Settings, calibration: MapCalibration) -> None:
    """Raise InputError if the measured width grossly contradicts a stated beam, and log the calibration otherwise."""
    gross_conflict = calibration.describe_width_conflict(_MAX_WIDTH_CONFLICT)
    if gross_conflict and "beam_width" not in settings.skip_checks:
        raise InputError(f"{gross_conflict} Correct the beam. If it is right, add beam_width to skip_checks.")
    logger.info(
        "%s: offset %+.2f″ east and %+.2f″ north, FWHM %.2f″, noise scale %.2f, %d pixels masked",
        calibration.band,
        calibration.east,
        calibration.north,
        calibration.fwhm,
        calibration.noise_scale,
        calibration.masked_pixels,
    )
    if conflict := calibration.describe_width_conflict():
        logger.warning("%s", conflict)
