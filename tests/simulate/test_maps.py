"""Each effect on the maps, for hand-placed sources, against analytic results."""

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord
from astropy.wcs import WCS
from scipy.ndimage import map_coordinates
from scipy.signal import fftconvolve
from scipy.stats import norm

from deconfuse.core.bands import BANDS
from deconfuse.simulate import Scenario
from deconfuse.simulate.map_files import build_map_hdus, build_psf_hdu
from deconfuse.simulate.maps import simulate_map
from deconfuse.simulate.rendering import render_sources

BAND, PIXEL_SIZE = "spire_250", 6.0
SIGMA = BANDS[BAND].fwhm / np.sqrt(8 * np.log(2))
NOISELESS = 1e-9


def build_truth(x=0.0, y=0.0, flux=1.0, **shape):
    return pd.DataFrame([{"x": x, "y": y, **dict.fromkeys(BANDS, flux), **shape}])


def compute_centres(size, pixel_size=PIXEL_SIZE):
    return pixel_size * (np.arange(size) - (size - 1) / 2)


def subtract_background(image):
    return np.nan_to_num(image - np.nanmedian(image))


def compute_neighbour_correlation(image):
    return np.nanmean(image[:, 1:] * image[:, :-1]) / np.nanvar(image)


@pytest.mark.parametrize("band", ["spire_250", "spire_500", "mips_24"])
def test_pixel_averaged_source_matches_gaussian_integrated_over_pixels(band):
    scenario = Scenario(side=4, pixel_averaged=True)
    image = render_sources(scenario, band, build_truth(x=1.3, y=-2.1))
    pixel_size, sigma = 240 / len(image), BANDS[band].fwhm / np.sqrt(8 * np.log(2))
    edges = compute_centres(len(image) + 1, pixel_size)
    fractions = np.outer(np.diff(norm.cdf(edges, -2.1, sigma)), np.diff(norm.cdf(edges, 1.3, sigma)))
    assert image == pytest.approx(fractions * 2 * np.pi * sigma**2 / pixel_size**2, abs=1e-3)


@pytest.mark.parametrize("wings", [False, True])
def test_pixel_averaging_lowers_peak_and_keeps_integral(wings):
    sampled, averaged = (
        build_psf_hdu(Scenario(wings=wings, pixel_averaged=pixel_averaged), BAND).data
        for pixel_averaged in (False, True)
    )
    assert sampled.max() == 1
    assert averaged.max() == pytest.approx(0.95, abs=0.005)
    assert averaged.sum() == pytest.approx(sampled.sum(), rel=1e-3)


@pytest.mark.parametrize("resampling", [1, 1.67, 2])
def test_offset_displaces_source_east_and_north_in_written_map(resampling):
    scenario = Scenario(side=4, dec=60, noise=NOISELESS, offset=(3, -2), resampling=resampling)
    hdu = build_map_hdus(scenario, BAND, simulate_map(scenario, BAND, build_truth()))["image"]
    weights = subtract_background(hdu.data).astype(float)
    row, column = (np.average(indices, weights=weights) for indices in np.indices(weights.shape))
    offset = SkyCoord(scenario.ra, 60, unit="deg").spherical_offsets_to(WCS(hdu.header).pixel_to_world(column, row))
    assert u.Quantity(offset).to_value(u.arcsec) == pytest.approx([3, -2], abs=0.02)


def test_resampling_conserves_flux_of_map_in_jansky_per_pixel():
    scenario = Scenario(side=2, noise=NOISELESS, resampling=2.5)
    hdu = build_map_hdus(scenario, "pacs_160", simulate_map(scenario, "pacs_160", build_truth(flux=40)))["image"]
    assert (hdu.header["BUNIT"], hdu.shape) == ("Jy/pixel", (100, 100))
    assert subtract_background(hdu.data).sum() == pytest.approx(0.04, rel=2e-3)


def test_resampling_interpolates_same_noise_and_correlates_it():
    native, resampled = (simulate_map(Scenario(resampling=factor), BAND, build_truth(flux=0)) for factor in (1, 3))
    assert np.nanstd(resampled.image[1::3, 1::3] - native.image) < 1e-5
    assert resampled.error[1::3, 1::3] == pytest.approx(native.error, rel=1e-5, nan_ok=True)
    assert abs(compute_neighbour_correlation(native.image)) < 0.04
    # Band-limited interpolation gives sinc(1/3) = 0.83, and cubic splines slightly more.
    assert compute_neighbour_correlation(resampled.image) == pytest.approx(0.85, abs=0.03)


def test_error_scale_changes_only_stated_error():
    correct, scaled = (simulate_map(Scenario(error_scale=scale), BAND, build_truth()) for scale in (1, 0.5))
    assert np.array_equal(scaled.image, correct.image, equal_nan=True)
    assert np.nanstd(scaled.image / scaled.error) == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize("pixel_averaged", [False, True])
def test_matched_filter_psf_sums_to_zero_and_describes_map(pixel_averaged):
    scenario = Scenario(noise=NOISELESS, matched_filter=True, pixel_averaged=pixel_averaged)
    psf_hdu = build_psf_hdu(scenario, BAND)
    psf = psf_hdu.data
    assert psf.max() == pytest.approx(1) and psf.min() < -0.1
    assert abs(psf.sum()) < 1e-4 * psf.clip(0).sum()
    image = simulate_map(scenario, BAND, build_truth(x=1.0, y=2.0)).image
    offsets = np.meshgrid(compute_centres(len(image)) - 2.0, compute_centres(len(image)) - 1.0, indexing="ij")
    expected = map_coordinates(psf, np.array(offsets) / (3600 * psf_hdu.header["CDELT2"]) + (len(psf) - 1) / 2)
    assert np.nanmax(abs(image - expected)) < 3e-3


def test_matched_filter_gives_correlated_noise_of_stated_size_in_unit_per_beam():
    scenario = Scenario(matched_filter=True)
    mock_map = simulate_map(scenario, "pacs_100", build_truth(flux=0))
    assert np.nanstd(mock_map.image / mock_map.error) == pytest.approx(1, rel=0.03)
    assert compute_neighbour_correlation(mock_map.image) > 0.7
    hdu = build_map_hdus(scenario, "pacs_100", mock_map)["image"]
    assert hdu.header["BUNIT"] == "Jy/beam"
    assert np.allclose(1e3 * hdu.data, mock_map.image, equal_nan=True)


@pytest.mark.parametrize(("radius", "axis_ratio"), [(3.0, 1.0), (25.0, 0.4)])
def test_disc_matches_exponential_profile_convolved_with_beam(radius, axis_ratio):
    truth = build_truth(radius=radius, axis_ratio=axis_ratio, position_angle=30.0)
    image = render_sources(Scenario(resolved=0.1, pixel_averaged=False), BAND, truth)

    centres = compute_centres(961, 0.5)
    east, north = -centres, centres[:, None]
    major, minor = east * 0.5 + north * np.sqrt(0.75), east * np.sqrt(0.75) - north * 0.5
    disc = np.exp(-1.6783 * np.sqrt(major**2 * axis_ratio + minor**2 / axis_ratio) / radius)
    beam = np.exp(-(east**2 + north**2) / (2 * SIGMA**2))[400:-400, 400:-400]
    expected = fftconvolve(disc / disc.sum(), beam, mode="same")[6::12, 6::12]
    assert image == pytest.approx(expected, abs=0.01 * expected.max())


def test_artifacts_add_five_outlier_pixels_and_change_nothing_else():
    clean, corrupted = (simulate_map(Scenario(artifacts=flag), BAND, build_truth()) for flag in (False, True))
    assert np.array_equal(clean.error, corrupted.error, equal_nan=True)
    difference = np.nan_to_num((corrupted.image - clean.image) / clean.error)
    assert sorted(difference[difference != 0]) == pytest.approx([-1e3, -1e2, 1e2, 1e3, 1e4], rel=1e-4)
