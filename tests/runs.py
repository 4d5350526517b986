"""Small simulated fields, and a harness that runs the workflow on them.

`Run.execute` runs Snakemake's own command line and DAG in a fork of the test process, and calls each job's script in
that fork. The numerical libraries are then imported once for all jobs, and a test's monkeypatches apply to the jobs.
`Run.build_command` returns the command line for tests that need real subprocesses.
"""

import multiprocessing
import os
import pkgutil
import shutil
import sys
import threading
import time
import warnings
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from subprocess import CalledProcessError
from tempfile import NamedTemporaryFile
from unittest.mock import patch

import yaml

from deconfuse.simulate import Scenario, config, simulate
from deconfuse.utils.hashing import compute_code_digest
from deconfuse.workflow.registry import load_jobs

ROOT = Path(__file__).parents[1]
SMALL_GRID = {
    "sfh2exp": {"tau_main": [1000, 5000], "tau_burst": 9000, "age": [1000, 2351, 5528], "burst_age": [30, 300]},
    "fritz2006": {"tau": 1, "psy": 0.001, "fracAGN": [0, 0.2]},
}
TINY_SCENARIO = {"side": 2.5, "density": 10, "maps": ["spire_250"]}


@dataclass
class Run:
    """A working directory and the config that is run in it."""

    directory: Path
    config: dict

    @classmethod
    def from_scenario(cls, directory, scenario, edit_field=None, **settings):
        """Simulate a field into `directory`. `edit_field` may modify the field before it is written."""
        field = simulate(Scenario(**scenario))
        if edit_field:
            edit_field(field)
        field.write(directory / "field")
        return cls(directory, config(field.scenario, directory / "field") | {"sed": {"grid": SMALL_GRID}} | settings)

    @property
    def results(self):
        return self.directory / self.config["results"]

    def copy_to(self, directory):
        """Return a run in `directory` with copies of the config and the results, but without Snakemake's metadata."""
        run = Run(directory, deepcopy(self.config) | {"results": "results"})
        shutil.copytree(self.results, run.results)
        return run

    def build_arguments(self, *arguments, cores=1):
        """Write the config file, and return Snakemake's arguments."""
        (self.directory / "config.yaml").write_text(yaml.safe_dump(self.config))
        options = ["--snakefile", str(ROOT / "Snakefile"), "--cores", str(cores), "--configfile", "config.yaml"]
        return [*arguments, *options]

    def build_command(self, *arguments, cores=1):
        """Write the config file, and return the command that runs Snakemake and its jobs as subprocesses."""
        return [sys.executable, "-m", "snakemake", *self.build_arguments(*arguments, cores=cores)]

    def execute(self, *arguments, cores=1, succeeds=True):
        """Run the workflow in a fork of this process, and return its output."""
        return run_snakemake(self.directory, *self.build_arguments(*arguments, cores=cores), succeeds=succeeds)


def run_snakemake(directory, *arguments, succeeds=True):
    """Run Snakemake in a fork of this process, assert on its exit status, and return its output."""
    _preload_modules()
    with NamedTemporaryFile("r") as output_file:
        process = multiprocessing.get_context("fork").Process(
            target=_call_snakemake, args=(directory, [*map(str, arguments)], output_file.name)
        )
        process.start()
        process.join()
        output = output_file.read()
    assert (process.exitcode == 0) == succeeds, output[-5000:]
    return output


def wait_until(condition, process, timeout=300):
    """Poll `condition` until it is true, and fail if `process` exits or `timeout` seconds pass first."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert process.poll() is None, f"the process exited early, with status {process.returncode}"
        assert time.monotonic() < deadline, f"the condition was not met within {timeout} s"
        time.sleep(0.005)


@cache
def _preload_modules():
    """Import the slow modules and compute the code digests before forking, so that every fork inherits them."""
    for name in ("snakemake.cli", "snakemake.workflow", "snakemake.script"):
        import_module(name)
    for module in pkgutil.iter_modules(import_module("deconfuse.pipeline").__path__, "deconfuse.pipeline."):
        import_module(module.name)
    import_module("sedpy.observate")
    for job in load_jobs().values():
        compute_code_digest(job.function.__module__)


def _call_snakemake(directory, arguments, output_path):
    from snakemake.cli import main
    from snakemake.script import PythonScript
    from threadpoolctl import threadpool_limits

    os.chdir(directory)
    sys.stdout = sys.stderr = Path(output_path).open("a", buffering=1)  # noqa: SIM115 (open until the fork exits)
    for descriptor in (1, 2):
        os.dup2(sys.stdout.fileno(), descriptor)
    # pytest records warnings and raises some as errors; a job only prints them.
    warnings.filters[:] = [entry for entry in warnings.filters if entry[0] != "error"]
    threadpool_limits(1)
    PythonScript.execute_script = _execute_script
    with suppress(KeyboardInterrupt):
        main(arguments)
    sys.exit(1)  # main exits by itself unless it is interrupted


_job_lock = threading.Lock()  # jobs configure the process-wide logger, so they run one at a time


def _execute_script(_script, path, edit=False):
    with _job_lock, patch.object(sys, "path", list(sys.path)):  # each script extends the import path
        try:
            exec(compile(Path(path).read_text(), path, "exec"), {"__name__": "__main__", "__file__": path})
        except SystemExit as exit_request:
            raise CalledProcessError(exit_request.code, path) from None
