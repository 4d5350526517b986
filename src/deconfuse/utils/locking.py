"""File locks between processes, also on file systems without `flock`."""

import errno
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, SoftReadWriteLock, Timeout

from deconfuse.errors import InputError

# Seconds without a heartbeat after which the holder of a lease is presumed dead.
LEASE_DURATION = 20.0
_FLOCK_UNSUPPORTED_ERRNOS = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP}


class LockHeldError(InputError):
    """A non-blocking acquisition found the lock held."""


@contextmanager
def acquire_lock(path: Path, *, blocking: bool = True) -> Iterator[None]:
    """Hold an exclusive lock on `path`, creating the file and its directory if necessary.

    If the lock is held and `blocking` is false, raise `LockHeldError`. The lock of a killed process does not persist:
    the kernel releases an `flock`, and the lease that replaces it where `flock` is unsupported expires.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = _acquire_flock(path, blocking) or _acquire_lease(path, blocking)
    except Timeout as error:
        raise _create_held_error(path) from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def acquire_read_write_lock(path: Path, *, shared: bool, blocking: bool = True) -> Iterator[None]:
    """Hold a lock that any number of `shared` holders, or one exclusive holder, can have at a time.

    It is independent of `acquire_lock`, and never uses `flock`: the lease of a killed holder expires. If the lock is
    held and `blocking` is false, raise `LockHeldError`.
    """
    lock = SoftReadWriteLock(
        path, is_singleton=False, heartbeat_interval=LEASE_DURATION / 4, stale_threshold=LEASE_DURATION
    )
    with closing(lock):
        acquire = lock.acquire_read if shared else lock.acquire_write
        try:
            acquire(blocking=blocking)
        except Timeout as error:
            raise _create_held_error(path) from error
        yield


def _create_held_error(path: Path) -> LockHeldError:
    return LockHeldError(f"Another process holds the lock {path}. Wait until it exits, or stop it.")


def _acquire_flock(path: Path, blocking: bool) -> BaseFileLock | None:
    """Return the acquired lock, or None if the file system does not support `flock`."""
    # The library's own fallback never expires the lock of a process that was killed on another host.
    lock = FileLock(path, thread_local=False, fallback_to_soft=False)
    try:
        lock.acquire(blocking=blocking)
    except OSError as error:
        if error.errno in _FLOCK_UNSUPPORTED_ERRNOS:
            return None
        raise
    return lock


def _acquire_lease(path: Path, blocking: bool) -> BaseFileLock:
    """Return an acquired marker file that a heartbeat thread renews."""
    lease = SoftFileLease(path.with_name(f"{path.name}.lease"), lease_duration=LEASE_DURATION, thread_local=False)
    # Only observing a whole lease duration distinguishes a dead holder on another host from a live one.
    lease.acquire(timeout=-1 if blocking else 1.5 * LEASE_DURATION)
    return lease
