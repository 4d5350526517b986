from deconfuse.workflow.jobs.predict import predict_partition, write_priors
from deconfuse.workflow.jobs.refit import merge_refits, refit_partition
from deconfuse.workflow.resources import estimate_sed_resources

PREDICTIONS = list_partition_files(WORK / "predictions", ".npy", plan.count_sed_jobs())


rule predict:
    input:
        SED_KERNELS,
        declare_inputs(predict_partition),
        photometry=WORK / "photometry.npy",
        filters=WORK / "filters.json",
    output:
        sed_results=WORK / "predictions/{part}.npy",
    log:
        LOGS / "predict/{part}.log",
    params:
        job=predict_partition.name,
    resources:
        **request_resources(estimate_sed_resources),
    conda:
        ENVIRONMENT
    script:
        JOB_SCRIPT


rule make_priors:
    input:
        declare_inputs(write_priors),
        ids=WORK / "ids.npy",
        sources=WORK / "sources.npy",
        sed_results=[] if settings.flux_prior.table else PREDICTIONS,
    output:
        table=RESULTS / "priors.fits",
        priors=WORK / "priors.npy",
    log:
        LOGS / "make_priors.log",
    params:
        job=write_priors.name,
    resources:
        **request_resources(),
    conda:
        ENVIRONMENT
    script:
        JOB_SCRIPT


rule refit:
    input:
        SED_KERNELS,
        declare_inputs(refit_partition),
        photometry=WORK / "photometry.npy",
        filters=WORK / "filters.json",
        catalogue=RESULTS / "{method}/catalogue.fits",
    output:
        sed_results=temp(WORK / "{method}/refits/{part}.npy"),
    log:
        LOGS / "refit/{method}/{part}.log",
    params:
        job=refit_partition.name,
    resources:
        **request_resources(estimate_sed_resources),
    conda:
        ENVIRONMENT
    script:
        JOB_SCRIPT


rule merge_refits:
    input:
        declare_inputs(merge_refits),
        ids=WORK / "ids.npy",
        sed_results=list_partition_files(WORK / "{method}/refits", ".npy", plan.count_sed_jobs()),
    output:
        table=RESULTS / "{method}/seds.fits",
    log:
        LOGS / "merge_refits/{method}.log",
    params:
        job=merge_refits.name,
    resources:
        **request_resources(),
    conda:
        ENVIRONMENT
    script:
        JOB_SCRIPT
