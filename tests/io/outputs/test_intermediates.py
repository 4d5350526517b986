from dataclasses import replace

import numpy as np
import pytest
from map_files import REFERENCE_POSITION, read_map_file, write_map

from deconfuse.core.beam import Beam, build_instrument_beam
from deconfuse.core.beam_profiles import Gaussian
from deconfuse.io.outputs.intermediates import load_map, save_map

BEAMS = [
    build_instrument_beam("spire_250", 6).scale_width(1.03),
    Beam.from_fwhm(18.15),
    Beam.from_gaussian(Gaussian(1, 24, 16, 0.5), "header"),
    Beam.from_image(np.outer(np.hanning(8), np.hanning(9)), 5).broaden(4),
]


@pytest.mark.parametrize("beam", BEAMS, ids=lambda beam: beam.origin)
def test_load_map_restores_beam_levels_and_shifted_wcs(tmp_path, beam):
    sky = replace(read_map_file(write_map(tmp_path / "map.fits")), beam=beam).shift(2, -1)
    save_map(tmp_path / "stored.fits", sky)
    loaded = load_map(tmp_path / "stored.fits")
    assert (loaded.beam.origin, loaded.beam.fwhm, loaded.beam.solid_angle) == (beam.origin, beam.fwhm, beam.solid_angle)
    assert loaded.levels == sky.levels
    expected, actual = (sky_map.render_sources(REFERENCE_POSITION, np.ones(1)) for sky_map in (sky, loaded))
    np.testing.assert_allclose(actual, expected, atol=1e-8)
