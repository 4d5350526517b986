"""Module names in configs, shorthands for values, and the limits on a grid's size."""

import tracemalloc

import pytest

from deconfuse.errors import InputError
from deconfuse.sed.components.attenuation import ATTENUATIONS
from deconfuse.sed.components.histories import HISTORIES
from deconfuse.sed.grid import load_grid
from deconfuse.sed.grid_validation import resolve_builtin_modules
from deconfuse.sed.pcigale.engine import PcigaleEngine

OVERSIZED_VALUES = [
    "range 1e8 9e9 1",
    "range 9e9 1 -1",
    "range 0 1 1e-320",
    "1, range 1e8 9e9 1",
    "eval range(9000000000)",
    "eval np.arange(1e8, 9e9)",
    "eval np.linspace(1, 2, num=9e9)",
    "eval np.logspace(1, 2, 9000000000)",
]


def test_module_names_in_configs_are_stable():
    assert list(HISTORIES) == ["sfh2exp", "sfhdelayed", "sfhdelayedbq"]
    assert list(ATTENUATIONS) == ["dustatt_calzleit", "dustatt_modified_CF00"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("eval range(3)", [0, 1, 2]),
        ("eval np.arange(1, 2, 0.5)", [1, 1.5]),
        ("eval np.linspace(0, 1, num=3)", [0, 0.5, 1]),
        ("eval np.logspace(0, 2, 3)", [1, 10, 100]),
        ("eval [1, 2.5]", [1, 2.5]),
    ],
)
def test_load_grid_expands_eval(text, expected):
    assert load_grid({"dl2014": {"umin": text}})["dl2014"]["umin"] == expected


@pytest.mark.parametrize(
    "value",
    ["eval [1] * 10**10", "eval range(9**9**9)", "eval [x for x in range(9)]", "eval print(1)", "range 1 inf 1", [[1]]],
)
def test_load_grid_refuses_value_of_unknown_size(value):
    with pytest.raises(InputError, match=r"dl2014 umin is .*; expected"):
        load_grid({"dl2014": {"umin": value}})


@pytest.mark.parametrize("form", ["text", "list", "ini"])
@pytest.mark.parametrize("text", OVERSIZED_VALUES)
def test_load_grid_refuses_oversized_value_without_allocating(tmp_path, text, form):
    path = tmp_path / "pcigale.ini"
    path.write_text(f"sed_modules = dl2014\n[sed_modules_params]\n[[dl2014]]\numin = {text}\n")
    settings = {"text": {"dl2014": {"umin": text}}, "list": {"dl2014": {"umin": [text]}}, "ini": path}
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="too large: dl2014 umin has"):
            load_grid(settings[form])
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_load_grid_refuses_oversized_product():
    with pytest.raises(InputError, match=r"too large.*up to sfh2exp age"):
        load_grid({"sfh2exp": dict.fromkeys(["tau_main", "tau_burst", "age"], "range 1 10000 1")})


def test_load_grid_refuses_oversized_ini_file(tmp_path):
    (tmp_path / "pcigale.ini").write_text("#" * 1_000_001)
    with pytest.raises(InputError, match="1,000,001 bytes"):
        load_grid(tmp_path / "pcigale.ini")


@pytest.mark.parametrize(
    ("module", "name"),
    [("sfh2exp", "tau_main"), ("bc03", "separation_age"), ("dustatt_calzleit", "E_BVs_young"), ("dl2014", "umin")],
)
def test_engines_refuse_oversized_module(module, name):
    grid = load_grid({module: {name: "range 1 3000 1"}})
    with pytest.raises(InputError, match=f"too large.*settings of {module}"):
        resolve_builtin_modules(grid)
    with pytest.raises(InputError, match=r"too large.*for pcigale"):
        PcigaleEngine("pcigale", grid)


def test_resolve_builtin_modules_refuses_infinite_value():
    with pytest.raises(InputError, match="expected finite numbers"):
        resolve_builtin_modules(load_grid({"dustatt_calzleit": {"E_BVs_young": "inf"}}))
