"""Execution of one job: logging, verification of its input files, and error reporting."""

import json
import logging
import resource
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from deconfuse.config.schema import parse_settings
from deconfuse.errors import InputError
from deconfuse.utils.progress import logger
from deconfuse.workflow.provenance import list_user_files
from deconfuse.workflow.registry import JobContext, JobSpec, load_jobs
from deconfuse.workflow.verification import forbid_modification, verify_checksums

_MAX_RSS_UNITS_PER_MB = 1e6 if sys.platform == "darwin" else 1e3


def run_job(
    config: Mapping[str, Any],
    log_file: Path,
    threads: int,
    wildcards: Mapping[str, str],
    job: str,
    provenance: Path,
    **arguments: Any,
) -> None:
    """Call the function of the registered job named `job`, and exit with status 1 if it fails.

    Invalid input and failures of the file system print one message. Any other exception prints its traceback.
    """
    _configure_logging(log_file, label=" ".join([job, *wildcards.values()]))
    logger.debug("Started")
    try:
        context = JobContext(parse_settings(config), json.loads(provenance.read_text()), threads)
        _call_with_verified_inputs(load_jobs()[job], context, wildcards, arguments)
    except (InputError, OSError) as error:
        logger.debug("Failed", exc_info=True)
        logger.error("%s", error)
        sys.exit(1)
    except Exception:
        logger.exception("Failed with an internal error, which is not caused by invalid input")
        sys.exit(1)
    logger.debug("Finished, having used %.1f s of CPU and %.0f MB", *_measure_resource_usage())


def _call_with_verified_inputs(
    job: JobSpec, context: JobContext, wildcards: Mapping[str, str], arguments: Mapping[str, Any]
) -> None:
    checksums = context.provenance["sha256"]  # empty in the demo, whose files are outputs of the run
    named_files = list_user_files(context.settings, job, wildcards.get(job.wildcard, ""))
    user_files = [path for path in named_files if str(path) in checksums]
    with forbid_modification(user_files):
        verify_checksums(user_files, checksums)
        job.function(context, **wildcards, **arguments)


def _configure_logging(log_file: Path, label: str) -> None:
    console_handler = logging.StreamHandler()
    console_handler.setLevel(logging.INFO)
    console_handler.setFormatter(logging.Formatter(f"{label}: %(message)s"))
    file_handler = logging.FileHandler(log_file, "w", encoding="utf-8")
    file_handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger.handlers = [console_handler, file_handler]
    logger.propagate = False
    logger.setLevel(logging.DEBUG)


def _measure_resource_usage() -> tuple[float, float]:
    """Return the CPU time in seconds and the peak memory in MB of this process and its children."""
    usages = [resource.getrusage(scope) for scope in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    cpu_seconds = sum(usage.ru_utime + usage.ru_stime for usage in usages)
    return cpu_seconds, max(usage.ru_maxrss for usage in usages) / _MAX_RSS_UNITS_PER_MB
