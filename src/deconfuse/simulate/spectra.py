"""The spectral components of galaxies, integrated through filters at every redshift."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.integrate import cumulative_trapezoid

from deconfuse.core.filters import Filter
from deconfuse.sed.components.igm import compute_igm_transmission
from deconfuse.sed.templates import SPEED_OF_LIGHT, ShippedTemplates, Spectrum, load_stellar_population
from deconfuse.simulate.population import MAX_REDSHIFT

# Wavelengths and redshifts have the same logarithmic step, so that redshifting is a shift of indices.
LOG_STEP = 0.005
AGE_EDGES = np.array([0, 10, 30, 100, 200, 400, 800, 1500, 2500, 4000, 7000, 14000.0])  # Myr
LOG_RADIATION_FIELDS = np.linspace(0, 2, 41)  # the intensity that heats the dust, relative to the solar neighbourhood

_METALLICITIES = (0.008, 0.02, 0.05)
_PAH_FRACTIONS = (1.77, 3.19, 4.58)  # per cent, for each variant of Draine & Li dust
_EMISSIVITY_INDICES = (1.5, 1.8, 2.1)  # for each variant of black-body dust
DUST_VARIANT_COUNT = len(_PAH_FRACTIONS)
_TEMPLATE_UMINS = (1, 2, 4, 8, 15, 25)
_LYMAN_LIMIT, _MAX_IGM_WAVELENGTH = 91.2, 130  # nm
_SECOND_RADIATION_CONSTANT = 14387.77  # hc/k in µm K

_WAVELENGTHS = 10 * np.exp(np.arange(0, 12.2, LOG_STEP))  # nm
_REDSHIFTS = np.expm1(np.arange(0, np.log1p(MAX_REDSHIFT) + LOG_STEP, LOG_STEP))
# The edges of the coarse wavelength bins in which dust absorption is computed.
_HEATING_EDGE_INDICES = np.searchsorted(_WAVELENGTHS, np.geomspace(_LYMAN_LIMIT, 5000, 17))
HEATING_WAVELENGTHS = np.sqrt(_WAVELENGTHS[_HEATING_EDGE_INDICES[1:]] * _WAVELENGTHS[_HEATING_EDGE_INDICES[:-1]])
# [O II], Hβ, [O III], and Hα with [N II], in watts per solar mass of stars under 10 Myr old.
_LINE_LUMINOSITIES = {372.7: 1.2e27, 486.1: 6.5e26, 500.7: 1.3e27, 656.3: 2.2e27}


def compute_planck(micron: np.ndarray | float, kelvin: np.ndarray | float) -> np.ndarray:
    """Return B_ν, up to a constant factor."""
    exponent = np.minimum(_SECOND_RADIATION_CONSTANT / (micron * kelvin), 500)  # capped to avoid overflow
    return micron**-3.0 / np.expm1(exponent)


def _bin_spectrum(spectrum: Spectrum) -> np.ndarray:
    """Return the luminosity in each bin of the wavelength grid."""
    cumulative_luminosity = cumulative_trapezoid(spectrum.luminosity, spectrum.wavelength, initial=0)
    edges = np.append(_WAVELENGTHS, _WAVELENGTHS[-1] * np.exp(LOG_STEP)) * np.exp(-LOG_STEP / 2)
    return np.diff(np.interp(edges, spectrum.wavelength, cumulative_luminosity))


@cache
def _build_stellar_spectra(metallicity: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the luminosity [age bin, wavelength] and surviving mass [age bin] per solar mass formed uniformly."""
    stars = load_stellar_population(1, metallicity)
    edges = np.concatenate([[0], np.sqrt(stars.age[1:] * stars.age[:-1]), [np.inf]])
    weights = np.array([np.diff(edges.clip(start, end)) / (end - start) for start, end in pairwise(AGE_EDGES)])
    luminosity = np.array([_bin_spectrum(Spectrum(stars.wavelength, row)) for row in weights @ stars.spectra])
    luminosity[0, np.searchsorted(_WAVELENGTHS, list(_LINE_LUMINOSITIES))] += list(_LINE_LUMINOSITIES.values())
    return np.where(_WAVELENGTHS > _LYMAN_LIMIT, luminosity, 0), weights @ stars.mass


def _build_draine_li_spectra(variant: int, radiation_field: float) -> list[np.ndarray]:
    """Return diffuse and warm dust: the nearest template, with its peak shifted to the field's temperature."""
    nearest_umin = min(_TEMPLATE_UMINS, key=lambda umin: abs(np.log(umin / radiation_field)))
    templates = [
        ShippedTemplates().load_dust_spectrum(_PAH_FRACTIONS[variant], nearest_umin, 2, gamma) for gamma in (0, 1)
    ]
    # The temperature scales as the field^(1/6). The PAH features, below 20 µm, do not shift.
    stretch = (nearest_umin / radiation_field) ** (np.interp(templates[0].wavelength, [2e4, 6e4], [0, 1]) / 6)
    return [_bin_spectrum(Spectrum(dust.wavelength * stretch, dust.luminosity / stretch)) for dust in templates]


def _build_blackbody_spectra(variant: int, radiation_field: float) -> list[np.ndarray]:
    """Return a modified black body that is opaque below 100 µm, and a power law that is cut off below its peak."""
    micron, kelvin = _WAVELENGTHS / 1e3, 23 * radiation_field ** (1 / 6)
    cold = -np.expm1(-((100 / micron) ** _EMISSIVITY_INDICES[variant])) * compute_planck(micron, kelvin)
    warm = np.where(micron > 2, micron**2 * np.exp(-((micron * kelvin / 2000) ** 2)), 0)
    return [cold / micron, warm / micron]


_DUST_MODELS: dict[str, Callable[[int, float], list[np.ndarray]]] = {
    "draine_li": _build_draine_li_spectra,
    "blackbody": _build_blackbody_spectra,
}


@cache
def _build_dust_spectra(dust_model: str) -> np.ndarray:
    """Return spectra of unit luminosity, as [variant, radiation field, diffuse or warm, wavelength]."""
    spectra = np.array(
        [
            [_DUST_MODELS[dust_model](variant, 10**log_field) for log_field in LOG_RADIATION_FIELDS]
            for variant in range(DUST_VARIANT_COUNT)
        ]
    )
    return spectra / spectra.sum(axis=-1, keepdims=True)


class FluxLibrary:
    """The components' band luminosities in W/Hz, which are their fluxes times 4π d_L².

    Attributes
    ----------
    wavelength : [filter]
        The mean wavelength in nm.
    stars : [redshift, metallicity, age, filter]
        Per solar mass formed.
    dust : [redshift, variant, radiation field, diffuse or warm, filter]
        Per watt of dust emission.
    agn : [redshift, edge-on or face-on, filter]
        Per watt of the torus.
    heating : [metallicity, age, heating wavelength]
        The stellar luminosity in W per solar mass formed.
    surviving_fraction : [metallicity, age]
        The fraction of the formed mass that remains in stars.
    """

    def __init__(self, filters: Sequence[Filter], dust_model: str) -> None:
        self.wavelength = 1e3 * np.array([curve.micron for curve in filters])
        populations = [_build_stellar_spectra(metallicity) for metallicity in _METALLICITIES]
        stellar_spectra = np.array([luminosity for luminosity, _ in populations])
        self.surviving_fraction = np.array([fraction for _, fraction in populations])
        self.heating = np.add.reduceat(stellar_spectra, _HEATING_EDGE_INDICES, axis=-1)[..., :-1]
        dust_spectra = _build_dust_spectra(dust_model)
        agn_spectra = np.array([_bin_spectrum(ShippedTemplates().load_agn_spectrum(3, angle)) for angle in (0, 90)])

        transmission = _tabulate_igm_transmission()
        projections = [
            _project_spectra([stellar_spectra, dust_spectra, agn_spectra], _compute_band_weights(curve) * transmission)
            for curve in filters
        ]
        self.stars, self.dust, self.agn = (np.stack(tables, axis=-1) for tables in zip(*projections, strict=True))


@cache
def _tabulate_igm_transmission() -> np.ndarray:
    """Return the intergalactic medium's transmission [redshift, rest wavelength]."""
    is_absorbed = _WAVELENGTHS < _MAX_IGM_WAVELENGTH
    transmission = np.ones((len(_REDSHIFTS), len(_WAVELENGTHS)))
    transmission[:, is_absorbed] = [compute_igm_transmission(_WAVELENGTHS[is_absorbed], z) for z in _REDSHIFTS]
    return transmission


def _compute_band_weights(curve: Filter) -> np.ndarray:
    """Return the weights [redshift, rest wavelength] that convert binned luminosities to the band's L_ν."""
    response = _bin_spectrum(Spectrum(curve.wavelength, curve.energy_response)) / _WAVELENGTHS
    response *= curve.calibration / (response * SPEED_OF_LIGHT / _WAVELENGTHS * LOG_STEP).sum()
    return np.lib.stride_tricks.sliding_window_view(np.pad(response, (0, len(_REDSHIFTS) - 1)), len(_WAVELENGTHS))


def _project_spectra(components: Sequence[np.ndarray], weights: np.ndarray) -> list[np.ndarray]:
    """Return [redshift, ...] for each component [..., wavelength], given one band's weights."""
    in_band = weights.any(axis=0)
    return [
        np.tensordot(weights[:, in_band], spectra[..., in_band], (1, -1)).astype(np.float32) for spectra in components
    ]
