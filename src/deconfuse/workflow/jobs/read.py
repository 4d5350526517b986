"""Conversion of the user's files into the intermediate files that the other jobs read."""

import json
from pathlib import Path

from deconfuse.utils.files import write_atomically
from deconfuse.workflow.registry import JobContext, define_job

SOURCE_SETTINGS = ("catalogue", "extra_sources")


@define_job(settings=SOURCE_SETTINGS)
def read_sources(context: JobContext, ids: Path, memberships: Path, sources: Path) -> None:
    """Store the identifiers, lists, positions, classes, features and broad-band magnitudes of the sources."""
    from deconfuse.io.inputs.source_lists import CombinedCatalogue
    from deconfuse.io.outputs.intermediates import save_array
    from deconfuse.pipeline.inputs import build_source_records

    catalogue = CombinedCatalogue(context.settings)
    save_array(ids, catalogue.ids)
    save_array(memberships, catalogue.memberships)
    save_array(sources, build_source_records(catalogue))


@define_job(settings=SOURCE_SETTINGS, excluded_settings=["catalogue.features"])
def read_photometry(context: JobContext, photometry: Path, filters: Path) -> None:
    """Store the catalogue's photometry and the names of its filters."""
    from deconfuse.io.inputs.source_lists import CombinedCatalogue
    from deconfuse.io.outputs.intermediates import save_photometry

    catalogue = CombinedCatalogue(context.settings)
    save_photometry(photometry, catalogue.photometry)
    with write_atomically(filters) as partial_file:
        partial_file.write_text(json.dumps([band.filter for band in catalogue.main.settings.bands]))


@define_job(wildcard="band", settings=lambda settings, band: [f"maps.{settings.map_bands.index(band)}"])
def read_sky_map(context: JobContext, band: str, sky_map: Path) -> None:
    """Store one map in mJy/beam, with its errors and beam."""
    from deconfuse.io.inputs.maps import read_map
    from deconfuse.io.outputs.intermediates import save_map

    settings = context.settings
    save_map(sky_map, read_map(settings.maps[settings.map_bands.index(band)]))


@define_job(
    wildcard="external",
    settings=lambda settings, name: [*SOURCE_SETTINGS, f"external.{settings.external_names.index(name)}"],
)
def read_external_fluxes(context: JobContext, external: str, catalogue: Path) -> None:
    """Write the fluxes of one external table as a result catalogue."""
    from deconfuse.io.inputs.source_lists import CombinedCatalogue
    from deconfuse.io.outputs.results import write_table
    from deconfuse.pipeline.inputs import build_external_table

    settings = context.settings
    table_settings = settings.external[settings.external_names.index(external)]
    table = build_external_table(CombinedCatalogue(settings), table_settings)
    write_table(catalogue, table, context.provenance)


@define_job(settings=["deblend.footprint"], upstream=[read_sources])
def write_footprint(context: JobContext, sources: Path, footprint: Path, moc: Path) -> None:
    """Store the HEALPix ranges of the fitted sky area, and write them as a MOC."""
    from deconfuse.io.outputs.intermediates import load_array, save_array
    from deconfuse.io.outputs.moc import write_moc
    from deconfuse.pipeline.inputs import build_footprint

    ranges = build_footprint(context.settings.deblend, load_array(sources)).ranges
    save_array(footprint, ranges)
    write_moc(moc, ranges, context.provenance)
