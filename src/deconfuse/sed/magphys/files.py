"""The text files that MAGPHYS reads and writes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from astropy import constants, units
from astropy.cosmology import FlatLambdaCDM

# Library names hold the redshift in six characters.
REDSHIFT_DECIMALS, MAX_REDSHIFT = 4, 10
# The arrays hold 49, but the fit joins the names, of 12 characters each, in a buffer of 500.
MAX_FILTER_COUNT = 41
COSMOLOGY = "70.,0.30,0.70"  # the one compiled into the fit
_SOLAR_LUMINOSITY = 3.827e33 * units.erg / units.s
_PROPERTIES = {"stellar_mass": "M*", "sfr": "SFR", "dust_luminosity": "Ldust", "dust_mass": "Mdust"}
FIT_COLUMNS = ("chi2", *_PROPERTIES)


def write_filters(path: Path, micron: Sequence[float], numbers: Sequence[int]) -> None:
    """Write the bands under serial names, since filter names can be too long or contain Fortran separators."""
    rows = [
        f"band{index} {wavelength:.7g} {number} 1\n"
        for index, (wavelength, number) in enumerate(zip(micron, numbers, strict=True), 1)
    ]
    path.write_text("".join(["# name micron number fit\n", *rows]))


def write_observation(path: Path, name: str, redshift: float, flux: np.ndarray, error: np.ndarray) -> None:
    """Write a table of one source from mJy. A flux that is NaN or not positive becomes a missing value."""
    pairs = [
        f"{band_flux / 1e3:.7e} {band_error / 1e3:.7e}" if band_flux > 0 else "-99 -99"
        for band_flux, band_error in zip(flux, error, strict=True)
    ]
    path.write_text(f"# name redshift, then flux and error in Jy\n{name} {redshift} {' '.join(pairs)}\n")


def write_library_redshift(path: Path, redshift: float) -> None:
    """Write the list of library redshifts, with one entry."""
    path.write_text(f"1 {redshift}\n")


def parse_filter_wavelengths(output: str) -> dict[int, float]:
    """Return the wavelength in µm that a library program printed for each filter number; 0 if it is unknown."""
    wavelengths = re.findall(r"ID:\s*(\d+) --.*\n\s*lambda_eff=\s*(\d+\.\d+)", output)
    missing_numbers = re.findall(r"Filter No\.\s*(\d+)\s+not available", output)
    return {int(number): float(micron) for number, micron in wavelengths} | dict.fromkeys(
        map(int, missing_numbers), 0.0
    )


def has_models(path: Path) -> bool:
    """Return whether a .lbr file has more than its two header lines."""
    with path.open("rb") as lines:
        return any(islice(lines, 2, None))


def read_fit(path: Path) -> dict[str, float]:
    """Return FIT_COLUMNS of the best model in a .fit file, or raise ValueError. `chi2` is the sum over the bands."""
    lines = path.read_text(errors="replace").splitlines()
    if len(lines) < 13:
        raise ValueError(f"{path.name} ends before its best fit")
    band_count = sum(float(value) > 0 for value in lines[2].split())
    # By position, since a large χ² runs into the number before it, and a larger one is printed as asterisks.
    reduced_chi2_text = lines[8][20:30]
    best = dict(zip(re.findall(r"[^#.\s]+", lines[9]), lines[10].split(), strict=True))
    if missing := [name for name in _PROPERTIES.values() if name not in best]:
        raise ValueError(f"{path.name} has no {missing[0]}")
    return {
        "chi2": np.inf if "*" in reduced_chi2_text else band_count * float(reduced_chi2_text),
        **{name: float(best[magphys_name]) for name, magphys_name in _PROPERTIES.items()},
    }


@dataclass(frozen=True)
class ObservedSpectrum:
    """log10 of the flux in mJy, against log10 of the observed wavelength in µm, which strictly increases."""

    log_micron: np.ndarray
    log_flux: np.ndarray

    def interpolate_flux(self, micron: float) -> float:
        """Return the flux in mJy at `micron`, or NaN outside the spectrum."""
        return float(10 ** np.interp(np.log10(micron), self.log_micron, self.log_flux, np.nan, np.nan))


def read_sed(path: Path, redshift: float) -> ObservedSpectrum:
    """Return the total spectrum of a .sed file, or raise ValueError."""
    lines = path.read_text(errors="replace").splitlines()[10:]
    if len(lines) < 2:
        raise ValueError(f"{path.name} ends before its spectrum")
    rows = np.loadtxt(lines, usecols=(0, 1))
    rows = rows[np.isfinite(rows).all(axis=1) & (rows[:, 1] > -99)]
    if len(rows) < 2:
        raise ValueError(f"{path.name} has no finite spectrum")
    log_angstrom, first_indices = np.unique(rows[:, 0], return_index=True)
    # F_ν = λ² L_λ / (4π D_L² c). The file's L_λ is already divided by 1 + z.
    sphere_area = 4 * np.pi * FlatLambdaCDM(H0=70, Om0=0.3).luminosity_distance(redshift) ** 2
    unit = (units.angstrom * _SOLAR_LUMINOSITY / constants.c / sphere_area).to_value("mJy")
    return ObservedSpectrum(log_angstrom - 4, rows[first_indices, 1] + 2 * log_angstrom + np.log10(unit))
