"""File locks, with `flock` and with `flock` mocked as unsupported."""

import errno
import fcntl
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from deconfuse.utils import locking
from deconfuse.utils.locking import LockHeldError, acquire_lock, acquire_read_write_lock

LEASE_DURATION = 1.0
HOLDER_SCRIPT = f"""
import fcntl, pathlib, sys
from unittest.mock import Mock
from deconfuse.utils import locking

locking.LEASE_DURATION = {LEASE_DURATION}
if error_number := int(sys.argv[2]):
    fcntl.flock = Mock(side_effect=OSError(error_number, "unsupported"))
with locking.acquire_lock(pathlib.Path(sys.argv[1])):
    print("acquired", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def flock_errno(request, monkeypatch):
    """Make `flock` fail with the error number in the parameter, unless that is 0."""

    def raise_error(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(locking, "LEASE_DURATION", LEASE_DURATION)
    if request.param:
        monkeypatch.setattr(fcntl, "flock", raise_error)
    return request.param


@contextmanager
def start_holder(path, flock_errno):
    command = [sys.executable, "-c", HOLDER_SCRIPT, path, str(flock_errno)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "acquired\n"
        yield process


@pytest.mark.parametrize("flock_errno", [0, errno.ENOSYS, errno.ENOLCK], indirect=True)
def test_acquire_lock_raises_until_the_holder_is_killed(tmp_path, flock_errno):
    path = tmp_path / "new_directory" / "lock"
    with start_holder(path, flock_errno) as holder:
        with pytest.raises(LockHeldError, match="new_directory"), acquire_lock(path, blocking=False):
            pass
        holder.kill()
    with acquire_lock(path, blocking=False):
        pass


@pytest.mark.parametrize("flock_errno", [errno.ENOSYS], indirect=True)
def test_acquire_lock_expires_the_lease_of_a_holder_killed_on_another_host(tmp_path, flock_errno):
    with start_holder(tmp_path / "lock", flock_errno) as holder:
        holder.kill()
    lease = tmp_path / "lock.lease"
    assert socket.gethostname() in lease.read_text()
    lease.write_text(lease.read_text().replace(socket.gethostname(), "another-host"))
    with acquire_lock(tmp_path / "lock", blocking=False):
        assert "another-host" not in lease.read_text()


@pytest.mark.parametrize("flock_errno", [0, errno.ENOSYS], indirect=True)
def test_acquire_lock_serialises_blocking_callers(tmp_path, flock_errno):
    counter = tmp_path / "counter"
    counter.write_text("0")

    def increment_counter(_):
        with acquire_lock(tmp_path / "lock"):
            counter.write_text(str(int(counter.read_text()) + 1))

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(increment_counter, range(40)))
    assert counter.read_text() == "40"


@pytest.mark.parametrize("flock_errno", [0, errno.ENOSYS], indirect=True)
def test_acquire_lock_releases_after_an_exception(tmp_path, flock_errno):
    with pytest.raises(KeyError), acquire_lock(tmp_path / "lock"):
        raise KeyError
    with acquire_lock(tmp_path / "lock", blocking=False):
        pass


@pytest.mark.parametrize("flock_errno", [errno.ENOSYS], indirect=True)
@pytest.mark.parametrize(("is_first_shared", "is_second_shared"), [(True, False), (False, True), (False, False)])
def test_acquire_read_write_lock_excludes_others_until_released(
    tmp_path, flock_errno, is_first_shared, is_second_shared
):
    path = tmp_path / "lock"
    with (
        acquire_read_write_lock(path, shared=is_first_shared),
        pytest.raises(LockHeldError),
        acquire_read_write_lock(path, shared=is_second_shared, blocking=False),
    ):
        pass
    with acquire_read_write_lock(path, shared=is_second_shared, blocking=False):
        pass


def test_acquire_read_write_lock_admits_several_shared_holders(tmp_path):
    path = tmp_path / "lock"
    with acquire_read_write_lock(path, shared=True), acquire_read_write_lock(path, shared=True, blocking=False):
        pass
