"""The stellar factor of the model grid: every combination of history, population and attenuation."""

from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from deconfuse.sed.components.attenuation import ATTENUATIONS
from deconfuse.sed.components.histories import HISTORIES
from deconfuse.sed.grid import iter_settings
from deconfuse.sed.grid_validation import Module
from deconfuse.sed.quadrature import build_interpolation_matrix, compute_trapezoid_weights
from deconfuse.sed.templates import Population, load_stellar_population

_AGE_BIN_COUNT = 13_999  # of 1 Myr each
_SFR_TIMESCALES = (1, 10, 100)  # Myr
_YEARS_PER_MYR = 1e6
_MIN_RELATIVE_SINGULAR_VALUE = 1e-13


class _SpectralBasis(NamedTuple):
    """The unattenuated starlight of every history in one population, as `coefficients @ spectra`."""

    coefficients: np.ndarray  # (history, component)
    spectra: np.ndarray  # (component, wavelength)
    age_class: np.ndarray  # (component,): 0 for young stars, 1 for old


class StellarModels:
    """Attenuated starlight per solar mass formed. Models are ordered by history, then population, then attenuation.

    Attributes
    ----------
    wavelength : ndarray, shape (wavelength,)
        Rest wavelengths in nm.
    age, mass, absorbed : ndarray, shape (model,)
        The age in Myr, the surviving stellar mass in solar masses, and the absorbed luminosity in W.
    star_formation_rates : ndarray, shape (model, 3)
        The mean rates over the last 1, 10 and 100 Myr, in solar masses per year.
    """

    def __init__(self, history: Module, stars: Module, attenuation: Module, age_offsets: np.ndarray) -> None:
        populations, binning_matrices = [], []
        for setting in iter_settings(stars.parameters):
            population = load_stellar_population(setting["imf"], setting["metallicity"])
            populations.append(population)
            binning_matrices.append(_build_binning_matrix(population, setting["separation_age"], age_offsets))
        self.wavelength = populations[0].wavelength

        law = ATTENUATIONS[attenuation.name]
        magnitudes = [law(self.wavelength, **setting) for setting in iter_settings(attenuation.parameters)]
        self._transmission = 10 ** (-0.4 * np.stack(magnitudes, axis=1))  # (age class, attenuation, wavelength)

        ages, rates, formed_masses = _bin_histories(history, binning_matrices)
        pairs = list(zip(populations, formed_masses, strict=True))
        self._bases = [_build_basis(population, formed_mass) for population, formed_mass in pairs]
        surviving_masses = [formed_mass.sum(axis=0) @ population.mass for population, formed_mass in pairs]

        models_per_history = len(populations) * len(magnitudes)
        self.age = np.repeat(ages, models_per_history)
        self.star_formation_rates = np.repeat(rates, models_per_history, axis=0)
        self.mass = np.repeat(np.column_stack(surviving_masses), len(magnitudes))
        bolometric_weights = compute_trapezoid_weights(self.wavelength)[None]
        self.absorbed = self._integrate_fraction(1 - self._transmission, bolometric_weights).ravel()

    def integrate_spectra(self, weights: np.ndarray) -> np.ndarray:
        """Return the sums of L_λ times `weights`, shape (quantity, wavelength), as shape (model, quantity)."""
        return self._integrate_fraction(self._transmission, weights)

    def compute_spectrum(self, index: int) -> np.ndarray:
        """Return L_λ of one model in W/nm."""
        shape = len(self._bases[0].coefficients), len(self._bases), self._transmission.shape[1]
        history, population, attenuation = np.unravel_index(index, shape)
        basis = self._bases[population]
        return basis.coefficients[history] @ (basis.spectra * self._transmission[basis.age_class, attenuation])

    def _integrate_fraction(self, fraction: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Integrate a `fraction` of the unattenuated starlight, shape (age class, attenuation, wavelength)."""
        supports = [_find_support(row) for row in weights]
        kernels = [(fraction[..., support] * row[support]).mT for row, support in zip(weights, supports, strict=True)]
        population_sums = []
        for coefficients, spectra, age_class in self._bases:
            components = np.arange(len(spectra))
            component_sums = [
                (spectra[:, support] @ kernel)[age_class, components]
                for kernel, support in zip(kernels, supports, strict=True)
            ]
            population_sums.append(coefficients @ np.stack(component_sums, axis=-1).reshape(len(spectra), -1))
        return np.maximum(np.stack(population_sums, axis=1).reshape(-1, len(weights)), 0)


def _find_support(weights: np.ndarray) -> slice:
    """Return the shortest slice that holds every non-zero weight."""
    indices = np.flatnonzero(weights)
    return slice(indices[0], indices[-1] + 1) if indices.size else slice(0)


def _build_binning_matrix(population: Population, separation_age: float, age_offsets: np.ndarray) -> csr_array:
    """Return the matrix from the mass per 1 Myr bin to the mass at the population's ages: young rows, then old."""
    age = np.arange(1.0, _AGE_BIN_COUNT + 1)
    matrices = (build_interpolation_matrix(age - offset, population.age) for offset in age_offsets)
    weights = reduce(add, matrices).T / len(age_offsets)
    return csr_array(vstack([weights.multiply(age <= separation_age), weights.multiply(age > separation_age)]))


def _bin_histories(history: Module, binning_matrices: list[csr_array]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the ages, the recent rates, and the formed mass as shape (population, age class, history, age)."""
    ages, rates, formed_masses = [], [], []
    for setting in iter_settings(history.parameters):
        mass_by_age = HISTORIES[history.name](**setting)[::-1]
        mass_by_age = mass_by_age / mass_by_age.sum()
        ages.append(len(mass_by_age))
        rates.append([mass_by_age[:timescale].mean() / _YEARS_PER_MYR for timescale in _SFR_TIMESCALES])
        padded_mass = np.pad(mass_by_age, (0, _AGE_BIN_COUNT - len(mass_by_age)))
        formed_masses.append([(matrix @ padded_mass).reshape(2, -1) for matrix in binning_matrices])
    return np.array(ages), np.array(rates), np.transpose(formed_masses, (1, 2, 0, 3))


def _build_basis(population: Population, formed_mass: np.ndarray) -> _SpectralBasis:
    """Compress `formed_mass`, shape (age class, history, age), by a truncated singular value decomposition."""
    left_vectors, singular_values, right_vectors = np.linalg.svd(formed_mass, full_matrices=False)
    is_significant = singular_values > _MIN_RELATIVE_SINGULAR_VALUE * singular_values.max()
    coefficients = (left_vectors * singular_values[:, None]).mT[is_significant].T
    spectra = right_vectors[is_significant] @ population.spectra
    return _SpectralBasis(coefficients, spectra, np.nonzero(is_significant)[0])
