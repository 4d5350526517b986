"""Each galaxy's star formation, dust and fluxes. Every parameter is continuous or off the fitting grid."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from deconfuse.simulate.population import get_cosmology
from deconfuse.simulate.scenario import Scenario
from deconfuse.simulate.spectra import (
    AGE_EDGES,
    DUST_VARIANT_COUNT,
    HEATING_WAVELENGTHS,
    LOG_RADIATION_FIELDS,
    LOG_STEP,
    FluxLibrary,
)

SOLAR_LUMINOSITY = 3.826e26  # W
_MEGAPARSEC = 3.0857e22  # m
_LUMINOSITY_PER_SFR = 1e10 * SOLAR_LUMINOSITY  # of obscured young stars, per solar mass a year
_RECENT_AGE = 100.0  # Myr: one of AGE_EDGES
_BURST_TO_STEADY_RATIO = 4.3
_METALLICITY_EDGES = [9.3, 11]  # in log stellar mass at z = 0


class _Attenuation(NamedTuple):
    """Power laws with a 2175 Å bump. Each array is [galaxy]."""

    optical_depth: np.ndarray  # at 550 nm
    slope: np.ndarray
    bump: np.ndarray
    birth_cloud_factor: np.ndarray  # multiplies the optical depth of the youngest age bin

    def sum_transmitted(self, formed_mass: np.ndarray, luminosity: np.ndarray, wavelength: np.ndarray) -> np.ndarray:
        """Return the attenuated luminosity [galaxy, wavelength].

        `formed_mass` is [galaxy, age], `luminosity` is [galaxy, age, wavelength] per solar mass, and `wavelength` is
        in nm in the rest frame.
        """
        bump = self.bump[:, None] / (1 + ((wavelength - 217.5) / 17.5) ** 2)
        tau = self.optical_depth[:, None] * ((wavelength / 550) ** self.slope[:, None] + bump)
        young = formed_mass[:, :1] * luminosity[:, 0] * np.exp(-tau * self.birth_cloud_factor[:, None])
        old = np.einsum("ga,gaw->gw", formed_mass[:, 1:], luminosity[:, 1:]) * np.exp(-tau)
        return young + old


def simulate_galaxy_fluxes(
    galaxies: pd.DataFrame, library: FluxLibrary, scenario: Scenario, rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the properties, and the fluxes [galaxy, filter] in mJy, of galaxies with given redshifts and masses.

    The random draws do not depend on the scenario, so scenarios of one seed have the same galaxies.
    """
    z, log_mass = galaxies["redshift"].to_numpy(float), galaxies["log_mass"].to_numpy(float)
    is_quiescent, count, mass = galaxies["quiescent"].to_numpy(), len(galaxies), 10**log_mass

    steady_sfr = _compute_main_sequence(z, log_mass) * _draw_scatter(0.3, count, rng)
    steady_sfr *= np.where(is_quiescent, 0.01, 0.87)
    is_starburst = ~is_quiescent & (rng.random(count) < 0.015 * (1 + np.minimum(z, 1)))
    burst_sfr = np.where(is_starburst, _BURST_TO_STEADY_RATIO * steady_sfr, 0)
    obscured_sfr = burst_sfr * rng.uniform(0.6, 1, count)
    visible_sfr = steady_sfr + burst_sfr - obscured_sfr
    metallicity_index = np.digitize(log_mass - 0.25 * z + rng.normal(0, 0.4, count), _METALLICITY_EDGES)
    surviving_fraction = library.surviving_fraction[metallicity_index]
    formed_mass = _draw_formation_history(z, mass, steady_sfr, visible_sfr, is_quiescent, surviving_fraction, rng)

    attenuation = _draw_attenuation(z, log_mass, is_quiescent, rng)
    heating = library.heating[metallicity_index]
    transmitted = attenuation.sum_transmitted(formed_mass, heating, HEATING_WAVELENGTHS).sum(axis=1)
    absorbed = np.einsum("ga,gaw->g", formed_mass, heating) - transmitted
    balanced_luminosity = (absorbed + obscured_sfr * _LUMINOSITY_PER_SFR) * _draw_scatter(0.15, count, rng)
    dust_luminosity = balanced_luminosity * scenario.infrared_excess

    # Dust is warmer at high redshift, and in starbursts.
    median_field = np.maximum(5 * 10 ** (0.12 * np.minimum(z, 4)), np.where(is_starburst, 25, 0))
    field_index = np.searchsorted(LOG_RADIATION_FIELDS[:-1], np.log10(median_field * _draw_scatter(0.2, count, rng)))
    dust_variant = rng.integers(0, DUST_VARIANT_COUNT, count)
    warm_fraction = (0.15 * _draw_scatter(0.2, count, rng)).clip(0, 0.6)
    has_agn = rng.random(count) < scenario.agn
    is_face_on = rng.random(count) < 0.2
    torus_luminosity = np.where(has_agn, 0.3 * balanced_luminosity * _draw_scatter(0.4, count, rng), 0)

    redshift_index = np.rint(np.log1p(z) / LOG_STEP).astype(int)
    stellar_templates = library.stars[redshift_index, metallicity_index]
    dust_templates = library.dust[redshift_index, dust_variant, field_index]
    luminosity = attenuation.sum_transmitted(formed_mass, stellar_templates, library.wavelength / (1 + z[:, None]))
    luminosity += np.einsum("pg,gpw->gw", dust_luminosity * [1 - warm_fraction, warm_fraction], dust_templates)
    luminosity += torus_luminosity[:, None] * library.agn[redshift_index, is_face_on.astype(int)]

    properties = pd.DataFrame(
        {
            "redshift": z,
            "stellar_mass": mass,
            "sfr": steady_sfr + burst_sfr,
            "dust_luminosity": dust_luminosity / SOLAR_LUMINOSITY,
        },
        dtype=np.float32,
    ).assign(quiescent=is_quiescent, starburst=is_starburst, agn=has_agn)
    return properties, convert_to_flux(luminosity, z[:, None]).astype(np.float32)


def convert_to_flux(luminosity: np.ndarray, redshift: np.ndarray) -> np.ndarray:
    """Return `luminosity` in W/Hz divided by 4π d_L², in mJy."""
    luminosity_distance = (1 + redshift) * get_cosmology().distance(redshift) * _MEGAPARSEC
    return 1e29 * luminosity / (4 * np.pi * luminosity_distance**2)


def _draw_scatter(dex: float, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return log-normal factors with a median of 1."""
    return 10 ** rng.normal(0, dex, count)


def _compute_main_sequence(redshift: np.ndarray, log_mass: np.ndarray) -> np.ndarray:
    """Return the median star formation rate in solar masses a year, which flattens at high mass."""
    salpeter_offset = np.log10(1.7)  # the relation is for a Salpeter initial mass function
    mass_term, redshift_term = log_mass + salpeter_offset - 9, np.log10(1 + redshift)
    flattening = 0.3 * np.maximum(0, mass_term - 0.36 - 2.5 * redshift_term) ** 2
    return 10 ** (mass_term - 0.5 + 1.5 * redshift_term - flattening - salpeter_offset)


def _draw_attenuation(
    redshift: np.ndarray, log_mass: np.ndarray, is_quiescent: np.ndarray, rng: np.random.Generator
) -> _Attenuation:
    """Draw attenuation curves from a ratio of infrared to ultraviolet luminosity (IRX) that grows with mass."""
    count = len(redshift)
    log_irx = (0.45 + 0.2 * np.minimum(redshift, 2)) * (log_mass - 10.5) + 0.9 + 0.15 * np.minimum(redshift, 3)
    irx = 10**log_irx * _draw_scatter(0.35, count, rng)
    slope, bump = rng.uniform(-1.1, -0.55, count), rng.uniform(0, 0.5, count)
    depth_at_150_nm = np.where(is_quiescent, 0.3 * _draw_scatter(0.3, count, rng), np.log1p(irx / 1.7))
    optical_depth = depth_at_150_nm / (150 / 550) ** slope / 1.3  # birth clouds supply the rest
    return _Attenuation(optical_depth, slope, bump, birth_cloud_factor=rng.uniform(1.2, 2.5, count))


def _draw_formation_history(
    redshift: np.ndarray,
    mass: np.ndarray,
    steady_sfr: np.ndarray,
    recent_sfr: np.ndarray,
    is_quiescent: np.ndarray,
    surviving_fraction: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the mass formed [galaxy, age bin]: a power law of time and then `recent_sfr`, with log-normal noise."""
    age = get_cosmology().age(redshift) * rng.uniform(0.7, 0.95, len(mass))
    end_age = np.where(is_quiescent, age * rng.uniform(0.2, 0.6, len(mass)), _RECENT_AGE)
    # With this exponent, the history ends at about the steady rate.
    exponent = np.where(is_quiescent, 1.5, (0.6e6 * steady_sfr * age / mass).clip(0.5, 10))
    cumulative_fraction = ((age[:, None] - AGE_EDGES) / (age - end_age)[:, None]).clip(0, 1) ** exponent[:, None]
    noise = rng.lognormal(-0.045, 0.3, surviving_fraction.shape)  # has a mean of 1
    old = -np.diff(cumulative_fraction) * noise
    young = np.where(AGE_EDGES[:-1] < _RECENT_AGE, 1e6 * recent_sfr[:, None] * np.diff(AGE_EDGES) * noise, 0)

    # Scale both components so that the surviving mass equals `mass`, of which at most 90 % is young.
    young_mass = (young * surviving_fraction).sum(axis=1)
    capped_young_mass = np.minimum(young_mass, 0.9 * mass)
    old_scale = (mass - capped_young_mass) / (old * surviving_fraction).sum(axis=1)
    return young * (capped_young_mass / young_mass)[:, None] + old * old_scale[:, None]
