"""Checks for fluxes in the wrong unit, which would otherwise fit well and give meaningless results."""

from itertools import pairwise

import astropy.units as u
import numpy as np

from deconfuse.config.schema import CatalogueSettings
from deconfuse.core.photometry import Photometry
from deconfuse.core.sky_map import SkyMap
from deconfuse.errors import InputError
from deconfuse.io.inputs.tables import UserTable
from deconfuse.io.inputs.units import AB_MAGNITUDE_OF_MILLIJANSKY, find_scale, is_magnitude

_ADVICE = "A file's units can be wrong: give `unit` in the config. If the values are right, set check_scale to false."
_MIN_SAMPLE_SIZE = 5  # for a meaningful percentile
_MAX_SAMPLE_SIZE = 20_000

# Wavelengths in µm. Starlight peaks near 2.2 µm, where galaxies of all kinds span the narrowest range of luminosity.
_STELLAR_START, _STELLAR_PEAK, _STELLAR_END, _MID_INFRARED_END, _FAR_INFRARED_END = 0.4, 2.2, 9, 40, 600
# The most luminous tenth of any field's galaxies begins between about -20 and -25, and 1000 is 7.5 magnitudes.
_MIN_ABSOLUTE_MAGNITUDE, _MAX_ABSOLUTE_MAGNITUDE = -27.0, -18.5
_MIN_REDSHIFT = 0.03  # nearer samples can be all dwarfs

_MIN_APPARENT_MAGNITUDE, _MAX_APPARENT_MAGNITUDE = 10, 33
_MIN_MAGNITUDE_SPREAD = 0.5
_MIN_CONCLUSIVE_SOURCE_COUNT, _MIN_CONCLUSIVE_BAND_COUNT = 30, 3
_MAX_FLUX_ERROR_SLOPE = 4  # d ln(error) / d ln(value) is at most 1 for fluxes, and 10 to 20 for magnitudes

_MIN_BRIGHT_SPIRE_FLUX, _MAX_BRIGHT_SPIRE_FLUX = 0.3, 5000  # mJy
_MIN_SPIRE_SCATTER, _MAX_SPIRE_SCATTER = 0.05, 1500  # mJy/beam
_MIN_NOISE_TO_SCATTER, _MAX_NOISE_TO_SCATTER = 1 / 300, 100


def check_photometry(photometry: Photometry, columns: list[str], is_galaxy: np.ndarray, label: str) -> None:
    """Refuse photometry whose colours or luminosities are implausible by a factor like 1000."""
    rows = np.flatnonzero(is_galaxy)
    sample = photometry.take(rows[:: 1 + len(rows) // _MAX_SAMPLE_SIZE])
    detections = np.where((sample.flux > 3 * sample.error) & ~sample.is_limit, sample.flux, np.nan)
    wavelength = np.array([curve.micron for curve in sample.filters])
    stellar_bands = [
        band
        for band in np.argsort(wavelength)
        if _STELLAR_START < wavelength[band] < _STELLAR_END and _compute_percentile(detections[:, band]) > 0
    ]
    if not stellar_bands:
        return
    peak_band = min(stellar_bands, key=lambda band: abs(np.log(wavelength[band] / _STELLAR_PEAK)))

    def find_bands(start: float, end: float) -> np.ndarray:
        return np.flatnonzero((wavelength >= start) & (wavelength < end))

    ratio_limits = [
        *((blue, red, 0.01, 100) for blue, red in pairwise(stellar_bands)),
        *((band, stellar_bands[0], 0.01, 200) for band in find_bands(0, _STELLAR_START)),
        *((peak_band, band, 0.03, 500) for band in find_bands(_STELLAR_END, _MID_INFRARED_END)),
        *((peak_band, band, 1, 20_000) for band in find_bands(_MID_INFRARED_END, _FAR_INFRARED_END)),
    ]
    for blue, red, min_ratio, max_ratio in ratio_limits:
        ratio = _compute_percentile(detections[:, red] / detections[:, blue])
        if ratio < min_ratio or ratio > max_ratio:
            raise InputError(
                f"{label}: {columns[red]!r} is typically {ratio:.3g} times {columns[blue]!r}, "
                f"so one of their units is probably wrong by a factor of 1000. {_ADVICE}"
            )
    _check_luminosities(detections[:, peak_band], sample.redshift, columns[peak_band], label)


def _check_luminosities(flux: np.ndarray, redshift: np.ndarray, column: str, label: str) -> None:
    if not (is_distant := redshift > _MIN_REDSHIFT).any():
        return
    from astropy.cosmology import WMAP7  # slow to import

    modulus = WMAP7.distmod(redshift[is_distant]).value - 2.5 * np.log10(1 + redshift[is_distant])
    magnitude = _compute_percentile(AB_MAGNITUDE_OF_MILLIJANSKY - 2.5 * np.log10(flux[is_distant]) - modulus, 10)
    if magnitude < _MIN_ABSOLUTE_MAGNITUDE or magnitude > _MAX_ABSOLUTE_MAGNITUDE:
        raise InputError(
            f"{label}: by {column!r}, the most luminous galaxies have an absolute magnitude near "
            f"{magnitude:.0f}, where -20 to -25 is usual. The fluxes are probably 1000 or more times too "
            f"{'bright' if magnitude < _MIN_ABSOLUTE_MAGNITUDE else 'faint'}. {_ADVICE}"
        )


def check_for_magnitudes(table: UserTable, settings: CatalogueSettings) -> None:
    """Refuse magnitudes that are declared as fluxes.

    Fluxes span decades, while magnitudes lie between 10 and 33. A few fluxes can lie in that range by chance, so a
    small sample is refused only with more evidence: the column's own unit, the errors, or all the other bands.
    """
    flux_bands = [
        band for band in settings.bands if not is_magnitude(band.unit or settings.unit or table.get_unit(band.flux))
    ]
    suspects, is_conclusive = [], False
    for band in flux_bands:
        values = table.read_numbers(band.flux, [*settings.sentinels, 0, 99, 99.9, 99.99])
        if not _is_in_magnitude_range(values[np.isfinite(values)]):
            continue
        errors = table.read_numbers(band.error, settings.sentinels)
        is_measured = np.isfinite(values) & (errors > 0) & (errors < 1)
        if 2 * is_measured.sum() <= np.isfinite(values).sum():
            continue
        column_unit = table.get_unit(band.flux)
        has_magnitude_unit = is_magnitude(column_unit) or bool(find_scale(column_unit, u.mag))
        values, errors = values[is_measured], errors[is_measured]
        if has_magnitude_unit or (len(values) >= _MIN_SAMPLE_SIZE and np.ptp(values) > _MIN_MAGNITUDE_SPREAD):
            suspects.append(band.flux)
            is_conclusive = (
                is_conclusive
                or has_magnitude_unit
                or len(values) >= _MIN_CONCLUSIVE_SOURCE_COUNT
                or _has_steep_errors(values, errors)
            )
    if is_conclusive or len(suspects) == len(flux_bands) >= _MIN_CONCLUSIVE_BAND_COUNT:
        raise InputError(
            f"{table.label}: the values of {', '.join(map(repr, suspects))} lie between {_MIN_APPARENT_MAGNITUDE} and "
            f"{_MAX_APPARENT_MAGNITUDE} with errors below 1, like magnitudes, but their unit is a flux density. "
            "If they are AB magnitudes, give `unit` as ABmag. If they are fluxes, set check_scale to false."
        )


def _is_in_magnitude_range(values: np.ndarray) -> bool:
    is_in_range = (values > _MIN_APPARENT_MAGNITUDE) & (values < _MAX_APPARENT_MAGNITUDE)
    return bool(values.size and is_in_range.mean() >= 0.95)


def _has_steep_errors(values: np.ndarray, errors: np.ndarray) -> bool:
    """Return whether the errors rise with the values far faster than those of fluxes can, by three standard errors."""
    (slope, _), covariance = np.polyfit(np.log(values), np.log(errors), 1, cov=True)
    return slope - 3 * np.sqrt(covariance[0, 0]) > _MAX_FLUX_ERROR_SLOPE


def check_for_sentinels(flux: np.ndarray, error: np.ndarray, table: UserTable, column: str) -> None:
    """Refuse an undeclared sentinel. Noise seldom gives a flux below -5σ, and never the same one repeatedly."""
    rows = np.flatnonzero((error > 0) & (flux < -5 * error))
    _, first_indices, counts = np.unique(flux[rows], return_index=True, return_counts=True)
    if rows.size and counts.max() >= max(3, rows.size / 2):
        sentinel = table.read_numbers(column)[rows[first_indices[counts.argmax()]]]
        raise InputError(
            f"{table.label}: column {column!r} has {sentinel:.7g} in {counts.max()} rows. "
            "If that marks a missing value, add it to catalogue.missing. If not, set check_scale to false."
        )


def check_spire_fluxes(flux: np.ndarray, column: str, label: str) -> None:
    """Refuse SPIRE fluxes, in mJy, whose brightest are far from the tens of mJy that every field has."""
    bright_flux = _compute_percentile(flux, 99)
    if bright_flux < _MIN_BRIGHT_SPIRE_FLUX or bright_flux > _MAX_BRIGHT_SPIRE_FLUX:
        raise InputError(
            f"{label}: the brightest fluxes in {column!r} are near {bright_flux:.2g} mJy. "
            f"The unit is probably wrong by a factor of 1000. {_ADVICE}"
        )


def check_spire_map(sky: SkyMap, label: str) -> None:
    """Refuse a SPIRE map whose scatter is far from the 6 mJy/beam that confusion alone gives."""
    noise, scatter = sky.measure_noise_and_scatter()
    if scatter > _MAX_SPIRE_SCATTER or (scatter < _MIN_SPIRE_SCATTER and np.nanmax(sky.image) < 1):
        raise InputError(
            f"{label}: the pixels scatter by {scatter:.2g} mJy/beam, where SPIRE maps have 5 to 100. "
            f"The unit is probably wrong by a factor of 1000. {_ADVICE}"
        )
    if scatter > 1 and not _MIN_NOISE_TO_SCATTER < noise / scatter < _MAX_NOISE_TO_SCATTER:
        raise InputError(
            f"{label}: the noise is {noise:.2g} mJy/beam, but the pixels scatter by {scatter:.2g}. "
            f"A constant `error` must be in the map's own unit. {_ADVICE}"
        )


def _compute_percentile(values: np.ndarray, percent: float = 50) -> float:
    """Return a percentile of the finite values, or NaN if there are too few."""
    values = values[np.isfinite(values)]
    return float(np.percentile(values, percent)) if len(values) >= _MIN_SAMPLE_SIZE else np.nan
