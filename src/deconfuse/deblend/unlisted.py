"""Emission that the catalogue lacks, modelled as further components with priors of their own.

Faint galaxies, which make the confusion noise correlated, are a lattice of point sources. Cirrus is a surface that
is bilinear between the nodes of a coarser grid. Bright galaxies are detected in the residuals.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.sparse import csr_array

from deconfuse.core.positions import Positions
from deconfuse.deblend.samplers.interface import BandDraws
from deconfuse.deblend.tile_model import TileModel
from deconfuse.priors.learned import SourceClass

_MIN_CONFUSED_FWHM = 12.0  # arcsec; in narrower beams, faint galaxies add little noise
_DIFFUSE_SPACING = 0.7  # in widths of the narrowest confused beam
_CIRRUS_SPACING = 60.0  # arcsec
_CIRRUS_REFERENCE_FWHM = 18  # arcsec; the beam in which a cirrus node has unit response
_DETECTION_THRESHOLD = 3.5  # σ
_SEARCH_POINTS_PER_FWHM = 6


def add_diffuse_components(model: TileModel) -> TileModel:
    """Add a hexagonal lattice of faint point sources that covers the confused bands."""
    confused = [cutout for cutout in model.cutouts if cutout.sky.beam.fwhm > _MIN_CONFUSED_FWHM]
    if not confused:
        return model
    fwhm = min(cutout.sky.beam.fwhm for cutout in confused)
    pixel_coordinates = np.concatenate([model.plane.project(cutout.positions) for cutout in confused])
    basis = _DIFFUSE_SPACING * fwhm * np.array([[1, 0], [0.5, np.sqrt(0.75)]])
    nodes, _ = _build_interpolation(pixel_coordinates @ np.linalg.inv(basis))
    positions = model.plane.deproject(nodes @ basis)
    matrices = [
        cutout.compute_pointing(positions).matrix if cutout in confused else csr_array((len(positions), len(cutout)))
        for cutout in model.cutouts
    ]
    return model.add_components(positions, matrices, kind=SourceClass.DIFFUSE)


def add_cirrus_components(model: TileModel) -> TileModel:
    """Add the nodes of a bilinear surface."""
    pixel_coordinates = np.concatenate([model.plane.project(cutout.positions) for cutout in model.cutouts])
    nodes, matrix = _build_interpolation(pixel_coordinates / _CIRRUS_SPACING)
    starts = np.cumsum([0, *map(len, model.cutouts)])[:-1]
    # Cirrus is a surface brightness, so the response is proportional to the beam's area.
    matrices = [
        matrix[:, start : start + len(cutout)] * (cutout.sky.beam.fwhm / _CIRRUS_REFERENCE_FWHM) ** 2
        for cutout, start in zip(model.cutouts, starts, strict=True)
    ]
    return model.add_components(model.plane.deproject(nodes * _CIRRUS_SPACING), matrices, kind=SourceClass.CIRRUS)


def _build_interpolation(points: np.ndarray) -> tuple[np.ndarray, csr_array]:
    """Return the integer grid nodes around `points`, and the [node, point] matrix of bilinear weights."""
    corners = np.floor(points)[:, None] + [[0, 0], [0, 1], [1, 0], [1, 1]]
    weights = (1 - np.abs(corners - points[:, None])).prod(axis=2)
    nodes, node_index = np.unique((corners @ [1, 1j]).ravel(), return_inverse=True)
    point_index = np.repeat(np.arange(len(points)), 4)
    matrix = csr_array((weights.ravel(), (node_index, point_index)), (len(nodes), len(points)))
    return np.column_stack([nodes.real, nodes.imag]), matrix


def add_unlisted_sources(model: TileModel, draws: Sequence[BandDraws]) -> TileModel:
    """Add a source at each significant peak that the listed sources and the cirrus leave unexplained."""
    sharpest = min(model.cutouts, key=lambda cutout: cutout.sky.beam.fwhm)
    step = sharpest.sky.beam.fwhm / _SEARCH_POINTS_PER_FWHM
    extent = model.plane.project(sharpest.positions)
    axes = [np.arange(low, high + step, step) for low, high in zip(extent.min(axis=0), extent.max(axis=0), strict=True)]
    grid = np.stack(np.meshgrid(*axes), axis=-1)
    points = model.plane.deproject(grid.reshape(-1, 2))
    snrs = [_compute_matched_filter_snr(model, index, band_draws, points) for index, band_draws in enumerate(draws)]
    delta_chi2 = np.reshape(sum(np.maximum(snr, 0) ** 2 for snr in snrs), grid.shape[:2])
    is_maximum = delta_chi2 == ndimage.maximum_filter(delta_chi2, _SEARCH_POINTS_PER_FWHM + 1)
    peaks = points.take((is_maximum & (delta_chi2 > _DETECTION_THRESHOLD**2 + len(draws))).ravel())
    matrices = [cutout.compute_pointing(peaks).matrix for cutout in model.cutouts]
    return model.add_components(peaks, matrices, kind=SourceClass.UNLISTED)


def _compute_matched_filter_snr(model: TileModel, band_index: int, draws: BandDraws, points: Positions) -> np.ndarray:
    """Return the signal-to-noise ratio of a further point source at each of `points`."""
    cutout, band = model.cutouts[band_index], model.bands[band_index]
    flux = np.where(model.sources["kind"] == SourceClass.DIFFUSE, 0, draws.flux.mean(axis=(1, 2)))
    residual = band.data - flux @ band.pointing
    weight = 1 / band.compute_pixel_variance(np.median(draws.confusion))
    beam = cutout.sky.compute_stamps(np.zeros((1, 2)), cutout.metric)[2][0]
    signal = ndimage.correlate(cutout.to_image(weight * (residual - np.median(residual))), beam, mode="constant")
    inverse_variance = ndimage.correlate(cutout.to_image(weight), beam**2, mode="constant")
    snr = signal / np.sqrt(inverse_variance + 1e-30) * cutout.to_image(np.ones(len(cutout)))
    return ndimage.map_coordinates(snr, (cutout.sky.to_pixels(points) - cutout.origin).T[::-1])
