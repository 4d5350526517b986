"""The code, libraries, settings and input files behind each job's results.

The provenance is written into every result, and its digest names a file that is an input of the job. A job therefore
runs again exactly when its provenance changes.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from types import UnionType
from typing import Any, get_args

from pydantic import BaseModel

from deconfuse import __version__
from deconfuse.config.input_files import iter_input_files
from deconfuse.config.schema import Settings
from deconfuse.package import BUNDLED
from deconfuse.utils.hashing import compute_code_digest, compute_digest, list_imports
from deconfuse.workflow.registry import PREDICTED_FILTERS, JobSpec, resolve_declaration

# Settings that change no result.
OPERATIONAL_SETTINGS = frozenset(
    {
        "results",
        "skip_checks",
        "catalogue.check_scale",
        "sed.sources_per_job",
        "sed.timeout",
        "deblend.cmdstan",
        "deblend.tiles_per_job",
        "deblend.timeout",
    }
)
# The distribution of each imported library whose version can change a number.
_NUMERICAL_LIBRARIES = {
    "astropy": "astropy",
    "healpy": "healpy",
    "mocpy": "mocpy",
    "numba": "numba",
    "numpy": "numpy",
    "scipy": "scipy",
    "sedpy": "astro-sedpy",
    "sklearn": "scikit-learn",
}


def build_provenance(
    settings: Settings, checksums: Mapping[str, str], job: JobSpec, subject: str = "", uses_conda: bool = False
) -> dict[str, Any]:
    """Return the provenance of the results of `job` for the wildcard value `subject`."""
    dumped_settings = dump_settings(settings, collect_setting_keys(settings, job, subject))
    input_paths = map(str, iter_input_files(dumped_settings))
    # A job's module imports those of its upstream jobs, so their code is covered too.
    module = job.function.__module__
    return {
        "version": __version__,
        "code": compute_code_digest(module),
        "libraries": describe_libraries(module, uses_conda),
        "settings": dumped_settings,
        "sha256": {path: checksums[path] for path in input_paths if path in checksums},
    }


def list_user_files(settings: Settings, job: JobSpec, subject: str = "") -> list[Path]:
    """Return the user's files that `job` itself reads."""
    dumped_settings = dump_settings(settings, _list_direct_setting_keys(settings, job, subject))
    return list(dict.fromkeys(iter_input_files(dumped_settings)))


def collect_setting_keys(settings: Settings, job: JobSpec, subject: str = "") -> set[str]:
    """Return the dotted keys of the settings that `job` and all its upstream jobs read."""
    keys = set()
    visited, pending = set(), {(job, subject)}
    while pending:
        instance = pending.pop()
        visited.add(instance)
        keys |= _list_direct_setting_keys(settings, *instance)
        pending |= set(_iter_upstream(settings, *instance)) - visited
    return keys


def expand_setting_key(key: str) -> list[str]:
    """Return the dotted keys within the section `key`, or `key` itself if it is not a section."""
    annotation = Settings.model_fields[key].annotation if key in Settings.model_fields else None
    candidates = get_args(annotation) if isinstance(annotation, UnionType) else [annotation]
    for candidate in candidates:
        if isinstance(candidate, type) and issubclass(candidate, BaseModel):
            return [f"{key}.{field}" for field in candidate.model_fields]
    return [key]


def dump_settings(settings: Settings, keys: set[str]) -> dict[str, Any]:
    """Return the values of dotted `keys` as nested dictionaries."""
    include: dict[str, Any] = {}
    for key in keys:
        section, _, field = key.partition(".")
        if section in keys:
            include[section] = True
        else:
            include.setdefault(section, set()).add(int(field) if field.isdigit() else field)
    dumped_settings = settings.model_dump(include=include)
    if PREDICTED_FILTERS in keys:
        filters = settings.predicted_filters
        dumped_settings[PREDICTED_FILTERS] = [{"band": band, "filter": name} for band, name in filters.items()]
    return dumped_settings


def describe_libraries(module: str, uses_conda: bool = False) -> dict[str, str]:
    """Return the versions of the numerical libraries that `module` imports, and a digest of sedpy's filter curves."""
    imported_packages = {name.partition(".")[0] for name in list_imports(module)}
    libraries = {
        distribution: _get_library_version(distribution, uses_conda)
        for package, distribution in _NUMERICAL_LIBRARIES.items()
        if package in imported_packages
    }
    if "sedpy" in imported_packages:
        libraries["sedpy filters"] = _compute_filter_library_digest()
    return libraries


def _list_direct_setting_keys(settings: Settings, job: JobSpec, subject: str) -> set[str]:
    declared_keys = resolve_declaration(job.settings, settings, subject)
    keys = {key for declared_key in declared_keys for key in expand_setting_key(declared_key)}
    return keys - OPERATIONAL_SETTINGS - set(job.excluded_settings)


def _iter_upstream(settings: Settings, job: JobSpec, subject: str) -> Iterator[tuple[JobSpec, str]]:
    """Yield each upstream job with its wildcard value: the same band or method if both have one, and else all."""
    for upstream_job in resolve_declaration(job.upstream, settings, subject):
        subjects: Iterable[str] = upstream_job.list_subjects(settings)
        wildcards = {job.wildcard, upstream_job.wildcard}
        if wildcards == {"band"} or not wildcards & {"band", ""}:
            subjects = {subject}.intersection(subjects)
        yield from ((upstream_job, upstream_subject) for upstream_subject in subjects)


@cache
def _get_library_version(distribution: str, uses_conda: bool) -> str:
    """Return the installed version, or the pinned requirement from which a conda environment is built."""
    if not uses_conda:
        return version(distribution)
    requirements = (BUNDLED / "requirements.txt").read_text().splitlines()
    return ", ".join(line.partition("==")[2] for line in requirements if line.startswith(f"{distribution}=="))


@cache
def _compute_filter_library_digest() -> str:
    spec = find_spec("sedpy")  # locates the package without importing it
    assert spec and spec.origin
    curves = sorted(Path(spec.origin).parent.glob("data/filters/*.par"))
    return compute_digest(path.name.encode() + path.read_bytes() for path in curves)
