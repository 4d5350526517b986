"""The terms of the learned prior for each class of source, with their hyperpriors.

The mixture's components hold ordinary sources (core), those well off their prediction (wing), and outliers (tail).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from deconfuse.priors.learned.classes import PREDICTED_CLASSES, SourceClass
from deconfuse.priors.learned.mixture import CORE, TAIL, WING, Regression, Term
from deconfuse.priors.learned.predictors import FEATURE_PREFIX, TYPICAL_REDSHIFT, Predictors, get_column

# The hyperprior centres: the log flux relative to the prediction or else to the map's noise, and its scatter.
_INITIAL_OFFSET_AND_SCATTER = {
    SourceClass.GALAXY: (0, 0.45),
    SourceClass.NON_GALAXY: (0, 1.0),
    SourceClass.UNPREDICTED: (-2, 1.1),
    SourceClass.STAR: (-5, 1.2),
    SourceClass.EXTRA: (1, 0.8),
    SourceClass.UNLISTED: (0, 0.7),
    SourceClass.DIFFUSE: (-3.5, 1.0),
    SourceClass.CIRRUS: (-1.5, 0.4),
}
# The maps bound faint sources from above only, so an unconstrained correction to their predictions would drift down.
_SHRINKAGE = 30.0
_TYPICAL_PREDICTION_ERROR = 0.4  # in the logarithm
_PREDICTION_RANGE = (1e-8, 1e7)  # mJy


@dataclass(frozen=True)
class TermBuilder:
    """Builds the mean log fluxes and the terms for `sources`, which are all of class `kind`."""

    kind: SourceClass
    sources: pd.DataFrame
    bands: Sequence[str]
    micron: np.ndarray
    reference_flux: np.ndarray  # [band]: the log flux of a typical galaxy at the noise level, in mJy
    typical_starlight: float
    predictors: Predictors

    @property
    def base(self) -> np.ndarray:
        """The mean log flux before any offset, with shape [source, band]."""
        return self._predictions[0] if self._is_predicted else np.tile(self.reference_flux, (len(self.sources), 1))

    def build_terms(self) -> list[Term]:
        """Return all terms of the class."""
        terms = [*self._build_luminosity_terms(), *self._build_temperature_terms(), *self._build_band_terms()]
        return terms + self._build_error_terms() if self._is_predicted else terms

    def _build_luminosity_terms(self) -> list[Term]:
        offset, scatter = _INITIAL_OFFSET_AND_SCATTER[self.kind]
        freedom = 1 if self.kind == SourceClass.GALAXY else 2
        shape = [Regression(self._shape_regressors, 0.08, group="the catalogue")]
        if self._is_predicted:
            # The maps measure the scatter of bright sources only. It carries over to the faint ones in proportion to
            # a power of the prediction's error.
            log_error = np.log(self._common_error.clip(0.2, 1.3) / _TYPICAL_PREDICTION_ERROR)
            shape += [
                Regression({"prediction's error": log_error}, 0.1, centre=0.75),
                Regression({"faintness": (-self._level / 2).clip(0, 1)}, 0.06, centre=0.32),
            ]
        odds = [Regression(self._shape_regressors, 0.2, group="the catalogue")]
        return [
            Term("odds", "wing", 1, np.log(0.2), 0.7, WING, odds),
            Term("odds", "tail", 1, np.log(0.02), 0.7, TAIL),
            Term(
                "offset",
                "luminosity",
                1,
                offset,
                freedom,
                regressions=self._build_luminosity_regressions(),
                shrinkage=_SHRINKAGE if self._is_predicted else 0,
            ),
            Term("offset", "luminosity of the wing", 1, 0, 0.7 * freedom, WING),
            Term("offset", "luminosity of the tail", 1, 0, 0.7, TAIL),
            Term("scatter", "luminosity", 1, np.log(scatter), 0.5, CORE, shape),
            Term("scatter", "luminosity of the wing", 1, np.log(scatter + 0.4), 0.4, WING, shape),
            Term("scatter", "luminosity of the tail", 1, np.log(scatter + 1.2), 0.25, TAIL),
        ]

    def _build_luminosity_regressions(self) -> list[Regression]:
        if self.kind > SourceClass.EXTRA:
            return []
        regressions = [
            Regression(self._redshift_regressors, 0.25),
            Regression(self._colour_regressors, 0.1, group="colours"),
            *(Regression(regressors, 0.3, group=name) for name, regressors in self._feature_regressors.items()),
        ]
        if self.kind == SourceClass.GALAXY:
            regressions.append(Regression(self.predictors.compute_basis(self.sources), 0.3, group="basis functions"))
        if self._is_predicted:
            return [*regressions, Regression(self._prediction_regressors, 0.25, group="the SED fit")]
        starlight = get_column(self.sources, "starlight")
        brightness = np.log(np.where(starlight > 0, starlight / self.typical_starlight, 1)).clip(-3, 10)
        return [*regressions, Regression({"starlight": brightness}, 0.3, centre=0.5)]

    def _build_temperature_terms(self) -> list[Term]:
        pattern, freedom = self._temperature_pattern, 1 if self._is_predicted else 2.5
        regressions = []
        if self.kind <= SourceClass.EXTRA:
            regressions = [
                Regression(self._redshift_regressors | self._prediction_regressors, 0.04, group="the SED fit"),
                Regression(self._colour_regressors | self._feature_scores, 0.02),
            ]
        return [
            Term("offset", "temperature", pattern, 0, 0.2 * freedom, regressions=regressions),
            Term("offset", "temperature of the wing and tail", pattern, 0, 0.1 * freedom, WING + TAIL),
            Term("scatter", "temperature", pattern, np.log(0.1 * freedom), 0.5),
            Term("scatter", "temperature of the tail", pattern, np.log(0.25), 0.4, TAIL),
        ]

    def _build_band_terms(self) -> list[Term]:
        terms = []
        for index, (band, pattern) in enumerate(zip(self.bands, np.eye(len(self.bands)), strict=True)):
            freedom, factor = _get_band_freedom(self.micron[index]), 1 if self._is_predicted else 3
            regressors = {}
            if self._is_predicted:
                is_mid_infrared = self.micron[index] < 60
                regressors = {
                    name: values
                    for name, values in self._redshift_regressors.items()
                    if is_mid_infrared or name == "redshift"
                } | {"its own error": self._band_errors[:, index]}
            regressions = [Regression(regressors, 0.07 * freedom)]
            terms += [
                Term("offset", band, pattern, 0, 0.1 * freedom * factor, regressions=regressions),
                Term("scatter", band, pattern, np.log(0.04 * freedom**1.5 * factor), 0.6),
                Term("scatter", f"{band} in the tail", pattern, np.log(0.15 * freedom), 0.5, TAIL),
            ]
        return terms

    def _build_error_terms(self) -> list[Term]:
        redshift_error = np.nan_to_num(get_column(self.sources, "redshift_err"))
        stretch_error = (redshift_error / (1 + self._redshift)).clip(0, 0.5)[:, None]
        terms = [
            # These two are fixed, since the maps constrain them too weakly.
            Term("scatter", "luminosity from the redshift's error", stretch_error, np.log(2), 1e-3),
            Term(
                "scatter", "temperature from the redshift's error", stretch_error * self._temperature_pattern, 0, 1e-3
            ),
        ]
        for band, micron, pattern in zip(self.bands, self.micron, np.eye(len(self.bands)), strict=True):
            centre = np.log(0.15 * _get_band_freedom(micron))
            terms.append(Term("scatter", f"prediction's error in {band}", self._band_errors * pattern, centre, 0.6))
        return terms

    @property
    def _is_predicted(self) -> bool:
        return self.kind in PREDICTED_CLASSES

    @cached_property
    def _predictions(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of the log-normal that has each prediction's mean and error."""
        flux = self.sources[[f"{band}_pred" for band in self.bands]].to_numpy(float)
        error = self.sources[[f"{band}_pred_err" for band in self.bands]].to_numpy(float)
        error = error.clip(max=_PREDICTION_RANGE[1])
        flux = np.maximum(flux, error / 5).clip(*_PREDICTION_RANGE)
        variance = np.log1p((error / flux) ** 2)
        return np.log(flux) - variance / 2, np.sqrt(variance)

    @cached_property
    def _common_error(self) -> np.ndarray:
        """The part of the predictions' errors that all bands share."""
        return self._predictions[1].min(axis=1)

    @cached_property
    def _band_errors(self) -> np.ndarray:
        return np.sqrt(self._predictions[1] ** 2 - self._common_error[:, None] ** 2)

    @cached_property
    def _level(self) -> np.ndarray:
        """The logarithm of the predicted flux over the noise, in the band nearest to 250 µm."""
        index = get_reference_band(self.micron)
        return self._predictions[0][:, index] - self.reference_flux[index]

    @cached_property
    def _redshift(self) -> np.ndarray:
        redshift = get_column(self.sources, "redshift")
        return np.where(redshift > 0, redshift, 0 if self.kind == SourceClass.CIRRUS else TYPICAL_REDSHIFT).clip(0, 20)

    @cached_property
    def _temperature_pattern(self) -> np.ndarray:
        return _compute_temperature_derivative(self.micron / (1 + self._redshift[:, None]))

    @cached_property
    def _scores(self) -> pd.DataFrame:
        return self.predictors.standardise(self.sources)

    # Every regressor is of order one, and is clipped where a fit to the maps would be an extrapolation.

    @cached_property
    def _redshift_regressors(self) -> dict[str, np.ndarray]:
        if "redshift" not in self._scores:
            return {}
        regressors = {"redshift": 2 * np.log((1 + self._redshift) / (1 + TYPICAL_REDSHIFT)).clip(-1, 1)}
        return regressors | {f"redshift above {knot}": (self._redshift / knot - 1).clip(0, 1) for knot in (1, 2.5)}

    @cached_property
    def _colour_regressors(self) -> dict[str, np.ndarray]:
        names = [name for name in self._scores if name.startswith(("brightness", "colour"))]
        return {name: np.nan_to_num(self._scores[name]) for name in names}

    @cached_property
    def _prediction_regressors(self) -> dict[str, np.ndarray]:
        if not self._is_predicted:
            return {}
        level, error = self._level, self._common_error.clip(0, 1.8)
        dust, mass = (get_column(self.sources, name) for name in ("dust_luminosity", "stellar_mass"))
        specific_luminosity = np.divide(dust, 5 * mass, out=np.ones(len(dust)), where=(dust > 0) & (mass > 0))
        return {
            "predicted flux": level.clip(-15, 9) / 2,
            **{f"flux below e^{knot} of the noise": (knot - level).clip(0, 2) / 2 for knot in (-2.5, -1, 0.5)},
            "prediction's error": 2 * error - 0.6,
            "predicted flux times its error": (level.clip(-5, 9) + 1) * error**2 / 2,
            "dust luminosity per mass": np.log(specific_luminosity).clip(-5, 3) / 2,
        }

    @cached_property
    def _feature_scores(self) -> dict[str, np.ndarray]:
        """Each feature's standard score, zero where it is missing, and an indicator of its presence."""
        regressors = {}
        for column in (name for name in self._scores if name.startswith(FEATURE_PREFIX)):
            regressors[column] = np.nan_to_num(self._scores[column])
            regressors[f"presence of {column}"] = self._scores[column].notna().to_numpy(float)
        return regressors

    @cached_property
    def _feature_regressors(self) -> dict[str, dict[str, np.ndarray]]:
        """By feature. Where one is present, the weight of the prediction and of the redshift may differ."""
        groups = {}
        for column in (name for name in self._scores if name.startswith(FEATURE_PREFIX)):
            score, presence = self._feature_scores[column], self._feature_scores[f"presence of {column}"]
            others = self._redshift_regressors | ({"level": self._level.clip(-15, 9) / 2} if self._is_predicted else {})
            groups[column] = {
                column: score,
                f"presence of {column}": presence,
                **{f"{column} above {knot} σ": (score - knot).clip(0) for knot in (0, 1)},
                **{f"{name} with {column}": presence * values for name, values in others.items()},
            }
        return groups

    @cached_property
    def _shape_regressors(self) -> dict[str, np.ndarray]:
        """The few regressors on which the scatter and the weight of the wing depend."""
        if self.kind > SourceClass.EXTRA:
            return {}
        candidates = self._redshift_regressors | self._colour_regressors
        return {
            name: candidates[name] for name in ("redshift", "brightness") if name in candidates
        } | self._feature_scores


def get_reference_band(micron: Sequence[float] | np.ndarray) -> int:
    """Return the index of the band nearest to 250 µm."""
    return int(np.abs(np.log(np.divide(micron, 250))).argmin())


def _get_band_freedom(micron: float) -> float:
    """Return a factor on a band's hyperpriors. Short of the dust peak, fluxes follow the luminosity less closely."""
    return 4 if micron < 60 else 1.5 if micron < 200 else 1


def _compute_temperature_derivative(rest_micron: np.ndarray) -> np.ndarray:
    """Return d ln F / d ln T for dust near 30 K at a fixed luminosity, tapered to zero in the mid-infrared."""
    x = 14388 / 30 / rest_micron  # hν / kT
    return np.minimum(x / -np.expm1(-x) - 5.8, 2) * (rest_micron / 20 - 1).clip(0, 1)
