"""Noisy measurements of the listed sources."""

import astropy.units as u
import numpy as np
import pandas as pd
from astropy.coordinates import SkyCoord
from astropy.stats import mad_std
from astropy.table import Column, Table
from scipy.spatial import KDTree

from deconfuse.core.bands import BANDS
from deconfuse.simulate.geometry import convert_to_pixels
from deconfuse.simulate.maps import MockMap
from deconfuse.simulate.scenario import Scenario
from deconfuse.simulate.sources import Sources
from deconfuse.simulate.survey import ALMA_ERRORS, CAMERAS, DETECTION_NOISE

_RELATIVE_ERROR_FLOOR = 0.03
_MAX_SNR_AT_LIMIT = 15  # of a source at the detection limit
_BLIND_DETECTION_SNR = 3
_MAX_SUBSAMPLE_SIZE = 1000  # pixels per side, for a map's median and scatter
_MIN_ALMA_TARGETS, _MAX_ALMA_TARGETS = 10, 2000
_ALMA_REPEAT_PROBABILITY = 0.15
_ALMA_POSITION_ERROR = 0.1  # arcsec per axis
_ALMA_LONG_WAVELENGTH_REDSHIFT = 3  # targets above this are observed at the longer wavelength


def _compute_noise_factor(sources: Sources) -> float:
    """Return the photometric noise relative to COSMOS: a sparse catalogue comes from a shallow survey."""
    return max(1, sources.detection_limit / (_MAX_SNR_AT_LIMIT * DETECTION_NOISE))


def measure_photometry(scenario: Scenario, sources: Sources, rng: np.random.Generator) -> dict[str, Column]:
    """Return the columns `<band>` and `<band>_err` in µJy, with NaN for missing values."""
    columns = {}
    for (name, camera), true_flux in zip(CAMERAS[scenario.bands].items(), sources.photometry.T, strict=True):
        noise = camera.noise * _compute_noise_factor(sources) * rng.lognormal(0, 0.15, len(true_flux))
        is_missing = rng.random(len(true_flux)) < camera.missing_fraction
        error = np.where(is_missing, np.nan, np.hypot(noise, _RELATIVE_ERROR_FLOOR * true_flux))
        columns[name] = Column(1e3 * rng.normal(true_flux, error), unit=u.uJy, dtype="f4")
        columns[f"{name}_err"] = Column(1e3 * error, unit=u.uJy, dtype="f4")
    return columns


def measure_redshifts(
    scenario: Scenario, sources: Sources, listed: pd.DataFrame, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return photometric redshifts, their 68 % limits and spectroscopic redshifts: 0 for stars, NaN if missing."""
    count = len(listed)
    true_redshift, is_galaxy = listed["redshift"].to_numpy(), listed["is_galaxy"].to_numpy()
    snr = sources.detection_flux / (DETECTION_NOISE * _compute_noise_factor(sources))

    # Errors are in ln(1 + z). An outlier's limits are as narrow as those of any other source.
    sigma = (0.008 + 0.06 / np.sqrt(1 + (snr / 3) ** 2)) * np.sqrt(30 / max(scenario.bands, 1))
    outlier_shift = rng.uniform(0.2, 0.7, count)
    outlier_shift *= np.where((rng.random(count) < 0.5) & (outlier_shift < np.log1p(true_redshift)), -1, 1)
    log1p_redshift = np.log1p(true_redshift) + rng.normal(0, sigma)
    log1p_redshift += np.where(rng.random(count) < scenario.outliers, outlier_shift, 0)
    has_estimate = rng.random(count) > 0.02 + 0.1 / (1 + (snr / 3) ** 2)

    def compute_estimate(sigma_offset: int, min_redshift: float) -> np.ndarray:
        redshift = np.expm1(log1p_redshift + sigma_offset * sigma).clip(min_redshift)
        return np.where(is_galaxy, np.where(has_estimate, redshift, np.nan), 0).astype(np.float32)

    has_spectrum = is_galaxy & (rng.random(count) < 0.4 * snr**2 / (snr**2 + 100**2))
    return {
        "redshift": compute_estimate(0, min_redshift=0.01),
        "redshift_lower": compute_estimate(-1, min_redshift=0),
        "redshift_upper": compute_estimate(1, min_redshift=0.02),
        "redshift_spec": np.where(has_spectrum, true_redshift, np.nan).astype(np.float32),
    }


def measure_blind_fluxes(scenario: Scenario, listed: pd.DataFrame, maps: dict[str, MockMap]) -> dict[str, Column]:
    """Return the columns `published_<band>`: a peak's whole flux is assigned to the brightest source in its beam."""
    columns, positions = {}, listed[["x", "y"]].to_numpy()
    x, y = positions.T
    for band in scenario.blind_bands:
        image, error = maps[band]
        stride = 1 + len(image) // _MAX_SUBSAMPLE_SIZE
        subsample = image[::stride, ::stride]
        pixels = convert_to_pixels(scenario, x, y, scenario.get_pixel_size(band), len(image))
        column, row = np.rint(pixels).astype(int).clip(0, len(image) - 1)
        flux = image[row, column] - np.nanmedian(subsample)
        scatter = np.maximum(mad_std(subsample, ignore_nan=True), error[row, column])
        if band == scenario.blind_bands[0]:
            is_detected = flux > _BLIND_DETECTION_SNR * scatter
            brightest_first = np.flatnonzero(is_detected)[np.argsort(-listed[band].to_numpy()[is_detected])]
            pairs = KDTree(positions[brightest_first]).query_pairs(BANDS[band].fwhm, output_type="ndarray")
            is_detected[brightest_first[pairs[:, 1]]] = False
        for name, values in ((f"published_{band}", flux), (f"published_{band}_err", scatter)):
            columns[name] = Column(np.where(is_detected, values, np.nan), unit=u.mJy, dtype="f4")
    return columns


def measure_alma_fluxes(scenario: Scenario, scored: pd.DataFrame, rng: np.random.Generator) -> Table:
    """Observe the most massive galaxies, about one per square arcminute, preferring distant star-forming ones."""
    priority = np.log10(scored["stellar_mass"]) - np.where(scored["redshift"] < 0.8, 2, 0)
    priority -= np.where(scored["quiescent"], 0.7, 0)
    target_count = int(np.clip(scenario.side**2, _MIN_ALMA_TARGETS, _MAX_ALMA_TARGETS))
    targets = scored.loc[priority.nlargest(target_count).index]
    observation_counts = rng.geometric(1 - _ALMA_REPEAT_PROBABILITY, len(targets))
    observations = targets.iloc[np.repeat(np.arange(len(targets)), observation_counts)]
    count = len(observations)

    short_micron, long_micron = ALMA_ERRORS
    is_distant = observations["redshift"].to_numpy() > _ALMA_LONG_WAVELENGTH_REDSHIFT
    error = np.where(is_distant, ALMA_ERRORS[long_micron], ALMA_ERRORS[short_micron]) * rng.lognormal(0, 0.3, count)
    true_flux = np.where(is_distant, observations[f"alma_{long_micron}"], observations[f"alma_{short_micron}"])
    flux = rng.normal(true_flux, error)
    true_position = SkyCoord(observations["ra"].to_numpy(), observations["dec"].to_numpy(), unit="deg")
    position = true_position.directional_offset_by(
        rng.uniform(0, 360, count) * u.deg, rng.rayleigh(_ALMA_POSITION_ERROR, count) * u.arcsec
    )
    return Table(
        {
            "ra": position.ra.deg.round(7) * u.deg,
            "dec": position.dec.deg.round(7) * u.deg,
            "wavelength": np.where(is_distant, long_micron, short_micron) * u.um,
            "flux": flux.round(4) * u.mJy,
            "error": error.round(4) * u.mJy,
        }
    )
