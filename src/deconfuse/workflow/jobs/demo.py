"""Simulation of the demo's input files."""

from pathlib import Path

from deconfuse.priors.registry import COMPARED_PRIORS
from deconfuse.workflow.registry import JobContext, define_job


@define_job()
def simulate_field(context: JobContext, config_file: Path) -> None:
    """Write the field of the provenance's scenario, and beside it `config_file`, which describes the demo's run."""
    from deconfuse.simulate.field import simulate
    from deconfuse.simulate.scenario import Scenario

    field = simulate(Scenario.model_validate(context.provenance["simulated"]))
    field_directory = config_file.parent
    field.write(field_directory, results=str(field_directory.parent), priors=list(COMPARED_PRIORS))
