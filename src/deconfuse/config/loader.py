"""Config files, layered as by Snakemake, but parsed more strictly and with messages that locate an error."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from deconfuse.errors import InputError

PLACEHOLDER = "FILL_IN"  # written by `deconfuse init` for values that the files do not determine
MAX_CONFIG_CHARACTER_COUNT = 500_000
MAX_CONFIG_NODE_COUNT = 100_000  # with aliases expanded

_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")


class _StrictLoader(yaml.SafeLoader):
    """A loader that refuses what YAML would misread.

    Snakemake parses the same files with a plain loader, so a value is refused instead of being read differently.
    """

    def construct_document(self, node: yaml.Node) -> Any:
        _count_nodes(node, counts={})
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            value = super().construct_object(node, deep)
        except (ValueError, KeyError, AttributeError):  # raised by the constructors of dates, numbers and booleans
            kind = node.tag.rpartition(":")[2]
            raise _build_error(node, f"{node.value!r:.40} is not a valid {kind}. Put text in quotes") from None
        if node.tag in _NUMBER_TAGS and (":" in node.value or re.fullmatch(r"[-+]?0\d+", node.value)):
            base = 60 if ":" in node.value else 8
            raise _build_error(node, f"{node.value} would be read as {value}, in base {base}. Put it in quotes")
        return value


def _build_error(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _count_nodes(node: yaml.Node, counts: dict[yaml.Node, int | None]) -> int:
    """Return the size of a node with aliases expanded. Refuse cycles, excessive sizes and duplicate keys.

    `counts` holds the size of each visited node, or None while its children are being visited.
    """
    if isinstance(node, yaml.ScalarNode):
        return 1
    if node in counts:
        if (count := counts[node]) is None:
            raise _build_error(node, "an alias refers to the value that contains it")
        return count
    children = node.value
    if isinstance(node, yaml.MappingNode):
        _check_unique_keys(node)
        children = [child for key_and_value in node.value for child in key_and_value]
    counts[node] = None
    counts[node] = count = 1 + sum(_count_nodes(child, counts) for child in children)
    if count > MAX_CONFIG_NODE_COUNT:
        raise _build_error(node, f"with its aliases expanded, it has over {MAX_CONFIG_NODE_COUNT:,} values")
    return count


def _check_unique_keys(node: yaml.MappingNode) -> None:
    """Refuse a repeated key, of which YAML would keep the last value."""
    seen_keys = set()
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen_keys:
                raise _build_error(key, f"{key.value!r} is given twice")
            seen_keys.add(key.value)


def _read_config_file(path: Path | str) -> dict[str, Any]:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CONFIG_CHARACTER_COUNT + 1)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save the config as UTF-8.") from None
    if len(text) > MAX_CONFIG_CHARACTER_COUNT:
        raise InputError(f"{path} is too long for a config. The limit is {MAX_CONFIG_CHARACTER_COUNT:,} characters.")
    if match := re.search(r"^ *(- *)?(\w+:)?\xa0", text, re.MULTILINE):
        line_number = text.count("\n", 0, match.end()) + 1
        raise InputError(f"{path}, line {line_number}: replace the no-break space (U+00A0) with an ordinary space.")
    try:
        config = yaml.load(text, _StrictLoader)
    except yaml.YAMLError as error:
        description = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise InputError(f"{path} is not valid YAML: {description}") from None
    except RecursionError:
        raise InputError(f"{path} is not a valid config: its values are nested too deeply.") from None
    if not isinstance(config, dict):
        raise InputError(f"{path} must hold keys and values, such as `catalogue:` and `maps:`.")
    return config


def read_config(paths: Iterable[Path | str]) -> dict[str, Any]:
    """Read and merge config files. Later files add to the mappings of earlier ones, and replace all other values."""
    config: dict[str, Any] = {}
    for path in paths:
        config = merge_configs(config, _read_config_file(path))
    return config


def merge_configs(base: Any, override: Any) -> Any:
    """Return `base` with the values of `override`. Mappings are merged recursively."""
    if isinstance(base, Mapping) and isinstance(override, Mapping):
        return {**base, **{key: merge_configs(base.get(key), value) for key, value in override.items()}}
    return override


def find_placeholders(config: Any, key_path: str = "") -> Iterator[str]:
    """Yield the path of each key whose value is still `PLACEHOLDER`."""
    if isinstance(config, Mapping):
        for key, value in config.items():
            yield from find_placeholders(value, f"{key_path}.{key}")
    elif isinstance(config, list):
        for index, value in enumerate(config):
            yield from find_placeholders(value, f"{key_path}[{index}]")
    elif isinstance(config, str) and config == PLACEHOLDER:
        yield key_path.lstrip(".")
