"""The approximate cost of a run with the built-in engines."""

from typing import NamedTuple

from deconfuse.priors.registry import PRIORS
from deconfuse.workflow.plan import Plan
from deconfuse.workflow.resources import estimate_field_resources, estimate_sed_resources, estimate_tile_resources

SECONDS_PER_SED_FIT = 0.8e-3
STARTUP_SECONDS = 150  # compiling the kernels and starting the jobs
_FLOAT_BYTES = 4
_SED_ROW_BYTES = 100


class CostEstimate(NamedTuple):
    """The CPU time and disk space of a run, and the memory that its largest job requests."""

    cpu_seconds: float
    memory_mb: float
    disk_mb: float


def estimate_cost(plan: Plan) -> CostEstimate:
    """Return the approximate cost of the default target."""
    settings, inputs = plan.settings, plan.inputs
    band_count, priors = len(settings.maps), settings.active_priors
    fitted_counts = {prior: plan.count_fitted_sources(prior) for prior in priors}
    sed_fit_count = 0
    if settings.catalogue.has_photometry:
        sed_fit_count = inputs.sources * (1 + len(settings.external)) + sum(fitted_counts.values())

    deblend_seconds = band_count * sum(PRIORS[prior].cpu_seconds * count for prior, count in fitted_counts.items())
    cpu_seconds = STARTUP_SECONDS + SECONDS_PER_SED_FIT * sed_fit_count + deblend_seconds

    requests = [estimate_field_resources(plan), estimate_sed_resources(plan)]
    requests += [estimate_tile_resources(plan, prior) for prior in priors]

    draw_bytes = _FLOAT_BYTES * settings.deblend.stored_draws * band_count * sum(fitted_counts.values())
    input_row_bytes = 300 + 9 * inputs.bands
    catalogue_row_bytes = 50 + 46 * band_count
    table_bytes = (
        inputs.sources * (input_row_bytes + len(priors) * catalogue_row_bytes) + _SED_ROW_BYTES * sed_fit_count
    )
    images_per_band = 2 + 3 * len(priors)  # image and error; model, residual and p-value
    image_bytes = _FLOAT_BYTES * inputs.pixels * band_count * images_per_band
    disk_mb = (draw_bytes + table_bytes + image_bytes) / 1e6
    return CostEstimate(cpu_seconds, max(request.mem_mb for request in requests), disk_mb)
