"""The four parameters of a map's response to a catalogue's source, and their prior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from deconfuse.core.bands import BANDS
from deconfuse.core.beam import Beam, build_instrument_beam
from deconfuse.core.beam_profiles import GaussianProfile
from deconfuse.core.sky_map import SkyMap


class Parameter(IntEnum):
    """The index of each parameter in a map's vector."""

    EAST = 0  # arcsec
    NORTH = 1  # arcsec
    LOG_WIDTH = 2  # relative to the instrument's pixel-averaged beam, or to the stated beam
    WINGS = 3  # relative to the instrument's wings


DEFAULT_PARAMETERS = np.array([0.0, 0.0, 0.0, 1.0])
_LOWER_BOUNDS = np.array([-np.inf, -np.inf, np.log(0.5), 0])
_UPPER_BOUNDS = np.array([np.inf, np.inf, np.log(2), 2])
_MIN_WINGS = 0.35
_RELATIVE_STEP = 0.02  # of a finite difference in the offset or the width

# The scales of the prior. The maps of a survey have similar pointing errors and map-making.
_SHARED_OFFSET, _MAP_OFFSET = 1.0, 0.03  # arcsec; FWHM
_SHARED_WIDTH, _MAP_WIDTH, _UNKNOWN_WIDTH = 0.02, 0.007, 0.08
_SHARED_WINGS = 0.8
_DEGREES_OF_FREEDOM = 2
_REWEIGHTING_COUNT = 30
_INITIAL_INFLATION = 100  # of the variances, so that the reweighting starts near the likelihood's maximum


def apply_response(sky: SkyMap, parameters: np.ndarray) -> SkyMap:
    """Return `sky` with the offset removed from its WCS, and with the beam of `parameters`."""
    shifted = sky.shift(parameters[Parameter.EAST], parameters[Parameter.NORTH])
    return replace(shifted, beam=build_beam(sky, parameters), cached_levels=sky.levels)


def drop_weak_wings(parameters: np.ndarray) -> np.ndarray:
    """Return `parameters` without wings if these are as weak as those that clustered, unlisted galaxies imitate."""
    is_dropped = (np.arange(len(Parameter)) == Parameter.WINGS) & (parameters < _MIN_WINGS)
    return np.where(is_dropped, 0, parameters)


def build_beam(sky: SkyMap, parameters: np.ndarray) -> Beam:
    """Return the beam of `parameters`. A change of width keeps the beam's integral, unless that is unknown."""
    width_factor = float(np.exp(parameters[Parameter.LOG_WIDTH]))
    if sky.beam.origin != "nominal":
        return sky.beam.scale_width(width_factor)
    wing_scale = float(parameters[Parameter.WINGS])
    if BANDS[sky.band].instrument.has_fixed_solid_angle:
        return build_instrument_beam(sky.band, sky.pixel_size, wing_scale).scale_width(width_factor)
    # The map is per beam and normalised to its own survey's beam, so the peak is kept.
    beam = build_instrument_beam(sky.band, sky.pixel_size / width_factor, wing_scale).scale_width(width_factor)
    assert isinstance(beam.profile, GaussianProfile)
    components = tuple(part._replace(peak=part.peak * width_factor**2) for part in beam.profile.components)
    return replace(beam, profile=GaussianProfile(components))


class FiniteDifferences(NamedTuple):
    """A map at some parameters, followed by one copy for each parameter, in which that is larger by its step."""

    maps: list[SkyMap]
    steps: list[float]

    @classmethod
    def from_parameters(cls, sky: SkyMap, parameters: np.ndarray) -> Self:
        """`parameters` must have no wings, since a change of width would move the radius at which they are cut."""
        steps = [_RELATIVE_STEP * sky.beam.fwhm, _RELATIVE_STEP * sky.beam.fwhm, _RELATIVE_STEP, 1.0]
        return cls([apply_response(sky, trial) for trial in (parameters, *(parameters + np.diag(steps)))], steps)


class Estimate(NamedTuple):
    """The posterior mode and standard deviation, both with shape [map, parameter]."""

    values: np.ndarray
    errors: np.ndarray


@dataclass(frozen=True)
class ResponsePrior:
    """The parameters of all maps are `DEFAULT_PARAMETERS` plus `loadings` times independent Student-t variables.

    The heavy tails let the data override the prior. `loadings` has the shape [map × parameter, variable].
    """

    loadings: np.ndarray

    @classmethod
    def from_maps(cls, maps: Sequence[SkyMap]) -> Self:
        """Share the offset between all maps, and the width and wings between an instrument's nominal beams."""
        loadings: dict[tuple[str, Parameter], np.ndarray] = {}
        for index, sky in enumerate(maps):
            for group, parameter, scale in _list_prior_terms(sky):
                loading = loadings.setdefault((group, parameter), np.zeros((len(maps), len(Parameter))))
                loading[index, parameter] = scale
        return cls(np.column_stack([loading.ravel() for loading in loadings.values()]))

    def compute_posterior(self, information: np.ndarray, linear_term: np.ndarray) -> Estimate:
        """Combine the prior with the log likelihood `linear_term` · θ - θ · `information` · θ / 2 of each map.

        The shapes are [map, parameter, parameter] and [map, parameter].
        """
        loadings = self.loadings.reshape(*linear_term.shape, -1)
        precision = np.einsum("mpa,mpq,mqb->ab", loadings, information, loadings)
        gradient = np.einsum("mpa,mp->a", loadings, linear_term - information @ DEFAULT_PARAMETERS)
        variances = np.full(len(gradient), float(_INITIAL_INFLATION))
        for _ in range(_REWEIGHTING_COUNT):
            covariance = np.linalg.inv(precision + np.diag(1 / variances))
            mean = covariance @ gradient
            variances = (_DEGREES_OF_FREEDOM + mean**2 + np.diag(covariance)) / (_DEGREES_OF_FREEDOM + 1)
        errors = np.sqrt(np.einsum("mpa,ab,mpb->mp", loadings, covariance, loadings))
        return Estimate(clip_parameters(DEFAULT_PARAMETERS + loadings @ mean), errors)


def clip_parameters(parameters: np.ndarray) -> np.ndarray:
    """Return `parameters` within the range in which a beam can be built."""
    return parameters.clip(_LOWER_BOUNDS, _UPPER_BOUNDS)


def _list_prior_terms(sky: SkyMap) -> list[tuple[str, Parameter, float]]:
    """Return the group, parameter and scale of each variable on which a map's parameters depend."""
    terms = []
    for axis in (Parameter.EAST, Parameter.NORTH):
        terms += [("all maps", axis, _SHARED_OFFSET), (sky.band, axis, _MAP_OFFSET * sky.beam.fwhm)]
    if sky.beam.origin != "nominal":
        return [*terms, (sky.band, Parameter.LOG_WIDTH, _UNKNOWN_WIDTH)]
    instrument = BANDS[sky.band].instrument
    return [
        *terms,
        (instrument.name, Parameter.LOG_WIDTH, _SHARED_WIDTH),
        (sky.band, Parameter.LOG_WIDTH, _MAP_WIDTH if instrument.has_fixed_solid_angle else _UNKNOWN_WIDTH),
        (instrument.name, Parameter.WINGS, _SHARED_WINGS),
    ]
