import json
import os
import re
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from deconfuse.config.loader import read_config
from deconfuse.errors import InputError
from deconfuse.package import BUNDLED, PACKAGE_DIRECTORY
from deconfuse.priors.registry import PRIORS, uses_predictions
from deconfuse.workflow.lifecycle import RunLifecycle
from deconfuse.workflow.partitions import PARTITION_PATTERN, list_partitions
from deconfuse.workflow.plan import Plan
from deconfuse.workflow.provenance import list_user_files
from deconfuse.workflow.registry import list_wildcard_values, load_jobs
from deconfuse.workflow.resources import ResourceRequest, estimate_field_resources


@contextmanager
def exit_on_input_error():
    """Print invalid input as one message, without a traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        raise SystemExit(f"deconfuse cannot start:\n{error}") from None


IS_DEMO = "catalogue" not in config and not workflow.configfiles
USES_CONDA = any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method)

with exit_on_input_error():
    read_config(workflow.configfiles)  # stricter than Snakemake, which accepts a repeated key
    if IS_DEMO:
        plan = Plan.from_demo(config, USES_CONDA)
    else:
        plan = Plan.from_config(config, Path(".snakemake/deconfuse"), USES_CONDA)
settings = plan.settings
lifecycle = RunLifecycle(plan)
config.update(json.loads(settings.model_dump_json(exclude_unset=True)))

# Jobs in conda environments must import the code that the provenance names.
os.environ.update(
    DECONFUSE_PARENT=str(PACKAGE_DIRECTORY.parent),
    DECONFUSE_REQUIREMENTS=str(BUNDLED / "requirements.txt"),
)
# Snakemake inserts this path into shell commands unquoted.
sys.executable = re.sub(r"""(?<!\\)[ '"()&;]""", r"\\\g<0>", sys.executable)

RESULTS = settings.results
WORK = RESULTS / "work"
LOGS = RESULTS / "logs"
INPUT_MAPS = [WORK / f"maps/{band}.fits" for band in settings.map_bands]
CALIBRATED_MAPS = [WORK / f"calibrated/{band}.fits" for band in settings.map_bands]
MAPS = CALIBRATED_MAPS if settings.calibrate else INPUT_MAPS
CALIBRATION_INPUTS = {"calibration": RESULTS / "calibration.json"} if settings.calibrate else {}

JOB_SCRIPT = str(BUNDLED / "scripts/run_job.py")
PROVENANCE_SCRIPT = str(BUNDLED / "scripts/write_provenance.py")
ENVIRONMENT = str(BUNDLED / "envs/deconfuse.yaml")
SAMPLING_ENVIRONMENT = str(BUNDLED / "envs/stan.yaml") if settings.deblend.engine == "stan" else ENVIRONMENT

SED_KERNELS = [ancient(WORK / "compiled/sed")] if settings.sed.engine == "builtin" else []

TARGETS = {
    "priors": [RESULTS / "priors.fits"] if settings.has_predictions else [],
    "deblend": [RESULTS / prior / "catalogue.fits" for prior in settings.active_priors],
    "validate": [],
    "report": [RESULTS / "report.html", RESULTS / "figures/.deconfuse", RESULTS / "tables/.deconfuse"],
    "injection": [RESULTS / f"checks/injection_{prior}.fits" for prior in settings.active_priors],
    "null": [RESULTS / f"checks/null_{prior}.fits" for prior in settings.active_priors],
}
if settings.catalogue.has_photometry:
    TARGETS["validate"] += [RESULTS / method / "seds.fits" for method in settings.methods]
    if settings.validation:
        TARGETS["validate"].append(RESULTS / "validation/gamma.json")
TARGET_REQUIREMENTS = {
    "priors": "catalogue.bands and catalogue.redshift, or flux_prior.table",
    "validate": "catalogue.bands and catalogue.redshift, with maps, external or validation",
}

WILDCARD_CONSTRAINTS = {
    **{wildcard: "|".join(values) or "(?!)" for wildcard, values in list_wildcard_values(settings).items()},
    "part": PARTITION_PATTERN,
    "test": "injection|null",
    "kernel_group": "sed|gibbs|joint",
    "job": "|".join(load_jobs()),
    "subject": r"\w*",
    "key": "[0-9a-f]+",
}
DECLARED_JOBS = []
SIMULATED_FILES = []
if IS_DEMO:
    SIMULATED_NAMES = ["catalogue.fits", "truth.fits", "alma.csv", *(f"{band}.fits" for band in plan.scenario.maps)]
    SIMULATED_FILES = [RESULTS / "simulated" / name for name in SIMULATED_NAMES]


wildcard_constraints:
    **WILDCARD_CONSTRAINTS,


def declare_inputs(job):
    """Return the inputs that follow from a job's declaration: its provenance file and the user's files that it reads.

    The provenance file is named after its digest, so any change to the provenance runs the job again. It includes the
    checksums of the user's files, whose mtimes are therefore ignored. Snakemake cannot take `{` or `<` literally, so
    a path that contains one is not declared; the job still verifies its checksum.
    """
    DECLARED_JOBS.append(job)
    checksums = plan.inputs.checksums

    def get_inputs(wildcards):
        subject = wildcards[job.wildcard] if job.wildcard else ""
        checked_files = [path for path in map(str, list_user_files(settings, job, subject)) if path in checksums]
        return {
            "provenance": get_provenance_file(job, subject),
            "user_files": [ancient(path) for path in checked_files if not re.search("[{<]", path)],
        }

    return unpack(get_inputs)


def get_provenance_file(job, subject):
    return WORK / f"provenance/{job.name}-{subject}/{plan.compute_key(job, subject)}.json"


def list_provenance_files(wildcards):
    """Every target requests these; Snakemake would otherwise miss a new one in a directory without its metadata."""
    return [get_provenance_file(job, subject) for job in DECLARED_JOBS for subject in job.list_subjects(settings)]


def list_target_files(target, wildcards):
    if not TARGETS[target]:
        raise SystemExit(f"The target `{target}` needs {TARGET_REQUIREMENTS.get(target, 'maps')} in the config.")
    return TARGETS[target]


def list_partition_files(directory, suffix, count):
    return [directory / f"{part}{suffix}" for part in list_partitions(count)]


def list_compiled_samplers(wildcards):
    """A trained prior uses the built-in sampler under either engine, in its search for unlisted sources."""
    names = ["joint"] if PRIORS[wildcards.prior].is_trained else []
    if settings.deblend.engine == "stan":
        names.append("stan")
    return [ancient(WORK / "compiled" / name) for name in names or ["gibbs"]]


def get_prediction_inputs(wildcards):
    return {"priors": WORK / "priors.npy"} if uses_predictions(settings, wildcards.prior) else {}


def get_training_inputs(wildcards):
    return {"trained_prior": RESULTS / wildcards.prior / "prior.json"} if PRIORS[wildcards.prior].is_trained else {}


def get_prior_inputs(wildcards):
    return get_prediction_inputs(wildcards) | get_training_inputs(wildcards)


def get_check_inputs(wildcards):
    """Injected sources copy the predictions of real sources, under any prior."""
    predictions = {"priors": WORK / "priors.npy"} if settings.has_predictions else {}
    return get_prior_inputs(wildcards) | predictions


def request_resources(estimate_resources=estimate_field_resources):
    """Return a job's resources as functions that double the request at each retry."""

    def get_request(name, wildcards, attempt):
        return getattr(estimate_resources(plan, wildcards.get("prior", "")), name) * 2 ** (attempt - 1)

    return {name: partial(get_request, name) for name in ResourceRequest._fields}


def check_declared_outputs():
    """Stop if an output or a log would replace a file that deconfuse did not write.

    This runs while the Snakefile is parsed, so it also guards `--delete-all-output` and use as a module.
    """
    if workflow.is_main_process:
        job_rules = [job_rule for job_rule in workflow.rules if job_rule.script in (JOB_SCRIPT, PROVENANCE_SCRIPT)]
        patterns = [str(pattern) for job_rule in job_rules for pattern in (*job_rule.output, *job_rule.log)]
        with exit_on_input_error():
            lifecycle.check_outputs(patterns, WILDCARD_CONSTRAINTS)
