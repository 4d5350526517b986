"""Galactic cirrus: a Gaussian random field with one dust temperature."""

import numpy as np
from scipy import fft
from scipy.interpolate import RectBivariateSpline

from deconfuse.core.bands import BANDS, SPIRE_BANDS
from deconfuse.simulate.beams import get_solid_angle
from deconfuse.simulate.geometry import compute_pixel_centres
from deconfuse.simulate.scenario import Scenario
from deconfuse.simulate.seeding import create_rng
from deconfuse.simulate.spectra import compute_planck

_TEMPERATURE = 18.0  # K
_EMISSIVITY_INDEX = 1.8
_POWER_SPECTRUM_INDEX = -3
_CELLS_PER_ARCMIN, _MAX_GRID_SIZE = 20, 2048


def simulate_cirrus(scenario: Scenario, band: str) -> RectBivariateSpline:
    """Return the cirrus in mJy/beam as a function of `y` and `x`. Every band has the same realisation."""
    size = min(int(_CELLS_PER_ARCMIN * scenario.side), _MAX_GRID_SIZE)
    cell_size = 60 * scenario.side / size
    frequency = np.hypot(fft.fftfreq(size, cell_size)[:, None], fft.rfftfreq(size, cell_size))
    frequency[0, 0] = np.inf  # removes the mean
    white_noise = create_rng(scenario, "cirrus").standard_normal((size, size))
    modes = fft.rfft2(white_noise) * frequency ** (_POWER_SPECTRUM_INDEX / 2)

    def render_band(name: str) -> np.ndarray:
        micron = BANDS[name].wavelength
        amplitude = compute_planck(micron, _TEMPERATURE) * micron**-_EMISSIVITY_INDEX * get_solid_angle(scenario, name)
        beam_transfer = np.exp(-((np.pi * frequency * BANDS[name].fwhm) ** 2) / np.log(16))
        return amplitude * fft.irfft2(modes * beam_transfer, (size, size))

    centres = compute_pixel_centres(cell_size, size)
    image = scenario.cirrus * render_band(band) / render_band(SPIRE_BANDS[0]).std()
    return RectBivariateSpline(centres, centres, image)
