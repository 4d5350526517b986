"""The declaration of jobs: each job's function, and the settings and upstream jobs that its results depend on."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from deconfuse.config.schema import Settings

# A derived key that jobs may declare: the filter of each predicted band.
PREDICTED_FILTERS = "predicted"

Item = TypeVar("Item")
# A list, or a function that returns it for the settings and the value of the job's wildcard.
Declaration: TypeAlias = Sequence[Item] | Callable[[Settings, str], Sequence[Item]]


@dataclass(frozen=True)
class JobContext:
    """The first argument of every job function."""

    settings: Settings
    provenance: dict[str, Any]
    threads: int = 1


@dataclass(frozen=True, eq=False)
class JobSpec:
    """A job function and its dependencies.

    Attributes
    ----------
    function
        Called with a `JobContext`, and with the rule's named files, wildcards and params as keyword arguments.
    settings
        The settings that the function reads: ``"seed"``, ``"sed"`` for a whole section, ``"deblend.order"``, or
        ``"maps.0"`` for one list item. The files that they name are inputs of the rule.
    excluded_settings
        Keys within the sections of `settings` that the function does not read.
    upstream
        The jobs whose outputs the function reads. It inherits their settings and input checksums.
    wildcard
        The key of `list_wildcard_values` that the results depend on, or an empty string.
    """

    function: Callable[..., None]
    settings: Declaration[str] = ()
    excluded_settings: Sequence[str] = ()
    upstream: Declaration[JobSpec] = ()
    wildcard: str = ""

    @property
    def name(self) -> str:
        return self.function.__name__

    def list_subjects(self, settings: Settings) -> list[str]:
        """Return the values of the job's wildcard, or one empty string if it has none."""
        return list_wildcard_values(settings)[self.wildcard] if self.wildcard else [""]


_JOBS: dict[str, JobSpec] = {}


def define_job(
    *,
    settings: Declaration[str] = (),
    excluded_settings: Sequence[str] = (),
    upstream: Declaration[JobSpec] = (),
    wildcard: str = "",
) -> Callable[[Callable[..., None]], JobSpec]:
    """Return a decorator that replaces a function by its `JobSpec`, and registers that under the function's name."""

    def register_job(function: Callable[..., None]) -> JobSpec:
        job = _JOBS[function.__name__] = JobSpec(function, settings, excluded_settings, upstream, wildcard)
        return job

    return register_job


def load_jobs() -> Mapping[str, JobSpec]:
    """Import every module of `deconfuse.workflow.jobs`, and return the registered jobs by name."""
    package = f"{__package__}.jobs"
    for module in pkgutil.iter_modules(pkgutil.resolve_name(package).__path__, f"{package}."):
        pkgutil.resolve_name(module.name)
    return _JOBS


def resolve_declaration(declaration: Declaration[Item], settings: Settings, subject: str) -> Sequence[Item]:
    """Return the items that a declaration lists for the wildcard value `subject`."""
    return declaration(settings, subject) if callable(declaration) else declaration


def list_wildcard_values(settings: Settings) -> dict[str, list[str]]:
    """Return the values of each wildcard that selects a map or a method."""
    return {
        "band": settings.map_bands,
        "prior": settings.active_priors,
        "external": settings.external_names,
        "method": settings.methods,
    }
