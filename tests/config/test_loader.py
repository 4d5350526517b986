import pytest

from deconfuse.config.loader import MAX_CONFIG_CHARACTER_COUNT, read_config
from deconfuse.errors import InputError


def build_alias_chain(template):
    """Return nine levels of anchors, each of which refers nine times to the previous one."""
    levels = [f"k{level}: &k{level} " + template.format(", ".join([f"*k{level - 1}"] * 9)) for level in range(1, 10)]
    return "\n".join(["k0: &k0 {x: 1}", *levels])


def read_texts(directory, *texts):
    paths = [directory / f"{index}.yaml" for index in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text, encoding="utf-8")
    return read_config(paths)


def test_read_config_merges_mappings_and_replaces_lists(tmp_path):
    config = read_texts(tmp_path, "a: {x: 1, y: [1, 2]}\nb: 1", "a: {y: [3]}")
    assert config == {"a": {"x": 1, "y": [3]}, "b": 1}


def test_read_config_expands_aliases_and_merge_keys(tmp_path):
    config = read_texts(tmp_path, "maps:\n- &first {band: a, error: 0.5}\n- {<<: *first, band: b}\nra: '0:02:24.0'")
    assert config == {"maps": [{"band": "a", "error": 0.5}, {"band": "b", "error": 0.5}], "ra": "0:02:24.0"}


INVALID_CONFIGS = {
    "base 60 float": ("ra: 0:02:24.0", "0:02:24.0 would be read as 144.0, in base 60. Put it in quotes"),
    "base 60 integer": ("dec: -2:12:00", "base 60"),
    "octal": ("seed: 010", "would be read as 8"),
    "invalid date": ("a: 1\nname: 2024-13-05", r"'2024-13-05' is not a valid timestamp\. Put text in quotes.*line 2"),
    "invalid tagged value": ("a: !!bool maybe", "not a valid bool"),
    "duplicate key": ("a: {b: 1, b: 2}", "'b' is given twice"),
    "recursive alias": ("a: &a [*a]", "refers to the value that contains it"),
    "nested aliases": (build_alias_chain("[{}]"), "over 100,000 values"),
    "nested merge keys": (build_alias_chain("{{<<: [{}]}}"), "over 100,000 values"),
    "deep nesting": ("a:\n" + "- " * 2000, "nested too deeply"),
    "no-break space": ("a: 1\nname:\xa0field", "line 2: replace the no-break space"),
    "too long": ("#" * (MAX_CONFIG_CHARACTER_COUNT + 1), "too long"),
    "empty": ("", "must hold keys and values"),
}


@pytest.mark.parametrize(("text", "message"), INVALID_CONFIGS.values(), ids=INVALID_CONFIGS)
def test_read_config_names_cause_of_invalid_yaml(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_texts(tmp_path, text)
