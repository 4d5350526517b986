"""The part of a map that was fitted."""

from typing import NamedTuple

import numpy as np

from deconfuse.report.images import compute_stride, read_strided
from deconfuse.report.run_results import RunResults

_MAX_PIXEL_COUNT = 4e6


class FittedRegion(NamedTuple):
    """The pixels that have a model. Both values are NaN if there is none."""

    area: float  # deg²
    mean_brightness: float  # mJy/beam, of the map


def measure_fitted_region(results: RunResults, prior: str, band: str) -> FittedRegion:
    """Measure the fitted pixels on a subsample of the map."""
    sky_map = results.load_map(band)
    stride = compute_stride(sky_map.image, _MAX_PIXEL_COUNT)
    is_fitted = np.isfinite(read_strided(results.get_image_path(prior, "model", band), stride))
    if not is_fitted.any():
        return FittedRegion(np.nan, np.nan)
    area = is_fitted.mean() * sky_map.image.size * (sky_map.pixel_size / 3600) ** 2
    return FittedRegion(area, sky_map.image[::stride, ::stride][is_fitted].mean(dtype=float))


def list_selection_caveats(results: RunResults) -> list[str]:
    """Return the caveat for sums over a region that is not representative, if it applies."""
    if results.settings.deblend.tiles == "validation":
        return ["Only tiles with ALMA sources were fitted, which is a biased sample of the sky."]
    return []
