"""Intermediate files that pass between jobs. They are memory-mapped, so a job reads only the part that it needs."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from astropy.io import fits
from astropy.wcs import WCS

from deconfuse.core.beam import Beam
from deconfuse.core.beam_profiles import Gaussian, GaussianProfile, ImageProfile
from deconfuse.core.filters import Filter, load_filter
from deconfuse.core.photometry import Photometry
from deconfuse.core.sky_map import MapLevels, SkyMap
from deconfuse.core.tables import to_records
from deconfuse.utils.files import write_atomically


def save_array(path: Path, values: np.ndarray | pd.DataFrame) -> None:
    """Write an array, or a data frame as a record array, to a `.npy` file."""
    with write_atomically(path) as temporary_path:
        np.save(temporary_path, to_records(values) if isinstance(values, pd.DataFrame) else values)


def load_array(path: Path) -> np.ndarray:
    """Return a read-only memory map of a `.npy` file."""
    return np.load(path, mmap_mode="r")


def save_photometry(path: Path, photometry: Photometry) -> None:
    """Write records sorted by redshift, so that a job's sources are contiguous and use the same models."""
    rows = np.argsort(photometry.redshift, kind="stable")
    band_shape = (len(photometry.filters),)
    dtype = [
        ("row", int),
        ("redshift", float),
        ("flux", "f4", band_shape),
        ("error", "f4", band_shape),
        ("is_limit", bool, band_shape),
    ]
    records = np.empty(len(photometry), dtype)
    records["row"] = rows
    for name in ("redshift", "flux", "error", "is_limit"):
        records[name] = getattr(photometry, name)[rows]
    save_array(path, records)


def to_photometry(records: np.ndarray, filters: tuple[Filter, ...]) -> Photometry:
    """Copy records that `save_photometry` wrote into memory."""
    return Photometry(filters, *(np.array(records[name]) for name in ("flux", "error", "is_limit", "redshift")))


def save_map(path: Path, sky: SkyMap) -> None:
    """Write a map with its beam and levels. Numbers are stored as arrays, because header cards round them."""
    header = sky.wcs.to_header(relax=True)
    header.update(BAND=sky.band, BEAMORIG=sky.beam.origin)
    arrays = {"ERROR": sky.error, "LEVELS": sky.levels, "SOLID_ANGLE": [sky.beam.solid_angle]}
    profile = sky.beam.profile
    if isinstance(profile, GaussianProfile):
        arrays |= {"GAUSSIANS": profile.components}
    else:
        arrays |= {"PSF": profile.image, "PSF_PIXEL_SIZE": [profile.pixel_size]}
    extensions = [fits.ImageHDU(np.asarray(array), name=name) for name, array in arrays.items()]
    with write_atomically(path) as temporary_path:
        fits.HDUList([fits.PrimaryHDU(sky.image, header), *extensions]).writeto(temporary_path)


def load_map(path: Path) -> SkyMap:
    """Read a file that `save_map` wrote."""
    with fits.open(path, memmap=True) as hdus:
        header = hdus[0].header
        beam = Beam(_load_beam_profile(hdus), hdus["SOLID_ANGLE"].data.item(), header["BEAMORIG"])
        levels = MapLevels(*hdus["LEVELS"].data.tolist())
        return SkyMap(header["BAND"], hdus[0].data, hdus["ERROR"].data, WCS(header, fix=False), beam, levels)


def _load_beam_profile(hdus: fits.HDUList) -> GaussianProfile | ImageProfile:
    if "GAUSSIANS" in hdus:
        return GaussianProfile(tuple(Gaussian(*parameters) for parameters in hdus["GAUSSIANS"].data.tolist()))
    return ImageProfile(hdus["PSF"].data.astype(float), hdus["PSF_PIXEL_SIZE"].data.item())


def load_filters(path: Path) -> tuple[Filter, ...]:
    """Load the filters whose names a JSON file lists."""
    return tuple(map(load_filter, json.loads(path.read_text())))
