from deconfuse.config.schema import BASELINE_METHOD
from deconfuse.priors.registry import get_tile_order
from deconfuse.report.manifest import FIGURE_CAPTIONS, list_report_inputs
from deconfuse.workflow.jobs.baseline import write_baseline
from deconfuse.workflow.jobs.report import render_report


report: "../report/workflow.rst"


if settings.truth and settings.active_priors:
    BASELINE_TILE_PRIOR = max(settings.active_priors, key=partial(get_tile_order, settings.deblend))

    rule fit_baseline:
        """Fit the LASSO on the smallest tiles, for the comparison with the truth."""
        input:
            declare_inputs(write_baseline),
            ids=WORK / "ids.npy",
            sources=WORK / "sources.npy",
            tiles=WORK / BASELINE_TILE_PRIOR / "tiles.npy",
            footprint=WORK / "footprint.npy",
            maps=MAPS,
        output:
            catalogue=RESULTS / BASELINE_METHOD / "catalogue.fits",
        log:
            LOGS / "fit_baseline.log",
        params:
            job=write_baseline.name,
            prior=BASELINE_TILE_PRIOR,
        resources:
            **request_resources(),
        conda:
            ENVIRONMENT
        script:
            JOB_SCRIPT


rule write_report:
    """Render the report. The job copies the figures and tables to figures/ and tables/, which marker files represent."""
    input:
        SIMULATED_FILES,
        SED_KERNELS if settings.catalogue.has_photometry and settings.validation else [],
        list_report_inputs(settings),
        declare_inputs(render_report),
    output:
        touch(RESULTS / "figures/.deconfuse"),
        touch(RESULTS / "tables/.deconfuse"),
        page=report(RESULTS / "report.html", "../report/page.rst", category="Report"),
        summary=report(RESULTS / "summary.json", "../report/summary.rst", category="Report"),
        figures=report(directory(WORK / "figures"), "../report/figures.rst", "Figures", patterns=["{figure}.pdf"]),
        tables=report(directory(WORK / "tables"), "../report/tables.rst", "Tables", patterns=["{table}.ecsv"]),
    log:
        LOGS / "write_report.log",
    params:
        job=render_report.name,
        notes=plan.inputs.notes,
        captions=FIGURE_CAPTIONS,
    resources:
        **request_resources(),
    conda:
        ENVIRONMENT
    script:
        JOB_SCRIPT
