"""The model of one tile: its pixels in each band, and the components whose light reaches them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from deconfuse.config.schema import DeblendSettings
from deconfuse.core.bands import SPIRE_BANDS
from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap
from deconfuse.deblend.cutout import Cutout, Pointing
from deconfuse.deblend.extended import MIN_RADIUS_PER_FWHM
from deconfuse.deblend.samplers.interface import BandData, NoisePrior
from deconfuse.deblend.tiles import TangentPlane, Tile
from deconfuse.priors.learned.predictors import get_column

# A model without sources leaves a residual equal to the pixels' scatter, so no fit needs much more confusion noise.
_MAX_CONFUSION_TO_SCATTER = 1.25
_SPIRE_SCATTER = 7.0  # mJy/beam, in a map at the confusion limit
_MIN_OBSERVED_RESPONSE = 0.3


def build_noise_prior(cutout: Cutout, settings: DeblendSettings) -> NoisePrior:
    """Return the prior on a cutout's background and confusion noise.

    The confusion noise has an upper limit because it diverges where flat-prior sources outnumber pixels.
    """
    sky, median = cutout.sky, float(np.median(cutout.data))
    scatter = max(sky.levels.scatter, sky.levels.noise)
    is_spire = sky.band in SPIRE_BANDS
    scale = 1 if is_spire else scatter / _SPIRE_SCATTER
    # XID+'s prior assumes a SPIRE map of zero mean. The sources would absorb the sky level of any other map.
    sky_level = 0 if is_spire and abs(median) < scatter else median
    if settings.confusion_limit:
        confusion_limit = scale * settings.confusion_limit
    else:
        confusion_limit = _MAX_CONFUSION_TO_SCATTER * np.hypot(cutout.data.std(), np.median(cutout.error))
    return NoisePrior(
        sky_level + scale * settings.background_mean,
        scale * settings.background_sigma,
        scale * settings.confusion_scale,
        float(confusion_limit),
    )


@dataclass(frozen=True, eq=False)
class TileModel:
    """`sources` is indexed by catalogue row. Components that the catalogue lacks have negative indices.

    A source with a `model_radius` in arcseconds is an exponential disc. Only a fitted disc has a `size_error`: the
    fractional error of its flux that is due to its radius.
    """

    tile: Tile
    cutouts: Sequence[Cutout]
    noise_priors: Sequence[NoisePrior]
    plane: TangentPlane
    sources: pd.DataFrame
    pointings: Sequence[Pointing]
    initial_fluxes: Mapping[int, np.ndarray] = field(default_factory=dict)  # by row: [band], in mJy

    @classmethod
    def from_sources(
        cls, tile: Tile, cutouts: Sequence[Cutout], noise_priors: Sequence[NoisePrior], sources: pd.DataFrame
    ) -> Self:
        """Build the model from those `sources` whose beam reaches a pixel."""
        plane, positions = TangentPlane(cutouts[0].positions), Positions.from_table(sources)
        shapes = np.nan_to_num(get_column(sources, "model_radius"))[:, None, None] ** 2 * np.eye(2)
        pointings = [_compute_pointing(cutout, plane, positions, shapes) for cutout in cutouts]
        rows = _find_nonzero_rows([pointing.matrix for pointing in pointings])
        return cls(tile, cutouts, noise_priors, plane, sources.iloc[rows], [each.take(rows) for each in pointings])

    def add_components(self, positions: Positions, matrices: Sequence[csr_array], **columns: object) -> Self:
        """Return the model with further components, given a [component, pixel] matrix for each band."""
        rows = _find_nonzero_rows(matrices)
        index = self.sources.index.to_numpy().min(initial=0) - 1 - np.arange(len(rows))
        components = pd.DataFrame({"ra": positions.ra[rows], "dec": positions.dec[rows], **columns}, index=index)
        pointings = [
            Pointing(
                csr_array(vstack([pointing.matrix, matrix[rows]]), dtype=np.float32),
                np.append(pointing.is_observed, matrix[rows].max(axis=1).toarray() > _MIN_OBSERVED_RESPONSE),
                np.append(pointing.is_complete, np.ones(len(rows), bool)),
            )
            for pointing, matrix in zip(self.pointings, matrices, strict=True)
        ]
        return replace(self, sources=pd.concat([self.sources, components]), pointings=pointings)

    def replace_shape(self, row: int, shape: np.ndarray, flux: np.ndarray, size_error: float) -> Self:
        """Return the model in which the source at `row` is a fitted disc of `shape`, in arcsec² on `plane`.

        The chains start at `flux`, in mJy for each band, since a disc takes light from its neighbours only slowly.
        """
        position, is_replaced = Positions.from_table(self.sources.iloc[[row]]), np.arange(len(self.sources)) == row
        order = np.where(is_replaced, len(self.sources), np.arange(len(self.sources)))
        pointings = [
            Pointing.concatenate([pointing, _compute_pointing(cutout, self.plane, position, shape[None])]).take(order)
            for pointing, cutout in zip(self.pointings, self.cutouts, strict=True)
        ]
        sources = self.sources.assign(
            model_radius=np.where(is_replaced, np.linalg.det(shape) ** 0.25, self.radii),
            size_error=np.where(is_replaced, size_error, get_column(self.sources, "size_error")),
        )
        return replace(self, sources=sources, pointings=pointings, initial_fluxes={**self.initial_fluxes, row: flux})

    def compute_band_radii(self, sky: SkyMap) -> np.ndarray:
        """Return `radii`, with 0 for the sources that are points in the beam of `sky`."""
        return np.where(self.radii > MIN_RADIUS_PER_FWHM * sky.beam.fwhm, self.radii, 0)

    @property
    def radii(self) -> np.ndarray:
        """The circularised half-light radius of each component's model, in arcseconds."""
        return np.nan_to_num(get_column(self.sources, "model_radius"))

    @property
    def bands(self) -> list[BandData]:
        """The samplers' view of each cutout."""
        return [
            BandData(
                self.pointings[index].matrix,
                cutout.data,
                cutout.error,
                self.noise_priors[index],
                {row: flux[index] for row, flux in self.initial_fluxes.items() if flux[index] > 0},
            )
            for index, cutout in enumerate(self.cutouts)
        ]

    @property
    def band_names(self) -> list[str]:
        return [cutout.sky.band for cutout in self.cutouts]

    @property
    def coordinates(self) -> np.ndarray:
        """The sources' coordinates on `plane` in arcseconds, with shape [source, 2]."""
        return self.plane.project(Positions.from_table(self.sources))

    @property
    def is_in_tile(self) -> np.ndarray:
        """A mask of the sources inside the tile, as opposed to its margin."""
        return self.tile.contains(Positions.from_table(self.sources))


def _compute_pointing(cutout: Cutout, plane: TangentPlane, positions: Positions, shapes: np.ndarray) -> Pointing:
    """Return the response to discs of `shapes` in arcsec² on `plane`. Those that the beam hides are points."""
    is_extended = np.linalg.det(shapes) ** 0.25 > MIN_RADIUS_PER_FWHM * cutout.sky.beam.fwhm
    if not is_extended.any():
        return cutout.compute_pointing(positions)
    jacobian = cutout.compute_jacobian(plane)
    return cutout.compute_disc_pointing(
        positions, np.where(is_extended[:, None, None], jacobian.T @ shapes @ jacobian, 0)
    )


def _find_nonzero_rows(matrices: Sequence[csr_array]) -> np.ndarray:
    return np.flatnonzero(sum(np.diff(matrix.indptr) for matrix in matrices))
