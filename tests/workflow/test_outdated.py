"""Results from other settings or input files are moved aside."""

import json
import shutil

import pytest
from astropy.io import fits

from deconfuse.pipeline.input_summary import InputSummary
from deconfuse.pipeline.settings import load_settings
from deconfuse.workflow.outdated import archive_outdated_results
from deconfuse.workflow.plan import Plan


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_run_archives_results_of_a_changed_map(positions_run):
    results = positions_run.results
    positions_run.execute("deblend")
    flat_files = read_files(results / "flat")
    shutil.copytree(results / "flat", results / "flat_backup")

    fits.setval(positions_run.config["maps"][0]["path"], "OBSERVER", value="edited")
    positions_run.config["priors"] = ["log_flat"]
    output = positions_run.execute("deblend")
    (archive,) = (results / "outdated").iterdir()
    assert not (results / "flat").exists()
    assert read_files(archive / "flat") == read_files(results / "flat_backup") == flat_files
    assert f"{archive.name}: flat/" in output
    assert f"{archive.name}: flat/" in (results / "logs/check_inputs.log").read_text()

    # A result that the run writes again leaves no copy.
    positions_run.config["seed"] = 1
    positions_run.execute("deblend")
    assert list((results / "outdated").iterdir()) == [archive]


REPORT_NAMES = {"report.html", "summary.json", "figures", "tables"}
SAMPLED_NAMES = {"calibration.json", "flat", "gaussian", "learned", "lasso", "validation", *REPORT_NAMES}


@pytest.mark.parametrize(
    ("changes", "expected_names"),
    [
        ({}, set()),
        ({"deblend": {"tiles_per_job": 3}}, set()),
        ({"name": "another name"}, REPORT_NAMES),
        ({"priors": ["log_flat"]}, {"lasso", "validation", *REPORT_NAMES}),
        ({"external": []}, {"blind", "validation", *REPORT_NAMES}),
        ({"seed": 9}, SAMPLED_NAMES),
        ({"calibrate": False}, SAMPLED_NAMES),
    ],
)
def test_archive_outdated_results_moves_only_affected_files(finished_run, tmp_path, changes, expected_names):
    run = finished_run.copy_to(tmp_path)
    settings = load_settings(run.config | {"results": run.results} | changes)
    archive = archive_outdated_results(Plan(settings, InputSummary(sources=0)))
    assert ({path.name for path in archive.iterdir()} if archive else set()) == expected_names
    assert not [path for name in expected_names for path in run.results.glob(f"{name}/[!.]*")]


def test_archive_outdated_results_keeps_result_that_is_an_input(finished_run, tmp_path):
    run = finished_run.copy_to(tmp_path)
    external = run.config["external"][0] | {"path": run.results / "flat/catalogue.fits"}
    changes = {"results": run.results, "priors": ["gaussian"], "seed": 9, "external": [external]}
    archive_outdated_results(Plan(load_settings(run.config | changes), InputSummary(sources=0)))
    assert [path.name for path in (run.results / "flat").iterdir()] == ["catalogue.fits"]


def test_archive_outdated_results_keeps_current_result_of_release_0_1_0(positions_run):
    catalogue = positions_run.config["catalogue"] | {"missing": [-99, -99.9, -99.99, -999, -999.9, -9999]}
    provenance = {"version": "0.1.0", "code": "0", "settings": {"catalogue": catalogue, "seed": 0}, "sha256": {}}
    positions_run.results.mkdir()
    (positions_run.results / "summary.json").write_text(json.dumps({"format": 1, "provenance": provenance}))
    for seed, is_outdated in (0, False), (1, True):
        settings = load_settings(positions_run.config | {"results": positions_run.results, "seed": seed})
        assert bool(archive_outdated_results(Plan(settings, InputSummary(sources=0)))) == is_outdated
