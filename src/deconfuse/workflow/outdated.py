"""Archiving of results whose settings or input files differ from those of the current run."""

import json
import shutil
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from deconfuse.config.input_files import iter_input_files
from deconfuse.config.schema import BASELINE_METHOD, Settings
from deconfuse.priors.registry import PRIORS
from deconfuse.workflow.ownership import has_signature
from deconfuse.workflow.plan import Plan
from deconfuse.workflow.provenance import dump_settings
from deconfuse.workflow.publishing import list_published_files
from deconfuse.workflow.registry import PREDICTED_FILTERS

ARCHIVE_DIRECTORY = "outdated"
# Defaults that release 0.1.0 recorded by value, and that are now recorded as None.
_FORMER_DEFAULTS = {"missing": [-99, -99.9, -99.99, -999, -999.9, -9999]}


def archive_outdated_results(plan: Plan) -> Path | None:
    """Move the outdated results into a new directory under ``outdated/``, and return it if there are any."""
    results = plan.settings.results
    input_files = {path.resolve() for path in iter_input_files(plan.settings.model_dump())}
    outdated_files = [path for path in _iter_outdated_files(plan) if path.resolve() not in input_files]
    if not outdated_files:
        return None
    archive = results / ARCHIVE_DIRECTORY / f"{datetime.now(UTC):%Y-%m-%dT%H%M%S.%fZ}"
    for path in outdated_files:
        destination = archive / path.relative_to(results)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, destination)
    for directory in {path.parent for path in outdated_files} - {results}:
        _remove_if_empty(directory)
    return archive


def prune_archive(archive: Path, results: Path) -> None:
    """Delete the archived files that the run has written again, and the directories that this leaves empty."""
    for path in sorted(archive.rglob("*"), reverse=True):
        if path.is_dir():
            _remove_if_empty(path)
        elif (results / path.relative_to(archive)).exists():
            path.unlink()
    _remove_if_empty(archive)
    _remove_if_empty(archive.parent)


def _iter_outdated_files(plan: Plan) -> Iterator[Path]:
    settings = plan.settings
    current_values = {
        "settings": dump_settings(settings, {*Settings.model_fields, PREDICTED_FILTERS}),
        "sha256": plan.inputs.checksums,
        "simulated": plan.scenario and plan.scenario.model_dump(),
    }
    current = json.loads(json.dumps(current_values, default=str))
    for path in filter(has_signature, _iter_candidate_files(settings)):
        stored = _read_provenance(path)
        if stored is not None and not _is_consistent(stored, current):
            yield path
            if path == settings.results / "summary.json":
                report_files = [settings.results / "report.html", *list_published_files(settings.results)]
                yield from filter(has_signature, report_files)


def _iter_candidate_files(settings: Settings) -> Iterator[Path]:
    """Yield the files that may be results of this run or an earlier one. Copies in other directories are ignored."""
    results = settings.results
    yield from (results / name for name in ("priors.fits", "footprint.fits", "calibration.json", "summary.json"))
    earlier_subjects = {directory.name.partition("-")[2] for directory in results.glob("work/provenance/*-?*")}
    for name in sorted({*PRIORS, *settings.methods, *earlier_subjects, BASELINE_METHOD, "validation", "checks"}):
        yield from sorted((results / name).glob("[!.]*"))


def _read_provenance(path: Path) -> dict[str, Any] | None:
    """Return the provenance of a result file, or None if it has none."""
    import h5py
    from astropy.io import fits
    from astropy.table import Table

    match path.suffix:
        case ".json":
            return json.loads(path.read_text()).get("provenance")
        case ".fits":
            with fits.open(path) as hdus:
                text = next((hdu.header["PROVENAN"] for hdu in hdus if "PROVENAN" in hdu.header), None)
        case ".h5":
            with h5py.File(path) as file:
                text = file.attrs.get("PROVENAN")
        case ".ecsv":
            text = Table.read(path).meta.get("PROVENAN")
        case _:
            text = None
    return json.loads(text) if text else None


def _is_consistent(stored: Any, current: Any, key: str = "") -> bool:
    """Return whether the stored values equal the current ones, ignoring keys that only one of them has."""
    if isinstance(stored, Mapping) and isinstance(current, Mapping) and key not in ("grid", "filter_names"):
        return all(_is_consistent(stored[name], current[name], name) for name in stored.keys() & current.keys())
    if isinstance(stored, list) and isinstance(current, list):
        if key == "external":  # a result depends on some of the tables only
            return all(any(_is_consistent(table, candidate) for candidate in current) for table in stored)
        return len(stored) == len(current) and all(map(_is_consistent, stored, current))
    return bool(stored == current or (current is None and stored == _FORMER_DEFAULTS.get(key)))


def _remove_if_empty(directory: Path) -> None:
    if not directory.is_symlink() and not any(directory.iterdir()):
        directory.rmdir()
