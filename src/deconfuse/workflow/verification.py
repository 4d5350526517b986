"""Verification that the input files that are read are those that the provenance names."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from deconfuse.errors import InputError
from deconfuse.utils.hashing import compute_file_checksum


def verify_checksums(paths: Iterable[Path], checksums: Mapping[str, str]) -> None:
    """Raise InputError if the SHA-256 of a file differs from the one recorded when the run started."""
    for path in paths:
        checksum, expected = compute_file_checksum(path), checksums[str(path)]
        if checksum != expected:
            raise InputError(
                f"{path} changed after the run started: its SHA-256 is {checksum}; expected {expected}. "
                "Start the run again."
            )


@contextmanager
def forbid_modification(paths: Iterable[Path]) -> Iterator[None]:
    """Raise InputError at the end of the block if a file was modified during it, even if it was restored."""
    initial_states = {path: get_file_state(path) for path in paths}
    yield
    for path, initial_state in initial_states.items():
        if get_file_state(path) != initial_state:
            raise InputError(f"{path} changed while it was being read. Start the run again.")


def get_file_state(path: Path) -> tuple[int, int, int]:
    """Return the size, mtime and ctime of a file. The ctime reveals an edit whose mtime was restored."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
