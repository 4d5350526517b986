"""Small synthetic maps and sampling problems with known answers."""

import numpy as np
import pandas as pd
from astropy.wcs import WCS
from scipy.sparse import csr_array

from deconfuse.config.schema import DeblendSettings, FluxPriorSettings
from deconfuse.core.beam import Beam
from deconfuse.core.footprint import Footprint
from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap
from deconfuse.deblend.deblender import Deblender
from deconfuse.deblend.samplers.gibbs import GibbsSampler
from deconfuse.deblend.samplers.interface import BandData, NoisePrior
from deconfuse.deblend.tiles import Tile
from deconfuse.priors.learned import SourceClass


def build_response(coordinates, side, fwhm=18.0, pixel_size=6.0):
    """Return the [source, pixel] response on a square of `side` pixels."""
    grid = pixel_size * (np.indices((side, side)).reshape(2, -1).T + 0.5)
    response = np.exp2(-4 * ((coordinates[:, None] - grid) ** 2).sum(axis=2) / fwhm**2)
    return np.where(response > 1e-3, response, 0)


def simulate_band(response, flux, rng, background=-2.0, confusion=1.0, error=1.5, prior=None):
    """Return noisy pixels of sources with this response and flux."""
    errors = error * rng.uniform(0.8, 1.2, response.shape[1])
    data = flux @ response + background + rng.normal(0, np.hypot(errors, confusion))
    return BandData(csr_array(response, dtype=np.float32), data, errors, prior or NoisePrior(confusion_limit=8))


def build_wcs(side, pixel=6.0, centre=(150.1, 2.2), degrees=0.0):
    """Return a tangent projection with pixels of `pixel` arcseconds, rotated by `degrees`."""
    wcs, angle = WCS(naxis=2), np.radians(degrees)
    wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.crpix = ["RA---TAN", "DEC--TAN"], centre, [(side + 1) / 2] * 2
    wcs.wcs.cd = pixel / 3600 * np.array([[-np.cos(angle), np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return wcs


def simulate_map(x, y, flux, side=60, noise=1.0, background=0.0, seed=0, wcs=None, fwhm=18.15, band="spire_250"):
    """Return a map of sources at these pixel coordinates, rendered by exact angular separations, and the sources."""
    wcs = wcs or build_wcs(side)
    sources = wcs.pixel_to_world(np.atleast_1d(x), np.atleast_1d(y)).icrs
    pixels = wcs.pixel_to_world(*np.indices((side, side))[::-1].reshape(2, -1)).icrs
    cosines = sources.cartesian.xyz.value.T @ pixels.cartesian.xyz.value
    separation = np.degrees(np.sqrt(2 * np.maximum(1 - cosines, 0))) * 3600
    image = (np.atleast_1d(flux) @ np.exp2(-4 * (separation / fwhm) ** 2)).reshape(side, side)
    image += background + np.random.default_rng(seed).normal(0, noise, image.shape)
    sky = SkyMap(band, image, np.full(image.shape, noise), wcs, Beam.from_fwhm(fwhm))
    return sky, pd.DataFrame({"ra": sources.ra.deg, "dec": sources.dec.deg, "fallback": False})


def simulate_predictions(rng, count):
    """Return galaxies with predicted fluxes at 250 and 500 µm."""
    flux = rng.lognormal(0, 1.2, count)
    columns = {"redshift": rng.uniform(0.5, 2.5, count), "is_galaxy": True, "fallback": False}
    for band, ratio in (("spire_250", 1), ("spire_500", 0.5)):
        columns |= {f"{band}_pred": ratio * flux, f"{band}_pred_err": 0.2 * ratio * flux}
    return pd.DataFrame(columns).assign(kind=SourceClass.GALAXY)


def fit_tiles(sky, sources, prior="flat", order=11, footprint=None, flux_prior=None, sampler=None, **options):
    """Return the result of every tile that contains a source."""
    deblender = Deblender(
        [sky],
        footprint or Footprint.from_full_sky(),
        prior,
        sampler or GibbsSampler(),
        DeblendSettings(**options),
        FluxPriorSettings(**flux_prior or {}),
    )
    tiles = np.unique(Positions.from_table(sources).to_healpix(order))
    return [result for tile in tiles for result in deblender.fit(Tile(order, int(tile)), sources)]


def deblend_sources(*arguments, **options):
    """Return the measurements of every observed source, in the order of `sources`."""
    return pd.concat([result.sources for result in fit_tiles(*arguments, **options)]).sort_index()
