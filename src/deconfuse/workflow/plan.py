"""What a run will do, known before any job starts. The Snakefile imports this, so it loads no numerical library."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import yaml

from deconfuse.config.input_files import iter_input_files
from deconfuse.config.loader import merge_configs
from deconfuse.config.schema import Settings
from deconfuse.errors import InputError
from deconfuse.package import BUNDLED
from deconfuse.pipeline.input_summary import InputSummary
from deconfuse.pipeline.settings import load_settings
from deconfuse.priors.registry import COMPARED_PRIORS, get_tile_order
from deconfuse.simulate import Scenario, config
from deconfuse.utils.files import write_atomically
from deconfuse.utils.hashing import compute_code_digest, compute_digest
from deconfuse.workflow.provenance import build_provenance, describe_libraries
from deconfuse.workflow.registry import JobSpec
from deconfuse.workflow.verification import forbid_modification, get_file_state

MAX_JOB_COUNT = 200  # of one rule, for one method
SOURCES_PER_SED_JOB = {"builtin": 20_000, "pcigale": 500}
SOURCES_PER_GIBBS_JOB = 20_000
TILES_PER_JOB = {"gibbs": 2000, "stan": 4}
_SKY_AREA = 4 * math.pi * (60 * math.degrees(1)) ** 2  # square arcminutes
_INPUT_CHECKS_MODULE = "deconfuse.pipeline.input_checks"


@dataclass(frozen=True)
class Plan:
    """The settings of a run and the sizes of its inputs. `scenario` is set only for the demo."""

    settings: Settings
    inputs: InputSummary
    scenario: Scenario | None = None
    uses_conda: bool = False

    @classmethod
    def from_config(cls, user_config: Mapping[str, Any], cache_directory: Path, uses_conda: bool = False) -> Self:
        """Validate a config and check its input files."""
        settings = checked_settings = load_settings(user_config)
        _reject_path_variables(settings)
        if uses_conda:
            # CmdStan is installed with the jobs' environment, so it cannot be checked yet.
            checked_settings = load_settings(merge_configs(user_config, {"deblend": {"engine": "gibbs"}}))
        return cls(settings, _check_inputs_cached(checked_settings, cache_directory), uses_conda=uses_conda)

    @classmethod
    def from_demo(cls, overrides: Mapping[str, Any], uses_conda: bool = False) -> Self:
        """Plan the demo. Its files do not exist yet, so their sizes are estimated from the scenario."""
        scenario = Scenario.model_validate(yaml.safe_load((BUNDLED / "config/demo.yaml").read_text()))
        results = str(overrides.get("results", "results/demo"))
        demo_config = config(scenario, Path(results, "simulated")) | {"priors": COMPARED_PRIORS, "results": results}
        settings = load_settings({**demo_config, **overrides})
        _reject_path_variables(settings)
        area = scenario.side**2
        source_count = round(area * scenario.density)
        tile_counts = {
            prior: math.ceil(area / _SKY_AREA * 12 * 4 ** get_tile_order(settings.deblend, prior))
            for prior in settings.active_priors
        }
        sources_per_tile = {prior: round(source_count / count) for prior, count in tile_counts.items()}
        inputs = InputSummary(sources=source_count, tiles=tile_counts, crowding=sources_per_tile)
        return cls(settings, inputs, scenario, uses_conda)

    def format_provenance(self, job: JobSpec, subject: str = "") -> str:
        """Return, as JSON, the provenance of the results of `job` for the wildcard value `subject`."""
        if (job, subject) not in self._provenance_cache:
            provenance = build_provenance(self.settings, self.inputs.checksums, job, subject, self.uses_conda)
            if self.scenario:
                provenance["simulated"] = self.scenario.model_dump()
            self._provenance_cache[job, subject] = json.dumps(provenance, default=str)
        return self._provenance_cache[job, subject]

    @cached_property
    def _provenance_cache(self) -> dict[tuple[JobSpec, str], str]:
        return {}

    def compute_key(self, job: JobSpec, subject: str = "") -> str:
        """Return the digest of a job's provenance."""
        return compute_digest([self.format_provenance(job, subject).encode()])

    def count_sed_jobs(self) -> int:
        """Return the number of jobs among which one SED fit of the catalogue is divided."""
        sed = self.settings.sed
        if sed.sources_per_job:
            return math.ceil(self.inputs.sources / sed.sources_per_job)
        return _round_job_count(self.inputs.sources / SOURCES_PER_SED_JOB[sed.engine])

    def count_tile_jobs(self, prior: str) -> int:
        """Return the number of jobs among which the tiles of `prior` are divided."""
        deblend, tile_count = self.settings.deblend, self.inputs.tiles[prior]
        if deblend.tiles_per_job:
            return math.ceil(tile_count / deblend.tiles_per_job)
        job_count = tile_count / TILES_PER_JOB[deblend.engine]
        if deblend.engine == "gibbs":
            job_count = max(job_count, self.count_fitted_sources(prior) / SOURCES_PER_GIBBS_JOB)
        return _round_job_count(job_count)

    def count_fitted_sources(self, prior: str) -> int:
        """Return an upper bound on the number of sources fitted under `prior`."""
        return min(self.inputs.sources, self.inputs.tiles[prior] * self.inputs.crowding[prior])


def _reject_path_variables(settings: Settings) -> None:
    """Raise InputError if `results` contains ``<name>``, which Snakemake cannot take literally."""
    if match := re.search(r"<[a-z][a-z0-9_]*>", str(settings.results)):
        raise InputError(f"results: Snakemake would read {match[0]} in {settings.results} as a variable. Rename it.")


def _check_inputs_cached(settings: Settings, cache_directory: Path) -> InputSummary:
    """Check the input files, unless they have passed with these settings and this code and are unmodified since."""
    paths = list(iter_input_files(settings.model_dump()))
    key_parts = (
        settings.model_dump_json(),
        [(path.resolve(), get_file_state(path)) for path in paths],
        compute_code_digest(_INPUT_CHECKS_MODULE),
        describe_libraries(_INPUT_CHECKS_MODULE),
    )
    cache_file = cache_directory / f"{compute_digest([repr(key_parts).encode()])}.json"
    if cache_file.is_file():
        return InputSummary.model_validate_json(cache_file.read_text(encoding="utf-8"))

    from deconfuse.pipeline.input_checks import check_inputs

    with forbid_modification(paths):
        inputs = check_inputs(settings)
    with write_atomically(cache_file) as partial_file:
        partial_file.write_text(inputs.model_dump_json(), encoding="utf-8")
    return inputs


def _round_job_count(job_count: float) -> int:
    """Round up to an even number, so that two cores finish together."""
    return min(2 * math.ceil(job_count / 2), MAX_JOB_COUNT)
