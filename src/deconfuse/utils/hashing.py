"""Digests of files and of the package's code, for provenance and cache keys."""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from deconfuse.package import BUNDLED, PACKAGE_DIRECTORY

DIGEST_LENGTH = 16  # hexadecimal digits
DIGEST_GLOB = "[0-9a-f]" * DIGEST_LENGTH
_DATA_SUFFIXES = {".css", ".csv", ".ecsv", ".fits", ".html", ".js", ".json", ".stan", ".yaml"}


class _ModuleSummary(NamedTuple):
    digest: str
    imported_names: frozenset[str]


def compute_digest(parts: Iterable[bytes]) -> str:
    """Return a truncated SHA-256 of `parts`."""
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:DIGEST_LENGTH]


def compute_file_checksum(path: Path) -> str:
    """Return the SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def compute_code_digest(module: str = "deconfuse.api") -> str:
    """Return a digest of `module`, of the package's modules that it imports transitively, and of their data files.

    Comments, docstrings and formatting do not affect the digest.
    """
    sources = sorted(filter(None, map(_find_source, list_imports(module))))
    subpackages = sorted({path.relative_to(PACKAGE_DIRECTORY).parts[0] for path in sources})
    digests = [*(_summarise_module(path).digest for path in sources), *map(_compute_data_digest, subpackages)]
    return compute_digest(digest.encode() for digest in digests)


@cache
def list_imports(module: str) -> frozenset[str]:
    """Return `module` and the dotted names that it imports, following imports within the package without running it."""
    visited, pending = set(), {module}
    while pending:
        name = pending.pop()
        visited.add(name)
        if source := _find_source(name):
            parent_package = name.rpartition(".")[0] or name
            pending |= (_summarise_module(source).imported_names | {parent_package}) - visited
    return frozenset(visited)


@cache
def _find_source(name: str) -> Path | None:
    """Return the source file of a module of this package, or None for any other name."""
    package, *parts = name.split(".")
    if package != PACKAGE_DIRECTORY.name:
        return None
    stem = PACKAGE_DIRECTORY.joinpath(*parts)
    return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)


@cache
def _summarise_module(path: Path) -> _ModuleSummary:
    tree = ast.parse(path.read_bytes())
    imported_names = set()
    for statement in _iter_executed_statements(tree):
        if isinstance(statement, ast.Import):
            imported_names |= {alias.name for alias in statement.names}
        elif isinstance(statement, ast.ImportFrom):
            imported_names |= {
                str(statement.module),
                *(f"{statement.module}.{alias.name}" for alias in statement.names),
            }
    # A registry loads modules of its own package by name. An `__init__` only re-exports names lazily.
    if "importlib.import_module" in imported_names and path.stem != "__init__":
        for sibling in path.parent.rglob("*.py"):
            imported_names.add(".".join(sibling.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts))
    return _ModuleSummary(compute_digest([ast.dump(tree).encode()]), frozenset(imported_names))


def _iter_executed_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the statements nested in `node`, and delete docstrings and `if TYPE_CHECKING` blocks from the tree."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        block = getattr(node, field, [])
        block[:] = filter(_is_executed, block)
        for statement in block:
            yield statement
            yield from _iter_executed_statements(statement)


def _is_executed(statement: ast.AST) -> bool:
    match statement:
        case ast.Expr(value=ast.Constant()) | ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=[]):
            return False
    return True


@cache
def _compute_data_digest(subpackage: str) -> str:
    """Return a digest of the templates and other data files that a subpackage reads."""
    paths = sorted(path for path in (PACKAGE_DIRECTORY / subpackage).rglob("*") if path.suffix in _DATA_SUFFIXES)
    if subpackage == "deblend":
        paths += sorted(BUNDLED.glob("stan/*.stan"))
    return compute_digest(compute_file_checksum(path).encode() for path in paths)
