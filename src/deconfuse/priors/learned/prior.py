"""The learned prior's parameters, and their form in learned/prior.json."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from deconfuse.errors import InputError
from deconfuse.priors.distributions import JointPrior
from deconfuse.priors.learned.classes import CLASS_KEYS, SourceClass
from deconfuse.priors.learned.mixture import ClassModel
from deconfuse.priors.learned.predictors import Predictors, get_column
from deconfuse.priors.learned.terms import TermBuilder, get_reference_band

# The approximate spectrum of the cosmic infrared background: wavelength in µm, and ln Iν relative to 250 µm.
_BACKGROUND_SPECTRUM = np.array(
    [(24, -3.7), (70, -1.7), (100, -0.7), (160, -0.2), (250, 0), (350, -0.2), (500, -0.7), (850, -1.8), (2000, -4.3)]
)


@dataclass(frozen=True)
class LearnedPrior:
    """A joint prior on the fluxes of each source in all bands.

    Attributes
    ----------
    bands, micron, noise
        Each band's name, wavelength in µm and map noise in mJy/beam.
    colours
        The log flux of a typical galaxy in each band, relative to the band nearest to 250 µm.
    starlight
        The near-infrared flux of a typical source, in mJy.
    predictors
        The scaling of the regressors that come from the catalogue.
    source_lists
        The names of `extra_sources`.
    values
        The parameters by class and label. A class that is absent takes the centres of its hyperpriors.
    covariances
        By class and term label, the posterior covariance of the parameters of the main offset terms.
    converged, rounds
        Whether training converged, and after how many rounds it ended.
    """

    bands: list[str]
    micron: list[float]
    noise: list[float]
    colours: list[float]
    starlight: float
    predictors: Predictors
    source_lists: list[str] = field(default_factory=list)
    values: dict[str, dict[str, float]] = field(default_factory=dict)
    covariances: dict[str, dict[str, list[list[float]]]] = field(default_factory=dict)
    converged: bool = False
    rounds: int = 0

    @classmethod
    def from_sources(
        cls,
        sources: pd.DataFrame,
        bands: list[str],
        micron: list[float],
        noise: list[float],
        source_lists: Sequence[str] = (),
    ) -> Self:
        """Build the untrained prior from a sample of the catalogue."""
        colours = np.interp(np.log(micron), np.log(_BACKGROUND_SPECTRUM[:, 0]), _BACKGROUND_SPECTRUM[:, 1])
        colours -= colours[get_reference_band(micron)]
        starlight = get_column(sources, "starlight")
        typical_starlight = float(np.median(starlight[starlight > 0])) if (starlight > 0).any() else 1.0
        predictors = Predictors.from_sources(sources)
        return cls(bands, micron, noise, colours.tolist(), typical_starlight, predictors, list(source_lists))

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        """Invert `dataclasses.asdict`."""
        if "predictors" not in content:
            raise InputError(
                "learned/prior.json was trained by an earlier release. Run the workflow to train it again."
            )
        return cls(**{**content, "predictors": Predictors(**content["predictors"])})

    def build_distribution(self, sources: pd.DataFrame, bands: Sequence[str] | None = None) -> JointPrior:
        """Return the prior of `sources`, which need a `kind`, in `bands` or else in all bands."""
        parts = [(rows, self.build_class_prior(model)) for rows, model in self.iter_class_models(sources)]
        return JointPrior.from_parts(parts).select_bands(self.get_band_indices(bands or self.bands))

    def iter_class_models(self, sources: pd.DataFrame) -> Iterator[tuple[np.ndarray, ClassModel]]:
        """Yield the positional rows and the model of each class among `sources`."""
        reference_flux = np.log(self.noise[get_reference_band(self.micron)]) + np.array(self.colours)
        list_index = np.nan_to_num(get_column(sources, "source_list")).astype(int)
        for (number, index), rows in sources.groupby([sources["kind"].to_numpy(), list_index]).indices.items():
            kind = SourceClass(number)
            name = CLASS_KEYS[kind] + (f" {self.source_lists[index - 1]}" if index else "")
            builder = TermBuilder(
                kind,
                sources.iloc[rows],
                self.bands,
                np.array(self.micron),
                reference_flux,
                self.starlight,
                self.predictors,
            )
            yield rows, ClassModel(name, builder.base, builder.build_terms())

    def get_values(self, model: ClassModel) -> np.ndarray:
        """Return the parameters of a class in the model's order. A label that training did not store is a KeyError."""
        if model.name not in self.values:
            return model.parameters["centre"].to_numpy(float)
        return np.array([self.values[model.name][label] for label in model.parameters.index])

    def build_class_prior(self, model: ClassModel) -> JointPrior:
        """Return the prior of the model's sources in all bands, with the uncertainty of the parameters."""
        return model.build_prior(self.get_values(model), self.covariances.get(model.name, {}))

    def get_band_indices(self, bands: Sequence[str]) -> list[int]:
        """Return the index of each of `bands` in this prior."""
        return [self.bands.index(band) for band in bands]
