"""What the main Snakemake process does before the first job and after the last."""

import atexit
import json
import signal
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from types import FrameType

import psutil

from deconfuse.errors import InputError
from deconfuse.utils.locking import LockHeldError, acquire_lock
from deconfuse.workflow.console_summary import format_gamma_summary
from deconfuse.workflow.jobs.score import score_methods
from deconfuse.workflow.outdated import ARCHIVE_DIRECTORY, archive_outdated_results, prune_archive
from deconfuse.workflow.ownership import check_collisions, find_existing_paths
from deconfuse.workflow.plan import Plan
from deconfuse.workflow.publishing import list_published_files

_LOCK_FILE = "work/lock"
_LOG_FILE = "logs/check_inputs.log"


class RunLifecycle:
    """The checks, lock, archive and console messages of one run."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._results = plan.settings.results
        self._archive: Path | None = None

    def check_outputs(self, patterns: Iterable[str], constraints: Mapping[str, str]) -> None:
        """Raise InputError if a file pattern of the rules matches a file that deconfuse did not write."""
        for name in ("work", "logs", "figures", "tables", ARCHIVE_DIRECTORY, *self._plan.settings.methods):
            directory = self._results / name
            if directory.exists() and not directory.is_dir():
                raise InputError(f"{directory} is a file; expected a directory. Move it, or change `results`.")
        declared_files = find_existing_paths(self._results, patterns, constraints)
        other_files = [self._results / _LOCK_FILE, self._results / _LOG_FILE, *list_published_files(self._results)]
        check_collisions(self._results, [*declared_files, *other_files])

    def start(self) -> None:
        """Lock the results directory, archive the outdated results, and log the notes of the input checks."""
        self._lock_results()
        if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # nohup ignores the signal
            signal.signal(signal.SIGHUP, _terminate_run)
        self._archive = archive_outdated_results(self._plan)
        messages = [*self._plan.inputs.notes, *self._describe_archive()]
        print(*messages, sep="\n", flush=True)
        log_file = self._results / _LOG_FILE
        log_file.parent.mkdir(exist_ok=True)
        first_line = f"{datetime.now():%Y-%m-%d %H:%M:%S} Started"
        log_file.write_text("".join(f"{line}\n" for line in [first_line, *messages]), encoding="utf-8")

    def finish(self) -> None:
        """Prune the archive, and print the comparison with ALMA and the location of the results."""
        if self._archive:
            prune_archive(self._archive, self._results)
        simulation_notice = " The field is simulated." if self._plan.scenario else ""
        location = f"The results are in {self._results}.{simulation_notice}"
        print("", *self._describe_scores(), *self._describe_archive(), location, sep="\n", flush=True)

    def _lock_results(self) -> None:
        stack = ExitStack()
        try:
            stack.enter_context(acquire_lock(self._results / _LOCK_FILE, blocking=False))
        except LockHeldError:
            raise InputError(f"Another run is writing to {self._results}. Wait until it ends, or stop it.") from None
        atexit.register(stack.close)

    def _describe_archive(self) -> list[str]:
        if not (self._archive and self._archive.exists()):
            return []
        names = ", ".join(f"{path.name}/" if path.is_dir() else path.name for path in sorted(self._archive.iterdir()))
        return [f"Outdated results, from other settings or input files, were moved to {self._archive}: {names}"]

    def _describe_scores(self) -> list[str]:
        path = self._results / "validation/gamma.json"
        if not (self._plan.settings.validation and path.is_file()):
            return []
        scores = json.loads(path.read_text())
        if scores["provenance"] != json.loads(self._plan.format_provenance(score_methods)):
            return []
        return [self._plan.settings.name, format_gamma_summary(scores["gamma"]), ""]


def _terminate_run(signal_number: int, frame: FrameType | None) -> None:
    """Terminate the local jobs, and interrupt Snakemake so that it cancels the cluster jobs."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.terminate()
    raise KeyboardInterrupt
