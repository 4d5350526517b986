"""The report's sentences, table cells and colours."""

import numpy as np
import pandas as pd
import pytest

from deconfuse.priors.registry import PRIORS, PriorSpec
from deconfuse.report.findings import ReportTable
from deconfuse.report.labels import join_words, shorten_id
from deconfuse.report.outcome import format_recommendation
from deconfuse.report.plotting.style import assign_colours
from deconfuse.report.tables import format_table


@pytest.mark.parametrize(("words", "expected"), [("", ""), ("a", "a"), ("ab", "a and b"), ("abc", "a, b and c")])
def test_join_words_puts_the_conjunction_last(words, expected):
    assert join_words(words) == expected


def test_shorten_id_keeps_both_ends():
    assert shorten_id(40) == "40"
    assert shorten_id("a" * 20 + "b" * 20) == "a" * 15 + "…" + "b" * 15


def test_format_recommendation_recommends_a_trained_prior():
    assert format_recommendation("learned").startswith("Use learned/catalogue.fits.")


@pytest.mark.parametrize("prior", ["flat", "log_flat", "gaussian"])
def test_format_recommendation_marks_other_priors_as_comparisons(prior):
    sentence = format_recommendation(prior)
    assert sentence.startswith("This run is for comparison only.")
    assert "`learned` among the `priors`" in sentence
    assert f"Use {prior}" not in sentence


def test_assign_colours_gives_a_new_prior_a_distinct_colour(monkeypatch):
    monkeypatch.setitem(PRIORS, "new", PriorSpec("new", "", cpu_seconds=1))
    colours = assign_colours(["blind"])
    assert {"new", "blind"} <= set(colours)
    assert len(set(colours.values())) == len(colours)


def test_format_table_formats_each_kind_of_column():
    frame = pd.DataFrame(
        {"band": ["a", "b"], "sources": [12345, 0], "share_below": [0.123, np.nan], "area": [-0.5, 2], "ra": [1, 2.5]}
    )
    table = format_table(ReportTable("name", frame, units={"area": "deg2"}))
    assert table.headings == ["band", "sources", "fraction below", "area (deg²)", "RA"]
    assert table.is_numeric == [False, True, True, True, True]
    assert table.rows == [("a", "12,345", "12.3%", "−0.500", "1.00000"), ("b", "0", "–", "2", "2.50000")]
