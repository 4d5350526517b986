"""The agreement between the rules, the job declarations and the settings."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from runs import ROOT, run_snakemake

from deconfuse.config.schema import Settings
from deconfuse.report.manifest import list_report_inputs
from deconfuse.workflow import runner
from deconfuse.workflow.plan import Plan
from deconfuse.workflow.provenance import OPERATIONAL_SETTINGS, collect_setting_keys, expand_setting_key
from deconfuse.workflow.registry import PREDICTED_FILTERS, load_jobs

pytestmark = pytest.mark.xdist_group("rules")
SNAKEFILE = ROOT / "Snakefile"
DEMO_PRIORS = ["flat", "log_flat", "gaussian", "learned"]
DEMO_SETTINGS = Plan.from_demo({"priors": DEMO_PRIORS}).settings


@pytest.fixture(scope="module")
def job_calls(tmp_path_factory):
    """Return the arguments that each job of the demo receives, recorded by a replacement of `run_job`."""
    directory = tmp_path_factory.mktemp("rules")

    def record_call(config, log_file, threads, wildcards, job, provenance, **arguments):
        values = [item for value in arguments.values() for item in (value if isinstance(value, list) else [value])]
        paths = [value for value in values if isinstance(value, Path)]
        outputs = [path for path in paths if not path.exists()]
        inputs = [path for path in paths if path.exists()]
        if job == "render_report":
            inputs += list_report_inputs(DEMO_SETTINGS)
        if job == "simulate_field":
            outputs += [Path(entry["path"]) for entry in (*config["maps"], config["catalogue"], config["truth"])]
            outputs.append(Path(config["validation"]["path"]))
        for path in outputs:
            path.mkdir() if path.name in ("figures", "tables") else path.touch()
        call = {"job": job, "keywords": [*wildcards, *arguments], "wildcards": wildcards}
        with (directory / "calls.jsonl").open("a") as file:
            print(json.dumps(call | {"inputs": inputs, "outputs": outputs}, default=str), file=file)

    targets = ["all", "injection", "null", "results/demo/work/compiled/stan"]
    options = ["--snakefile", SNAKEFILE, "--cores", "1", "--no-hooks", "--config", f"priors={DEMO_PRIORS}"]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(runner, "run_job", record_call)
        run_snakemake(directory, *targets, *options)
    return [json.loads(line) for line in (directory / "calls.jsonl").read_text().splitlines()]


def collect_call_settings(call):
    job = load_jobs()[call["job"]]
    return collect_setting_keys(DEMO_SETTINGS, job, call["wildcards"].get(job.wildcard, ""))


def test_rule_arguments_bind_to_job_signatures(job_calls):
    assert {call["job"] for call in job_calls} == set(load_jobs())
    for call in job_calls:
        inspect.signature(load_jobs()[call["job"]].function).bind("context", **dict.fromkeys(call["keywords"]))


def test_job_inherits_the_settings_of_every_job_whose_output_it_reads(job_calls):
    producers = {path: call for call in job_calls for path in call["outputs"]}
    edges = [(producers[path], call) for call in job_calls for path in call["inputs"]]
    assert len(edges) > len(job_calls)
    for producer, consumer in edges:
        missing_keys = collect_call_settings(producer) - collect_call_settings(consumer)
        assert not missing_keys, f"add {producer['job']} to the `upstream` of {consumer['job']}"


def test_every_setting_belongs_to_a_job_or_is_operational():
    all_keys = {key for section in Settings.model_fields for key in expand_setting_key(section)}
    declared_keys = {
        key.removesuffix(".0")
        for job in load_jobs().values()
        for subject in job.list_subjects(DEMO_SETTINGS)
        for key in collect_setting_keys(DEMO_SETTINGS, job, subject)
        if not key.startswith("maps.") or key == "maps.0"
    }
    assert declared_keys - {PREDICTED_FILTERS} == all_keys - OPERATIONAL_SETTINGS
    assert all_keys >= OPERATIONAL_SETTINGS


def test_snakemake_lint_passes(tmp_path):
    assert "in a good condition" in run_snakemake(tmp_path, "--snakefile", SNAKEFILE, "--lint")


def test_snakefile_imports_no_slow_library(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "snakemake", "--snakefile", SNAKEFILE, "--list-rules"]
    import_log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in import_log.splitlines()}
    assert "deconfuse.workflow.plan" in modules
    assert not modules & {"astropy.io.fits", "astropy.wcs", "h5py", "healpy", "matplotlib", "numba", "scipy"}


def test_repository_meets_the_workflow_catalogue_rules():
    readme = (ROOT / "README.md").read_text().casefold()
    assert "snakemake" in readme
    assert "workflow" in readme
    assert (ROOT / "config/README.md").is_file()
    usage = yaml.safe_load((ROOT / ".snakemake-workflow-catalog.yml").read_text())["usage"]
    assert usage["software-stack-deployment"]["conda"]
