"""The noise of each map, with the footprint and the ALMA sources."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deconfuse.core.bands import get_display_name
from deconfuse.core.footprint import Footprint
from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap
from deconfuse.report.analyses.preconditions import require_maps
from deconfuse.report.findings import Findings, ReportTable
from deconfuse.report.images import compute_stride
from deconfuse.report.run_results import RunResults

_MAX_PIXEL_COUNT = 1.5e5
_UNITS = {
    "ra": "deg",
    "dec": "deg",
    "pixel": "arcsec",
    "fwhm": "arcsec",
    "noise": "mJy/beam",
    "pixel_scatter": "mJy/beam",
}


@dataclass(frozen=True)
class NoiseImage:
    """A subsampled error map. Offsets are in arcminutes from the map's centre."""

    noise: np.ndarray  # [y, x], mJy/beam
    median_noise: float
    in_footprint: np.ndarray  # [y, x]
    x_offsets: np.ndarray
    y_offsets: np.ndarray
    pixel_spacing: float
    alma_offsets: np.ndarray  # [source, 2]


def run_analysis(results: RunResults) -> Findings:
    """Describe each map, and warn of nominal beams."""
    require_maps(results)
    sky_maps = {band: results.load_map(band) for band in results.bands}
    footprint = Footprint(np.load(results.directory / "work/footprint.npy"))
    alma_positions = results.positions.take(results.alma_rows)
    table = pd.DataFrame([{"band": band, **compute_map_properties(sky_map)} for band, sky_map in sky_maps.items()])
    return Findings(
        details=["Only pixels inside the catalogue's footprint are fitted. Grey pixels are unusable."],
        tables=[ReportTable("maps", table, "The maps, with their centres and median noise", _UNITS)],
        figure_data={
            band: compute_noise_image(sky_map, footprint, alma_positions) for band, sky_map in sky_maps.items()
        },
        attention=[
            f"{get_display_name(band)} was fitted with a nominal beam. Unless the map is per beam, its "
            "fluxes are proportional to that beam's solid angle. Set `psf` to the survey's beam."
            for band, sky_map in sky_maps.items()
            if sky_map.needs_survey_beam
        ],
    )


def compute_map_properties(sky_map: SkyMap) -> dict[str, float]:
    """Return the centre, pixel size, beam width and noise levels of a map."""
    centre = sky_map.to_sky(*_get_centre_pixel(sky_map)[:, None])
    return {
        "ra": centre.ra[0],
        "dec": centre.dec[0],
        "pixel": sky_map.pixel_size,
        "fwhm": sky_map.beam.fwhm,
        "noise": sky_map.levels.noise,
        "pixel_scatter": sky_map.levels.scatter,
    }


def compute_noise_image(sky_map: SkyMap, footprint: Footprint, alma_positions: Positions) -> NoiseImage:
    """Subsample a map's errors, and locate the footprint and the ALMA sources on them."""
    stride = compute_stride(sky_map.image, _MAX_PIXEL_COUNT)
    noise = np.where(np.isfinite(sky_map.image[::stride, ::stride]), sky_map.error[::stride, ::stride], np.nan)
    x, y = np.meshgrid(stride * np.arange(noise.shape[1]), stride * np.arange(noise.shape[0]))
    centre = _get_centre_pixel(sky_map)
    pixel_arcmin = sky_map.pixel_size / 60
    alma_pixels = sky_map.to_pixels(alma_positions) if len(alma_positions) else np.empty((0, 2))
    return NoiseImage(
        noise=noise,
        median_noise=sky_map.levels.noise,
        in_footprint=footprint.contains(sky_map.to_sky(x.ravel(), y.ravel())).reshape(noise.shape),
        x_offsets=(x[0] - centre[0]) * pixel_arcmin,
        y_offsets=(y[:, 0] - centre[1]) * pixel_arcmin,
        pixel_spacing=stride * pixel_arcmin,
        alma_offsets=(alma_pixels - centre) * pixel_arcmin,
    )


def _get_centre_pixel(sky_map: SkyMap) -> np.ndarray:
    return (np.array(sky_map.image.shape[::-1]) - 1) / 2
