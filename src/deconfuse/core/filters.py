"""Filter curves, from sedpy or from a file."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from deconfuse.core.bands import BANDS, MIPS, PACS
from deconfuse.core.filter_files import read_filter_curve
from deconfuse.errors import InputError, format_suggestion

_NM_PER_MICRON, _ANGSTROM_PER_NM = 1e3, 10
_SCUBA2_FRACTIONAL_WIDTH = 0.1  # sedpy has no curve for SCUBA-2, whose 850 µm passband is 85 µm wide
# The instrument and reference wavelength (µm) of each filter whose fluxes are not quoted for a flat F_ν.
_CALIBRATIONS = {
    **{band.filter: (band.instrument, band.reference_wavelength) for band in BANDS.values()},
    "herschel_pacs_70": (PACS, 70.0),
    "spitzer_mips_70": (MIPS, 71.42),
    "spitzer_mips_160": (MIPS, 155.9),
}


@dataclass(frozen=True, eq=False)
class Filter:
    """A filter curve.

    Attributes
    ----------
    name : str
        The sedpy name, or the file's name without its extension.
    wavelength : ndarray, shape (point,)
        In nm, increasing.
    response : ndarray, shape (point,)
        In any normalisation.
    counts_photons : bool
        Whether `response` is per photon; otherwise it is per unit energy.
    calibration : float
        The flux that the instrument's pipeline quotes for a source whose AB flux is 1.
    """

    name: str
    wavelength: np.ndarray
    response: np.ndarray
    counts_photons: bool = True
    calibration: float = 1.0

    @property
    def energy_response(self) -> np.ndarray:
        """The response per unit energy."""
        return self.response * self.wavelength if self.counts_photons else self.response

    @property
    def micron(self) -> float:
        """The response-weighted mean wavelength, in µm."""
        weights = self.response * np.gradient(self.wavelength)
        return float(np.average(self.wavelength, weights=weights)) / _NM_PER_MICRON

    @cached_property
    def blue_edge(self) -> float:
        """The wavelength in nm below which 5 % of the integrated response lies."""
        cumulative_response = np.cumsum(self.response * np.gradient(self.wavelength))
        return float(self.wavelength[np.searchsorted(cumulative_response, cumulative_response[-1] / 20)])


def make_top_hat_filter(micron: float, width: float = 0.002) -> Filter:
    """Return a flat response of fractional `width` centred on `micron`. The default is effectively monochromatic."""
    wavelength = _NM_PER_MICRON * micron * (1 + width * np.linspace(-0.5, 0.5, 5))
    return Filter(f"{micron:g}um", wavelength, np.ones_like(wavelength))


def load_filter(name: str) -> Filter:
    """Return the curve in the file `name`, or else sedpy's curve of that name in any letter case."""
    if Path(name).is_file():
        return Filter(Path(name).stem, *read_filter_curve(Path(name)))
    scuba2 = BANDS["scuba2_850"]
    if name.casefold() == scuba2.filter:
        return make_top_hat_filter(scuba2.wavelength, _SCUBA2_FRACTIONAL_WIDTH)
    return _load_sedpy_filter(name)


def _load_sedpy_filter(name: str) -> Filter:
    from sedpy import observate  # slow to import

    sedpy_names = _get_sedpy_names()
    if name.casefold() not in sedpy_names:
        suggestion = format_suggestion(name, sedpy_names.values())
        raise InputError(f"The filter {name!r} is neither a file nor a sedpy filter. {suggestion}")
    curve = observate.Filter(sedpy_names[name.casefold()])
    wavelength, response = curve.wavelength / _ANGSTROM_PER_NM, np.maximum(curve.transmission, 0)
    return Filter(curve.name, wavelength, response, calibration=_compute_calibration(curve.name, wavelength, response))


def _compute_calibration(name: str, wavelength: np.ndarray, response: np.ndarray) -> float:
    """Return the photon count of a flat F_ν over that of the calibrator with the same F_ν at the reference."""
    if name not in _CALIBRATIONS:
        return 1.0
    instrument, reference_wavelength = _CALIBRATIONS[name]
    flat_counts = response / wavelength
    calibrator_spectrum = (wavelength / _NM_PER_MICRON / reference_wavelength) ** instrument.calibrator_index
    return float(np.trapezoid(flat_counts, wavelength) / np.trapezoid(flat_counts * calibrator_spectrum, wavelength))


@cache
def _get_sedpy_names() -> dict[str, str]:
    """Return sedpy's filter names, keyed by their lower-case form."""
    from sedpy import observate

    return {name.casefold(): name for name in sorted(observate.list_available_filters())}
