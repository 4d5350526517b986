"""Reader of PSF images."""

import math
from dataclasses import replace

import astropy.units as u
import numpy as np
from astropy.wcs import WCS
from astropy.wcs.utils import proj_plane_pixel_area, proj_plane_pixel_scales
from scipy.ndimage import binary_dilation

from deconfuse.config.schema import MapSettings
from deconfuse.core.bands import BANDS
from deconfuse.core.beam import Beam
from deconfuse.core.beam_profiles import measure_fwhm
from deconfuse.core.constants import ARCSEC_PER_DEGREE
from deconfuse.errors import InputError
from deconfuse.io.inputs.headers import find_angle_unit, read_number
from deconfuse.io.inputs.map_file import IMAGE_NAMES, MapFile
from deconfuse.io.inputs.matched_filter import check_psf_is_unfiltered

_PIXEL_SIZE_KEYWORDS = (
    *("PIXSCALE", "PIXSCAL", "PIXSCAL1", "PIXSCAL2", "PXSCAL1", "PXSCAL2", "PIXSCL", "PIXELSCL", "PIXELSCALE"),
    *("PIXSIZE", "PIX_SIZE", "PIXELSIZE", "SECPIX", "SECPIX1", "SECPIX2"),
)
_MAX_UNITLESS_DEGREES = 0.02  # a pixel size without a unit is in degrees below this value, and in arcseconds above
_PIXEL_SIZE_TOLERANCE = 0.02  # relative, between cards
# The PSF's FWHM over the expected one: with a stated pixel size, and to confirm that the pixels are the map's.
_PLAUSIBLE_WIDTH_RANGE, _CONFIRMING_WIDTH_RANGE = (0.6, 1.8), (0.9, 1.12)
_MIN_ENCIRCLED_FRACTION = 0.5  # a smaller pixel sum is an arbitrary normalisation
_MAX_ORIENTATION_ERROR = 0.05  # fraction of the peak
_PIXEL_SIZE_FIX = "Set `psf_pixel_size` in arcseconds, or give the file a PIXSCALE (arcsec) or CDELT2 (deg) card."


def read_psf(settings: MapSettings, map_wcs: WCS, header_fwhm: float | None) -> Beam:
    """Return the beam in `settings.psf`. `header_fwhm` is the width that the map's header states, in arcseconds."""
    assert settings.psf
    with MapFile(settings.psf) as file:
        index = file.select_image(None, ("psf", *IMAGE_NAMES), "psf", allow_unnamed=True)
        image = _validate_image(file.read_image(index).astype(float), str(settings.psf))
        # DAOPHOT scales a PSF to the magnitude PSFMAG of a reference star, not to a total flux of 1.
        is_normalised_to_total_flux = _MIN_ENCIRCLED_FRACTION <= image.sum() < 1 and not file.find_card(index, "PSFMAG")
        psf_wcs = None if settings.psf_pixel_size else file.read_wcs(index)
        pixel_size = settings.psf_pixel_size or _read_pixel_size(file, index, psf_wcs)
    if pixel_size is None:
        pixel_size = math.sqrt(proj_plane_pixel_area(map_wcs)) * ARCSEC_PER_DEGREE
        beam = Beam.from_image(image, pixel_size)
        _confirm_map_pixel_size(settings, beam, pixel_size, header_fwhm)
    else:
        beam = Beam.from_image(image, pixel_size)
        if header_fwhm is None:
            _check_width(settings, beam, pixel_size)
    if psf_wcs:
        _check_orientation(settings, beam, psf_wcs, map_wcs)
    if settings.encircled_fraction is None and is_normalised_to_total_flux:
        encircled_fraction = float(image.sum())
        return replace(beam, solid_angle=beam.solid_angle / encircled_fraction)
    return beam


def _validate_image(image: np.ndarray, label: str) -> np.ndarray:
    """Return the image with blank outer pixels set to zero, or raise InputError if it cannot be a beam."""
    is_blank = ~np.isfinite(image)
    image = np.where(is_blank, 0, image)
    if image.max() <= 0:
        raise InputError(f"Invalid `psf`: the maximum of {label} is {image.max():g}; expected a value > 0.")
    is_core = image > image.max() / 2
    if is_core[[0, -1]].any() or is_core[:, [0, -1]].any():
        raise InputError(f"Invalid `psf`: {label} exceeds half its peak at its edge; expected a whole point source.")
    if (is_blank & binary_dilation(is_core, iterations=math.ceil(measure_fwhm(image) / 2))).any():
        raise InputError(f"Invalid `psf`: {label} has NaN or infinite pixels near its peak; expected finite values.")
    check_psf_is_unfiltered(image, label)
    if image.sum() <= 0:
        raise InputError(f"Invalid `psf`: the pixel sum of {label} is {image.sum():g}; expected a value > 0.")
    return image


def _read_pixel_size(file: MapFile, index: int, wcs: WCS | None) -> float | None:
    """Return the pixel size in arcseconds on which the header's cards agree, or None if there are none."""
    sizes = _read_axis_steps(file, index, wcs)
    for keyword in _PIXEL_SIZE_KEYWORDS:
        if card := file.find_card(index, keyword, fix=_PIXEL_SIZE_FIX):
            sizes[keyword] = _to_arcseconds(read_number(card, file.path), find_angle_unit(card))
    # Software writes 0, or FITS's default step of 1 degree, when it does not know the size.
    sizes = {name: size for name, size in sizes.items() if size not in (0, ARCSEC_PER_DEGREE)}
    if not sizes:
        return None
    if not math.isclose(min(sizes.values()), max(sizes.values()), rel_tol=_PIXEL_SIZE_TOLERANCE):
        listing = ", ".join(f"{size:.4g}″ by {name}" for name, size in sizes.items())
        raise InputError(f"{file.path} has no single pixel size: {listing}. Set `psf_pixel_size` in arcseconds.")
    return next(iter(sizes.values()))


def _read_axis_steps(file: MapFile, index: int, wcs: WCS | None) -> dict[str, float]:
    """Return each axis's step in arcseconds, from a celestial WCS or from CD or CDELT cards without one."""
    if wcs:
        steps = proj_plane_pixel_scales(wcs) * ARCSEC_PER_DEGREE
        return {f"WCS axis {axis}": float(step) for axis, step in enumerate(steps, start=1)}

    def read_value(keyword: str, default: float) -> float:
        card = file.find_card(index, keyword, fix=_PIXEL_SIZE_FIX)
        return read_number(card, file.path) if card else default

    sizes = {}
    for axis in (1, 2):
        step_card = file.find_card(index, f"CD{axis}_{axis}", f"CDELT{axis}", f"PC{axis}_{axis}", fix=_PIXEL_SIZE_FIX)
        if not step_card:
            continue
        cd_norm = math.hypot(read_value(f"CD{axis}_1", 0), read_value(f"CD{axis}_2", 0))
        pc_norm = math.hypot(read_value(f"PC{axis}_1", 0), read_value(f"PC{axis}_2", 0))
        step = cd_norm or read_value(f"CDELT{axis}", 1) * (pc_norm or 1)
        unit = find_angle_unit(file.find_card(index, f"CUNIT{axis}") or step_card)
        if unit or abs(step) != 1:  # without a unit, 1 is FITS's default
            sizes[step_card.keyword] = _to_arcseconds(step, unit)
    return sizes


def _to_arcseconds(size: float, unit: u.Unit | None) -> float:
    if unit is None:
        unit = u.deg if abs(size) < _MAX_UNITLESS_DEGREES else u.arcsec
    return unit.to(u.arcsec, abs(size))


def _confirm_map_pixel_size(settings: MapSettings, beam: Beam, pixel_size: float, header_fwhm: float | None) -> None:
    """Raise InputError unless a PSF without a pixel size has the expected width on the map's pixels."""
    band = BANDS.get(settings.band)
    min_ratio, max_ratio = _CONFIRMING_WIDTH_RANGE
    if header_fwhm:
        min_fwhm, max_fwhm = min_ratio * header_fwhm, max_ratio * header_fwhm
    elif band:
        min_fwhm = min_ratio * band.fwhm
        max_fwhm = max(max_ratio * band.fwhm, math.hypot(band.fwhm, band.instrument.max_scan_smearing))
    else:
        raise InputError(f"{settings.psf} does not state its pixel size. {_PIXEL_SIZE_FIX}")
    if not min_fwhm <= beam.fwhm <= max_fwhm:
        raise InputError(
            f"{settings.psf} does not state its pixel size. On the map's pixels of {pixel_size:.3g}″ its FWHM would be "
            f"{beam.fwhm:.3g}″; expected {min_fwhm:.3g}″ to {max_fwhm:.3g}″ for {settings.band}. {_PIXEL_SIZE_FIX}"
        )


def _check_width(settings: MapSettings, beam: Beam, pixel_size: float) -> None:
    """Raise InputError if the PSF cannot be that of its built-in band."""
    band = BANDS.get(settings.band)
    min_ratio, max_ratio = _PLAUSIBLE_WIDTH_RANGE
    if band and not min_ratio < beam.fwhm / band.fwhm < max_ratio:
        raise InputError(
            f"{settings.psf} has a FWHM of {beam.fwhm:.3g}″ on pixels of {pixel_size:.3g}″, but {settings.band} has a "
            f"beam of {band.fwhm:g}″. Check the band and the pixel size. {_PIXEL_SIZE_FIX}"
        )


def _check_orientation(settings: MapSettings, beam: Beam, psf_wcs: WCS, map_wcs: WCS) -> None:
    """Raise InputError if the PSF's own WCS would orient it differently from the map, and that matters."""
    map_axes, psf_axes = (wcs.pixel_scale_matrix / proj_plane_pixel_scales(wcs) for wcs in (map_wcs, psf_wcs))
    steps = np.linspace(-beam.fwhm, beam.fwhm, 9)
    offsets = np.reshape(np.meshgrid(steps, steps), (2, -1))
    psf_offsets = np.linalg.solve(psf_axes, map_axes @ offsets)
    difference = np.abs(beam.compute_response(*psf_offsets) - beam.compute_response(*offsets)).max()
    if difference > _MAX_ORIENTATION_ERROR * beam.peak:
        raise InputError(
            f"{settings.psf} is not circular, and its WCS is rotated or mirrored relative to the map's. Resample it "
            "to the map's orientation, or set `psf_pixel_size` to ignore its WCS."
        )
