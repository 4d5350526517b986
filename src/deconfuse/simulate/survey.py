"""The bands of the mock survey, at about the depths of COSMOS."""

import math
from typing import NamedTuple

from deconfuse.core.bands import BANDS

_PIXELS_PER_FWHM = 3


def convert_ab_to_millijansky(magnitude: float) -> float:
    return 10 ** (0.4 * (16.4 - magnitude))


class Camera(NamedTuple):
    """One band of the catalogue's photometry."""

    filter: str
    depth: float  # AB magnitude at 3σ
    missing_fraction: float = 0.005  # of sources with no measurement

    @property
    def noise(self) -> float:
        """The 1σ noise in mJy."""
        return convert_ab_to_millijansky(self.depth) / 3


class MapSpec(NamedTuple):
    """The format and depth of one map."""

    unit: str
    pixel_size: float  # arcsec
    noise: float  # mJy/beam in one pixel


_BROAD_BANDS = {
    "nuv": Camera("galex_NUV", 25.5, 0.1),
    "u": Camera("cfht_megacam_us_9301", 26.6),
    "b": Camera("subaru_suprimecam_B", 27.0),
    "v": Camera("subaru_suprimecam_V", 26.2),
    "r": Camera("subaru_suprimecam_rp", 26.5),
    "i": Camera("subaru_suprimecam_ip", 26.2),
    "z": Camera("subaru_suprimecam_zp", 25.9),
    "y": Camera("vista_vircam_Y", 25.3),
    "j": Camera("vista_vircam_J", 24.9),
    "h": Camera("vista_vircam_H", 24.6),
    "ks": Camera("vista_vircam_Ks", 24.7),
    "irac1": Camera("spitzer_irac_ch1", 25.5, 0.03),
    "irac2": Camera("spitzer_irac_ch2", 25.5, 0.03),
    "irac3": Camera("spitzer_irac_ch3", 23.0, 0.1),
    "irac4": Camera("spitzer_irac_ch4", 22.9, 0.1),
}
_ADDITIONAL_BANDS = {
    "fuv": Camera("galex_FUV", 25.5, 0.1),
    "y_hsc": Camera("hsc_y", 24.4),
    "ks_wircam": Camera("cfht_wircam_Ks_8302", 23.4),
    **{
        f"ia{nm}": Camera(f"subaru_suprimecam_ia{nm}", 25.9 if nm < 700 else 25.4)
        for nm in (427, 464, 484, 505, 527, 574, 624, 679, 709, 738, 767, 827)
    },
}
_OPTICAL_BANDS = {
    "u": Camera("sdss_u0", 26.6),
    "g": Camera("sdss_g0", 27.0),
    "r": Camera("sdss_r0", 26.5),
    "i": Camera("sdss_i0", 26.2),
    "z": Camera("sdss_z0", 25.9),
}
CAMERAS: dict[int, dict[str, Camera]] = {
    0: {},
    5: _OPTICAL_BANDS,
    15: _BROAD_BANDS,
    30: _BROAD_BANDS | _ADDITIONAL_BANDS,
}
# The catalogue is selected in these bands whichever photometry it lists, so that `bands` leaves its rows unchanged.
SELECTION_CAMERAS = {f"selection_{name}": _BROAD_BANDS[name] for name in ("r", "z", "ks")}
DETECTION_BANDS = ("selection_z", "selection_ks")  # sources are detected by their mean flux in these
DETECTION_NOISE = _BROAD_BANDS["ks"].noise  # mJy

_MAP_SPECS = {
    "mips_24": MapSpec("MJy/sr", 2.4, 0.03),
    "pacs_100": MapSpec("Jy/pixel", 2.0, 3.8),
    "pacs_160": MapSpec("Jy/pixel", 3.0, 9.3),
    "spire_250": MapSpec("Jy/beam", 6.0, 1.7),
    "spire_350": MapSpec("Jy/beam", 25 / 3, 1.4),
    "spire_500": MapSpec("Jy/beam", 12.0, 2.0),
    "scuba2_850": MapSpec("mJy/beam", 4.0, 2.5),
}
ALMA_ERRORS = {870: 0.15, 1250: 0.07}  # the typical error in mJy at each wavelength in µm


def get_map_spec(band: str) -> MapSpec:
    """Return the format and depth of a built-in band's map.

    A band that has no entry here gets three pixels per FWHM, and the noise of the entry nearest in wavelength.
    """
    if band in _MAP_SPECS:
        return _MAP_SPECS[band]
    nearest = min(_MAP_SPECS, key=lambda name: abs(math.log(BANDS[name].wavelength / BANDS[band].wavelength)))
    return MapSpec("mJy/beam", BANDS[band].fwhm / _PIXELS_PER_FWHM, _MAP_SPECS[nearest].noise)
