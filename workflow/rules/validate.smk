from deconfuse.workflow.jobs.checks import run_check
from deconfuse.workflow.jobs.score import score_methods
from deconfuse.workflow.resources import estimate_tile_resources


rule score:
    input:
        SIMULATED_FILES,
        SED_KERNELS,
        declare_inputs(score_methods),
        ids=WORK / "ids.npy",
        sources=WORK / "sources.npy",
        photometry=WORK / "photometry.npy",
        filters=WORK / "filters.json",
        catalogues=[RESULTS / method / "catalogue.fits" for method in settings.methods],
    output:
        gamma=RESULTS / "validation/gamma.ecsv",
        summary=RESULTS / "validation/gamma.json",
    log:
        LOGS / "score.log",
    params:
        job=score_methods.name,
    resources:
        **request_resources(),
    conda:
        ENVIRONMENT
    script:
        JOB_SCRIPT


rule check:
    """Fit sources that are injected into the maps, or positions without a source."""
    input:
        list_compiled_samplers,
        declare_inputs(run_check),
        unpack(get_check_inputs),
        sources=WORK / "sources.npy",
        tiles=WORK / "{prior}/tiles.npy",
        footprint=WORK / "footprint.npy",
        maps=MAPS,
    output:
        table=RESULTS / "checks/{test}_{prior}.fits",
        summary=RESULTS / "checks/{test}_{prior}.json",
    log:
        LOGS / "check/{test}_{prior}.log",
    params:
        job=run_check.name,
    resources:
        **request_resources(estimate_tile_resources),
    conda:
        SAMPLING_ENVIRONMENT
    script:
        JOB_SCRIPT
