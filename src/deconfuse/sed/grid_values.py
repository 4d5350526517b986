"""Expansion of one grid parameter's value, including CIGALE's `range` and `eval` shorthands.

The length of a shorthand is computed from its arguments before any array is allocated, and no text is executed.
"""

import ast
import reprlib
from collections.abc import Callable
from math import ceil, isfinite
from pathlib import Path
from typing import Any

import numpy as np

from deconfuse.errors import InputError

MAX_VALUE_COUNT = 100_000
_MAX_EXPRESSION_LENGTH = 10_000
_DEFAULT_SAMPLE_COUNT = 50  # numpy's `num`
_SPACING_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "np.linspace": np.linspace,
    "np.logspace": np.logspace,
    "np.geomspace": np.geomspace,
}


def expand_values(label: str, setting: Any) -> list[Any]:
    """Return the list of values that `setting` stands for. `label` names the module and parameter in errors."""
    items = to_list(setting)
    if not all(item is None or isinstance(item, str | int | float | np.number | Path) for item in items):
        raise InputError(f"Invalid sed.grid: {label} is {reprlib.repr(setting)}; expected a value or a flat list.")
    if items and str(items[0]).lstrip().startswith("eval "):  # an ini file splits an expression at its commas
        items = [",".join(map(str, items))]
    values: list[Any] = []
    for item in items:
        values += _expand_text(label, item.strip()) if isinstance(item, str) else [item]
        _check_value_count(label, len(values))
    return values


def to_list(value: Any) -> list[Any]:
    """Return a list or tuple as a list, and any other value as a list of one."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _expand_text(label: str, text: str) -> list[Any]:
    if text.startswith("range "):
        values = _expand_range(label, text)
    elif text.startswith("eval "):
        values = _expand_expression(label, text)
    elif "," in text:  # CIGALE reads this as a list, whose items may be shorthands
        return expand_values(label, text.split(","))
    else:
        return [text]
    # Whole numbers are written without a decimal point, for CIGALE's integer parameters.
    return [int(value) if value.is_integer() else value for value in values.tolist()]


def _expand_range(label: str, text: str) -> np.ndarray:
    try:
        first, last, step = map(float, text.split()[1:])
        # As in CIGALE, this overshoots when the steps miss `last`.
        return _build_arange(label, first, last + step, step)
    except (ValueError, ZeroDivisionError) as error:
        raise InputError(
            f"Invalid sed.grid: {label} is {reprlib.repr(text)}; "
            "expected `range first last step`, with finite numbers and a non-zero step."
        ) from error


def _expand_expression(label: str, text: str) -> np.ndarray:
    try:
        if len(text) > _MAX_EXPRESSION_LENGTH:
            raise ValueError("the expression is too long")
        expression = ast.parse(text.removeprefix("eval ").strip(), mode="eval").body
        if isinstance(expression, ast.Call):
            return _evaluate_call(label, expression)
        return np.array([float(value) for value in to_list(ast.literal_eval(expression))])
    except (ArithmeticError, MemoryError, RecursionError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(
            f"Invalid sed.grid: {label} is {reprlib.repr(text)}; expected `eval` to be followed by a list of numbers, "
            f"or by one call of range, np.arange, {', '.join(_SPACING_FUNCTIONS)} with numbers as arguments. "
            "Write the values out."
        ) from error


def _evaluate_call(label: str, call: ast.Call) -> np.ndarray:
    function_name = ast.unparse(call.func)
    arguments = [float(ast.literal_eval(argument)) for argument in call.args]
    keywords = {str(keyword.arg): float(ast.literal_eval(keyword.value)) for keyword in call.keywords}
    if function_name in ("range", "np.arange"):
        if len(arguments) == 1:
            arguments.insert(0, 0.0)
        return _build_arange(label, *arguments, **keywords)
    if function_name not in _SPACING_FUNCTIONS:
        raise ValueError(f"unsupported function {function_name}")
    return _build_spaced(label, _SPACING_FUNCTIONS[function_name], *arguments, **keywords)


def _build_arange(label: str, start: float, stop: float, step: float = 1.0) -> np.ndarray:
    if not all(map(isfinite, (start, stop, step))):
        raise ValueError("non-finite argument")
    _check_value_count(label, (stop - start) / step)
    return np.arange(start, stop, step)


def _build_spaced(
    label: str, function: Callable[..., np.ndarray], start: float, stop: float, num: float = _DEFAULT_SAMPLE_COUNT
) -> np.ndarray:
    _check_value_count(label, num)
    with np.errstate(all="raise"):
        return function(start, stop, ceil(num))


def _check_value_count(label: str, value_count: float) -> None:
    if value_count > MAX_VALUE_COUNT:
        raise InputError(
            f"sed.grid is too large: {label} has {value_count:.6g} values; expected at most {MAX_VALUE_COUNT:,}. "
            "Use a larger step or fewer values."
        )
