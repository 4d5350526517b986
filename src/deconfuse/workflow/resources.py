"""The memory and time that each kind of job requests from a scheduler. The requests are deliberately generous."""

import math
from typing import NamedTuple

from deconfuse.priors.registry import PRIORS
from deconfuse.workflow.plan import Plan

STARTUP_MINUTES = 10
SED_SECONDS_PER_SOURCE = {"builtin": 0.02, "pcigale": 100}
SED_MEMORY_MB = {"builtin": 1000, "pcigale": 8000}
INFORMED_SECONDS_PER_SOURCE, UNINFORMED_SECONDS_PER_SOURCE = 0.02, 0.2
SAMPLER_TIME_FACTOR = {"gibbs": 1, "stan": 100}
STAN_COMPILER_MEMORY_MB = 4000


class ResourceRequest(NamedTuple):
    """Snakemake's standard resources, in MB and minutes."""

    mem_mb: int
    runtime: int


def estimate_field_resources(plan: Plan, prior: str = "") -> ResourceRequest:
    """Return the request of a job that holds the whole catalogue and one map in memory."""
    inputs = plan.inputs
    catalogue_bytes = inputs.sources * (600 + 20 * inputs.bands)
    map_bytes = 20 * inputs.pixels
    minutes = 10 + inputs.sources / 1e5 + inputs.pixels / 1e7
    return _round_request(1500 + (catalogue_bytes + map_bytes) / 1e6, minutes)


def estimate_calibration_resources(plan: Plan, prior: str = "") -> ResourceRequest:
    """Return the request of the job that holds a corrected copy of every map in memory."""
    request = estimate_field_resources(plan)
    return request._replace(mem_mb=request.mem_mb + math.ceil(8 * plan.inputs.pixels * len(plan.settings.maps) / 1e6))


def estimate_sed_resources(plan: Plan, prior: str = "") -> ResourceRequest:
    """Return the request of a job that fits the SEDs of one partition of the catalogue."""
    engine = plan.settings.sed.engine
    seconds = SED_SECONDS_PER_SOURCE[engine] * plan.inputs.sources / plan.count_sed_jobs()
    return _round_request(SED_MEMORY_MB[engine], seconds / 60)


def estimate_tile_resources(plan: Plan, prior: str) -> ResourceRequest:
    """Return the request of a job that fits one partition of the tiles of `prior`."""
    seconds_per_source = INFORMED_SECONDS_PER_SOURCE if PRIORS[prior].is_informed else UNINFORMED_SECONDS_PER_SOURCE
    seconds_per_source *= SAMPLER_TIME_FACTOR[plan.settings.deblend.engine]
    total_seconds = seconds_per_source * plan.count_fitted_sources(prior) + plan.inputs.tiles[prior]
    draws_mb = 0.2 * plan.inputs.crowding[prior] * len(plan.settings.maps)
    return _round_request(1000 + draws_mb, total_seconds / plan.count_tile_jobs(prior) / 60)


def estimate_stan_compiler_resources(plan: Plan, prior: str = "") -> ResourceRequest:
    """Return the request of the job that compiles the Stan model."""
    return _round_request(STAN_COMPILER_MEMORY_MB, minutes=10)


def _round_request(memory_mb: float, minutes: float) -> ResourceRequest:
    return ResourceRequest(math.ceil(memory_mb), STARTUP_MINUTES + math.ceil(minutes))
