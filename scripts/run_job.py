"""Run the job in `params.job`, passing the rule's named files, wildcards and other params as keyword arguments."""

import gc
import os
import sys
from pathlib import Path

sys.path.append(os.environ["DECONFUSE_PARENT"])  # a conda environment contains only the dependencies
gc.set_threshold(50_000)  # imports dominate a small job, and frequent collections slow them

from deconfuse.workflow.runner import run_job  # noqa: E402

files = {
    name: Path(value) if isinstance(value, str) else [Path(path) for path in value]
    for name, value in [*snakemake.input.items(), *snakemake.output.items()]
}
wildcards, params = dict(snakemake.wildcards.items()), dict(snakemake.params.items())
files.pop("user_files", None)  # the job takes their paths from the settings
params.pop("captions", None)  # for the caption templates of `snakemake --report`
run_job(snakemake.config, Path(snakemake.log[0]), snakemake.threads, wildcards, **files, **params)
