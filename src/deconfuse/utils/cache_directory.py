"""The directory that stores compiled code between runs."""

import atexit
import os
import shutil
import stat
import tempfile
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path


def get_cache_directory(name: str, preferred_root: Path | None = None) -> Path:
    """Return a writable directory `name` under `preferred_root`, the user's cache or the temporary directory."""
    for root in (preferred_root, user_cache_path("deconfuse")):
        if root is not None and _ensure_writable(root / name):
            return root / name
    directory = _get_temporary_root(Path(tempfile.gettempdir())) / name
    directory.mkdir(exist_ok=True)
    return directory


def _ensure_writable(directory: Path) -> bool:
    """Create `directory` if necessary, and return whether files can be created in it."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(directory, os.W_OK | os.X_OK)


@cache
def _get_temporary_root(parent: Path) -> Path:
    """Return a directory in `parent` that only this user can write to, since its files are executed."""
    root = parent / f"deconfuse-cache-{os.getuid()}"
    root.mkdir(mode=stat.S_IRWXU, exist_ok=True)
    status = root.lstat()
    if status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        return root
    process_root = Path(tempfile.mkdtemp(prefix="deconfuse-cache-", dir=parent))
    atexit.register(shutil.rmtree, process_root, ignore_errors=True)
    return process_root
