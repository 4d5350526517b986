"""A map's response to a point source."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy.optimize import brentq

from deconfuse.core.bands import BANDS
from deconfuse.core.beam_profiles import FWHM_PER_SIGMA, RESPONSE_CUTOFF, Gaussian, GaussianProfile, ImageProfile

BeamOrigin = Literal["nominal", "header", "fwhm", "psf"]

# A PSF image whose peak is in this range states the response of the map's pixels to a unit source.
_PIXEL_RESPONSE_RANGE = (0.8, 1.0)
_WING_WIDTH = 4  # FWHM of an instrument beam's wings, over the band's FWHM


@dataclass(frozen=True, eq=False)
class Beam:
    """The response of a map, in mJy/beam, to a point source of 1 mJy. Transformations return a new beam.

    Attributes
    ----------
    profile : GaussianProfile or ImageProfile
        The shape, in the map's orientation.
    solid_angle : float
        The integral of the whole response, in arcsec², including any light outside `profile`. It converts surface
        brightness to flux per beam.
    origin : {"nominal", "header", "fwhm", "psf"}
        Whether the beam comes from the band table, the map's BMAJ and BMIN cards, or the setting of that name.
    """

    profile: GaussianProfile | ImageProfile
    solid_angle: float
    origin: BeamOrigin

    @classmethod
    def from_fwhm(cls, fwhm: float) -> Self:
        """Return a circular Gaussian of peak 1, with `fwhm` in arcseconds."""
        return cls.from_gaussian(Gaussian(1.0, fwhm, fwhm), "fwhm")

    @classmethod
    def from_gaussian(cls, gaussian: Gaussian, origin: BeamOrigin) -> Self:
        """Return a beam that has no light outside `gaussian`."""
        return cls(GaussianProfile((gaussian,)), gaussian.area, origin)

    @classmethod
    def from_band(cls, band: str) -> Self:
        """Return a built-in band's nominal beam: a Gaussian of peak 1, with the solid angle of the whole beam."""
        return replace(cls.from_fwhm(BANDS[band].fwhm), solid_angle=BANDS[band].solid_angle, origin="nominal")

    @classmethod
    def from_image(cls, image: np.ndarray, pixel_size: float) -> Self:
        """Return the beam of a PSF image that holds all of a source's light, with `pixel_size` in arcseconds.

        The interpolated peak is scaled to 1, unless it is just below 1, as for a PSF that is averaged over pixels.
        """
        profile = ImageProfile.from_samples(image, pixel_size)
        min_response, max_response = _PIXEL_RESPONSE_RANGE
        scale = 1.0 if min_response < profile.peak <= max_response else 1 / profile.peak
        solid_angle = float(scale * image.sum() * pixel_size**2)
        return cls(replace(profile, image=scale * profile.image), solid_angle, "psf")

    @property
    def fwhm(self) -> float:
        """The full width at half maximum, in arcseconds; of an elliptical beam, the geometric mean over its axes."""
        return self.profile.fwhm

    @property
    def peak(self) -> float:
        """The response at the source's position."""
        return self.profile.peak

    @property
    def support_radius(self) -> float:
        """The radius beyond which `compute_response` is zero, in arcseconds."""
        return self.profile.support_radius

    def compute_response(self, dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
        """Return the response at offsets from the source along the map's axes, in arcseconds. They broadcast."""
        response = self.profile.evaluate(dx, dy)
        is_negligible = (np.abs(response) < RESPONSE_CUTOFF * self.peak) | (dx**2 + dy**2 > self.support_radius**2)
        return np.where(is_negligible, 0, response)

    def scale_width(self, factor: float) -> Self:
        """Return a beam `factor` times as wide with the same integral, whose peak is lower by `factor` squared."""
        if not 0 < factor < math.inf:
            raise ValueError(f"factor is {factor}; expected a finite value > 0.")
        return replace(self, profile=self.profile.scale_width(factor))

    def broaden(self, extra_fwhm: float) -> Self:
        """Return the response to a circular Gaussian source of 1 mJy whose FWHM is `extra_fwhm` arcseconds."""
        if not 0 <= extra_fwhm < math.inf:
            raise ValueError(f"extra_fwhm is {extra_fwhm}; expected a finite value >= 0.")
        return replace(self, profile=self.profile.convolve(extra_fwhm))

    def average_over_pixel(self, pixel_size: float) -> Self:
        """Return the beam as recorded by square pixels of `pixel_size` arcseconds.

        The pixel is approximated by a Gaussian of the same variance, pixel_size² / 12 along each axis. With at least
        2.5 pixels per FWHM, the error is below 0.15 % of the peak.
        """
        return self.broaden(FWHM_PER_SIGMA * pixel_size / math.sqrt(12))


def build_instrument_beam(band: str, pixel_size: float, wing_scale: float = 1.0) -> Beam:
    """Return the beam of a built-in band, with its wings, averaged over pixels of `pixel_size` arcseconds.

    Before averaging, a Gaussian core and a wider Gaussian sum to a peak of 1, the band's FWHM and its solid angle.
    `wing_scale` multiplies the part of that solid angle which a single Gaussian lacks.
    """
    fwhm, solid_angle = BANDS[band].fwhm, BANDS[band].solid_angle
    if not wing_scale:
        return Beam.from_band(band).average_over_pixel(pixel_size)
    profile_area = solid_angle * (wing_scale + (1 - wing_scale) * BANDS[band].core_fraction)
    unit_wing = Gaussian(1.0, _WING_WIDTH * fwhm, _WING_WIDTH * fwhm)
    wing_at_half_width = 2 ** (-1 / _WING_WIDTH**2)

    def build_components(wing_peak: float) -> tuple[Gaussian, Gaussian]:
        core_at_half_width = (0.5 - wing_peak * wing_at_half_width) / (1 - wing_peak)
        core_fwhm = fwhm / math.sqrt(-math.log2(core_at_half_width))
        return Gaussian(1 - wing_peak, core_fwhm, core_fwhm), unit_wing._replace(peak=wing_peak)

    def compute_excess_area(wing_peak: float) -> float:
        return sum(component.area for component in build_components(wing_peak)) - profile_area

    wing_peak = brentq(compute_excess_area, 0, profile_area / unit_wing.area)
    return Beam(GaussianProfile(build_components(wing_peak)), solid_angle, "nominal").average_over_pixel(pixel_size)
