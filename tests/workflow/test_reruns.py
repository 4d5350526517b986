"""The rules that a changed setting runs again."""

import re
import shutil

import pytest


@pytest.fixture
def copied_run(finished_run, tmp_path):
    return finished_run.copy_to(tmp_path)


def list_planned_rules(run):
    rule_names = re.findall(r"^(\w+) +\d+$", run.execute("--dry-run"), re.MULTILINE)
    return set(rule_names) - {"total", "all", "default", "provenance"}


def test_operational_setting_reruns_nothing(copied_run):
    copied_run.config["sed"]["timeout"] = 5
    assert list_planned_rules(copied_run) == set()


def test_seed_does_not_rerun_predictions(copied_run):
    copied_run.config["seed"] = 7
    rules = list_planned_rules(copied_run)
    assert {"fit_tiles", "learn", "refit", "score"} <= rules
    assert not rules & {"predict", "make_priors", "read_map", "footprint"}


def test_matching_radius_reruns_only_score_and_report(copied_run):
    copied_run.config["validation"]["radius"] = 0.9
    assert list_planned_rules(copied_run) == {"score", "write_report"}


def test_prior_inflation_does_not_rerun_predictions(copied_run):
    copied_run.config["flux_prior"] = {"inflation": 3}
    rules = list_planned_rules(copied_run)
    assert "make_priors" in rules
    assert "predict" not in rules


def test_deleted_figures_directory_reruns_only_report(copied_run):
    shutil.rmtree(copied_run.results / "figures")
    assert list_planned_rules(copied_run) == {"write_report"}
