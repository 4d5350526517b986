import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from deconfuse.core.filters import make_top_hat_filter
from deconfuse.core.photometry import Photometry
from deconfuse.pipeline.predict import compute_starlight

FILTERS = tuple(make_top_hat_filter(wavelength) for wavelength in (0.5, 1.2, 2.2, 3.6))
ANY_VALUES = arrays(np.float32, (6, 4), elements=st.floats(width=32))


def build_photometry(flux, error, is_limit=False):
    flux, error = np.array(flux, np.float32), np.array(error, np.float32)
    return Photometry(FILTERS, flux, error, np.broadcast_to(is_limit, flux.shape), np.ones(len(flux)))


@pytest.mark.filterwarnings("error")
@given(flux=ANY_VALUES, error=ANY_VALUES, is_limit=arrays(bool, (6, 4)))
def test_compute_starlight_lies_between_the_fluxes_or_is_missing(flux, error, is_limit):
    starlight = compute_starlight(build_photometry(flux, error, is_limit))
    is_usable = (np.isfinite(flux) & np.isfinite(error) & (error > 0) & ~is_limit)[:, 1:]
    max_flux = np.where(is_usable, np.abs(flux[:, 1:]), 0).max(axis=1).astype(float)
    is_measured = is_usable.any(axis=1)
    assert np.isnan(starlight[~is_measured]).all()
    assert np.isfinite(starlight[is_measured & (max_flux < 1e37)]).all()
    assert not (np.abs(starlight) > 1.001 * max_flux + 1e-40).any()


@pytest.mark.parametrize("error_scale", [1e-30, 1, 1e30])
def test_compute_starlight_is_the_weighted_mean_at_any_error_scale(error_scale):
    photometry = build_photometry([[100, 1, 2, 4]], np.array([[1, 1, 2, 4]]) * error_scale)
    assert compute_starlight(photometry) == pytest.approx(np.average([1, 2, 4], weights=[16, 4, 1]))
