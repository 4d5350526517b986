"""The FITS files of the mock maps and their PSFs."""

import numpy as np
from astropy.io import fits
from scipy.signal import fftconvolve

from deconfuse.io.inputs.units import get_map_scale
from deconfuse.simulate.beams import compute_response, get_solid_angle, get_support_radius
from deconfuse.simulate.geometry import build_wcs, compute_squared_radii
from deconfuse.simulate.maps import MockMap
from deconfuse.simulate.processing import build_matched_filter
from deconfuse.simulate.scenario import Scenario
from deconfuse.simulate.survey import get_map_spec

_PSF_OVERSAMPLING = 4  # PSF pixels per instrument pixel


def build_map_hdus(scenario: Scenario, band: str, mock_map: MockMap) -> fits.HDUList:
    """Return the HDUs `image` and `error`, in the unit of the band's file."""
    pixel_size, unit = scenario.get_pixel_size(band), scenario.get_map_unit(band)
    header = build_wcs(scenario, pixel_size, len(mock_map.image)).to_header()
    header["BUNIT"] = unit
    scale = float(get_map_scale(unit, get_solid_angle(scenario, band), pixel_size**2))
    return fits.HDUList(
        [
            fits.PrimaryHDU(header=fits.Header({"OBJECT": "Simulated field"})),
            fits.ImageHDU(mock_map.image / scale, header, "image"),
            fits.ImageHDU(mock_map.error / scale, header, "error"),
        ]
    )


def build_psf_hdu(scenario: Scenario, band: str) -> fits.PrimaryHDU:
    """Return the map's response to a point source of unit flux, including pixel averaging and any filter."""
    pixel_size = get_map_spec(band).pixel_size / _PSF_OVERSAMPLING
    image = compute_response(scenario, band, compute_squared_radii(pixel_size, get_support_radius(scenario, band)))
    if scenario.matched_filter:
        kernel = build_matched_filter(scenario, band)
        oversampled_kernel = np.zeros([_PSF_OVERSAMPLING * (size - 1) + 1 for size in kernel.shape])
        oversampled_kernel[::_PSF_OVERSAMPLING, ::_PSF_OVERSAMPLING] = kernel
        image = fftconvolve(image, oversampled_kernel)
    return fits.PrimaryHDU(image.astype(np.float32), build_wcs(scenario, pixel_size, len(image)).to_header())
