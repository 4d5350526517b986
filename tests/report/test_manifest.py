"""The public names of the report, and the registry's agreement with the modules and the documentation."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from deconfuse.report.manifest import ANALYSES, FIGURE_NAMES, TABLE_NAMES

PUBLIC_FIGURES = """
    noise_maps flux_priors predictions learned_prior model_maps convergence flux_against_prior informed_against_flat
    close_pair detections against_truth residuals differences examples model_dependence stacking luminosities colours
    number_counts
"""
PUBLIC_TABLES = """
    maps fallbacks predictions learned_classes learned_trends learned_parameters fit_quality convergence flags
    flags_by_prior unlisted_count unlisted flux_against_prior flux_against_prior_curves informed_against_flat close_pair
    detections asymmetry truth truth_curves gamma_statistics gamma_differences groups model_dependence stacking
    luminosities luminosity_curves colours number_counts background
"""


def test_manifest_keeps_the_public_names():
    assert set(FIGURE_NAMES) >= set(PUBLIC_FIGURES.split())
    assert set(TABLE_NAMES) >= set(PUBLIC_TABLES.split())
    assert set(ANALYSES) >= {"flags", "unlisted_sources", "background"}
    assert len(set(TABLE_NAMES)) == len(TABLE_NAMES)


def test_documentation_lists_every_figure_and_table():
    documentation = (Path(__file__).parents[2] / "docs/report.md").read_text()
    assert [name for name in (*ANALYSES, *TABLE_NAMES) if f"`{name}`" not in documentation] == []


@pytest.mark.parametrize("name", FIGURE_NAMES)
def test_every_figure_has_a_plot_function(name):
    assert callable(getattr(import_module(f"deconfuse.report.plotting.{name}"), f"plot_{name}"))


def test_manifest_imports_only_the_settings_and_analyses_import_no_matplotlib():
    script = """
import sys
from importlib import import_module
import deconfuse.config.schema, deconfuse.priors.registry
modules_before = set(sys.modules)
from deconfuse.report.manifest import ANALYSES
assert set(sys.modules) - modules_before == {"deconfuse.report", "deconfuse.report.manifest"}
sys.modules["matplotlib"] = None  # importing it now raises ImportError
for name in ANALYSES:
    import_module(f"deconfuse.report.analyses.{name}").run_analysis
"""
    subprocess.run([sys.executable, "-c", script], check=True)
