"""The model grid, held as its stellar and infrared factors and never expanded in full."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from deconfuse.core.filters import Filter
from deconfuse.errors import InputError
from deconfuse.sed.components.igm import compute_igm_transmission
from deconfuse.sed.conventions import Conventions, compute_luminosity_distance, compute_universe_age
from deconfuse.sed.grid import Grid, iter_settings
from deconfuse.sed.grid_validation import Module, resolve_builtin_modules
from deconfuse.sed.projection import InfraredSettings, Projection
from deconfuse.sed.quadrature import (
    build_interpolation_matrix,
    compute_interpolation_weights,
    compute_trapezoid_weights,
)
from deconfuse.sed.stellar_models import StellarModels
from deconfuse.sed.templates import SPEED_OF_LIGHT, Spectrum, Templates

SOLAR_LUMINOSITY, SOLAR_MASS = 3.826e26, 1.98841e30  # W, kg
# The properties that are proportional to a galaxy's mass.
PROPERTY_UNITS = {
    "stellar_mass": "solMass",
    "sfr": "solMass / yr",
    "sfr_10myr": "solMass / yr",
    "sfr_100myr": "solMass / yr",
    "dust_luminosity": "solLum",
    "dust_mass": "solMass",
    "agn_luminosity": "solLum",
    "infrared_luminosity": "solLum",
}
_INFRARED_RANGE = (3e3, 1.1e6)  # nm, in the rest frame
_MILLIJANSKY_PER_SI_UNIT = 1e29  # of W / m² / Hz


class ModelGrid:
    """Every model of a grid, for the built-in engine.

    Parameters
    ----------
    grid : Grid
        The modules and their values, from `load_grid`.
    templates : Templates
        The source of the dust and AGN spectra.
    conventions : Conventions
        How stellar populations are sampled and band fluxes computed.
    """

    def __init__(self, grid: Grid, templates: Templates, conventions: Conventions) -> None:
        self.conventions = conventions
        modules = resolve_builtin_modules(grid)
        dust = [templates.load_dust_spectrum(**setting) for setting in iter_settings(modules["dust"].parameters)]
        agn, self.infrared_settings = _build_infrared_settings(len(dust), modules["agn"], templates)
        self.stars = StellarModels(
            modules["history"], modules["stars"], modules["attenuation"], conventions.age_offsets
        )

        spectra, stellar_wavelength = dust + agn, self.stars.wavelength
        self.wavelength = np.unique(
            np.concatenate([stellar_wavelength, *(spectrum.wavelength for spectrum in spectra)])
        )
        has_starlight = (self.wavelength >= stellar_wavelength[0]) & (self.wavelength <= stellar_wavelength[-1])
        interpolation = build_interpolation_matrix(self.wavelength, stellar_wavelength)
        self._stellar_resampling = csr_array(interpolation.multiply(has_starlight[:, None]).T)

        luminosities = np.array([np.trapezoid(spectrum.luminosity, spectrum.wavelength) for spectrum in spectra])
        dust_emissivity, agn_luminosity = np.split(luminosities, [len(dust)])  # W per kg; W per W
        self._templates = np.array([np.interp(self.wavelength, *spectrum, left=0, right=0) for spectrum in spectra])
        self._templates[: len(dust)] /= dust_emissivity[:, None]
        self._stellar_properties, self._template_properties = self._compute_properties(dust_emissivity, agn_luminosity)

    def project(self, filters: Sequence[Filter], redshift: float) -> Projection:
        """Compute the band fluxes and properties of the models that are younger than the universe.

        Parameters
        ----------
        filters : sequence of Filter
            The observed bands.
        redshift : float
            The redshift of the models.

        Returns
        -------
        Projection
            Its quantities are the fluxes in mJy in `filters`, then the properties of `PROPERTY_UNITS`.
        """
        observed_wavelength = self.wavelength * (1 + redshift)
        weights = np.array([self._compute_band_weights(band, observed_wavelength) for band in filters])
        stellar, templates = self._integrate_spectra(weights * self._compute_flux_factor(redshift))
        stellar = np.hstack([stellar, self._stellar_properties])
        templates = np.hstack([templates, self._template_properties])
        is_finite = np.isfinite(stellar).all(axis=0) & np.isfinite(templates).all(axis=0)
        if not is_finite.all():
            quantity = [*(band.name for band in filters), *PROPERTY_UNITS][is_finite.argmin()]
            raise InputError(
                f"The SED models have non-finite values for {quantity} at z = {redshift:g}. "
                "Check the filter curve, sed.grid and sed.templates."
            )
        indices = np.flatnonzero(self.stars.age <= compute_universe_age(redshift))
        return Projection(stellar[indices], self.stars.absorbed[indices], templates, self.infrared_settings, indices)

    def compute_spectrum(self, grid_index: int, setting_index: int, redshift: float) -> tuple[np.ndarray, np.ndarray]:
        """Return one model's observed wavelengths in µm, and its flux in mJy per solar mass formed."""
        starlight = self.stars.compute_spectrum(grid_index) @ self._stellar_resampling
        indices = np.array([grid_index])
        factors = Projection(
            starlight[None], self.stars.absorbed[indices], self._templates, self.infrared_settings, indices
        )
        luminosity = factors.compute_models(np.array([0]), np.array([setting_index]))[0]
        observed_wavelength = self.wavelength * (1 + redshift)
        flux = luminosity * self._compute_flux_factor(redshift) * observed_wavelength**2 / SPEED_OF_LIGHT
        return observed_wavelength / 1e3, flux

    def _compute_properties(
        self, dust_emissivity: np.ndarray, agn_luminosity: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the stellar and the template factor of the properties, with the columns of PROPERTY_UNITS."""
        is_infrared = (self.wavelength >= _INFRARED_RANGE[0]) & (self.wavelength <= _INFRARED_RANGE[1])
        infrared_weights = np.where(is_infrared, compute_trapezoid_weights(self.wavelength), 0)
        stellar_infrared, template_infrared = self._integrate_spectra(infrared_weights[None])
        stellar = {
            "stellar_mass": self.stars.mass,
            **dict(zip(("sfr", "sfr_10myr", "sfr_100myr"), self.stars.star_formation_rates.T, strict=True)),
            "dust_luminosity": self.stars.absorbed / SOLAR_LUMINOSITY,
            "infrared_luminosity": stellar_infrared[:, 0] / SOLAR_LUMINOSITY,
        }
        templates = {
            "dust_mass": np.pad(1 / dust_emissivity / SOLAR_MASS, (0, len(agn_luminosity))),
            "agn_luminosity": np.pad(agn_luminosity / SOLAR_LUMINOSITY, (len(dust_emissivity), 0)),
            "infrared_luminosity": template_infrared[:, 0] / SOLAR_LUMINOSITY,
        }
        return _stack_properties(stellar), _stack_properties(templates)

    def _compute_flux_factor(self, redshift: float) -> np.ndarray:
        """Return the factor from rest-frame W/nm to observed mJy Hz/nm at each wavelength."""
        sphere_area = 4 * np.pi * compute_luminosity_distance(np.array(redshift)) ** 2
        transmission = compute_igm_transmission(self.wavelength, redshift)
        return _MILLIJANSKY_PER_SI_UNIT * transmission / (1 + redshift) / sphere_area

    def _compute_band_weights(self, band: Filter, observed_wavelength: np.ndarray) -> np.ndarray:
        """Return the weights on the models' wavelengths that integrate F_λ into the band's F_ν."""
        start, stop = np.searchsorted(observed_wavelength, band.wavelength[[0, -1]])
        points = np.union1d(band.wavelength, observed_wavelength[start:stop])
        response = np.interp(points, band.wavelength, self.conventions.get_response(band))
        point_weights = np.where(points <= observed_wavelength[-1], response * compute_trapezoid_weights(points), 0)
        indices, fractions = compute_interpolation_weights(points, observed_wavelength)
        weights = np.bincount(indices.ravel(), (fractions * point_weights[:, None]).ravel(), len(observed_wavelength))
        return weights / self.conventions.compute_band_normalisation(band)

    def _integrate_spectra(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the stellar models' and the templates' sums over `weights`, shape (quantity, wavelength)."""
        stellar_weights = np.array([self._stellar_resampling @ row for row in weights])
        return self.stars.integrate_spectra(stellar_weights), self._templates @ weights.T


def _stack_properties(columns: dict[str, np.ndarray]) -> np.ndarray:
    """Return the columns of PROPERTY_UNITS, with zeros for those that `columns` lacks."""
    zeros = np.zeros_like(columns["infrared_luminosity"])
    return np.column_stack([columns.get(name, zeros) for name in PROPERTY_UNITS])


def _build_infrared_settings(
    dust_count: int, agn_module: Module, templates: Templates
) -> tuple[list[Spectrum], InfraredSettings]:
    """Return the distinct AGN spectra, and every distinct pairing of one with a dust template.

    The templates are numbered with the dust first. All settings without an AGN are merged, and refer to template 0.
    """
    agn_templates: dict[tuple[tuple[str, float], ...], int] = {}
    multiplicities: Counter[tuple[int, float]] = Counter()
    for setting in iter_settings(agn_module.parameters):
        fraction = setting.pop("fracAGN")
        template = agn_templates.setdefault(tuple(setting.items()), dust_count + len(agn_templates)) if fraction else 0
        multiplicities[template, fraction] += 1
    rows = [(dust, *agn, count) for dust in range(dust_count) for agn, count in multiplicities.items()]
    dust_template, agn_template, agn_fraction, weight = map(np.array, zip(*rows, strict=True))
    agn_fraction = agn_fraction.astype(float)
    agn_ratio = agn_fraction / (1 - agn_fraction)
    spectra = [templates.load_agn_spectrum(**dict(parameters)) for parameters in agn_templates]
    return spectra, InfraredSettings(dust_template, agn_template, agn_ratio, agn_fraction, weight.astype(float))
