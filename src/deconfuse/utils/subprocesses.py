"""Execution of external programs."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from deconfuse.errors import InputError

_TERMINATION_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_MAX_TAIL_LINE_COUNT = 20
_MAX_TAIL_LINE_LENGTH = 300


class ProgramError(InputError):
    """A program's failure. The message ends with the tail of its output, and `output` holds all of it."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(f"{message} {format_output_tail(output)}" if output else message)
        self.output = output


def run_program(
    command: Sequence[str],
    working_directory: Path,
    timeout: float,
    stdin: str = "",
    environment: Mapping[str, str] | None = None,
) -> str:
    """Run `command` with `environment` added to this process's, and return its combined stdout and stderr.

    Raise ProgramError on a non-zero exit status or after `timeout` seconds. Its process group is always killed.
    """
    name = " ".join([Path(command[0]).name, *command[1:2]])
    # Use files, since a pipe stays open as long as any descendant of the program holds it.
    with TemporaryFile() as input_file, TemporaryFile() as output_file, _exit_on_termination_signals():
        input_file.write(stdin.encode())
        input_file.seek(0)
        try:
            process = subprocess.Popen(
                command,
                cwd=working_directory,
                env={**os.environ, **(environment or {})},
                stdin=input_file,
                stdout=output_file,
                stderr=subprocess.STDOUT,
                process_group=0,
            )
        except OSError as error:
            raise InputError(f"Cannot start {command[0]}: {error.strerror}.") from error
        try:
            status = process.wait(timeout)
            failure = f"failed with status {status}" if status else ""
        except subprocess.TimeoutExpired:
            failure = f"was stopped after {timeout:g} s"
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output_file.seek(0)
        output = output_file.read().decode(errors="replace")
    if failure:
        raise ProgramError(f"`{name}` {failure}.", output)
    return output


def format_output_tail(output: str) -> str:
    """Return the last lines of a program's output, formatted as the end of an error message."""
    lines = [line[-_MAX_TAIL_LINE_LENGTH:] for line in output.splitlines() if line.strip()]
    return "\n  ".join(["It printed:", *lines[-_MAX_TAIL_LINE_COUNT:]]) if lines else "It printed nothing."


@contextmanager
def _exit_on_termination_signals() -> Iterator[None]:
    """Turn fatal signals into SystemExit, so that the program's process group, which they miss, is killed too.

    A signal that is ignored, as under nohup, or that has a handler is left unchanged.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    signal_numbers = [number for number in _TERMINATION_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]

    def raise_system_exit(received_number: int, _: object) -> None:
        for number in signal_numbers:  # a second signal must not interrupt the cleanup
            signal.signal(number, signal.SIG_IGN)
        sys.exit(128 + received_number)

    for number in signal_numbers:
        signal.signal(number, raise_system_exit)
    try:
        yield
    finally:
        for number in signal_numbers:
            signal.signal(number, signal.SIG_DFL)
