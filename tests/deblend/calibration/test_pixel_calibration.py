from dataclasses import replace

import numpy as np
import pytest
from astropy.wcs import WCS
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.signal import resample

from deconfuse.core.beam import Beam
from deconfuse.core.sky_map import SkyMap
from deconfuse.deblend.calibration.correlation import find_correlation_peak
from deconfuse.deblend.calibration.spectrum import is_matched_filtered, measure_noise_scale, measure_spectrum
from deconfuse.deblend.calibration.spikes import find_spikes

FWHM, SIZE = 18.0, 150


def build_map(image, pixel_size=6.0):
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.crpix = ["RA---TAN", "DEC--TAN"], [30, 65], [len(image) / 2] * 2
    wcs.wcs.cd = np.array([[-0.8, 0.6], [0.6, 0.8]]) * pixel_size / 3600
    return SkyMap("spire_250", image, np.ones(image.shape), wcs, Beam.from_fwhm(FWHM))


def simulate_image(noise=1.0, mean_flux=2.0):
    """Return a confused image with white noise, on 6″ pixels."""
    rng, sky = np.random.default_rng(0), build_map(np.zeros((SIZE, SIZE)))
    positions = sky.to_sky(*rng.uniform(-5, SIZE + 5, (2, 3000)))
    return sky.render_sources(positions, rng.exponential(mean_flux, 3000)) + rng.normal(0, noise, sky.image.shape)


def measure_image_spectrum(image, pixel_size=6.0):
    sky = build_map(image, pixel_size)
    return measure_spectrum(sky, sky.to_sky(*np.random.default_rng(1).uniform(0, len(image), (2, 500))))


@pytest.mark.parametrize("noise", [0.5, 1, 4])
def test_measure_noise_scale_recovers_white_noise_under_confusion_and_holes(noise):
    image = simulate_image(noise)
    image[40:60, 70:90] = image[::9, ::11] = np.nan
    scale = measure_noise_scale(measure_image_spectrum(image))
    assert (scale.value, scale.is_correlated) == (pytest.approx(noise, rel=0.04), False)


def test_measure_noise_scale_counts_the_pixels_that_resampling_duplicates():
    resampled = resample(resample(simulate_image(), 2 * SIZE, axis=0), 2 * SIZE, axis=1)
    scale = measure_noise_scale(measure_image_spectrum(resampled, pixel_size=3))
    assert (scale.value, scale.is_correlated) == (pytest.approx(2, rel=0.08), True)


def test_measure_noise_scale_returns_none_without_noise():
    assert measure_noise_scale(measure_image_spectrum(simulate_image(noise=0))) is None


@pytest.mark.parametrize("mean_flux", [0.1, 2, 30])
@pytest.mark.parametrize("filter_width", [15, 30])  # pixels: as for PACS, and as for a nebulised SPIRE map
def test_is_matched_filtered_accepts_high_pass_filters(mean_flux, filter_width):
    image = simulate_image(mean_flux=mean_flux)
    assert not is_matched_filtered(measure_image_spectrum(image - ndimage.uniform_filter(image, filter_width)))


def test_is_matched_filtered_detects_a_confusion_weighted_filter():
    """The filter of Chapin et al. (2011) is the beam over the total power."""
    frequency = 3 * np.hypot(np.fft.fftfreq(SIZE)[:, None], np.fft.fftfreq(SIZE))
    beam = np.exp(-((np.pi * frequency) ** 2) / (4 * np.log(2)))
    filtered = np.fft.ifft2(np.fft.fft2(simulate_image()) * beam / (1 + 100 * beam**2)).real
    assert is_matched_filtered(measure_image_spectrum(filtered))


@given(st.floats(2, 20), st.floats(0, 1), st.floats(0, 1), st.floats(1, 7))
def test_find_spikes_never_masks_a_point_source(pixel_size, x_phase, y_phase, log_flux):
    sky = build_map(np.random.default_rng(0).normal(size=(40, 40)), pixel_size)
    positions = sky.to_sky(np.array([20, 0]) + x_phase, np.array([20, 0]) + y_phase)
    image = sky.image + sky.render_sources(positions, np.full(2, 10**log_flux))
    assert not len(find_spikes(replace(sky, image=image)))


def test_find_spikes_finds_outliers_of_both_signs_at_edges_and_chunk_boundaries():
    image = simulate_image()
    index = np.array([0, 50, 127, 128, 149]), np.array([0, 51, 20, 90, 70])
    image[index] += [100, -100, 100, -100, 100]
    image[50, 50] = np.nan
    np.testing.assert_array_equal(find_spikes(build_map(image)), np.ravel_multi_index(index, image.shape))


@pytest.mark.parametrize("seed", range(4))
def test_find_correlation_peak_returns_none_for_unrelated_positions(seed):
    sky = build_map(simulate_image())
    positions = sky.to_sky(*np.random.default_rng(seed + 1).uniform(0, SIZE, (2, 1000)))
    assert find_correlation_peak(sky, positions, np.ones(1000)) is None
