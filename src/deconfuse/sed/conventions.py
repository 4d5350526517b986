"""The conventions for band fluxes, measurement selection and model weights: current, and those of CIGALE 0.9.0."""

from functools import cache

import numpy as np
from astropy.cosmology import WMAP7
from scipy.special import chdtrc, chdtri

from deconfuse.core.filters import Filter
from deconfuse.core.photometry import Photometry
from deconfuse.sed.components.attenuation import LYMAN_LIMIT
from deconfuse.sed.templates import SPEED_OF_LIGHT

MAX_DELTA_CHI2 = 60.0  # a model whose χ² exceeds the minimum by this much has under 1e-13 of the best model's weight
_TEN_PARSECS = 3.0856775813e17  # m


def compute_luminosity_distance(redshift: np.ndarray) -> np.ndarray:
    """Return the luminosity distance in metres; redshift zero stands for 10 pc."""
    return np.where(redshift > 0, WMAP7.luminosity_distance(redshift).to_value("m"), _TEN_PARSECS)


@cache
def compute_universe_age(redshift: float) -> float:
    """Return the age of the universe in Myr."""
    return WMAP7.age(redshift).to_value("Myr")


def _compute_squared_distance_ratio(redshift: np.ndarray, model_redshift: np.ndarray) -> np.ndarray:
    return (compute_luminosity_distance(redshift) / compute_luminosity_distance(model_redshift)) ** 2


class Conventions:
    """CIGALE's conventions, with the corrections of its releases since 0.9.0."""

    # The ages at which each 1 Myr bin of a stellar population is sampled, in Myr before the bin's end.
    age_offsets = np.arange(10) / 10

    def get_response(self, band: Filter) -> np.ndarray:
        """Return the curve that multiplies F_λ, on the wavelengths of `band`."""
        return band.energy_response

    def compute_band_normalisation(self, band: Filter) -> float:
        """Return the integral of the response times F_λ, for a source whose quoted flux is 1."""
        flat_spectrum_signal = band.energy_response * SPEED_OF_LIGHT / band.wavelength**2
        return np.trapezoid(flat_spectrum_signal, band.wavelength) / band.calibration

    def select_measurements(self, photometry: Photometry) -> tuple[np.ndarray, np.ndarray]:
        """Return the mask of the fitted measurements and their errors in mJy, both of shape (source, band).

        Bands that extend below the Lyman limit are excluded. The models let all ionising light escape, so a real
        galaxy's non-detection there would rule out every dusty young model, and bias its prediction low.
        """
        blue_edges = np.array([band.blue_edge for band in photometry.filters])
        is_ionising = blue_edges < LYMAN_LIMIT * (1 + photometry.redshift[:, None])
        is_measured = np.isfinite(photometry.flux) & np.isfinite(photometry.error) & (photometry.error > 0)
        return is_measured & ~is_ionising, photometry.error

    def compute_limit_offset(self, limit_widths: np.ndarray) -> float:
        """Return the constant that upper limits of these widths, in mJy, add to every model's χ²."""
        return 0.0

    def compute_chi2_threshold(self, min_chi2: np.ndarray, band_count: np.ndarray) -> np.ndarray:
        """Return each source's χ² from which models are excluded."""
        return min_chi2 + MAX_DELTA_CHI2

    def compute_redshift_factors(
        self, redshift: np.ndarray, model_redshift: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the factors that convert fluxes, and properties, from `model_redshift` to `redshift`."""
        distance_factor = _compute_squared_distance_ratio(redshift, model_redshift)
        return np.ones(len(redshift)), distance_factor * (1 + model_redshift) / (1 + redshift)


class Cigale090(Conventions):
    """The conventions of the paper's release, including its bugs."""

    age_offsets = np.zeros(1)
    _DEFAULT_RELATIVE_ERROR = 0.1
    _MIN_FLUX = 1e-12  # mJy
    _MIN_PROBABILITY_RATIO = 1e-3

    def get_response(self, band: Filter) -> np.ndarray:
        return band.response

    def compute_band_normalisation(self, band: Filter) -> float:
        area = np.trapezoid(band.response, band.wavelength)
        mean_wavelength = np.trapezoid(band.response * band.wavelength, band.wavelength) / area
        return area * SPEED_OF_LIGHT / mean_wavelength**2

    def select_measurements(self, photometry: Photometry) -> tuple[np.ndarray, np.ndarray]:
        flux = photometry.flux
        error = np.where(np.isnan(photometry.error), self._DEFAULT_RELATIVE_ERROR * flux, photometry.error)
        is_finite = np.isfinite(flux) & np.isfinite(error)
        return is_finite & (flux > self._MIN_FLUX) & (error >= self._MIN_FLUX), error

    def compute_limit_offset(self, limit_widths: np.ndarray) -> float:
        return float(-np.log(2 * np.pi * limit_widths**2).sum())

    def compute_chi2_threshold(self, min_chi2: np.ndarray, band_count: np.ndarray) -> np.ndarray:
        degrees_of_freedom = band_count - 1
        best_probability = chdtrc(degrees_of_freedom, np.maximum(min_chi2, 0))
        threshold = chdtri(degrees_of_freedom, self._MIN_PROBABILITY_RATIO * best_probability)
        return np.minimum(threshold, super().compute_chi2_threshold(min_chi2, band_count))

    def compute_redshift_factors(
        self, redshift: np.ndarray, model_redshift: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        distance_factor = _compute_squared_distance_ratio(redshift, model_redshift)
        return distance_factor, distance_factor


CONVENTIONS = {"current": Conventions(), "cigale_0.9.0": Cigale090()}
