"""The interface between an analysis and the renderer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd


class MissingInputError(Exception):
    """An analysis lacks an input. The message completes the sentence "It needs ..."."""


@dataclass(frozen=True)
class ReportTable:
    """A table for `tables/` and `summary.json`. A table with a title also appears on the page."""

    name: str
    frame: pd.DataFrame
    title: str = ""
    units: Mapping[str, str] = field(default_factory=dict)  # by column name


@dataclass(frozen=True)
class Findings:
    """The result of one analysis. In its sentences, backticks mark settings and commands.

    Attributes
    ----------
    details
        The sentences that follow `AnalysisSpec.caption` on the page.
    tables
        The tables that `AnalysisSpec.table_names` lists.
    figure_data
        The first argument of the analysis's plot function.
    verdict, attention
        Sentences for the two lists at the top of the page.
    literal_text
        A last sentence that quotes the user's text, so its backticks are not markup.
    """

    details: Sequence[str]
    tables: Sequence[ReportTable]
    figure_data: Any = None
    verdict: Sequence[str] = ()
    attention: Sequence[str] = ()
    literal_text: str = ""


def require_input(is_available: object, description: str) -> None:
    """Raise MissingInputError with `description` unless `is_available` is truthy."""
    if not is_available:
        raise MissingInputError(description)
