"""The celestial frame of a WCS, and the rotation from ICRS to it."""

import numpy as np
from astropy.coordinates import FK4, BarycentricMeanEcliptic, BaseCoordinateFrame, Galactic, SkyCoord, Supergalactic
from astropy.time import Time
from astropy.wcs import WCS
from astropy.wcs.utils import wcs_to_celestial_frame
from scipy.spatial.transform import Rotation

from deconfuse.errors import InputError

_EQUATORIAL_SYSTEMS = ("ICRS", "FK5", "FK4", "FK4-NO-E")
_ECLIPTIC_SYSTEMS = ("ICRS", "FK5")


def get_wcs_frame(wcs: WCS) -> BaseCoordinateFrame:
    """Return the frame of a celestial WCS. Astropy's own lookup reads ecliptic axes as equatorial."""
    wcs.wcs.set()
    longitude_type, system = wcs.wcs.lngtyp, wcs.wcs.radesys
    if longitude_type == "RA" and system in _EQUATORIAL_SYSTEMS:
        return wcs_to_celestial_frame(wcs)
    if longitude_type == "ELON" and system in _ECLIPTIC_SYSTEMS:
        equinox = wcs.wcs.equinox if np.isfinite(wcs.wcs.equinox) else 2000.0
        return BarycentricMeanEcliptic(equinox=Time(equinox, format="jyear"))
    if longitude_type == "GLON":
        return Galactic()
    if longitude_type == "SLON":
        return Supergalactic()
    raise InputError(
        f"Unsupported coordinate frame: CTYPE is {' and '.join(wcs.wcs.ctype)}, and RADESYS is {system!r}. Expected "
        f"equatorial axes in {', '.join(_EQUATORIAL_SYSTEMS)}, ecliptic axes in {' or '.join(_ECLIPTIC_SYSTEMS)}, "
        "or galactic or supergalactic axes. Correct the header, or reproject the map."
    )


def compute_frame_rotation(wcs: WCS, x: float, y: float) -> np.ndarray:
    """Return the matrix R for which `icrs_vectors @ R` are in the frame of `wcs`, near the pixel (x, y)."""
    frame = get_wcs_frame(wcs)
    if not isinstance(frame, FK4):
        return SkyCoord([0, 90, 0], [0, 0, 90], unit="deg").transform_to(frame).cartesian.xyz.value.T
    # FK4 includes the E-terms of aberration, up to 0.34″, so it is a rotation of ICRS only locally.
    world = wcs.pixel_to_world_values(x + np.array([0, 100, 0]), y + np.array([0, 0, 100]))
    points = SkyCoord(world[wcs.wcs.lng], world[wcs.wcs.lat], unit="deg", frame=frame)
    rotation, _ = Rotation.align_vectors(points.icrs.cartesian.xyz.value.T, points.cartesian.xyz.value.T)
    return rotation.as_matrix()
