"""The demo, as a new user runs it: no config, and every job in its own process."""

import json
import subprocess
import sys

import pytest
from runs import ROOT, run_snakemake

from deconfuse.config.loader import read_config
from deconfuse.pipeline.settings import load_settings
from deconfuse.simulate import Scenario
from deconfuse.workflow.jobs.demo import simulate_field
from deconfuse.workflow.plan import Plan
from deconfuse.workflow.registry import JobContext


def test_simulate_field_writes_config_with_results_and_priors_of_demo(tmp_path):
    demo_settings = Plan.from_demo({"results": tmp_path / "demo"}).settings
    scenario = Scenario(side=2.5, density=10, maps=["spire_250"])
    config_file = tmp_path / "demo/simulated/config.yaml"
    simulate_field.function(JobContext(demo_settings, {"simulated": scenario.model_dump()}), config_file)
    settings = load_settings(read_config([config_file]))
    assert settings.results == demo_settings.results
    assert settings.priors == demo_settings.priors


@pytest.mark.slow
def test_demo_runs_from_simulation_to_report(tmp_path):
    arguments = ["--snakefile", ROOT / "Snakefile", "--cores", "2"]
    process = subprocess.run(
        [sys.executable, "-m", "snakemake", *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr[-5000:]
    assert "|γ| < 1" in process.stdout
    assert "The results are in results/demo. The field is simulated." in process.stdout
    summary = json.loads((tmp_path / "results/demo/summary.json").read_text())
    assert summary["simulated"]
    assert summary["recommended"] == "learned"
    assert "Nothing to be done" in run_snakemake(tmp_path, *arguments)

    # Snakemake deletes only declared outputs, so nothing remains if the rule declares every simulated file.
    run_snakemake(tmp_path, *arguments, "--delete-all-output")
    assert not list(tmp_path.glob("results/demo/simulated/*"))
