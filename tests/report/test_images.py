import numpy as np
import pytest
from astropy.io import fits

from deconfuse.report import images

IMAGE = np.arange(70, dtype=np.float32).reshape(7, 10)


@pytest.fixture
def image_path(tmp_path):
    fits.writeto(tmp_path / "map.fits", IMAGE)
    return tmp_path / "map.fits"


def test_read_pixels_gathers_values_across_strips(image_path, monkeypatch):
    monkeypatch.setattr(images, "_MAX_STRIP_PIXELS", 30)
    values = images.read_pixels(image_path, np.array([9, 0, 4, -1, 10, 2]), np.array([6, 0, 3, 2, 2, 7]))
    assert values == pytest.approx([69, 0, 34, np.nan, np.nan, np.nan], nan_ok=True)


def test_read_window_pads_beyond_the_edge(image_path):
    expected = np.array([[18, 19, np.nan], [28, 29, np.nan], [38, 39, np.nan]])
    assert images.read_window(image_path, np.array([9, 2]), 1) == pytest.approx(expected, nan_ok=True)
