"""A three-component Gaussian mixture whose weights, means and covariances are sums of terms, and its gradient.

Each term has one value per source, η = design · parameters, and acts according to its role:

    odds      logit[component]       += η
    offset    mean[component]        += η pattern
    scatter   covariance[component]  += exp(2η) pattern patternᵀ
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from deconfuse.priors.distributions import JointPrior

CORE, WING, TAIL = np.eye(3)
_ALL_COMPONENTS = np.ones(3)
_LOG_SCATTER_RANGE = (-7.0, 1.5)
_MAX_LOG_ODDS = 8.0
# A source whose χ² under its prior exceeds the band count by more than this gets less weight in training.
_MAX_EXCESS_CHI2 = 16.0


class Regression(NamedTuple):
    """Regressors of a term, each with shape [source]. Their coefficients share a Gaussian hyperprior."""

    regressors: Mapping[str, np.ndarray]
    width: float
    centre: float = 0.0
    group: str = ""  # if set, training also fits the hyperprior's width


class Term(NamedTuple):
    """`centre` and `width` are the Gaussian hyperprior of the term's intercept.

    `shrinkage` adds that multiple of the variance of η over the sources to the hyperprior's χ².
    """

    role: Literal["odds", "offset", "scatter"]
    name: str
    pattern: np.ndarray | float  # broadcasts to [source, band]
    centre: float
    width: float
    components: np.ndarray = _ALL_COMPONENTS
    regressions: Sequence[Regression] = ()
    shrinkage: float = 0.0

    @property
    def label(self) -> str:
        """The intercept's key in learned/prior.json."""
        return f"{self.role} {self.name}"


class _RoleTerms(NamedTuple):
    indices: list[int]
    patterns: np.ndarray  # [source, band, term]
    components: np.ndarray  # [component, term]


@dataclass(frozen=True)
class ClassModel:
    """The prior of some sources of one class, as a function of the class's parameters."""

    name: str
    base: np.ndarray  # [source, band]: the mean log flux before any offset
    terms: list[Term]

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """A row per parameter, indexed by label, with its `term` index, `centre`, `width` and `group`."""
        rows = {}
        for index, term in enumerate(self.terms):
            rows[term.label] = (index, term.centre, term.width, "")
            for regressors, width, centre, group in term.regressions:
                row = (index, centre, width, group and f"{term.label} against {group}")
                rows |= {f"{term.label} against {name}": row for name in regressors}
        return pd.DataFrame.from_dict(rows, orient="index", columns=["term", "centre", "width", "group"])

    @cached_property
    def design(self) -> np.ndarray:
        """The regressor of each parameter, with shape [source, parameter]."""
        columns = []
        for term in self.terms:
            columns.append(np.ones(len(self.base)))
            columns += [values for regression in term.regressions for values in regression.regressors.values()]
        return np.array(columns, np.float32).T

    def evaluate_terms(self, values: np.ndarray) -> np.ndarray:
        """Return η for the parameter `values`, with shape [source, term]."""
        membership = self.parameters["term"].to_numpy()[:, None] == np.arange(len(self.terms))
        return self.design @ (values[:, None] * membership)

    def build_prior(self, values: np.ndarray, covariances: Mapping[str, Sequence[Sequence[float]]]) -> JointPrior:
        """Return the mixture at `values`, widened by the parameter `covariances` of some offset terms, by label."""
        eta = self.evaluate_terms(values)
        odds, offset, scatter = self._role_terms
        weight = softmax(eta[:, odds.indices].clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS) @ odds.components.T, axis=1)
        mean = self.base[:, None] + ((offset.patterns * eta[:, None, offset.indices]) @ offset.components.T).mT
        scaled_patterns = scatter.patterns * self._compute_variances(eta)[:, None]
        covariance = np.stack([(scaled_patterns * mask) @ scatter.patterns.mT for mask in scatter.components], axis=1)
        for position, index in enumerate(offset.indices):
            if (parameter_covariance := covariances.get(self.terms[index].label)) is not None:
                design, pattern = self.design[:, self.parameters["term"] == index], offset.patterns[..., position]
                variance = ((design @ np.asarray(parameter_covariance)) * design).sum(axis=1).clip(0)
                covariance += np.einsum("s,sa,sb->sab", variance, pattern, pattern)[:, None]
        return JointPrior(weight, mean, covariance)

    def compute_scores(
        self, values: np.ndarray, prior: JointPrior, log_flux: np.ndarray, slopes: np.ndarray, bands: list[int]
    ) -> np.ndarray:
        """Return each source's gradient of the maps' log marginal likelihood, with shape [source, parameter].

        `prior` is the result of `build_prior` at `values`, in the bands at the indices `bands`. `log_flux` holds
        posterior draws, and `slopes` the log likelihood's gradient in them, both with shape [source, band, draw].

        The gradient is the posterior mean of the log prior's gradient (Fisher's identity). By parts, the prior's
        gradient in a log flux can be replaced by the likelihood's, which is far less noisy where the prior dominates.
        """
        odds, offset, scatter = self._role_terms
        source_count, _, draw_count = log_flux.shape
        precision = np.linalg.inv(prior.covariance).astype(log_flux.dtype)
        deviation = log_flux[:, None] - prior.mean[..., None].astype(log_flux.dtype)
        prior_gradient = precision @ deviation
        chi2 = np.einsum("skbd,skbd->skd", deviation, prior_gradient)
        log_peak = (np.log(prior.weight) - np.linalg.slogdet(prior.covariance)[1] / 2).astype(log_flux.dtype)
        responsibility = softmax(log_peak[..., None] - chi2 / 2, axis=1) / draw_count

        # Each half of the draws sets the mixing fraction of the other half, which keeps the estimate unbiased.
        information = (slopes**2).sum(axis=1).reshape(source_count, 2, -1).mean(axis=2)[:, ::-1]
        prior_fraction = np.repeat(information / (2 + information), draw_count // 2, axis=1)[:, None, None]
        mean_gradient = prior_fraction * prior_gradient + (1 - prior_fraction) * slopes[:, None]
        mean_gradient *= responsibility[:, :, None]
        precision_weight = (prior_fraction[:, 0] * responsibility).sum(axis=2)[..., None, None]
        covariance_gradient = mean_gradient @ prior_gradient.mT - precision_weight * precision

        scores = np.empty((source_count, len(self.terms)))
        scores[:, odds.indices] = (responsibility.sum(axis=2) - prior.weight) @ odds.components
        scores[:, offset.indices] = np.einsum(
            "skt,kt->st", mean_gradient.sum(axis=3) @ offset.patterns[:, bands], offset.components
        )
        patterns = scatter.patterns[:, bands]
        scores[:, scatter.indices] = self._compute_variances(self.evaluate_terms(values)) * sum(
            mask * np.einsum("sbt,sbt->st", covariance_gradient[:, component] @ patterns, patterns)
            for component, mask in enumerate(scatter.components)
        )
        max_chi2 = len(bands) + _MAX_EXCESS_CHI2
        robust_weight = max_chi2 / np.maximum((responsibility * chi2).sum(axis=(1, 2)), max_chi2)
        return (robust_weight[:, None] * scores)[:, self.parameters["term"]] * self.design

    def _compute_variances(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(2 * eta[:, self._role_terms[2].indices].clip(*_LOG_SCATTER_RANGE))

    @cached_property
    def _role_terms(self) -> list[_RoleTerms]:
        groups = []
        for role in ("odds", "offset", "scatter"):
            indices = [index for index, term in enumerate(self.terms) if term.role == role]
            patterns = [np.broadcast_to(self.terms[index].pattern, self.base.shape) for index in indices]
            components = np.column_stack([self.terms[index].components for index in indices])
            groups.append(_RoleTerms(indices, np.stack(patterns, axis=-1), components))
        return groups
