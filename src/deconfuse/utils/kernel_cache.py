"""Compilation of numba kernels with an on-disk cache."""

import pickle
import sys
from collections.abc import Callable, Iterator
from enum import Enum
from functools import cache
from inspect import getfile, isclass, ismodule
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from llvmlite import binding

from deconfuse.utils.cache_directory import get_cache_directory
from deconfuse.utils.hashing import compute_digest
from deconfuse.utils.simd import config, njit


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache its machine code on disk.

    Numba invalidates its cache only when the function's own file changes, and hosts that share a file system could
    overwrite each other's code. Each cache key therefore has a separate directory.
    """
    configured_root = config.CACHE_DIR
    cache_key = compute_cache_key(sys.modules[function.__module__])
    config.CACHE_DIR = str(get_cache_directory(cache_key, Path(configured_root) if configured_root else None))
    try:
        return njit(function, cache=True, nogil=True, error_model="numpy")
    finally:
        config.CACHE_DIR = configured_root


@cache
def compute_cache_key(module: ModuleType) -> str:
    """Return a digest of the host CPU, and of the sources and global constants that `module` compiles.

    A constant enters by value, so other changes to the module that defines it leave the key unchanged.
    """
    processor = binding.get_host_cpu_name() + binding.get_host_cpu_features().flatten()
    parts = [processor.encode(), Path(__file__).read_bytes()]
    dependencies = [module]
    for dependency in dependencies:  # breadth-first: the list grows during the iteration
        parts.append(Path(getfile(dependency)).read_bytes())
        for name, value in sorted(vars(dependency).items()):
            if not name.startswith("__") and _is_constant(value):
                parts.append(pickle.dumps((name, value)))
        for imported in _iter_compiled_imports(dependency):
            if imported not in dependencies:
                dependencies.append(imported)
    return compute_digest(parts)


def _iter_compiled_imports(module: ModuleType) -> Iterator[ModuleType]:
    """Yield the project's modules from which `module` imports a sibling's name, or one that numba can compile."""
    project = module.__name__.partition(".")[0]
    for value in vars(module).values():
        origin = value if ismodule(value) else sys.modules.get(getattr(value, "__module__", ""))
        if origin is None or origin.__name__.partition(".")[0] != project:
            continue
        if origin.__package__ == module.__package__ or _is_compilable(value):
            yield origin


def _is_compilable(value: object) -> bool:
    """Return whether `value` is a module, a numba function, a named tuple class or an enumeration."""
    if isclass(value):
        return issubclass(value, tuple | Enum)
    return ismodule(value) or type(value).__module__.startswith("numba.")


def _is_constant(value: object) -> bool:
    """Return whether numba embeds a global with this value in the machine code."""
    if isinstance(value, tuple):
        return all(_is_constant(item) for item in value)
    return isinstance(value, Number | str | np.generic | np.ndarray)
