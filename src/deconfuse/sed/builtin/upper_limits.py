"""Upper limits in the SIMD fit, for sixteen models at once."""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from deconfuse.utils.simd import (
    Vector,
    absolute,
    any_lane,
    compile_function,
    compile_inline,
    exp,
    full16,
    load16,
    log,
    maximum,
    minimum,
    where,
)

_MAX_NEWTON_ITERATIONS = 12
_SCALE_TOLERANCE = 3e-3  # relative
_MIN_PROBABILITY = 1e-37  # the lower end of the domain of `log`


def _fit_tail_series() -> np.ndarray:
    """Return the normal tail times exp(x²/2), divided by t = 1 / (1 + x/3), as a polynomial in 2t − 1."""
    series = Chebyshev.interpolate(lambda u: erfcx((6 / (u + 1) - 3) / np.sqrt(2)) / (u + 1), 10)
    return series.convert(kind=Polynomial).coef[::-1].astype(np.float32)


_TAIL_SERIES = _fit_tail_series()


@compile_inline
def _evaluate_normal_tail(residual: Vector) -> tuple[Vector, Vector, Vector]:
    """Return φ/Φ at `residual`, then `factor` and `exponent` such that Φ = factor × exp(−exponent / 2)."""
    t = 3 / (3 + absolute(residual))
    series = full16(0)
    for coefficient in _TAIL_SERIES:
        series = series * (t + t - 1) + coefficient
    gaussian = exp(residual * residual * -0.5)
    factor = where(residual < 0, t * series, 1 - t * series * gaussian)
    return (
        where(residual < 0, 1, gaussian) / (factor * np.sqrt(2 * np.pi)),
        factor,
        where(residual < 0, residual * residual, 0),
    )


@compile_function
def refit_scale(free_scale: Vector, curvature: Vector, limits: np.ndarray, fluxes: np.ndarray) -> tuple[Vector, Vector]:
    """Return the scale s ≥ 0 that minimises Δχ² = curvature × (s − free_scale)² − 2 Σ ln Φ(limit − s flux), and Δχ².

    `limits`, shape (limit,), and the models' `fluxes`, shape (limit, lane), are in units of the limits' widths.
    Newton's method starts from `free_scale`, the best scale without the limits.
    """
    scale = free_scale
    for _ in range(_MAX_NEWTON_ITERATIONS):
        gradient, hessian = curvature * (scale - free_scale), curvature
        for limit in range(len(limits)):
            flux = load16(fluxes, limit)
            residual = limits[limit] - scale * flux
            hazard = _evaluate_normal_tail(residual)[0]
            gradient += flux * hazard
            # hazard + residual cancels far into the tail, where this bound takes over.
            lower_bound = -0.5 * residual / (1 + residual * residual)
            hessian += flux * flux * minimum(hazard * maximum(hazard + residual, lower_bound), 1)
        previous_scale, scale = scale, maximum(scale - gradient / hessian, 0)
        if not any_lane(previous_scale * _SCALE_TOLERANCE < absolute(scale - previous_scale)):
            break
    extra_chi2, probability = curvature * (scale - free_scale) * (scale - free_scale), full16(1)
    for limit in range(len(limits)):
        _, factor, exponent = _evaluate_normal_tail(limits[limit] - scale * load16(fluxes, limit))
        extra_chi2 += exponent
        probability *= factor
    return scale, extra_chi2 - 2 * log(maximum(probability, _MIN_PROBABILITY))
