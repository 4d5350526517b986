"""Reader of maps, in the layouts that the surveys publish."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from astropy.wcs import WCS
from astropy.wcs.utils import proj_plane_pixel_area

from deconfuse.config.schema import MapSettings
from deconfuse.core.bands import BANDS, SPIRE_BANDS
from deconfuse.core.constants import ARCSEC_PER_DEGREE
from deconfuse.core.frames import get_wcs_frame
from deconfuse.core.sky_map import SkyMap
from deconfuse.errors import InputError
from deconfuse.io.inputs.beams import read_beam
from deconfuse.io.inputs.headers import read_number
from deconfuse.io.inputs.map_file import ERROR_NAMES, IMAGE_NAMES, MASK_NAMES, WEIGHT_NAMES, MapFile
from deconfuse.io.inputs.matched_filter import check_map_is_unfiltered
from deconfuse.io.inputs.scale_checks import check_spire_map
from deconfuse.io.inputs.units import get_map_scale, split_quantity

_MIN_PIXELS_PER_FWHM, _MAX_PIXELS_PER_FWHM = 0.5, 30
_FAR_INFRARED_RANGE = (10, 3000)  # µm; a WAVELNTH card outside it is in another unit
_MAX_GRID_MISMATCH = 0.1  # pixels, between a map and its error or mask file
_MAJORITY_FRACTION = 0.75  # of the pixels with data, for a mask value to count as the good one


def read_map(settings: MapSettings) -> SkyMap:
    """Return a map in mJy/beam, with NaN at every pixel that is masked or has no usable value or error."""
    with MapFile(settings.path) as file:
        index = file.select_image(settings.extension, IMAGE_NAMES, "extension", allow_unnamed=True)
        _check_band(settings, file, index)
        check_map_is_unfiltered(file, index)
        if not (wcs := file.read_wcs(index)):
            raise InputError(f"{settings.path} has no celestial coordinate system in its CTYPE cards.")
        if not (unit := settings.unit or file.get_unit(index)):
            raise InputError(f"{settings.path} has no unit in its header. Set the map's `unit`, such as Jy/beam.")
        with _prefix_errors(settings.path):
            get_wcs_frame(wcs)
            is_per_beam = _is_per_beam(unit)
        beam = read_beam(settings, file, index, wcs, is_per_beam)
        image = file.read_image(index)
        error, error_unit = _read_error(settings, file, image, wcs)
        pixel_area = proj_plane_pixel_area(wcs) * ARCSEC_PER_DEGREE**2
        with _prefix_errors(settings.path):
            image *= get_map_scale(unit, beam.solid_angle, pixel_area)
            error *= get_map_scale(error_unit or unit, beam.solid_angle, pixel_area)
        is_usable = np.isfinite(image) & np.isfinite(error) & (error > 0)
        if _has_mask(settings, file):
            with _open_layer(file, settings.mask, MASK_NAMES, "mask", image.shape, wcs) as (mask_file, mask_index):
                mask = mask_file.read_image(mask_index)
            is_usable &= mask == _infer_good_mask_value(settings, file, mask[is_usable & (image != 0)])
    if not is_usable.any():
        raise InputError(f"{settings.path} has no unmasked pixel with both a value and a positive error.")
    image[~is_usable] = np.nan
    sky = SkyMap(settings.band, image, error, wcs, beam)
    _check_sampling(sky, settings.path)
    if settings.band in SPIRE_BANDS and settings.check_scale:
        check_spire_map(sky, str(settings.path))
    return sky


@contextmanager
def _prefix_errors(path: Path) -> Iterator[None]:
    """Name the file in an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _check_band(settings: MapSettings, file: MapFile, index: int) -> None:
    """Raise InputError if the header identifies another band than the built-in one of the settings."""
    if settings.band not in BANDS:
        return
    if (header_band := file.get_band(index)) not in (None, settings.band):
        raise InputError(f"{settings.path} is listed as {settings.band}, but its header says {header_band}.")
    if card := file.find_card(index, "WAVELNTH"):
        wavelength = read_number(card, file.path)
        is_in_microns = _FAR_INFRARED_RANGE[0] < wavelength < _FAR_INFRARED_RANGE[1]
        if is_in_microns and not math.isclose(wavelength, BANDS[settings.band].wavelength, rel_tol=0.1):
            raise InputError(
                f"{settings.path} is listed as {settings.band}, but its header has WAVELNTH = {wavelength:g} µm."
            )


def _is_per_beam(unit: str) -> bool:
    """Return whether the conversion of `unit` to mJy/beam is independent of the beam's solid angle."""
    return math.isclose(get_map_scale(unit, 1.0, 1.0), get_map_scale(unit, 2.0, 1.0))


def _read_error(settings: MapSettings, file: MapFile, image: np.ndarray, wcs: WCS) -> tuple[np.ndarray, str]:
    """Return the 1σ error of each pixel and its unit, which is empty if it is the map's."""
    setting = None if settings.error is None else str(settings.error)
    if setting and not setting.isdigit() and (constant := split_quantity(setting)):  # digits alone are an HDU index
        value, unit = constant
        # Without an error map, exact zeros are the only sign of unobserved pixels.
        return np.where(image == 0, np.nan, np.full_like(image, value)), unit
    with _open_layer(file, setting, ERROR_NAMES, "error", image.shape, wcs) as (error_file, index):
        if index in error_file.find_images(WEIGHT_NAMES):
            raise InputError(f"{error_file.path}: `error` must be the 1σ noise, not {error_file.image_names[index]!r}.")
        check_map_is_unfiltered(error_file, index)
        return error_file.read_image(index), settings.unit or error_file.get_unit(index)


@contextmanager
def _open_layer(
    map_file: MapFile, setting: str | None, default_names: Sequence[str], key: str, shape: tuple[int, ...], wcs: WCS
) -> Iterator[tuple[MapFile, int]]:
    """Yield the file and HDU index of the error or mask image, which must be on the map's pixel grid."""
    with ExitStack() as stack:
        if setting and (Path(setting).expanduser().is_file() or ".fit" in setting.casefold()):
            file = stack.enter_context(MapFile(Path(setting).expanduser()))
            index = file.select_image(None, default_names, key, allow_unnamed=not file.path.samefile(map_file.path))
            layer_wcs = file.read_wcs(index)
            if layer_wcs and not _is_same_grid(layer_wcs, wcs, shape):
                raise InputError(f"{setting} is not on the same pixels as {map_file.path}.")
        else:
            file = map_file
            index = file.select_image(int(setting) if setting and setting.isdigit() else setting, default_names, key)
        if (layer_shape := file.get_shape(index)) != shape:
            raise InputError(f"The {key} image of {map_file.path} has the shape {layer_shape}; expected {shape}.")
        yield file, index


def _is_same_grid(wcs: WCS, other_wcs: WCS, shape: tuple[int, ...]) -> bool:
    height, width = shape
    corners = np.array([[0, width, 0], [0, 0, height]])
    other_corners = other_wcs.world_to_pixel(wcs.pixel_to_world(*corners))
    return np.allclose(other_corners, corners, rtol=0, atol=_MAX_GRID_MISMATCH)


def _has_mask(settings: MapSettings, file: MapFile) -> bool:
    return settings.mask.casefold() != "none" if settings.mask else bool(file.find_images(MASK_NAMES))


def _infer_good_mask_value(settings: MapSettings, file: MapFile, mask_values: np.ndarray) -> int:
    """Return the mask's value at good pixels, given its values at the pixels that have data."""
    if settings.mask_good is not None:
        return settings.mask_good
    name = (settings.mask or ("mask" if file.find_images(["mask"]) else "flag")).casefold()
    is_hermes_or_help = name == "flag" or (name == "mask" and file.find_images(["nebfilt"]))
    if is_hermes_or_help or not mask_values.size:
        return 0
    # HeLMS and H-ATLAS use 1, but another file may have the same layout, so the data must not contradict it.
    is_helms_or_hatlas = (name == "mask" and file.find_images(["exposure"])) or "hatlas" in Path(name).name
    if (mask_values == 1).mean() > (1 - _MAJORITY_FRACTION if is_helms_or_hatlas else _MAJORITY_FRACTION):
        return 1
    if (mask_values == 0).mean() > _MAJORITY_FRACTION and not is_helms_or_hatlas:
        return 0
    raise InputError(f"{file.path}: the mask's value at good pixels is ambiguous. Set `mask_good` to 0 or 1.")


def _check_sampling(sky: SkyMap, path: Path) -> None:
    """Raise InputError if the beam's width in pixels suggests a wrong unit or band."""
    if not _MIN_PIXELS_PER_FWHM < sky.beam.fwhm / sky.pixel_size < _MAX_PIXELS_PER_FWHM:
        raise InputError(
            f"{path} has pixels of {sky.pixel_size:.3g}″, which do not suit a beam of {sky.beam.fwhm:.3g}″: expected "
            f"a FWHM of {_MIN_PIXELS_PER_FWHM} to {_MAX_PIXELS_PER_FWHM} pixels. Check the band, `fwhm` (arcsec), "
            "and the header's WCS, BMAJ and BMIN (deg)."
        )
