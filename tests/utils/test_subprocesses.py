"""Cleanup of an external program's processes."""

import os
import signal
import subprocess
import sys

import pytest

CALLER_SCRIPT = """
import signal, sys
from deconfuse.utils.subprocesses import run_program
signal.signal(signal.SIGHUP, signal.SIG_DFL)
run_program(["sh", "-c", "exec > fifo; sleep 20 && echo orphan & echo started; wait"], sys.argv[1], 60)
"""


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_run_program_kills_descendants_on_signal(tmp_path, signal_number):
    os.mkfifo(tmp_path / "fifo")
    caller = subprocess.Popen([sys.executable, "-c", CALLER_SCRIPT, tmp_path])
    with (tmp_path / "fifo").open() as fifo:
        assert fifo.readline() == "started\n"
        caller.send_signal(signal_number)
        assert fifo.read() == ""  # ends when the last descendant has exited
    assert caller.wait() == 128 + signal_number
