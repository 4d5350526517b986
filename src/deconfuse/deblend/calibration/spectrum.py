"""The power spectrum of a map, which gives its noise level and reveals a matched filter.

Frequencies are in cycles per beam FWHM. Power is in units of the white noise that the error map states.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.fft import fft2, fftfreq
from scipy.optimize import least_squares

from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap

_STAMP_WIDTH, _TAPER_WIDTH = 14, 2.5  # FWHM
_MAX_STAMP_COUNT, _MAX_PIXEL_COUNT = 100, 1_000_000
_MIN_STAMP_AREA = 6  # FWHM², weighted by the window
_MIN_FILL_WEIGHT = 0.6  # the valid fraction of a 3 × 3 box, above which its central pixel is interpolated
_RETAINED_FRACTION = 0.75  # of the stamps; those with the most sky power are dropped
_MAX_NOISE_CONTRAST = 3.0  # of a stamp's high-frequency power over the median stamp's
_BIN_WIDTH = 1 / _STAMP_WIDTH
_MAX_FREQUENCY = 2.2
_MIN_FIT_FREQUENCY, _MAX_FIT_FREQUENCY = 0.3, 1.6  # cirrus and map filters act below this range
_SKY_CUTOFF = 1.1  # a telescope transmits nothing beyond about this frequency
_MODEL_ERROR = 0.04  # of the log power in one bin
_BEAM_VARIANCE_ERROR = 0.15  # fractional
_GAUSSIAN_DECAY = np.pi**2 / (2 * np.log(2))  # a Gaussian beam's power is exp(-_GAUSSIAN_DECAY frequency²)
_MIN_ROLL_OFF_CHI2 = 15.0
_MAX_ROLL_OFF_TAIL = 0.5  # of the power beyond the fitted range, over that just inside it
_ROLL_OFF_PRIOR = np.log([1.5, 8.0]), np.array([0.4, 0.5])  # ln half-power frequency and ln exponent: centre, width
_MIN_NOISE_SCALE = 0.15  # below this, the map has no measurable noise
_MAX_LOG_SCALE_ERROR = 0.3
_MAX_FILTERED_TAIL = 0.02  # of the power beyond the sky's cutoff, over that inside it
# The deconvolved power at low frequencies over that in the middle: in any map, and in one that is also smoothed.
_MAX_FILTERED_RATIO, _MAX_SMOOTHED_RATIO = 0.3, 0.7
_FILTER_SIGNIFICANCE = 2.0  # σ


class NoiseScale(NamedTuple):
    """The ratio of the effective noise to the error map, and the standard error of its logarithm."""

    value: float
    log_error: float
    is_correlated: bool


@dataclass(frozen=True)
class Spectrum:
    """Azimuthal averages, each with shape [bin]."""

    frequency: np.ndarray
    power: np.ndarray
    beam_power: np.ndarray  # 1 at zero frequency
    mode_count: np.ndarray  # of independent complex modes

    def average(self, values: np.ndarray, min_frequency: float, max_frequency: float) -> tuple[float, float]:
        """Return the mean of `values` over a frequency range, or NaN if it is empty, and the number of modes in it."""
        weights = self.mode_count * ((self.frequency > min_frequency) & (self.frequency <= max_frequency))
        return (np.average(values, weights=weights), weights.sum()) if weights.any() else (np.nan, np.nan)


def measure_spectrum(sky: SkyMap, positions: Positions) -> Spectrum | None:
    """Return the mean periodogram of stamps around the first `positions`, or None if no stamp has enough pixels."""
    fwhm = sky.beam.fwhm / sky.pixel_size
    size = min(round(_STAMP_WIDTH * fwhm), *sky.image.shape)
    stamps = [_compute_periodogram(sky, index, fwhm) for index in _select_stamps(sky, positions, size)]
    if not (stamps := [stamp for stamp in stamps if stamp[1] > _MIN_STAMP_AREA * fwhm**2]):
        return None
    periodograms, areas = map(np.array, zip(*stamps, strict=True))
    frequency = fwhm * np.hypot(fftfreq(size)[:, None], fftfreq(size)).ravel()
    is_retained = _select_quiet_stamps(periodograms, frequency)
    power = np.average(periodograms[is_retained], axis=0, weights=areas[is_retained])

    offsets = sky.pixel_size * (np.arange(size) - size // 2 + 0.25)  # a typical source is not on a pixel's centre
    beam_power = np.abs(fft2(sky.beam.profile.evaluate(offsets, offsets[:, None]))).ravel() ** 2
    is_used = (frequency > 0) & (frequency < _MAX_FREQUENCY)
    _, bins, counts = np.unique(np.rint(frequency[is_used] / _BIN_WIDTH), return_inverse=True, return_counts=True)
    frequency, power, beam_power = (
        np.bincount(bins, values[is_used]) / counts for values in (frequency, power, beam_power / beam_power[0])
    )
    # Opposite frequencies are conjugate, and overlapping stamps cannot hold more pixels than the map.
    pixel_count = min(areas[is_retained].sum(), sky.image.size * is_retained.mean())
    return Spectrum(frequency, power, beam_power, counts / 2 * pixel_count / size**2)


def measure_noise_scale(spectrum: Spectrum) -> NoiseScale | None:
    """Return the factor by which white noise must exceed the error map to give a source the true flux error.

    The model is sky × beam power + noise, where the noise is white unless the data require a roll-off. Return None
    if the pixels are too coarse to separate the two, or if the map has no measurable noise.
    """
    is_fitted = (
        (spectrum.frequency > _MIN_FIT_FREQUENCY) & (spectrum.frequency < _MAX_FIT_FREQUENCY) & (spectrum.power > 0)
    )
    if not (spectrum.frequency[is_fitted] > _SKY_CUTOFF).any():
        return None
    fitted = Spectrum(*(values[is_fitted] for values in vars(spectrum).values()))
    white_chi2, white_scale = _fit_spectrum(fitted, has_roll_off=False)
    correlated_chi2, correlated_scale = _fit_spectrum(fitted, has_roll_off=True)
    plateau, _ = spectrum.average(spectrum.power, _SKY_CUTOFF, _MAX_FIT_FREQUENCY)
    tail, _ = spectrum.average(spectrum.power, _MAX_FIT_FREQUENCY, _MAX_FREQUENCY)
    is_correlated = white_chi2 - correlated_chi2 > _MIN_ROLL_OFF_CHI2 or tail < _MAX_ROLL_OFF_TAIL * plateau
    scale = correlated_scale if is_correlated else white_scale
    return scale if scale.value > _MIN_NOISE_SCALE and scale.log_error < _MAX_LOG_SCALE_ERROR else None


def is_matched_filtered(spectrum: Spectrum) -> bool:
    """Return whether the map is band-pass filtered at the beam's scale.

    A high-pass filter alone leaves white noise above the beam's frequencies. Smoothing or resampling alone leaves at
    least as much power at low frequencies, relative to the beam's, as a field of point sources has.
    """
    shoulder, _ = spectrum.average(spectrum.power, 0.6, 0.8)
    tail, _ = spectrum.average(spectrum.power, _SKY_CUTOFF, 1.3)
    deconvolved = spectrum.power / spectrum.beam_power
    low, low_count = spectrum.average(deconvolved, 0.05, 0.2)
    middle, middle_count = spectrum.average(deconvolved, 0.35, 0.6)
    margin = np.exp(_FILTER_SIGNIFICANCE * np.sqrt(1 / low_count + 1 / middle_count))
    is_smoothed = spectrum.average(deconvolved, 0.7, 0.9)[0] < middle / 2
    max_ratio = _MAX_SMOOTHED_RATIO if is_smoothed else _MAX_FILTERED_RATIO
    return bool(tail < _MAX_FILTERED_TAIL * shoulder and margin * low < max_ratio * middle)


def _select_stamps(sky: SkyMap, positions: Positions, size: int) -> list[tuple[slice, slice]]:
    """Return square stamps near `positions`, on a grid of half their size."""
    pixels = sky.to_pixels(positions.take(sky.has_valid_pixel(positions)))
    max_corner = np.array(sky.image.shape[::-1]) - size
    corners = (np.rint(2 * pixels / size - 1) * size / 2).clip(0, max_corner).astype(int)
    first_rows = np.sort(np.unique(corners, axis=0, return_index=True)[1])
    max_count = min(_MAX_STAMP_COUNT, 1 + _MAX_PIXEL_COUNT // size**2)
    return [(slice(y, y + size), slice(x, x + size)) for x, y in corners[first_rows[:max_count]]]


def _compute_periodogram(sky: SkyMap, index: tuple[slice, slice], fwhm: float) -> tuple[np.ndarray, float]:
    """Return the flattened periodogram of a stamp, and its effective number of pixels."""
    image, error = sky.image[index].astype(float), sky.error[index].astype(float)
    is_valid = np.isfinite(image)
    image, variance = np.where(is_valid, image, 0), np.where(is_valid, error, 0) ** 2
    valid_fraction = ndimage.uniform_filter(is_valid.astype(float))
    is_filled = ~is_valid & (valid_fraction > _MIN_FILL_WEIGHT)
    image[is_filled] = ndimage.uniform_filter(image)[is_filled] / valid_fraction[is_filled]

    # A sharp edge would leak the sky's power into the frequencies that measure the noise.
    edge_distance = ndimage.distance_transform_edt(np.pad(is_valid | is_filled, 1))[1:-1, 1:-1]
    window = np.sin(np.pi / 2 * np.minimum(edge_distance / (_TAPER_WIDTH * fwhm), 1)) ** 2
    if not (stated_power := np.sum(window**2 * variance)):
        return np.zeros(image.size), 0.0
    periodogram = np.abs(fft2(window * (image - np.average(image, weights=window)))) ** 2
    return periodogram.ravel() / stated_power, float(np.sum(window**2))


def _select_quiet_stamps(periodograms: np.ndarray, frequency: np.ndarray) -> np.ndarray:
    """Return a mask of the stamps without bright sources or artifacts."""
    noise_power = periodograms[:, frequency >= np.median(frequency)].mean(axis=1)
    is_clean = noise_power <= _MAX_NOISE_CONTRAST * np.median(noise_power)
    sky_power = periodograms[:, frequency < 2 * _MIN_FIT_FREQUENCY].sum(axis=1)
    return is_clean & (sky_power <= np.quantile(sky_power[is_clean], _RETAINED_FRACTION, method="higher"))


def _fit_spectrum(spectrum: Spectrum, has_roll_off: bool) -> tuple[float, NoiseScale]:
    """Return the χ² and the noise scale of a fit to the log power.

    The parameters are ln sky, ln noise, the fractional excess of the beam's variance, and those of any roll-off.
    """
    frequency = spectrum.frequency
    log_error = np.sqrt(1 / spectrum.mode_count + _MODEL_ERROR**2)
    log_power = np.log(spectrum.power) + 0.5 / spectrum.mode_count.clip(1)  # the logarithm of a mean is biased low
    centres, widths = np.zeros(1), np.array([_BEAM_VARIANCE_ERROR])
    if has_roll_off:
        centres, widths = np.append(centres, _ROLL_OFF_PRIOR[0]), np.append(widths, _ROLL_OFF_PRIOR[1])

    def compute_components(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_sky, log_noise, excess_variance, *roll_off = parameters
        sky = spectrum.beam_power * np.exp(log_sky - excess_variance * _GAUSSIAN_DECAY * frequency**2)
        attenuation = (frequency / np.exp(roll_off[0])) ** np.exp(roll_off[1]) if roll_off else 0 * frequency
        return sky, np.exp(log_noise) / (1 + attenuation)

    def compute_residuals(parameters: np.ndarray) -> np.ndarray:
        log_model = np.log(sum(compute_components(parameters)))
        return np.append((log_power - log_model) / log_error, (parameters[2:] - centres) / widths)

    start = np.array([log_power[0], np.interp(_SKY_CUTOFF, frequency, log_power), *centres])
    max_change = np.array([25, 25, *(4 * widths)])
    fit = least_squares(compute_residuals, start, bounds=(start - max_change, start + max_change))
    sky, noise = compute_components(fit.x)
    # The noise enters a flux through the square of the optimal filter, which is the beam over the total power.
    effective_noise = np.average(noise, weights=frequency * spectrum.beam_power / (sky + noise) ** 2)
    log_noise_variance = np.linalg.inv(fit.jac.T @ fit.jac + np.diag(max_change**-2.0))[1, 1]
    return 2 * fit.cost, NoiseScale(
        float(np.sqrt(effective_noise)), float(np.sqrt(log_noise_variance) / 2), has_roll_off
    )
