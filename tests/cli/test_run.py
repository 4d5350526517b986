"""The Snakemake command line and environment that `deconfuse run` builds."""

import os
import subprocess
import sys

import pytest
from snakemake.cli import parse_args

from deconfuse.cli.run import build_snakemake_arguments


@pytest.fixture
def user_profile(tmp_path, monkeypatch):
    monkeypatch.delenv("SNAKEMAKE_PROFILE", raising=False)
    (tmp_path / "config.yaml").write_text("scheduler: ilp\n")
    return str(tmp_path)


def test_user_profile_overrides_default_profile_key_by_key(user_profile):
    _, options = parse_args(build_snakemake_arguments(["--profile", user_profile]))
    assert options.scheduler == "ilp"
    assert options.keep_going


def test_profile_from_environment_overrides_default_profile(user_profile, monkeypatch):
    monkeypatch.setenv("SNAKEMAKE_PROFILE", user_profile)
    assert parse_args(build_snakemake_arguments([]))[1].scheduler == "ilp"
    assert parse_args(build_snakemake_arguments(["--profile", "none"]))[1].scheduler == "greedy"


def test_run_starts_with_unwritable_home(tmp_path):
    (tmp_path / "home").touch()  # unlike permissions, a file also stops root from creating directories
    environment = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    command = [sys.executable, "-m", "deconfuse.cli", "run", "--dry-run"]
    environment["HOME"] = str(tmp_path / "home")
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
