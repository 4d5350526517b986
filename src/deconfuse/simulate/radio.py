"""Fluxes at 1.4 GHz, from the far-infrared/radio correlation and from radio-loud AGN."""

import astropy.units as u
import numpy as np
import pandas as pd
from astropy.table import Column, Table

from deconfuse.simulate.galaxies import SOLAR_LUMINOSITY, convert_to_flux
from deconfuse.simulate.scenario import Scenario

# q = log10(dust luminosity / 3.75e12 Hz / luminosity at 1.4 GHz)
_MEDIAN_Q, _Q_SCATTER, _Q_FREQUENCY = 2.64, 0.26, 3.75e12
_SPECTRAL_INDEX = -0.8  # F_ν ∝ ν^index
_MIN_AGN_HOST_MASS = 1e10  # solar masses
_RADIO_LOUD_FRACTION = 0.03  # of galaxies above that mass
_AGN_LOG_LUMINOSITY, _AGN_LUMINOSITY_SCATTER = 23.5, 0.8  # log10 of W/Hz
_NOISE = 0.0025  # mJy
_MIN_SNR = 5


def simulate_radio_fluxes(truth: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Return each source's true `radio_flux` in mJy, which is 0 for stars, and `radio_loud`."""
    count, is_galaxy = len(truth), truth["is_galaxy"].to_numpy()
    q = rng.normal(_MEDIAN_Q, _Q_SCATTER, count)
    luminosity = truth["dust_luminosity"].to_numpy(float) * SOLAR_LUMINOSITY / _Q_FREQUENCY / 10**q
    is_radio_loud = (truth["stellar_mass"].to_numpy() > _MIN_AGN_HOST_MASS) & (rng.random(count) < _RADIO_LOUD_FRACTION)
    luminosity += np.where(is_radio_loud, 10 ** rng.normal(_AGN_LOG_LUMINOSITY, _AGN_LUMINOSITY_SCATTER, count), 0)

    redshift = truth["redshift"].to_numpy(float)[is_galaxy]
    flux = np.zeros(count, np.float32)
    flux[is_galaxy] = convert_to_flux(luminosity[is_galaxy] * (1 + redshift) ** (1 + _SPECTRAL_INDEX), redshift)
    return pd.DataFrame({"radio_flux": flux, "radio_loud": is_radio_loud}, index=truth.index)


def measure_radio_fluxes(
    scenario: Scenario, truth: pd.DataFrame, rng: np.random.Generator
) -> tuple[dict[str, Column], Table]:
    """Return the catalogue's radio columns, with NaN for non-detections, and the detections that it lacks."""
    flux = rng.normal(truth["radio_flux"], _NOISE)
    is_detected, is_listed = flux > _MIN_SNR * _NOISE, truth["listed"].to_numpy()
    columns = {
        name: Column(np.where(is_detected, values, np.nan)[is_listed], unit=u.mJy, dtype="f4")
        for name, values in (("radio_flux", flux), ("radio_flux_err", _NOISE))
    }
    is_inside = np.maximum(truth["x"].abs(), truth["y"].abs()) < scenario.half_side
    unlisted = truth[["id", "ra", "dec"]].assign(flux=flux.astype(np.float32))[is_detected & ~is_listed & is_inside]
    return columns, Table.from_pandas(unlisted.sort_values("id"), units={"ra": u.deg, "dec": u.deg, "flux": u.mJy})
