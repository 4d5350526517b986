"""The cluster profiles, on a mock qsub and, if DECONFUSE_SLURM is set, on a real Slurm on this machine."""

import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
import pytest
from runs import ROOT, TINY_SCENARIO, Run
from snakemake.profiles import ProfileConfigFileParser

from deconfuse import read_table
from deconfuse.core.tables import to_frame

# The first job never runs, as if the scheduler had killed it. Later jobs run before qsub returns.
QSUB = """#!/bin/bash
if [ -e submitted ]; then "${@: -1}" >>job.log 2>&1; fi
echo "$@" >>submitted
echo $$
"""


@pytest.mark.parametrize(
    ("profile", "request_regex"),
    [("pbs", r"ncpus=1:mem=(\d+)mb .*walltime=0:(\d+):0"), ("sge", r"=(\d+)M .*h_rt=0:(\d+):0")],
)
def test_lost_job_is_resubmitted_with_doubled_request(tmp_path, monkeypatch, profile, request_regex):
    for name, text in {"qsub": QSUB, "qstat": "#!/bin/sh\nexit 1\n"}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    run = Run.from_scenario(tmp_path, TINY_SCENARIO, priors=["flat"], results="results")
    polling_options = ["--latency-wait", "1", "--seconds-between-status-checks", "1"]
    output = run.execute("results/footprint.fits", "--profile", str(ROOT / "config" / profile), *polling_options)

    assert (run.results / "footprint.fits").exists()
    assert "profiles/default" in output
    submitted = (tmp_path / "submitted").read_text()
    assert re.findall(r"-N (\w+)", submitted) == ["read_sources"] * 2  # local rules are not submitted
    first, second = re.findall(request_regex, submitted)
    assert [2 * int(amount) for amount in first] == [int(amount) for amount in second]


def test_workstation_profile_limits_memory():
    with (ROOT / "config/workstation/config.yaml").open() as file:
        (limit,) = ProfileConfigFileParser().parse(file)["resources"]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert 0.5 < int(limit.removeprefix("mem_mb=")) * 1e6 / memory < 1


@pytest.fixture
def slurm(monkeypatch):
    with tempfile.TemporaryDirectory() as directory:  # a short path, for munge's socket
        Path(directory).chmod(0o755)
        subprocess.run([ROOT / "tools/local_slurm.sh", "start", directory, "1"], check=True)
        monkeypatch.setenv("SLURM_CONF", f"{directory}/slurm.conf")
        monkeypatch.setenv("PATH", f"{directory}/bin:{os.environ['PATH']}")
        yield
        subprocess.run([ROOT / "tools/local_slurm.sh", "stop", directory], check=True)


def list_tile_jobs(states):
    """Return the id, memory and time limit of each job that fits tiles."""
    command = ["squeue", "--noheader", "--states", states, "--sort", "i", "--format", "%i %m %l %k"]
    lines = subprocess.check_output(command, text=True).splitlines()
    return [line.split()[:3] for line in lines if "fit_tiles" in line]


@pytest.mark.skipif(not os.environ.get("DECONFUSE_SLURM"), reason="DECONFUSE_SLURM is not set")
def test_slurm_retries_cancelled_job_and_matches_local_results(tmp_path, slurm):
    settings = {"priors": ["gaussian"], "results": "results"}
    local, remote = (Run.from_scenario(tmp_path / name, TINY_SCENARIO, **settings) for name in ("local", "remote"))
    options = ["--profile", str(ROOT / "config/slurm"), "--slurm-status-command", "squeue"]
    polling_options = ["--slurm-init-seconds-before-status-checks", "3", "--seconds-between-status-checks", "2"]
    with (tmp_path / "output.txt").open("w") as output:
        command = remote.build_command("deblend", *options, *polling_options)
        with subprocess.Popen(command, cwd=remote.directory, stdout=output, stderr=output) as snakemake:
            while snakemake.poll() is None and not list_tile_jobs("RUNNING"):
                time.sleep(0.2)
            for job, *_ in list_tile_jobs("RUNNING"):
                subprocess.run(["scancel", job], check=True)
    assert snakemake.returncode == 0, (tmp_path / "output.txt").read_text()[-5000:]

    (cancelled,), retried = list_tile_jobs("CANCELLED"), list_tile_jobs("COMPLETED")[-1]
    print("cancelled:", cancelled, "retried:", retried)
    for before, after in zip(cancelled[1:], retried[1:], strict=True):
        assert int(re.match(r"\d+", after)[0]) == 2 * int(re.match(r"\d+", before)[0])
    local.execute("deblend", cores=1)
    for name in ("priors.fits", "gaussian/catalogue.fits"):
        frames = (to_frame(read_table(run.results / name)) for run in (local, remote))
        pd.testing.assert_frame_equal(*frames, check_exact=True)
