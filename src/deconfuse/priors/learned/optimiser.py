"""Newton's method on the parameters of one class, from noisy estimates of the marginal likelihood's gradient.

The sum of the outer products of the sources' gradients estimates the curvature (Berndt et al. 1974), so a few rounds
suffice where expectation-maximisation would need hundreds.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from deconfuse.priors.learned.mixture import ClassModel
from deconfuse.priors.learned.prior import LearnedPrior

_DAMPING = 0.8
_MOMENTUM = 0.35  # Monte Carlo noise inflates the estimated curvature, which shortens the steps
# The largest rms change in a term's value that one step may make, by role.
_MAX_STEP = {"odds": 0.7, "offset": 1.0, "scatter": 0.35}
# A fitted hyperprior width is drawn towards its initial value as if by this many coefficients.
_WIDTH_PSEUDO_COUNT = 2.0
# The curvature ignores Monte Carlo noise, correlations between neighbours and the model's own misspecification. This
# factor is set so that intervals on simulated fields contain 68 % of the true fluxes.
_COVARIANCE_FACTOR = 2.0
_UNCERTAIN_TERMS = ("offset luminosity", "offset temperature")


@dataclass(frozen=True)
class ScoreSums:
    """Sums over the sources of one class."""

    model: ClassModel  # of any of those sources; only its terms and parameters are read
    count: int
    gradient: np.ndarray  # [parameter]
    information: np.ndarray  # [parameter, parameter]
    design_product: np.ndarray  # [parameter, parameter]

    @classmethod
    def from_scores(cls, model: ClassModel, scores: np.ndarray, design: np.ndarray) -> Self:
        """Sum `scores` and `design`, both with shape [source, parameter]."""
        if not np.isfinite(scores).all():
            raise FloatingPointError(f"{(~np.isfinite(scores)).any(axis=1).sum()} sources have a non-finite gradient.")
        return cls(model, len(scores), scores.sum(axis=0), scores.T @ scores, design.T @ design)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.model,
            self.count + other.count,
            self.gradient + other.gradient,
            self.information + other.information,
            self.design_product + other.design_product,
        )


class ClassOptimiser:
    """Maximises the posterior of one class's parameters, and the evidence of its fitted hyperprior widths."""

    def __init__(self, model: ClassModel) -> None:
        parameters = model.parameters
        self._labels = list(parameters.index)
        self._terms = [(model.terms[index], rows) for index, rows in parameters.groupby("term").indices.items()]
        self._groups = [rows for group, rows in parameters.groupby("group").indices.items() if group]
        self._centres, self._initial_widths = parameters["centre"].to_numpy(float), parameters["width"].to_numpy(float)
        self._widths = self._initial_widths.copy()
        self._curvature = np.diag(self._widths**-2)
        self._history = [self._centres]

    def step(self, sums: ScoreSums) -> None:
        """Update the parameters by one damped Newton step inside a trust region."""
        values, moments = self._history[-1], sums.design_product / max(sums.count, 1)
        hyperprior_precision = np.diag(self._widths**-2)
        for term, rows in self._terms:
            means = moments[rows[0], rows]  # the intercept's regressor is 1
            hyperprior_precision[np.ix_(rows, rows)] += term.shrinkage * (
                moments[np.ix_(rows, rows)] - np.outer(means, means)
            )
        self._curvature = sums.information + hyperprior_precision
        gradient = sums.gradient - hyperprior_precision @ (values - self._centres)
        step = _DAMPING * np.linalg.solve(self._curvature, gradient) + _MOMENTUM * (values - self._history[-2:][0])
        squared_ratios = [
            step[rows] @ moments[np.ix_(rows, rows)] @ step[rows] / _MAX_STEP[term.role] ** 2
            for term, rows in self._terms
        ]
        self._history.append(values + step / np.sqrt(max(1, *squared_ratios)))
        self._update_widths()

    def measure_drift(self, window: int) -> float:
        """Return the χ² per parameter between the mean parameters of the last two windows of rounds."""
        if len(self._history) <= 2 * window:
            return np.inf
        change = np.mean(self._history[-window:], axis=0) - np.mean(self._history[-2 * window : -window], axis=0)
        return float(change @ self._curvature @ change / len(change))

    def get_values(self, window: int = 1) -> dict[str, float]:
        """Return the parameters by label, averaged over the last `window` rounds."""
        return dict(zip(self._labels, np.mean(self._history[-window:], axis=0).tolist(), strict=True))

    def compute_covariances(self) -> dict[str, list[list[float]]]:
        """Return the posterior covariance of the parameters of each main offset term, by label."""
        covariance = _COVARIANCE_FACTOR * np.linalg.inv(self._curvature)
        return {
            term.label: covariance[np.ix_(rows, rows)].tolist()
            for term, rows in self._terms
            if term.label in _UNCERTAIN_TERMS
        }

    def _update_widths(self) -> None:
        """Apply MacKay's (1992) fixed-point update to the width of each group."""
        constrained_fraction = 1 - np.diag(np.linalg.inv(self._curvature)) / self._widths**2
        for rows in self._groups:
            sum_of_squares = (self._history[-1][rows] ** 2).sum() + _WIDTH_PSEUDO_COUNT * self._initial_widths[
                rows
            ] ** 2
            self._widths[rows] = np.sqrt(sum_of_squares / (constrained_fraction[rows].sum() + _WIDTH_PSEUDO_COUNT))


def update_prior(prior: LearnedPrior, optimisers: dict[str, ClassOptimiser], sums: Iterable[ScoreSums]) -> LearnedPrior:
    """Return `prior` after one step for each class in `sums`. A class that is new is added to `optimisers`."""
    totals: dict[str, ScoreSums] = {}
    for part in sums:
        name = part.model.name
        totals[name] = totals[name] + part if name in totals else part
    for name, total in totals.items():
        if name not in optimisers:
            optimisers[name] = ClassOptimiser(total.model)
        optimisers[name].step(total)
    return replace(prior, values={name: optimiser.get_values() for name, optimiser in optimisers.items()})
