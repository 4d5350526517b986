from deconfuse.workflow.jobs.demo import simulate_field
from deconfuse.workflow.jobs.prepare import compile_kernels, compile_stan_model
from deconfuse.workflow.resources import estimate_stan_compiler_resources


rule provenance:
    output:
        WORK / "provenance/{job}-{subject}/{key}.json",
    log:
        WORK / "provenance/{job}-{subject}/{key}.log",
    localrule: True
    params:
        text=lambda wildcards: plan.format_provenance(load_jobs()[wildcards.job], wildcards.subject),
    conda:
        ENVIRONMENT
    script:
        PROVENANCE_SCRIPT


rule compile:
    input:
        declare_inputs(compile_kernels),
    output:
        marker=WORK / "compiled/{kernel_group}",
    log:
        LOGS / "compile/{kernel_group}.log",
    params:
        job=compile_kernels.name,
    priority: 1
    resources:
        **request_resources(),
    conda:
        ENVIRONMENT
    script:
        JOB_SCRIPT


rule compile_stan:
    input:
        declare_inputs(compile_stan_model),
    output:
        marker=WORK / "compiled/stan",
    log:
        LOGS / "compile_stan.log",
    params:
        job=compile_stan_model.name,
    priority: 1
    resources:
        **request_resources(estimate_stan_compiler_resources),
    conda:
        SAMPLING_ENVIRONMENT
    script:
        JOB_SCRIPT


if IS_DEMO:

    rule simulate:
        input:
            declare_inputs(simulate_field),
        output:
            SIMULATED_FILES,
            config_file=RESULTS / "simulated/config.yaml",
        log:
            LOGS / "simulate.log",
        params:
            job=simulate_field.name,
        priority: 2
        resources:
            **request_resources(),
        conda:
            ENVIRONMENT
        script:
            JOB_SCRIPT
