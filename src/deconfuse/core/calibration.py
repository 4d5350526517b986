"""What the calibration measured for one map, and its form in FITS headers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from deconfuse.core.beam import BeamOrigin

# The keyword of each field in an image's header. In a catalogue's header, the band's number is appended.
_CARD_NAMES = {
    "band": "CALBND",
    "east": "OFFE",
    "east_error": "EOFFE",
    "north": "OFFN",
    "north_error": "EOFFN",
    "fwhm": "FWHM",
    "peak": "BPEAK",
    "measured_fwhm": "MFWHM",
    "measured_fwhm_error": "EMFWHM",
    "wings": "WINGS",
    "wings_error": "EWINGS",
    "noise_scale": "NSCAL",
    "noise_scale_error": "ENSCAL",
    "masked_pixels": "NMASK",
}
_MIN_WIDTH_SIGNIFICANCE = 4.0  # σ


@dataclass(frozen=True)
class MapCalibration:
    """The calibration of one map. An error is None where the value is a default and not a measurement.

    Attributes
    ----------
    band : str
        The band's name.
    east, east_error, north, north_error : float
        How far the map's sources lie from their catalogue positions, in arcseconds.
    beam_origin : {"nominal", "header", "fwhm", "psf"}
        The origin of the map's beam. Only a nominal beam is replaced by the measured one.
    fwhm, peak : float
        The FWHM in arcseconds and the peak of the beam that the fits use.
    measured_fwhm, measured_fwhm_error : float
        The FWHM of the map's point sources, in arcseconds.
    wings, wings_error : float or None
        The light in the beam's wings, relative to the instrument's. The fits omit wings below 0.35. None unless the
        beam is nominal.
    noise_scale, noise_scale_error : float
        The factor that is applied to the error map.
    is_noise_correlated : bool
        Whether the noise spectrum falls towards high frequencies, as in a resampled map.
    masked_pixels : int
        The number of isolated outlier pixels that are not fitted.
    """

    band: str
    east: float
    east_error: float | None
    north: float
    north_error: float | None
    beam_origin: BeamOrigin
    fwhm: float
    peak: float
    measured_fwhm: float | None
    measured_fwhm_error: float | None
    wings: float | None
    wings_error: float | None
    noise_scale: float
    noise_scale_error: float | None
    is_noise_correlated: bool
    masked_pixels: int

    def describe_width_conflict(self, tolerance: float = 0.03) -> str | None:
        """Return a message if `measured_fwhm` differs from `fwhm` significantly, and by the fraction `tolerance`."""
        if self.measured_fwhm is None or self.measured_fwhm_error is None:
            return None
        difference = abs(self.measured_fwhm - self.fwhm)
        if difference <= max(tolerance * self.fwhm, _MIN_WIDTH_SIGNIFICANCE * self.measured_fwhm_error):
            return None
        origin = "the header's beam" if self.beam_origin == "header" else f"`{self.beam_origin}`"
        return (
            f"{self.band}: {origin} has a FWHM of {self.fwhm:.2f}″, but the map's sources measure "
            f"{self.measured_fwhm:.2f}″ ± {self.measured_fwhm_error:.2f}″, which biases the fluxes."
        )

    def build_cards(self, suffix: str = "") -> dict[str, Any]:
        """Return the header cards of the values that are not None, with `suffix` appended to each keyword."""
        values = {keyword + suffix: getattr(self, name) for name, keyword in _CARD_NAMES.items()}
        return {keyword: value for keyword, value in values.items() if value is not None}


def build_catalogue_cards(calibrations: Mapping[str, MapCalibration]) -> dict[str, Any]:
    """Return the cards of all maps, numbered from 1 in the alphabetical order of their bands."""
    cards: dict[str, Any] = {}
    for number, band in enumerate(sorted(calibrations), 1):
        cards |= calibrations[band].build_cards(str(number))
    return cards
