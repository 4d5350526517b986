"""Selection of a map's beam from its settings, its header and the band table."""

import math
from dataclasses import replace

import astropy.units as u
import numpy as np
from astropy.coordinates import offset_by
from astropy.wcs import WCS
from astropy.wcs.utils import proj_plane_pixel_scales

from deconfuse.config.schema import MapSettings
from deconfuse.core.bands import BANDS
from deconfuse.core.beam import Beam
from deconfuse.core.beam_profiles import Gaussian
from deconfuse.errors import InputError
from deconfuse.io.inputs.headers import find_angle_unit, read_number
from deconfuse.io.inputs.map_file import MapFile
from deconfuse.io.inputs.psf import read_psf

# Relative differences of FWHM. A PSF image includes the pixel's width, which BMAJ and BMIN usually do not.
_FWHM_TOLERANCE, _PSF_TOLERANCE = 0.05, 0.15
_HEADER_FIX = "Correct the header, or set `use_header_beam: false`."


def read_beam(settings: MapSettings, file: MapFile, index: int, wcs: WCS, is_per_beam: bool) -> Beam:
    """Return the beam from `psf` or `fwhm`, else from the map's header, else from the band table.

    Unless the map `is_per_beam`, its fluxes are proportional to the beam's solid angle, which must then be known.
    """
    header_beam = _read_header_beam(file, index, wcs) if settings.use_header_beam else None
    if settings.psf:
        beam = read_psf(settings, wcs, header_beam.mean_fwhm if header_beam else None)
    elif settings.fwhm:
        beam = Beam.from_fwhm(settings.fwhm)
    elif header_beam:
        beam = _build_header_beam(settings, header_beam)
    else:
        beam = _build_nominal_beam(settings, is_per_beam)
    if header_beam and beam.origin != "header":
        _check_against_header(settings, beam, header_beam)
    if settings.encircled_fraction is None:
        return beam
    if is_per_beam or beam.origin == "nominal":
        raise InputError(
            f"{settings.path}: `encircled_fraction` applies only to a map per pixel or per solid angle whose beam "
            "comes from `psf`, `fwhm` or its header. Remove the setting."
        )
    return replace(beam, solid_angle=beam.solid_angle / settings.encircled_fraction)


def _read_header_beam(file: MapFile, index: int, wcs: WCS) -> Gaussian | None:
    """Return the Gaussian of the cards BMAJ, BMIN and BPA, in the map's axes, or None if there is none."""

    def read_angle(keyword: str) -> u.Quantity | None:
        card = file.find_card(index, keyword, fix=_HEADER_FIX)
        return read_number(card, file.path) * (find_angle_unit(card) or u.deg) if card else None

    major_axis, minor_axis = read_angle("BMAJ"), read_angle("BMIN")
    if major_axis is None or major_axis.value == 0:  # imaging software writes 0 for an unknown beam
        return None
    major = float(major_axis.to_value(u.arcsec))
    minor = major if minor_axis is None else float(minor_axis.to_value(u.arcsec))
    if min(major, minor) <= 0:
        raise InputError(f"{file.path} has BMAJ = {major:g}″ and BMIN = {minor:g}″; expected both > 0. {_HEADER_FIX}")
    if major == minor:
        return Gaussian(1.0, major, minor)
    if (position_angle := read_angle("BPA")) is None:
        raise InputError(f"{file.path} has an elliptical beam in BMAJ and BMIN, but no BPA card. {_HEADER_FIX}")
    return Gaussian(1.0, major, minor, _convert_position_angle(position_angle, wcs, file.get_shape(index)))


def _convert_position_angle(position_angle: u.Quantity, wcs: WCS, shape: tuple[int, ...]) -> float:
    """Convert an angle from north through east, at the map's centre, to radians from its x axis to its y axis."""
    centre_pixel = np.array(shape[::-1]) / 2
    world = np.array(wcs.pixel_to_world_values(*centre_pixel))
    axes = [wcs.wcs.lng, wcs.wcs.lat]
    world[axes] = [angle.deg for angle in offset_by(*world[axes] * u.deg, position_angle, 1 * u.arcsec)]
    dx, dy = (np.array(wcs.world_to_pixel_values(*world)) - centre_pixel) * proj_plane_pixel_scales(wcs)
    return math.atan2(dy, dx)


def _build_header_beam(settings: MapSettings, gaussian: Gaussian) -> Beam:
    """Return the header's Gaussian. If it only restates the instrument's beam, that beam's wings still count."""
    beam = Beam.from_gaussian(gaussian, "header")
    band = BANDS.get(settings.band)
    is_instrument_beam = band and math.isclose(beam.fwhm, band.fwhm, rel_tol=_FWHM_TOLERANCE)
    if band and is_instrument_beam and band.instrument.has_fixed_solid_angle and settings.encircled_fraction is None:
        return replace(beam, solid_angle=band.solid_angle)
    return beam


def _build_nominal_beam(settings: MapSettings, is_per_beam: bool) -> Beam:
    band = BANDS.get(settings.band)
    if band is None:
        raise InputError(
            f"{settings.path} has no BMAJ card, and {settings.band!r} is not a built-in band. Set `fwhm` or `psf`."
        )
    if not (is_per_beam or band.instrument.has_fixed_solid_angle):
        raise InputError(
            f"{settings.path} is per pixel or per solid angle, so its fluxes are proportional to the beam's solid "
            f"angle, which differs between {band.instrument.name} surveys. Set `psf` to the survey's PSF image, or "
            "`fwhm` with `encircled_fraction`, the fraction of a source's flux in that Gaussian."
        )
    return Beam.from_band(settings.band)


def _check_against_header(settings: MapSettings, beam: Beam, header_beam: Gaussian) -> None:
    """Raise InputError if the beam from `psf` or `fwhm` contradicts the header's."""
    if beam.origin == "psf":
        widths, tolerance = [header_beam.mean_fwhm], _PSF_TOLERANCE
    else:
        widths, tolerance = [header_beam.major, header_beam.minor], _FWHM_TOLERANCE
    if not all(math.isclose(beam.fwhm, width, rel_tol=tolerance) for width in widths):
        raise InputError(
            f"{settings.path}: `{beam.origin}` gives a FWHM of {beam.fwhm:.3g}″, but the header has BMAJ = "
            f"{header_beam.major:.3g}″ and BMIN = {header_beam.minor:.3g}″. Remove `{beam.origin}` to use the "
            "header's beam, or set `use_header_beam: false` if the header is wrong."
        )
