"""Validation of a grid against the modules, value ranges and size limits of the built-in engine."""

import reprlib
from collections import Counter
from math import inf, isfinite, prod
from typing import Any, NamedTuple

from deconfuse.errors import InputError, format_suggestion
from deconfuse.sed.grid import BUILTIN_MODULES, PAPER, ROLE_PREFIXES, Grid, check_grid_size, count_settings, get_role

# The product of these roles' setting counts is a dimension of an array, so each limit bounds that array's memory.
MAX_SETTING_COUNTS = {
    ("stars",): 50,
    ("attenuation",): 2_000,
    ("dust",): 5_000,
    ("agn",): 5_000,
    ("history", "stars"): 100_000,
    ("history", "stars", "attenuation"): 1_000_000,
    ("dust", "agn"): 100_000,
}
# These change no model's colours.
_IGNORED_PARAMETERS = {"normalise", "sfr_0", "sfr_A", "filters"}
_VALUE_RANGES = {
    **dict.fromkeys(["age", "age_main"], (2, 13999)),
    **dict.fromkeys(["burst_age", "age_burst"], (1, 13999)),
    **dict.fromkeys(["f_burst", "fracAGN"], (0, 0.9999)),
    **dict.fromkeys(["tau_main", "tau_burst"], (1, inf)),
    **dict.fromkeys(["powerlaw_slope", "slope_ISM", "slope_BC", "beta"], (-5, 5)),
    "mu": (1e-4, 1),
    "tau": (0.01, 100),
    "psy": (0, 90),
}
_PCIGALE_ADVICE = "To use it, set sed.engine to pcigale."


class Module(NamedTuple):
    """A CIGALE module's name, and the values of each of its parameters."""

    name: str
    parameters: dict[str, list[float]]


_NO_AGN = Module("fritz2006", {**PAPER["fritz2006"], "tau": [1], "psy": [0], "fracAGN": [0]})


def resolve_builtin_modules(grid: Grid) -> dict[str, Module]:
    """Return the module of each role, or raise InputError naming what the built-in engine cannot build."""
    modules = {"agn": _NO_AGN}
    module_counts = Counter(map(get_role, grid))
    for name, parameters in grid.items():
        role = get_role(name)
        if name not in BUILTIN_MODULES:
            raise InputError(
                f"Invalid sed.grid: the built-in engine has no module {name!r}. "
                f"{format_suggestion(name, BUILTIN_MODULES)} {_PCIGALE_ADVICE}"
            )
        if module_counts[role] > 1:
            raise InputError(
                f"Invalid sed.grid: it has {module_counts[role]} modules for the {role}, such as {name}; expected one."
            )
        if role != "agn" or any(_parse_numbers(name, "fracAGN", parameters["fracAGN"])):
            modules[role] = _parse_module(name, parameters)
    for role in ROLE_PREFIXES:
        if role not in modules and role != "nebular":
            raise InputError(
                f"Invalid sed.grid: it has no module for the {role}, so it cannot predict far-infrared fluxes. Add one."
            )
    for roles, max_count in MAX_SETTING_COUNTS.items():
        setting_count = prod(count_settings(modules[role].parameters) for role in roles)
        check_grid_size(setting_count, max_count, f"settings of {' × '.join(modules[role].name for role in roles)}")
    return modules


def _parse_module(module: str, parameters: dict[str, list[Any]]) -> Module:
    numbers = {}
    for name, values in parameters.items():
        if name in _IGNORED_PARAMETERS:
            continue
        if name not in BUILTIN_MODULES[module]:
            raise InputError(
                f"Invalid sed.grid: the built-in {module} has no parameter {name!r}. "
                f"{format_suggestion(name, BUILTIN_MODULES[module])} {_PCIGALE_ADVICE}"
            )
        numbers[name] = _parse_numbers(module, name, values)
    _check_episode_ages(module, numbers)
    return Module(module, numbers)


def _check_episode_ages(module: str, parameters: dict[str, list[float]]) -> None:
    """Raise InputError if a burst or a quenching episode starts before its galaxy forms."""
    episode_ages = [age for name in ("burst_age", "age_burst", "age_bq") for age in parameters.get(name, [])]
    galaxy_ages = parameters.get("age", parameters.get("age_main", []))
    is_burst_disabled = "f_burst" in parameters and not any(parameters["f_burst"])
    if episode_ages and not is_burst_disabled and max(episode_ages) >= min(galaxy_ages):
        raise InputError(
            f"Invalid sed.grid: {module} has an episode of {max(episode_ages):g} Myr in a galaxy of "
            f"{min(galaxy_ages):g} Myr; expected every episode to be shorter than every age."
        )


def _parse_numbers(module: str, name: str, values: list[Any]) -> list[float]:
    lower, upper = (0, 1) if (module, name) == ("dl2014", "gamma") else _VALUE_RANGES.get(name, (0, inf))
    try:
        numbers = [float(value) for value in values]
    except (OverflowError, TypeError, ValueError):
        numbers = []
    if not numbers or not all(isfinite(number) and lower <= number <= upper for number in numbers):
        raise InputError(
            f"Invalid sed.grid: {module} {name} is {reprlib.repr(values)}; "
            f"expected finite numbers from {lower:g} to {upper:g}."
        )
    return numbers
