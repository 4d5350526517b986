"""The built-in bands. Adding one takes one row of `BANDS`."""

import math
from typing import NamedTuple

GAUSSIAN_AREA = math.pi / (4 * math.log(2))  # integral of a Gaussian of peak 1 and FWHM 1


class Instrument(NamedTuple):
    """The properties that an instrument's bands have in common."""

    name: str
    calibration_error: float  # fraction of the flux, common to all sources
    # The pipeline quotes F_ν at the reference wavelength for a spectrum F_ν ∝ λ**calibrator_index.
    calibrator_index: int
    has_fixed_solid_angle: bool = True  # false if the beam's solid angle depends on the survey and its reduction
    max_scan_smearing: float = 0.0  # arcsec: FWHM that the fastest scan mode adds to the beam, in quadrature


class Band(NamedTuple):
    """One built-in band."""

    instrument: Instrument
    wavelength: float  # µm, nominal
    # Unique suffix of the column Pval_res_<label> and the card CAL_<label>, at most 4 characters. A second band of the
    # same wavelength takes a letter, such as "70M".
    label: str
    filter: str
    fwhm: float  # arcsec, of the Gaussian that approximates the beam's core
    solid_angle: float  # arcsec², of the whole beam
    reference_wavelength: float  # µm, at which the pipeline quotes F_ν
    header_names: tuple[str, ...] = ()  # values of the DETECTOR or FILTER card that identify the band

    @property
    def display_name(self) -> str:
        """The name for figures and reports, such as "SPIRE 250 µm"."""
        return f"{self.instrument.name} {self.wavelength:g} µm"

    @property
    def core_fraction(self) -> float:
        """The fraction of the beam's solid angle that the Gaussian of `fwhm` accounts for."""
        return GAUSSIAN_AREA * self.fwhm**2 / self.solid_angle

    @property
    def calibration_error(self) -> float:
        """The fractional error of the absolute flux calibration."""
        return self.instrument.calibration_error


# MIPS is calibrated on the Rayleigh-Jeans tail of a hot star, and Herschel on constant νF_ν.
MIPS = Instrument("MIPS", calibration_error=0.04, calibrator_index=-2, has_fixed_solid_angle=False)
PACS = Instrument(
    "PACS", calibration_error=0.05, calibrator_index=1, has_fixed_solid_angle=False, max_scan_smearing=6.3
)
SPIRE = Instrument("SPIRE", calibration_error=0.055, calibrator_index=1)
SCUBA2 = Instrument("SCUBA-2", calibration_error=0.05, calibrator_index=0)

BANDS = {
    "mips_24": Band(MIPS, 24.0, "24", "spitzer_mips_24", 5.9, 64.0, 23.675),
    "pacs_100": Band(PACS, 100.0, "100", "herschel_pacs_100", 6.8, 63.1, 100.0),
    "pacs_160": Band(PACS, 160.0, "160", "herschel_pacs_160", 11.3, 174.3, 160.0),
    "spire_250": Band(SPIRE, 250.0, "250", "herschel_spire_250", 18.15, 469.35, 250.0, ("PSW", "SPIRE-250")),
    "spire_350": Band(SPIRE, 350.0, "350", "herschel_spire_350", 25.15, 831.27, 350.0, ("PMW", "SPIRE-350")),
    "spire_500": Band(SPIRE, 500.0, "500", "herschel_spire_500", 36.3, 1804.31, 500.0, ("PLW", "SPIRE-500")),
    "scuba2_850": Band(SCUBA2, 850.0, "850", "scuba2_850", 13.0, 229.5, 850.0),
}
SPIRE_BANDS = tuple(name for name, band in BANDS.items() if band.instrument == SPIRE)


def get_band_label(band_name: str) -> str:
    """Return the suffix of a band's `Pval_res_` column: `Band.label`, or a user-defined band's name in upper case.

    Band names start with a letter and labels with a digit, so the two kinds cannot collide.
    """
    return BANDS[band_name].label if band_name in BANDS else band_name.upper()


def get_display_name(band_name: str) -> str:
    """Return `Band.display_name`, or a user-defined band's name unchanged."""
    return BANDS[band_name].display_name if band_name in BANDS else band_name
