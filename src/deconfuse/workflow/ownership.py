"""Recognition of the files that deconfuse wrote. No other file is ever replaced, moved or removed."""

import mmap
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from glob import glob
from pathlib import Path

from deconfuse.errors import InputError
from deconfuse.utils.hashing import DIGEST_GLOB

# The content that identifies deconfuse as the writer, by file extension.
_SIGNATURES = {
    ".ecsv": rb"\A# %ECSV(?:.*\n#)*.*CREATOR: deconfuse ",
    ".fits": rb"CREATOR = 'deconfuse ",
    ".h5": rb"deconfuse \d+\.\d+",
    ".html": rb'<p class="kicker">deconfuse report</p>|<meta name="generator" content="deconfuse',
    ".json": rb'"provenance": \{\s*"version": "[^"]*",\s*"code": ',
    ".log": rb"\A\d{4}-\d\d-\d\d [\d:,]+ Started\n",
    ".pdf": rb"/Creator \(deconfuse",
}
# Release 0.1.0 did not sign its figures. Snakemake wrote this file into the directory that held them.
_LEGACY_DIRECTORY_MARKER = ".snakemake_timestamp"
_WILDCARD = re.compile(r"\{(\w+)[^{}]*\}")
_MAX_LISTED_COLLISIONS = 10


def check_collisions(results: Path, paths: Iterable[Path]) -> None:
    """Raise InputError if any of `paths`, which a run may write, exists and was not written by deconfuse."""
    collisions = sorted({path for path in paths if os.path.lexists(path) and not is_owned(results, path)})
    if collisions:
        listing = "".join(f"\n  {path}" for path in collisions[:_MAX_LISTED_COLLISIONS])
        raise InputError(
            f"The run would overwrite {len(collisions)} file(s) that deconfuse did not write:{listing}\n"
            f"Move them, or set `results` to a directory other than {results}."
        )


def is_owned(results: Path, path: Path) -> bool:
    """Return whether deconfuse wrote the existing `path`, which is the name of an output under `results`."""
    if path.is_symlink():
        return False
    # Intermediate and simulated files have no signature, but are written only after a provenance file.
    match path.relative_to(results).parts:
        case ("work", "lock") | ("logs", *_) | (_, ".deconfuse") if path.is_file() and not path.stat().st_size:
            return True
        case ("work", *_):
            return _has_provenance_file(results, "*")
        case ("simulated", *_):
            return _has_provenance_file(results, "simulate*") or _contains(path.with_name("config.yaml"), rb"\A# Simul")
    return has_signature(path)


def has_signature(path: Path) -> bool:
    """Return whether the content of `path` identifies deconfuse as its writer."""
    if path.is_symlink() or path.suffix not in _SIGNATURES:
        return False
    return _contains(path, _SIGNATURES[path.suffix]) or _is_legacy_figure(path)


def find_existing_paths(results: Path, patterns: Iterable[str], constraints: Mapping[str, str]) -> Iterator[Path]:
    """Yield the existing paths under `results` that match Snakemake file patterns with these wildcard constraints."""
    for pattern in patterns:
        relative_pattern = str(Path(pattern).relative_to(results))
        tokens = _WILDCARD.split(relative_pattern)  # literals alternate with wildcard names
        regex = "".join(
            f"(?:{constraints[token]})" if index % 2 else re.escape(token) for index, token in enumerate(tokens)
        )
        # Unlike Path.glob, this also finds dangling symbolic links.
        for name in glob(_WILDCARD.sub("*", relative_pattern), root_dir=results):  # noqa: PTH207
            if re.fullmatch(regex, name):
                yield results / name


def _has_provenance_file(results: Path, job_glob: str) -> bool:
    return any(results.glob(f"work/provenance/{job_glob}-*/{DIGEST_GLOB}.*"))


def _is_legacy_figure(path: Path) -> bool:
    """Return whether `path` is a figure of release 0.1.0, which omitted Matplotlib's default creation date."""
    is_in_legacy_directory = path.suffix == ".pdf" and path.with_name(_LEGACY_DIRECTORY_MARKER).exists()
    return (
        is_in_legacy_directory and _contains(path, rb"/Creator \(Matplotlib") and not _contains(path, b"/CreationDate")
    )


def _contains(path: Path, regex: bytes) -> bool:
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return bool(re.search(regex, content))  # type: ignore[call-overload, unused-ignore]
