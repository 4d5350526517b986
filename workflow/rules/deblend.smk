from deconfuse.workflow.jobs.calibrate import write_calibration
from deconfuse.workflow.jobs.deblend import fit_tiles, merge_tiles, select_tiles, train_prior
from deconfuse.workflow.resources import estimate_calibration_resources, estimate_tile_resources


if settings.calibrate and settings.maps:

    rule calibrate:
        input:
            ancient(WORK / "compiled/joint"),
            declare_inputs(write_calibration),
            sources=WORK / "sources.npy",
            footprint=WORK / "footprint.npy",
            maps=INPUT_MAPS,
        output:
            calibrated_maps=CALIBRATED_MAPS,
            calibration=RESULTS / "calibration.json",
        log:
            LOGS / "calibrate.log",
        params:
            job=write_calibration.name,
        threads: 2
        resources:
            **request_resources(estimate_calibration_resources),
        conda:
            ENVIRONMENT
        script:
            JOB_SCRIPT


rule select_tiles:
    input:
        declare_inputs(select_tiles),
        sources=WORK / "sources.npy",
        footprint=WORK / "footprint.npy",
    output:
        tiles=WORK / "{prior}/tiles.npy",
    log:
        LOGS / "select_tiles/{prior}.log",
    localrule: True
    params:
        job=select_tiles.name,
    resources:
        **request_resources(),
    conda:
        ENVIRONMENT
    script:
        JOB_SCRIPT


rule learn:
    input:
        ancient(WORK / "compiled/joint"),
        declare_inputs(train_prior),
        unpack(get_prediction_inputs),
        sources=WORK / "sources.npy",
        footprint=WORK / "footprint.npy",
        maps=MAPS,
    output:
        trained_prior=RESULTS / "{prior}/prior.json",
    log:
        LOGS / "learn/{prior}.log",
    params:
        job=train_prior.name,
    threads: 4
    resources:
        **request_resources(),
    conda:
        ENVIRONMENT
    script:
        JOB_SCRIPT


rule fit_tiles:
    input:
        list_compiled_samplers,
        declare_inputs(fit_tiles),
        unpack(get_prior_inputs),
        sources=WORK / "sources.npy",
        tiles=WORK / "{prior}/tiles.npy",
        footprint=WORK / "footprint.npy",
        maps=MAPS,
    output:
        tile_results=temp(WORK / "{prior}/tiles/{part}.checkpoint"),
    log:
        LOGS / "fit_tiles/{prior}/{part}.log",
    params:
        job=fit_tiles.name,
    resources:
        **request_resources(estimate_tile_resources),
    conda:
        SAMPLING_ENVIRONMENT
    script:
        JOB_SCRIPT


rule merge_tiles:
    input:
        declare_inputs(merge_tiles),
        unpack(get_training_inputs),
        ids=WORK / "ids.npy",
        memberships=WORK / "memberships.npy",
        sources=WORK / "sources.npy",
        tiles=WORK / "{prior}/tiles.npy",
        maps=INPUT_MAPS,
        tile_results=lambda wildcards: list_partition_files(
            WORK / wildcards.prior / "tiles", ".checkpoint", plan.count_tile_jobs(wildcards.prior)
        ),
        **CALIBRATION_INPUTS,
    output:
        catalogue=RESULTS / "{prior}/catalogue.fits",
        unlisted=RESULTS / "{prior}/unlisted.fits",
        posterior=RESULTS / "{prior}/posterior.h5",
        models=[RESULTS / "{prior}" / f"model_{band}.fits" for band in settings.map_bands],
        residuals=[RESULTS / "{prior}" / f"residual_{band}.fits" for band in settings.map_bands],
        p_values=[RESULTS / "{prior}" / f"p_value_{band}.fits" for band in settings.map_bands],
    log:
        LOGS / "merge_tiles/{prior}.log",
    params:
        job=merge_tiles.name,
    resources:
        **request_resources(),
    conda:
        ENVIRONMENT
    script:
        JOB_SCRIPT
