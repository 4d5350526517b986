"""Small map and PSF files, for the tests of their readers."""

import numpy as np
from astropy.io import fits

from deconfuse.config.schema import MapSettings
from deconfuse.core.positions import Positions
from deconfuse.io.inputs.maps import read_map

IMAGE = np.random.default_rng(0).normal(0, 0.007, (20, 30))  # Jy/beam
ERROR = np.full(IMAGE.shape, 0.002)
REFERENCE_POSITION = Positions(np.array([150.0]), np.array([2.0]))


def build_header(pixel_size=6.0, **cards):
    """Return the header of a map with north up. A card whose value is None is omitted."""
    defaults = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 150.0, "CRVAL2": 2.0, "CRPIX1": 11, "CRPIX2": 8}
    defaults |= {"CDELT1": -pixel_size / 3600, "CDELT2": pixel_size / 3600, "BUNIT": "Jy/beam"}
    header = fits.Header()
    header.update({key: value for key, value in (defaults | cards).items() if value is not None})
    return header


def write_map(path, layers=None, primary=None, **cards):
    """Write named image extensions after an empty primary HDU."""
    layers = layers or {"image": IMAGE, "error": ERROR}
    hdus = [fits.ImageHDU(data, build_header(**cards), name) for name, data in layers.items()]
    fits.HDUList([fits.PrimaryHDU(header=fits.Header(primary or {})), *hdus]).writeto(path, overwrite=True)
    return path


def write_image(path, data, **cards):
    """Write one image in the primary HDU."""
    fits.writeto(path, data, build_header(**cards), overwrite=True)
    return path


def replace_card(path, keyword, text):
    """Overwrite every card `keyword` with raw text, which astropy would refuse to write."""
    content = path.read_bytes()
    records = [content[start : start + 80] for start in range(0, len(content), 80)]
    prefix = f"{keyword:8}=".encode()
    path.write_bytes(b"".join(text.ljust(80).encode() if record.startswith(prefix) else record for record in records))
    return path


def read_map_file(path, band="spire_250", **settings):
    return read_map(MapSettings(band=band, path=path, **settings))
