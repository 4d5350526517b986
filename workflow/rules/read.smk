from deconfuse.workflow.jobs.read import read_external_fluxes, read_photometry, read_sky_map, read_sources, write_footprint


rule read_sources:
    input:
        SIMULATED_FILES,
        declare_inputs(read_sources),
    output:
        ids=WORK / "ids.npy",
        memberships=WORK / "memberships.npy",
        sources=WORK / "sources.npy",
    log:
        LOGS / "read_sources.log",
    params:
        job=read_sources.name,
    resources:
        **request_resources(),
    conda:
        ENVIRONMENT
    script:
        JOB_SCRIPT


rule read_photometry:
    input:
        SIMULATED_FILES,
        declare_inputs(read_photometry),
    output:
        photometry=WORK / "photometry.npy",
        filters=WORK / "filters.json",
    log:
        LOGS / "read_photometry.log",
    params:
        job=read_photometry.name,
    resources:
        **request_resources(),
    conda:
        ENVIRONMENT
    script:
        JOB_SCRIPT


rule read_map:
    input:
        SIMULATED_FILES,
        declare_inputs(read_sky_map),
    output:
        sky_map=WORK / "maps/{band}.fits",
    log:
        LOGS / "read_map/{band}.log",
    params:
        job=read_sky_map.name,
    resources:
        **request_resources(),
    conda:
        ENVIRONMENT
    script:
        JOB_SCRIPT


rule read_external:
    input:
        SIMULATED_FILES,
        declare_inputs(read_external_fluxes),
    output:
        catalogue=RESULTS / "{external}/catalogue.fits",
    log:
        LOGS / "read_external/{external}.log",
    params:
        job=read_external_fluxes.name,
    resources:
        **request_resources(),
    conda:
        ENVIRONMENT
    script:
        JOB_SCRIPT


rule footprint:
    input:
        declare_inputs(write_footprint),
        sources=WORK / "sources.npy",
    output:
        footprint=WORK / "footprint.npy",
        moc=RESULTS / "footprint.fits",
    log:
        LOGS / "footprint.log",
    localrule: True
    params:
        job=write_footprint.name,
    resources:
        **request_resources(),
    conda:
        ENVIRONMENT
    script:
        JOB_SCRIPT
