"""Verification of a job's input files, and the reporting of its failures."""

import os
import shutil

import pytest
from astropy.io import fits

from deconfuse.errors import InputError
from deconfuse.io.inputs import maps
from deconfuse.workflow.lifecycle import RunLifecycle
from deconfuse.workflow.verification import forbid_modification

STORED_MAP = "results/work/maps/spire_250.fits"


@pytest.mark.parametrize(("file_name", "is_declared"), [("map.fits", True), ("{1} <i>.fits", False)])
def test_job_rejects_map_edited_after_the_run_started(positions_run, monkeypatch, file_name, is_declared):
    map_path = positions_run.directory / file_name
    shutil.move(positions_run.config["maps"][0]["path"], map_path)
    positions_run.config["maps"][0]["path"] = str(map_path)
    original_bytes = map_path.read_bytes()

    def double_map(_lifecycle):
        with fits.open(map_path, mode="update") as hdus:
            hdus["image"].data *= 2

    with monkeypatch.context() as context:
        context.setattr(RunLifecycle, "start", double_map)
        output = positions_run.execute(STORED_MAP, succeeds=False)
    assert f"{map_path} changed after the run started" in output
    assert not (positions_run.directory / STORED_MAP).exists()

    map_path.write_bytes(original_bytes)
    assert (str(map_path) in positions_run.execute(STORED_MAP)) == is_declared
    assert (positions_run.directory / STORED_MAP).exists()
    map_path.touch()
    assert "Nothing to be done" in positions_run.execute(STORED_MAP)


def test_forbid_modification_detects_edit_with_restored_content_and_mtime(tmp_path):
    path = tmp_path / "map.fits"
    path.write_text("good")
    status = path.stat()
    with pytest.raises(InputError, match="changed while it was being read"), forbid_modification([path]):
        while path.stat().st_ctime_ns == status.st_ctime_ns:  # file times have a finite resolution
            path.write_text("edit")
        path.write_text("good")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(("error_type", "has_traceback"), [(KeyError, True), (MemoryError, True), (InputError, False)])
def test_job_prints_traceback_unless_input_is_invalid(positions_run, monkeypatch, error_type, has_traceback):
    def fail_to_read(settings):
        raise error_type("injected failure")

    # Patched once the input checks have passed.
    monkeypatch.setattr(RunLifecycle, "start", lambda _: setattr(maps, "read_map", fail_to_read))
    output = positions_run.execute(STORED_MAP, succeeds=False)
    assert "injected failure" in output
    assert ("in fail_to_read" in output) == has_traceback
    assert "in fail_to_read" in (positions_run.results / "logs/read_map/spire_250.log").read_text()
