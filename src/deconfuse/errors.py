"""Errors in the user's input, which are reported as a message without a traceback."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import TypeVar

Result = TypeVar("Result")

_MAX_LISTED_CHOICES = 20


class InputError(Exception):
    """An invalid setting or input file, or a failure of an external program."""


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Return a sentence with the closest matches of `name`, or with the first `choices` if none is close."""
    choices_by_casefold = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(name.casefold(), choices_by_casefold, n=3, cutoff=0.6)
    if matches:
        return f"Did you mean {' or '.join(repr(choices_by_casefold[match]) for match in matches)}?"
    names = list(choices_by_casefold.values())
    suffix = " and more" if len(names) > _MAX_LISTED_CHOICES else ""
    return f"The choices are {', '.join(names[:_MAX_LISTED_CHOICES])}{suffix}."


def collect_results(steps: Iterable[Callable[[], Result]]) -> list[Result]:
    """Call every step and return the results, or raise one `InputError` with the messages of all failed steps."""
    results, messages = [], []
    for step in steps:
        try:
            results.append(step())
        except InputError as error:
            messages += str(error).splitlines()
    if messages:
        raise InputError("\n".join(dict.fromkeys(messages)))
    return results
