"""Upper bounds of the priors that are independent between bands."""

import numpy as np
from scipy.sparse import csr_array

from deconfuse.deblend.cutout import Cutout

_XIDPLUS_HEADROOM = 15.0  # mJy
_GENEROUS_FACTOR = 20


def compute_upper_bounds(cutout: Cutout, pointing: csr_array, upper_bound: str | float) -> np.ndarray:
    """Return each source's bound in mJy for the setting `flux_prior.upper_bound`.

    A number is used as given. A bound that is derived from the map is at least the map's noise.
    """
    source_count, levels = pointing.shape[0], cutout.sky.levels
    if not isinstance(upper_bound, str):
        return np.full(source_count, upper_bound)
    if upper_bound == "brightest_pixel" or not pointing.nnz:
        return np.full(source_count, max(levels.brightest, levels.noise))
    max_data, max_error, max_response = (
        np.maximum.reduceat(values, pointing.indptr[:-1])
        for values in (cutout.data[pointing.indices], cutout.error[pointing.indices], np.abs(pointing.data))
    )
    if upper_bound == "xidplus":
        return np.maximum(max_data + _XIDPLUS_HEADROOM, levels.noise)
    # Far above the flux that raises the faintest pixel to the brightest, since the background can also decrease.
    return _GENEROUS_FACTOR * (max_data - min(cutout.data.min(), 0) + 5 * max_error) / max_response
