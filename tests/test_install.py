"""The workflow outside a checkout: from a wheel, and as another workflow's module."""

import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile

import numpy as np
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from runs import ROOT, TINY_SCENARIO, Run, run_snakemake

from deconfuse import read_table


def run_command(*command, directory, **options):
    process = subprocess.run(
        command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert process.returncode == 0, process.stdout[-5000:]
    return process.stdout


@pytest.mark.slow
def test_wheel_deblends_from_another_directory(tmp_path):
    run_command(
        sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, directory=ROOT
    )
    environment = tmp_path / "someone's environment"
    venv.create(environment, symlinks=True)
    packages = next(environment.glob("lib/*/site-packages"))
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(packages)
    # This exposes the dependencies but not the checkout, because nested .pth files are not read.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    installed = set(packages.rglob("*"))

    settings = {"priors": ["gaussian"], "results": 'rés ult\'s "1"', "deblend": {"tiles_per_job": 100}}
    run = Run.from_scenario(tmp_path / 'chämp\'s "{1}"', TINY_SCENARIO, **settings)
    run.config["sed"]["sources_per_job"] = 1000
    (tmp_path / "my config.yaml").write_text(yaml.safe_dump(run.config, allow_unicode=True), encoding="utf-8-sig")
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [environment / "bin/python", "-m", "deconfuse.cli", "run", "deblend", "--cores", "2"]
    output = run_command(*command, "--configfile", "my config.yaml", directory=tmp_path, env=variables)

    assert str(packages / "deconfuse/bundled/profiles/default") in output
    assert np.isfinite(read_table(tmp_path / settings["results"] / "gaussian/catalogue.fits")["F_SPIRE_250"]).any()
    assert all("__pycache__" in path.parts for path in set(packages.rglob("*")) - installed)


def test_workflow_runs_as_a_snakemake_module(tmp_path):
    run = Run.from_scenario(tmp_path, TINY_SCENARIO, priors=["flat"], results="mine")
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"deconfuse": run.config, "unrelated": 1}))
    (tmp_path / "Snakefile").write_text((ROOT / "docs/api.md").read_text().split("```snakemake\n")[1].split("```")[0])
    planned = run_snakemake(tmp_path, "--cores", "1", "--dry-run")
    assert all(f"deconfuse_{rule}" in planned for rule in ("fit_tiles", "predict", "score"))
    run_snakemake(tmp_path, "mine/footprint.fits", "--cores", "1")
    assert (tmp_path / "mine/footprint.fits").exists()
    (tmp_path / "mine/report.html").write_text("the user's page")
    assert "deconfuse did not write" in run_snakemake(tmp_path, "--cores", "1", succeeds=False)


def test_pinned_versions_satisfy_every_requirement():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = dict(line.split(" ;")[0].split("==") for line in lines if not line.startswith("#"))
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for requirement in map(Requirement, group):
            assert pins[canonicalize_name(requirement.name)] in requirement.specifier
