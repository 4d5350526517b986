"""Star formation histories, in steps of 1 Myr that end at the present, on an arbitrary scale.

Parameter names, which are config keys, and formulae follow CIGALE's modules (Boquien et al. 2019).
"""

from collections.abc import Callable

import numpy as np


def _add_burst(main_rate: np.ndarray, duration: float, tau: float, mass_fraction: float) -> np.ndarray:
    """Return `main_rate` with a final exponential burst that forms `mass_fraction` of the mass."""
    if not mass_fraction:
        return main_rate
    burst = np.exp(-np.arange(int(duration)) / tau)
    rate = (1 - mass_fraction) * main_rate / main_rate.sum()
    rate[-len(burst) :] += mass_fraction * burst / burst.sum()
    return rate


def _compute_delayed_rate(age: float, tau: float) -> np.ndarray:
    time = np.arange(int(age))
    return time * np.exp(-time / tau)


def compute_double_exponential_history(
    tau_main: float, tau_burst: float, f_burst: float, age: float, burst_age: float
) -> np.ndarray:
    """Return the rate exp(−t/τ), with an exponential burst."""
    return _add_burst(np.exp(-np.arange(int(age)) / tau_main), burst_age, tau_burst, f_burst)


def compute_delayed_history(
    tau_main: float, age_main: float, tau_burst: float, age_burst: float, f_burst: float
) -> np.ndarray:
    """Return the rate t exp(−t/τ), with an exponential burst."""
    return _add_burst(_compute_delayed_rate(age_main, tau_main), age_burst, tau_burst, f_burst)


def compute_delayed_step_history(tau_main: float, age_main: float, age_bq: float, r_sfr: float) -> np.ndarray:
    """Return the rate t exp(−t/τ), which changes by the factor `r_sfr` and is constant for the last `age_bq` Myr."""
    rate = _compute_delayed_rate(age_main, tau_main)
    change_index = len(rate) - int(age_bq)
    rate[change_index:] = r_sfr * rate[change_index - 1]
    return rate


# The keys are the module names in configs.
HISTORIES: dict[str, Callable[..., np.ndarray]] = {
    "sfh2exp": compute_double_exponential_history,
    "sfhdelayed": compute_delayed_history,
    "sfhdelayedbq": compute_delayed_step_history,
}
