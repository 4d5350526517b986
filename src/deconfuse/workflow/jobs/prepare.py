"""Compilation of the kernels and the Stan model, before many jobs need them at once."""

from pathlib import Path

from deconfuse.workflow.registry import JobContext, define_job


@define_job()
def compile_kernels(context: JobContext, kernel_group: str, marker: Path) -> None:
    """Compile one group of numba kernels into the on-disk cache."""
    from deconfuse.pipeline import kernels

    kernels.compile_kernels(kernel_group)
    marker.touch()


@define_job()
def compile_stan_model(context: JobContext, marker: Path) -> None:
    """Compile the Stan model into the on-disk cache."""
    from deconfuse.pipeline.samplers import build_sampler

    build_sampler(context.settings.deblend)
    marker.touch()
