"""Tile selection, prior training, tile fits and their merge."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from deconfuse.config.schema import Settings
from deconfuse.priors.registry import PRIORS, get_tile_order, uses_predictions
from deconfuse.utils.files import write_atomically
from deconfuse.utils.hashing import DIGEST_GLOB, compute_digest
from deconfuse.workflow.jobs.calibrate import get_map_job
from deconfuse.workflow.jobs.predict import write_priors
from deconfuse.workflow.jobs.read import read_sources, write_footprint
from deconfuse.workflow.partitions import select_partition
from deconfuse.workflow.registry import PREDICTED_FILTERS, JobContext, JobSpec, define_job

if TYPE_CHECKING:
    from deconfuse.deblend.deblender import Deblender
    from deconfuse.deblend.source_index import SourceIndex
    from deconfuse.deblend.summaries import TileResult
    from deconfuse.priors.learned import LearnedPrior

NOISE_PRIOR_SETTINGS = (
    "deblend.background_mean",
    "deblend.background_sigma",
    "deblend.confusion_scale",
    "deblend.confusion_limit",
)
TILE_SELECTION_SETTINGS = ("deblend.order", "deblend.tiles", "deblend.region")


def _list_selection_settings(settings: Settings, _: str) -> Sequence[str]:
    if settings.deblend.tiles == "validation":
        return [*TILE_SELECTION_SETTINGS, "validation"]
    return TILE_SELECTION_SETTINGS


@define_job(
    wildcard="prior",
    settings=_list_selection_settings,
    excluded_settings=["validation.magphys"],
    upstream=[read_sources, write_footprint],
)
def select_tiles(context: JobContext, prior: str, sources: Path, footprint: Path, tiles: Path) -> None:
    """Store the HEALPix indices of the tiles to fit under `prior`."""
    import numpy as np

    from deconfuse.core.footprint import Footprint
    from deconfuse.core.positions import Positions
    from deconfuse.io.outputs.intermediates import load_array, save_array
    from deconfuse.pipeline.deblend import select_fitted_tiles

    positions = Positions.from_table(load_array(sources))
    save_array(tiles, select_fitted_tiles(context.settings, prior, positions, Footprint(np.load(footprint))))


def _list_model_upstream(settings: Settings, prior: str) -> list[JobSpec]:
    """Return the jobs whose outputs define the model of a tile under `prior`."""
    jobs = [read_sources, get_map_job(settings), write_footprint]
    return [*jobs, write_priors] if uses_predictions(settings, prior) else jobs


@define_job(
    wildcard="prior",
    settings=["seed", "calibrate", "deblend.margin", *NOISE_PRIOR_SETTINGS, PREDICTED_FILTERS],
    upstream=_list_model_upstream,
)
def train_prior(
    context: JobContext,
    prior: str,
    sources: Path,
    footprint: Path,
    maps: Sequence[Path],
    trained_prior: Path,
    priors: Path | None = None,
) -> None:
    """Train a prior on the maps, and write ``<prior>/prior.json``."""
    import numpy as np

    from deconfuse.core.footprint import Footprint
    from deconfuse.io.outputs.intermediates import load_map
    from deconfuse.io.outputs.results import write_json
    from deconfuse.pipeline.deblend import train_learned_prior

    sky_maps = [load_map(path) for path in maps]
    parameters = train_learned_prior(
        context.settings, sky_maps, Footprint(np.load(footprint)), load_source_index(sources, priors), context.threads
    )
    write_json(trained_prior, {"prior": asdict(parameters)}, context.provenance, allow_nan=False)


def list_sampling_settings(_: Settings, prior: str) -> list[str]:
    """Return the settings that a tile fit under `prior` reads."""
    return ["seed", "calibrate", "deblend", *(f"flux_prior.{key}" for key in PRIORS[prior].setting_keys)]


def list_sampling_upstream(settings: Settings, prior: str) -> list[JobSpec]:
    """Return the jobs whose outputs a tile fit under `prior` reads."""
    jobs = [*_list_model_upstream(settings, prior), select_tiles]
    if PRIORS[prior].is_trained:
        jobs.append(train_prior)
    return jobs


@define_job(
    wildcard="prior",
    settings=list_sampling_settings,
    excluded_settings=["deblend.footprint"],
    upstream=list_sampling_upstream,
)
def fit_tiles(
    context: JobContext,
    prior: str,
    part: str,
    sources: Path,
    tiles: Path,
    footprint: Path,
    maps: Sequence[Path],
    tile_results: Path,
    priors: Path | None = None,
    trained_prior: Path | None = None,
) -> None:
    """Fit one partition of the tiles, resuming from the checkpoint of an interrupted job with the same provenance."""
    import numpy as np

    from deconfuse.io.outputs.checkpoint import append_tile_result, finalize_checkpoint, resume_checkpoint
    from deconfuse.pipeline.deblend import iter_tile_results
    from deconfuse.utils.locking import acquire_lock

    deblender = load_deblender(context.settings, prior, maps, footprint, trained_prior)
    source_index = load_source_index(sources, priors)
    order = get_tile_order(context.settings.deblend, prior)
    # The checkpoint is not a declared output, because Snakemake deletes those when a job fails.
    provenance_digest = compute_digest([json.dumps(context.provenance).encode()])
    checkpoint = tile_results.with_suffix(f".{provenance_digest}.unfinished")
    with acquire_lock(tile_results.with_suffix(".lock")):  # the jobs of a killed run may still be running
        for stale_checkpoint in set(checkpoint.parent.glob(f"{part}.{DIGEST_GLOB}.unfinished")) - {checkpoint}:
            stale_checkpoint.unlink()
        with checkpoint.open("a+b") as file:
            finished_tiles = np.array(list(resume_checkpoint(file)), int)
            remaining_tiles = np.setdiff1d(select_partition(np.load(tiles), part), finished_tiles)
            for tile, band_results in iter_tile_results(deblender, source_index, order, remaining_tiles):
                append_tile_result(file, tile, band_results)
            finalize_checkpoint(file, tile_results)
        checkpoint.unlink()


@define_job(wildcard="prior", upstream=[fit_tiles])
def merge_tiles(
    context: JobContext,
    prior: str,
    ids: Path,
    memberships: Path,
    sources: Path,
    tiles: Path,
    maps: Sequence[Path],
    tile_results: Sequence[Path],
    catalogue: Path,
    unlisted: Path,
    posterior: Path,
    models: Sequence[Path],
    residuals: Sequence[Path],
    p_values: Sequence[Path],
    calibration: Path | None = None,
    trained_prior: Path | None = None,
) -> None:
    """Write the catalogues, posterior draws and images of `prior` from the results of all its tiles.

    `maps` are uncalibrated, so that the images have the WCS of the user's files.
    """
    import numpy as np

    from deconfuse.core.tables import from_records
    from deconfuse.io.outputs.checkpoint import read_checkpoint
    from deconfuse.io.outputs.intermediates import load_map
    from deconfuse.io.outputs.results import read_calibrations, write_image, write_table
    from deconfuse.pipeline.deblend import annotate_catalogue, merge_results
    from deconfuse.pipeline.inputs import extract_positions
    from deconfuse.pipeline.merge import assemble_model_images

    def iter_results() -> Iterator[TileResult]:
        return (result for path in tile_results for result in read_checkpoint(path))

    provenance, calibrations = context.provenance, read_calibrations(calibration) if calibration else {}
    with write_atomically(posterior) as partial_file:
        tables = merge_results(
            context.settings,
            prior,
            iter_results(),
            np.load(ids),
            extract_positions(np.load(sources)),
            np.load(tiles),
            [load_map(path) for path in maps],
            partial_file,
            provenance,
        )
    for map_path, model_path, residual_path, p_value_path in zip(maps, models, residuals, p_values, strict=True):
        sky_map = load_map(map_path)
        images, map_calibration = assemble_model_images(iter_results(), sky_map), calibrations.get(sky_map.band)
        write_image(p_value_path, images.p_value, sky_map, "", provenance, map_calibration)
        write_image(model_path, images.model, sky_map, "mJy/beam", provenance, map_calibration)
        write_image(residual_path, images.residual, sky_map, "mJy/beam", provenance, map_calibration)
    annotate_catalogue(
        tables.catalogue, load_prior(prior, trained_prior), from_records(np.load(memberships)), calibrations
    )
    write_table(unlisted, tables.unlisted, provenance)
    write_table(catalogue, tables.catalogue, provenance)


def load_source_index(sources: Path, priors: Path | None = None) -> SourceIndex:
    """Return the index of the stored sources, with their prior records if `priors` is given."""
    from deconfuse.deblend.source_index import SourceIndex
    from deconfuse.io.outputs.intermediates import load_array

    return SourceIndex(load_array(sources), load_array(priors) if priors else None)


def load_prior(prior: str, trained_prior: Path | None) -> str | LearnedPrior:
    """Return the prior in the file `trained_prior`, or else the name `prior`."""
    from deconfuse.io.outputs.results import read_json
    from deconfuse.priors.learned import LearnedPrior

    return LearnedPrior.from_dict(read_json(trained_prior)["prior"]) if trained_prior else prior


def load_deblender(
    settings: Settings, prior: str, maps: Sequence[Path], footprint: Path, trained_prior: Path | None
) -> Deblender:
    """Return the de-blender of the stored maps under `prior`."""
    import numpy as np

    from deconfuse.core.footprint import Footprint
    from deconfuse.io.outputs.intermediates import load_map
    from deconfuse.pipeline.deblend import build_deblender

    flux_prior = load_prior(prior, trained_prior)
    return build_deblender(settings, [load_map(path) for path in maps], Footprint(np.load(footprint)), flux_prior)
