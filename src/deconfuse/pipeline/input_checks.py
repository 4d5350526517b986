"""The checks that precede any fit. They run to completion, so that all problems are reported together."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from deconfuse.config.input_files import iter_input_files
from deconfuse.config.schema import RESERVED_OUTPUT_NAMES, FluxTableSettings, Settings
from deconfuse.core.footprint import Footprint
from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap
from deconfuse.deblend.calibration.correlation import find_correlation_peak
from deconfuse.deblend.source_index import filter_tiles_by_region
from deconfuse.errors import InputError, collect_results
from deconfuse.io.inputs.maps import read_map
from deconfuse.io.inputs.measurements import MeasurementTable, read_measurement_table
from deconfuse.io.inputs.moc import read_moc
from deconfuse.io.inputs.source_lists import CombinedCatalogue
from deconfuse.io.inputs.truth import read_truth
from deconfuse.pipeline.consistency.alignment import (
    MIN_SIGNIFICANCE,
    correlate_source_lists,
    find_misalignment,
    is_correlation_missing,
)
from deconfuse.pipeline.consistency.beam_width import find_width_mismatch
from deconfuse.pipeline.consistency.emitters import select_likely_emitters
from deconfuse.pipeline.consistency.noise import MAX_ERROR_RATIO, find_noise_mismatch
from deconfuse.pipeline.consistency.photometry import find_unfittable_bands
from deconfuse.pipeline.engines import build_magphys_engine, build_sed_engine, load_far_infrared_filters
from deconfuse.pipeline.input_summary import InputSummary
from deconfuse.pipeline.inputs import build_footprint, build_source_records
from deconfuse.pipeline.score import match_checked_measurements
from deconfuse.priors.registry import get_tile_order
from deconfuse.utils.hashing import compute_file_checksum

MAX_SOURCES_PER_TILE = 40_000
MAX_PIXELS_PER_TILE = 500_000
_BASE_TILE_AREA = 4 * np.pi / 12 * (np.degrees(1) * 3600) ** 2  # arcsec², at HEALPix order 0


def check_inputs(settings: Settings) -> InputSummary:
    """Check the files that `settings` name, and return their summary with checksums."""
    checker = InputChecker(settings)
    checks: list[Callable[[], object]] = [partial(_check_results_directory, settings), checker.check_all]
    collect_results(checks)
    for path in iter_input_files(settings.model_dump()):
        checker.summary.checksums[str(path)] = compute_file_checksum(path)
    return checker.summary


def _check_results_directory(settings: Settings) -> None:
    """Raise InputError if `results` is not writable, or if an input has the path of an output.

    The workflow's collision check does not cover such an input if an earlier run wrote it.
    """
    results = settings.results.resolve()
    existing = next(directory for directory in (results, *results.parents) if directory.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"results: {existing} is not a writable directory.")
    for path in iter_input_files(settings.model_dump()):
        if path.resolve().is_relative_to(results):
            top_level_name = path.resolve().relative_to(results).parts[0]
            if top_level_name in (*settings.methods, *RESERVED_OUTPUT_NAMES):
                raise InputError(f"{path} is an input, but the run would overwrite it. Choose other `results`.")


class InputChecker:
    """The input checks of the workflow, of ``deconfuse check`` and of the API.

    Parameters
    ----------
    settings
        The validated config.
    catalogue, maps
        Inputs that are already in memory, with `maps` in the order of ``settings.maps``. By default they are read
        from their files, one map at a time.
    """

    def __init__(
        self, settings: Settings, catalogue: CombinedCatalogue | None = None, maps: Sequence[SkyMap] = ()
    ) -> None:
        self.summary = InputSummary(sources=0)
        self._settings = settings
        self._loaded_catalogue = catalogue
        self._loaded_maps = maps

    def check_all(self) -> InputSummary:
        """Return the summary, or raise one InputError that lists every problem."""
        settings = self._settings
        flux_tables = [*settings.external, *filter(None, [settings.flux_prior.table])]
        checks: list[Callable[[], object]] = [
            self._check_columns,
            self._check_photometry,
            self._check_sed_fit,
            *(partial(self._check_map, index) for index in range(len(settings.maps))),
            *(partial(self._check_flux_table, table) for table in flux_tables),
            self._check_validation,
            self._check_footprint,
            self._check_extra_sources,
            *(partial(self._check_tiles, prior) for prior in settings.active_priors),
            self._check_sed_engines,
            self._check_sampler,
            self._check_truth,
        ]
        collect_results(checks)
        self.summary.sources = len(self._catalogue)
        self.summary.notes += self._catalogue.notes
        if settings.skip_checks:
            self.summary.notes.append(f"skip_checks turns off these checks: {', '.join(settings.skip_checks)}.")
        return self.summary

    def check_tile_sizes(self, prior: str) -> None:
        """Check the tiles of a prior that the settings need not list, on the maps in memory."""
        self._check_tiles(prior)
        for sky in self._loaded_maps:
            self._check_tile_pixels(sky, prior)

    @cached_property
    def _catalogue(self) -> CombinedCatalogue:
        return CombinedCatalogue(self._settings) if self._loaded_catalogue is None else self._loaded_catalogue

    @cached_property
    def _measurements(self) -> MeasurementTable:
        assert self._settings.validation
        return read_measurement_table(self._settings.validation)

    @cached_property
    def _matches(self) -> pd.DataFrame:
        return match_checked_measurements(self._settings, self._measurements.rows, self._catalogue.positions)

    @cached_property
    def _emitters(self) -> Positions:
        return select_likely_emitters(self._catalogue.main)

    def _check_columns(self) -> None:
        attributes = ("ids", "positions", "radius", "redshift", "is_galaxy", "features")
        collect_results(partial(getattr, self._catalogue, attribute) for attribute in attributes)

    def _check_photometry(self) -> None:
        photometry = self._catalogue.photometry
        if not self._settings.catalogue.has_photometry:
            if photometry.filters:
                self.summary.notes.append(
                    "Without catalogue.redshift, no SED is fitted. The colours still inform the learned prior."
                )
            return
        has_redshift = photometry.redshift > 0
        if not has_redshift.any():
            raise InputError(f"{self._catalogue.main.table.label} has no source with a positive redshift.")
        self.summary.bands = len(photometry.filters)
        self.summary.notes.append(
            f"Of {len(photometry):,} sources, {(~has_redshift).sum():,} have no redshift and "
            f"{(~self._catalogue.is_galaxy).sum():,} are not galaxies. Those get a fallback prior."
        )

    def _check_sed_fit(self) -> None:
        catalogue = self._catalogue.main
        if self._settings.catalogue.has_photometry:
            columns = [band.flux for band in catalogue.settings.bands]
            find_problem = partial(find_unfittable_bands, catalogue.photometry, catalogue.is_galaxy, columns)
            self._run_consistency_check("sed_fit", catalogue.table.label, find_problem)

    def _run_consistency_check(self, name: str, label: str, find_problem: Callable[[], str | None]) -> None:
        if name not in self._settings.skip_checks and (problem := find_problem()):
            raise InputError(f"{label}: {problem} If the data are right, add {name} to skip_checks.")

    def _check_flux_table(self, table: FluxTableSettings) -> None:
        self._catalogue.read_flux_table(table)

    def _check_map(self, index: int) -> None:
        map_settings = self._settings.maps[index]
        sky = self._loaded_maps[index] if self._loaded_maps else read_map(map_settings)
        label = f"the {sky.band} map" if self._loaded_maps else str(map_settings.path)
        self._check_overlap(sky, label)
        for prior in self._settings.active_priors:
            self._check_tile_pixels(sky, prior)
        self.summary.pixels = max(self.summary.pixels, sky.image.size)
        if sky.needs_survey_beam:
            self.summary.notes.append(f"{sky.band}: the beam is a nominal one. Give the survey's own as `psf`.")
        collect_results(partial(check, sky, label) for check in (self._check_map_noise, self._check_map_sources))

    def _check_map_noise(self, sky: SkyMap, label: str) -> None:
        self._run_consistency_check("noise", label, partial(find_noise_mismatch, sky))
        if "noise" not in self._settings.skip_checks and (problem := find_noise_mismatch(sky, MAX_ERROR_RATIO)):
            self.summary.add_warning(f"{sky.band}: {problem}")

    def _check_map_sources(self, sky: SkyMap, label: str) -> None:
        # Starlight does not always trace far-infrared flux, so the whole catalogue is the second choice.
        trials = correlate_source_lists(sky, [self._emitters, self._catalogue.main.positions])
        self._run_consistency_check("alignment", label, partial(find_misalignment, sky, trials))
        if trials[0].correlation.significance >= MIN_SIGNIFICANCE:
            self._run_consistency_check("beam_width", label, partial(find_width_mismatch, sky, trials[0].windows))
            self._describe_offset(sky)
        elif is_correlation_missing(trials) and "alignment" not in self._settings.skip_checks:
            self.summary.add_warning(
                f"{sky.band}: the map shows no emission at the catalogue's positions. Unless the sources are "
                "expected to be faint, check that the map is of this field."
            )
        else:
            self.summary.notes.append(f"{sky.band}: the sources are too few or too faint to verify the map's WCS.")

    def _check_overlap(self, sky: SkyMap, label: str) -> None:
        positions = self._catalogue.main.positions
        on_map_count = sky.has_valid_pixel(positions).sum()
        if not on_map_count:
            height, width = sky.image.shape
            centre = sky.to_sky(np.array([width / 2]), np.array([height / 2]))
            is_exchanged = sky.has_valid_pixel(Positions(positions.dec, positions.ra)).any()
            advice = "RA and Dec are exchanged." if is_exchanged else "Check the position columns and their unit."
            raise InputError(
                f"No source of the catalogue lies on {label}. {advice} "
                f"The sources are near {np.nanmedian(positions.ra):.3f}°, {np.nanmedian(positions.dec):.3f}°, "
                f"and the map is near {centre.ra[0]:.3f}°, {centre.dec[0]:.3f}°."
            )
        self.summary.notes.append(
            f"{sky.band}: {on_map_count:,} sources are on the map and {len(positions) - on_map_count:,} are off it."
        )

    def _describe_offset(self, sky: SkyMap) -> None:
        peak = find_correlation_peak(sky, self._emitters, np.ones(len(self._emitters)))
        if not peak or not (peak.east or peak.north):
            return
        message = (
            f"{sky.band}: the map lies about {peak.east:+.0f}″ east and {peak.north:+.0f}″ north of the catalogue."
        )
        if self._settings.calibrate:
            self.summary.notes.append(f"{message} The calibration will measure and correct this offset.")
        else:
            self.summary.add_warning(f"{message} This offset lowers the fluxes: set `calibrate: true`.")

    def _check_tile_pixels(self, sky: SkyMap, prior: str) -> None:
        order = get_tile_order(self._settings.deblend, prior)
        pixel_count = _BASE_TILE_AREA / 4**order / sky.pixel_size**2
        if pixel_count > MAX_PIXELS_PER_TILE:
            pixel_count = min(pixel_count, np.isfinite(sky.image).sum())
        if pixel_count > MAX_PIXELS_PER_TILE:
            raise InputError(
                f"A tile of order {order} contains {pixel_count:,.0f} pixels of the {sky.band} map. "
                f"The limit is {MAX_PIXELS_PER_TILE:,}. Raise deblend.order."
            )

    def _check_validation(self) -> None:
        if validation := self._settings.validation:
            self.summary.notes += [
                f"Of {len(self._measurements.rows):,} usable rows in {validation.path}, "
                f"{self._matches['measurements'].sum():,} match {len(self._matches):,} sources.",
                *self._measurements.notes,
            ]

    def _check_footprint(self) -> None:
        path = self._settings.deblend.footprint
        if isinstance(path, Path) and not Footprint(read_moc(path)).contains(self._catalogue.positions).any():
            raise InputError(f"No source of the catalogue lies in the MOC {path}.")

    def _check_extra_sources(self) -> None:
        if not self._settings.extra_sources:
            return
        catalogue = self._catalogue
        footprint = build_footprint(self._settings.deblend, build_source_records(catalogue))
        is_inside = footprint.contains(catalogue.positions)
        for index, name in enumerate(self._settings.extra_source_names, 1):
            if outside_count := np.count_nonzero(~is_inside & (catalogue.list_indices == index)):
                self.summary.notes.append(
                    f"{name}: {outside_count:,} sources lie outside the footprint, where no pixel is fitted."
                )

    def _check_tiles(self, prior: str) -> None:
        deblend = self._settings.deblend
        order = get_tile_order(deblend, prior)
        source_tiles = self._catalogue.positions.to_healpix(order)
        source_counts = pd.Series(source_tiles[source_tiles >= 0]).value_counts()
        candidates = source_tiles[self._matches.index] if deblend.tiles == "validation" else source_counts.index
        tiles = filter_tiles_by_region(np.unique(candidates), order, deblend.region)
        if not tiles.size:
            raise InputError("No source to be fitted lies in deblend.region.")
        max_source_count = int(source_counts[tiles].max())
        if max_source_count > MAX_SOURCES_PER_TILE:
            raise InputError(
                f"A tile of order {order} contains {max_source_count:,} sources. The limit is "
                f"{MAX_SOURCES_PER_TILE:,}. Raise deblend.order, or check the position columns."
            )
        self.summary.tiles[prior] = len(tiles)
        self.summary.crowding[prior] = max_source_count

    def _check_sed_engines(self) -> None:
        settings = self._settings
        far_infrared_filters = load_far_infrared_filters(settings)
        if not settings.catalogue.has_photometry:
            return
        engine = build_sed_engine(settings.sed)
        catalogue_filters = self._catalogue.photometry.filters
        filters = [*catalogue_filters, *far_infrared_filters.values()]
        if settings.validation and settings.sed.engine == "pcigale":
            from deconfuse.sed.pcigale.bracketing import build_bracketing_filters

            # Registered now, so that no job has to wait for exclusive access to CIGALE's database.
            filters += build_bracketing_filters(self._measurements.rows["wavelength"].to_numpy())
        engine.check_filters(filters)
        if settings.validation and (magphys := build_magphys_engine(settings.validation)):
            magphys.check_filters(
                [*catalogue_filters, *(far_infrared_filters[band] for band in settings.measured_bands)]
            )

    def _check_sampler(self) -> None:
        if self._settings.deblend.engine == "stan" and self._settings.maps:
            from deconfuse.deblend.samplers.stan import find_cmdstan

            find_cmdstan(self._settings.deblend.cmdstan)

    def _check_truth(self) -> None:
        if self._settings.truth:
            read_truth(self._settings.truth, self._catalogue, self._settings.map_bands)
