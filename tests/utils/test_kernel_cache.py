"""The kernel cache's key and directory."""

import importlib
import sys
import tempfile

import pytest

from deconfuse.utils.cache_directory import get_cache_directory
from deconfuse.utils.kernel_cache import compute_cache_key

SOURCES = {
    "core/constants.py": "SCALE = 2\nUNUSED = 7\n",
    "core/offsets.py": "OFFSET = 10\n",
    "core/plain.py": "def get_label():\n    return 'label'\n",
    "core/helpers.py": (
        "from numba import njit\nfrom project.core.offsets import OFFSET\n"
        "@njit\ndef add_offset(x):\n    return x + OFFSET\n"
    ),
    "kernels/main.py": (
        "from deconfuse.utils.kernel_cache import compile_kernel\nfrom project.core.constants import SCALE\n"
        "from project.core.helpers import add_offset\nfrom project.core.plain import get_label\n"
        "@compile_kernel\ndef kernel(x):\n    return add_offset(x * SCALE)\n"
    ),
}


def import_kernel_module(root, sources):
    for name, text in sources.items():
        path = root / "project" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    importlib.invalidate_caches()
    for name in [name for name in sys.modules if name.partition(".")[0] == "project"]:
        del sys.modules[name]
    return importlib.import_module("project.kernels.main")


@pytest.mark.parametrize(
    ("name", "old_text", "new_text", "expected"),
    [
        ("core/constants.py", "2", "3", 13),
        ("core/offsets.py", "10", "20", 22),
        ("core/helpers.py", "x + OFFSET", "x - OFFSET", -8),
        ("core/constants.py", "7", "8", 12),
        ("core/plain.py", "'label'", "'name'", 12),
    ],
)
def test_compute_cache_key_changes_only_with_dependencies(tmp_path, monkeypatch, name, old_text, new_text, expected):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    original = import_kernel_module(tmp_path, SOURCES)
    edited = import_kernel_module(tmp_path, SOURCES | {name: SOURCES[name].replace(old_text, new_text)})
    assert (compute_cache_key(edited) == compute_cache_key(original)) == (expected == 12)
    assert edited.kernel.py_func(1) == expected


def test_get_cache_directory_falls_back_when_home_is_unwritable(tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.touch()  # a file, in which not even root can create a directory
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    directory = get_cache_directory("kernels", preferred_root=home / "numba")
    assert directory.is_dir()
    assert directory.parent.parent == tmp_path
