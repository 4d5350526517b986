"""Invalid input, failing tiles, signals and concurrent runs."""

import os
import signal
import subprocess
from contextlib import suppress

import numpy as np
import psutil
import pytest
from astropy.table import Table
from runs import Run, wait_until

from deconfuse.config.schema import parse_settings
from deconfuse.deblend.deblender import Deblender
from deconfuse.errors import InputError
from deconfuse.io.outputs.results import read_table
from deconfuse.pipeline.input_checks import check_inputs
from deconfuse.report.run_results import RunResults
from deconfuse.utils.files import write_atomically
from deconfuse.utils.locking import acquire_lock
from deconfuse.workflow.jobs.deblend import fit_tiles
from deconfuse.workflow.registry import JobContext

COMPARED_FILES = ["priors.fits", "gaussian/catalogue.fits", "gaussian/model_spire_250.fits"]


def read_results(run):
    return {name: (run.results / name).read_bytes() for name in COMPARED_FILES if (run.results / name).exists()}


def kill_when(run, is_job_running):
    """Start a run, and kill its process group at an instant at which `is_job_running()` is true."""
    command = run.build_command("deblend", cores=2)
    process = subprocess.Popen(command, cwd=run.directory, process_group=0, stderr=subprocess.DEVNULL)

    def suspend_if_job_is_running():
        if not is_job_running():
            return False
        os.killpg(process.pid, signal.SIGSTOP)
        if is_job_running():
            return True
        os.killpg(process.pid, signal.SIGCONT)
        return False

    try:
        wait_until(suspend_if_job_is_running, process)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    assert is_job_running()


@pytest.mark.slow
def test_killed_run_resumes_to_identical_results_with_other_cores_and_job_sizes(reference_run, tmp_path):
    job_sizes = {"deblend": {"tiles_per_job": 4}, "sed": reference_run.config["sed"] | {"sources_per_job": 100}}
    run = Run(tmp_path, reference_run.config | job_sizes)

    def has_unfinished_prediction():
        logs = [path.read_text() for path in run.results.glob("logs/predict/*.log")]
        return any("Started" in log and "Finished" not in log for log in logs)

    def has_unfinished_checkpoint():
        with suppress(FileNotFoundError):
            return any(path.stat().st_size for path in run.results.glob("work/gaussian/tiles/*.unfinished"))

    for is_job_running in has_unfinished_prediction, has_unfinished_checkpoint:
        kill_when(run, is_job_running)
        assert "gaussian/catalogue.fits" not in read_results(run)
        assert read_results(run).items() <= read_results(reference_run).items()
    run.execute("deblend", cores=2)
    assert list(read_results(run)) == COMPARED_FILES
    assert read_results(run) == read_results(reference_run)


def test_sighup_to_snakemake_terminates_its_jobs(positions_run):
    # The job blocks on the lock of its checkpoint.
    lock_file = "work/flat/tiles/1_of_2.lock"
    positions_run.execute(
        "results/work/flat/tiles.npy", "results/work/maps/spire_250.fits", "results/work/compiled/gibbs"
    )
    with acquire_lock(positions_run.results / lock_file):
        process = subprocess.Popen(
            positions_run.build_command("results/work/flat/tiles/1_of_2.checkpoint"),
            cwd=positions_run.directory,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # in case pytest runs under nohup
        )
        wait_until((positions_run.results / "logs/fit_tiles/flat/1_of_2.log").exists, process)
        job_processes = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGHUP)
        assert process.wait(timeout=120) != 0
        _, survivors = psutil.wait_procs(job_processes, timeout=60)
    assert job_processes
    assert not survivors


def test_second_run_on_the_same_results_is_refused(positions_run):
    with acquire_lock(positions_run.results / "work/lock"):
        assert "Another run is writing to results" in positions_run.execute(succeeds=False)


def test_invalid_config_prints_one_message_and_keeps_results(reference_run):
    expected = read_results(reference_run)
    config = reference_run.config | {"catalogue": reference_run.config["catalogue"] | {"ra": "rah"}}
    output = Run(reference_run.directory, config).execute(succeeds=False)
    assert "no column 'rah'. Did you mean 'ra'" in output
    assert "Traceback" not in output
    assert read_results(reference_run) == expected


@pytest.mark.parametrize("results", ["~no_such_user/x", "config.yaml/x", "a{b}", "<i>", "x" * 300, "a\0b"])
def test_unusable_results_path_prints_one_message(positions_run, results):
    positions_run.config["results"] = results
    output = positions_run.execute(succeeds=False)
    assert "deconfuse cannot start" in output
    assert "Traceback" not in output


def test_results_path_may_contain_glob_and_shell_characters(positions_run):
    positions_run.config["results"] = "[a]*/$b `c`"
    positions_run.execute("deblend")
    assert "Nothing to be done" in positions_run.execute("deblend")
    assert (positions_run.results / "flat/catalogue.fits").exists()


def test_fit_tiles_names_failed_tile_and_resumes_with_it(reference_run, tmp_path, monkeypatch):
    work = reference_run.results / "work"
    tiles = np.load(work / "gaussian/tiles.npy")
    fitted_tiles, failing_tiles = [], {tiles[2]}
    original_fit = Deblender.fit

    def fit_or_fail(self, tile, sources):
        fitted_tiles.append(tile.index)
        if tile.index in failing_tiles:
            raise FloatingPointError("injected failure")
        return original_fit(self, tile, sources)

    def run_fit_tiles(output):
        output.parent.mkdir(exist_ok=True)
        fit_tiles.function(
            JobContext(parse_settings(reference_run.config), provenance={}),
            prior="gaussian",
            part="1_of_1",
            sources=work / "sources.npy",
            tiles=work / "gaussian/tiles.npy",
            footprint=work / "footprint.npy",
            maps=[work / "maps/spire_250.fits"],
            priors=work / "priors.npy",
            tile_results=output,
        )

    resumed, uninterrupted = (tmp_path / name / "1_of_1.checkpoint" for name in ("resumed", "uninterrupted"))
    monkeypatch.setattr(Deblender, "fit", fit_or_fail)
    with pytest.raises(FloatingPointError, match=f"tile {tiles[2]} .* injected failure"):
        run_fit_tiles(resumed)
    assert not resumed.exists()

    (checkpoint,) = resumed.parent.glob("*.unfinished")
    checkpoint.write_bytes(checkpoint.read_bytes()[:-50])  # as after a full disk
    failing_tiles.clear()
    fitted_tiles.clear()
    run_fit_tiles(resumed)
    assert fitted_tiles == [tiles[2], tiles[-1]]
    run_fit_tiles(uninterrupted)
    assert resumed.read_bytes() == uninterrupted.read_bytes()


def test_write_atomically_keeps_old_file_when_write_fails(tmp_path):
    path = tmp_path / "result.txt"
    path.write_text("old")
    with pytest.raises(OSError, match="No space"), write_atomically(path) as partial_file:
        partial_file.symlink_to("/dev/full")
        partial_file.write_text("new")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("result.txt", "old")]


def test_check_inputs_reports_all_problems_together(reference_run):
    config = reference_run.config | {
        "maps": [{"band": "spire_250", "path": "absent.fits"}],
        "validation": {"path": "no.csv"},
    }
    with pytest.raises(InputError, match=r"(?s)absent\.fits.*no\.csv"):
        check_inputs(parse_settings(config))


def test_check_inputs_rejects_catalogue_outside_the_maps(reference_run, tmp_path):
    table = Table.read(reference_run.config["catalogue"]["path"])
    table["ra"] += 10
    table.write(tmp_path / "elsewhere.fits")
    with pytest.raises(InputError, match="No source of the catalogue lies on"):
        check_inputs(
            parse_settings({"catalogue": {"path": tmp_path / "elsewhere.fits"}, "maps": reference_run.config["maps"]})
        )


def test_check_inputs_rejects_input_that_the_run_would_overwrite(reference_run):
    table = {"path": reference_run.results / "priors.fits", "bands": [{"band": "spire_250", "flux": "a", "error": "b"}]}
    with pytest.raises(InputError, match="would overwrite"):
        check_inputs(
            parse_settings(reference_run.config | {"results": reference_run.results, "flux_prior": {"table": table}})
        )


def test_run_results_rejects_fluxes_of_an_earlier_catalogue(reference_run, tmp_path):
    results = reference_run.copy_to(tmp_path).results
    np.save(results / "work/ids.npy", np.load(results / "work/ids.npy")[::-1])
    with pytest.raises(InputError, match="earlier catalogue"):
        RunResults(parse_settings(reference_run.config | {"results": results}))


def test_read_table_rejects_result_of_a_later_release(reference_run, tmp_path):
    table = read_table(reference_run.results / "priors.fits")
    table.meta["DCFORMAT"] = 99
    table.write(tmp_path / "later.fits")
    with pytest.raises(InputError, match="later release"):
        read_table(tmp_path / "later.fits")
