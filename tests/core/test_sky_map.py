import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.wcs import WCS
from hypothesis import given
from hypothesis import strategies as st
from map_files import build_header

from deconfuse.core.beam import Beam
from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap

AXES = [("RA---TAN", "DEC--TAN"), ("DEC--TAN", "RA---TAN"), ("GLON-TAN", "GLAT-TAN")]


@given(st.floats(-5, 5), st.floats(-5, 5), st.floats(0, 360), st.sampled_from(AXES))
def test_shift_moves_apparent_position_to_true_position(east, north, rotation, axes):
    wcs = WCS(build_header(CTYPE1=axes[0], CTYPE2=axes[1], CRVAL1=70.0, CRVAL2=60.0, CROTA2=rotation))
    sky = SkyMap("spire_250", np.zeros((20, 30)), np.ones((20, 30)), wcs, Beam.from_fwhm(18))
    true = SkyCoord(wcs.pixel_to_world([3, 25], [4, 15])).icrs
    apparent = true.spherical_offsets_by(east * u.arcsec, north * u.arcsec)
    shifted = sky.shift(east, north)
    pixels = shifted.to_pixels(Positions(true.ra.deg, true.dec.deg))
    np.testing.assert_allclose(pixels.T, wcs.world_to_pixel(apparent), atol=2e-3)
    assert sky.wcs.wcs.crpix.tolist() == [11, 8]


def test_levels_finds_small_observed_area_of_large_map():
    image = np.full((2000, 2000), np.nan, np.float32)
    image[1, :3] = [1, 2, 3]
    sky = SkyMap("spire_250", image, np.broadcast_to(0.5, image.shape), WCS(build_header()), Beam.from_fwhm(18))
    assert sky.levels == pytest.approx((0.5, 1.4826, 3))
