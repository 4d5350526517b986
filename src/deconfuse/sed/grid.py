"""The model grid: CIGALE's modules, and the values of their parameters."""

from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from configobj import ConfigObj, ConfigObjError

from deconfuse.errors import InputError
from deconfuse.sed.grid_values import expand_values, to_list

Grid = dict[str, dict[str, list[Any]]]
# No engine accepts more. Each has lower limits of its own.
MAX_MODEL_COUNT = 10**11
MAX_INI_BYTES = 1_000_000

# Pearson et al. (2017), Table 3.
PAPER: Grid = {
    "sfh2exp": {
        "tau_main": [1000, 3000, 5000],
        "tau_burst": [9000, 13000],
        "f_burst": [0.001, 0.01, 0.1, 0.2],
        "age": [1000, 1329, 1768, 2351, 3126, 4157, 5528, 7352, 9776, 13000],
        "burst_age": [1, 10, 30, 100, 300],
    },
    "bc03": {"imf": [1], "metallicity": [0.02], "separation_age": [10]},
    "dustatt_calzleit": {
        "E_BVs_young": [0.1, 0.18, 0.33, 0.6, 1.1, 2.0],
        "E_BVs_old_factor": [0.5],
        "uv_bump_wavelength": [217.5],
        "uv_bump_width": [35],
        "uv_bump_amplitude": [0],
        "powerlaw_slope": [0],
    },
    "dl2014": {"qpah": [1.12, 2.5, 3.19], "umin": [5, 10, 25], "alpha": [2.0], "gamma": [0.02]},
    "fritz2006": {
        "r_ratio": [60],
        "tau": [1, 6],
        "beta": [-0.5],
        "gamma": [0],
        "opening_angle": [100],
        "psy": [0.001, 89.99],
        "fracAGN": [0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7],
    },
}
# The modules of the built-in engine. Those that the paper does not use have CIGALE's defaults.
BUILTIN_MODULES: Grid = PAPER | {
    "sfhdelayed": {
        "tau_main": [2000],
        "age_main": [5000],
        "tau_burst": [50],
        "age_burst": [20],
        "f_burst": [0],
    },
    "sfhdelayedbq": {"tau_main": [2000], "age_main": [5000], "age_bq": [500], "r_sfr": [0.1]},
    "dustatt_modified_CF00": {"Av_ISM": [1], "mu": [0.44], "slope_ISM": [-0.7], "slope_BC": [-1.3]},
}

# The roles in CIGALE's chain of modules, in order, with the prefixes of their modules' names.
ROLE_PREFIXES = {
    "history": ("sfh",),
    "stars": ("bc03", "m2005", "cb19", "bpass"),
    "nebular": ("nebular",),
    "attenuation": ("dustatt",),
    "dust": ("dl20", "dale", "casey", "themis", "schreiber"),
    "agn": ("fritz", "skirtor"),
}
# These change no model's colours, or are set for each run.
_IGNORED_MODULES = {"redshifting", "param", "restframe_parameters", "fluxes"}
_RENAMED_PARAMETERS = {("sfhdelayed", "age"): "age_main"}  # since CIGALE 0.9.0


def get_role(module: str) -> str:
    """Return the role of `module` in CIGALE's chain, or its name if it has none."""
    return next((role for role, prefixes in ROLE_PREFIXES.items() if module.startswith(prefixes)), module)


def load_grid(setting: Mapping[str, Mapping[str, Any]] | Path | None = None) -> Grid:
    """Return the grid that the setting `sed.grid` describes.

    Parameters
    ----------
    setting : mapping or Path, optional
        The path of a `pcigale.ini`, or the modules and values that replace those of the paper's grid.

    Returns
    -------
    Grid
        The list of values of each parameter of each module, with the modules in CIGALE's order.

    Raises
    ------
    InputError
        If the setting is malformed or oversized. The size is checked before the values are allocated.
    """
    modules = _read_ini(setting) if isinstance(setting, Path) else _merge_with_paper(setting or {})
    role_order = [*ROLE_PREFIXES, *map(get_role, modules)]
    grid: Grid = {}
    model_count = 1
    for module in sorted(modules, key=lambda module: role_order.index(get_role(module))):
        if module in _IGNORED_MODULES:
            continue
        grid[module] = dict(BUILTIN_MODULES.get(module, {}))
        for name, value in modules[module].items():
            values = expand_values(f"{module} {name}", value)
            grid[module][_RENAMED_PARAMETERS.get((module, name), name)] = values
            model_count *= max(len(values), 1)
            check_grid_size(model_count, MAX_MODEL_COUNT, f"models up to {module} {name}")
    return grid


def count_settings(parameters: Mapping[str, list[Any]]) -> int:
    """Return the number of combinations of one module's parameter values."""
    return prod(map(len, parameters.values()))


def count_models(grid: Grid) -> int:
    """Return the number of models in `grid` at one redshift."""
    return prod(map(count_settings, grid.values()))


def check_grid_size(count: int, max_count: int, description: str) -> None:
    """Raise InputError if `count` exceeds `max_count`. `description` says what is counted."""
    if count > max_count:
        raise InputError(
            f"sed.grid is too large: it has {count:,} {description}; expected at most {max_count:,}. List fewer values."
        )


def iter_settings(parameters: dict[str, list[float]]) -> Iterator[dict[str, float]]:
    """Yield every combination of one module's parameter values, in CIGALE's order."""
    for values in product(*parameters.values()):
        yield dict(zip(parameters, values, strict=True))


def _merge_with_paper(modules: Mapping[str, Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
    replaced_roles = {get_role(module) for module in modules}
    return {module: {} for module in PAPER if get_role(module) not in replaced_roles} | dict(modules)


def _read_ini(path: Path) -> dict[str, Mapping[str, Any]]:
    try:
        check_grid_size(path.stat().st_size, MAX_INI_BYTES, f"bytes in {path}")
        ini = ConfigObj(path.read_text(encoding="utf-8-sig").splitlines(), interpolation=False)
        return {module: dict(ini["sed_modules_params"][module]) for module in to_list(ini["sed_modules"])}
    except (OSError, UnicodeError, ConfigObjError) as error:
        raise InputError(f"Invalid sed.grid: cannot read {path}: {error}") from error
    except KeyError as error:
        raise InputError(f"Invalid sed.grid: {path} has no key {error}. Run `pcigale genconf` to add it.") from error
