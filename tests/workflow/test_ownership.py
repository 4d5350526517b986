"""A run replaces and removes only the files that deconfuse wrote."""

import re
import shutil
import zipfile

import pytest
from matplotlib.figure import Figure
from runs import ROOT

from deconfuse.errors import InputError
from deconfuse.workflow.ownership import check_collisions, has_signature
from deconfuse.workflow.publishing import publish_files

USER_CONTENT = "the user's content"


def write_user_files(directory, names):
    paths = [directory / name for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(USER_CONTENT)
    return paths


def test_run_keeps_user_files_beside_its_own(positions_run):
    positions_run.config["results"] = "."
    names = ["figures/mine.pdf", "figures/old/flags.pdf", "tables/mine.ecsv", "logs/mine.log", "work/notes.txt"]
    paths = write_user_files(positions_run.results, [*names, "flat/mine.fits", "checks/mine_flat.fits"])
    positions_run.execute()
    assert has_signature(positions_run.results / "figures/model_maps.pdf")

    positions_run.execute("--delete-all-output")
    assert not (positions_run.results / "flat/catalogue.fits").exists()
    assert [path.read_text() for path in paths] == [USER_CONTENT] * len(paths)


def test_collisions_stop_the_run_before_its_first_job(positions_run):
    positions_run.config["results"] = "."
    names = ["report.html", "summary.json", "figures/model_maps.pdf", "tables/flags.ecsv", "flat/catalogue.fits"]
    names += ["flat/posterior.h5", "logs/read_map/spire_250.log", "work/ids.npy", "work/lock", "work/figures/a.pdf"]
    paths = write_user_files(positions_run.results, names)
    for arguments in [], ["--delete-all-output"]:
        output = positions_run.execute(*arguments, succeeds=False)
        assert set(re.findall(r"^  (\S+)$", output, re.MULTILINE)) == {name.removesuffix("/a.pdf") for name in names}
        assert "Traceback" not in output
    assert [path.read_text() for path in paths] == [USER_CONTENT] * len(paths)
    assert not (positions_run.results / "work/provenance").exists()


def test_file_in_place_of_a_result_directory_stops_the_run(positions_run):
    write_user_files(positions_run.results, ["flat"])
    assert "results/flat is a file; expected a directory" in positions_run.execute(succeeds=False)


def test_check_collisions_rejects_result_that_the_user_replaced(finished_run, tmp_path):
    results = finished_run.copy_to(tmp_path).results
    written_files = [path for path in results.rglob("*") if path.is_file()]
    check_collisions(results, written_files)

    write_user_files(results, ["report.html"])
    (results / "priors.fits").unlink()
    (results / "priors.fits").symlink_to(finished_run.results / "priors.fits")
    with pytest.raises(InputError, match=r"(?s)2 file.*priors\.fits.*report\.html"):
        check_collisions(results, written_files)


def test_has_signature_recognises_results_of_format_1(tmp_path):
    stored_files = list((ROOT / "tests/stored/format_1").iterdir())
    assert len(stored_files) > 5
    assert [path.name for path in stored_files if not has_signature(path)] == []

    Figure().savefig(tmp_path / "legacy.pdf", metadata={"CreationDate": None})
    Figure().savefig(tmp_path / "user.pdf")
    assert not has_signature(tmp_path / "legacy.pdf")
    (tmp_path / ".snakemake_timestamp").touch()
    assert has_signature(tmp_path / "legacy.pdf")
    assert not has_signature(tmp_path / "user.pdf")


def test_publish_files_removes_only_figures_that_the_new_report_lacks(finished_run, tmp_path):
    results = finished_run.copy_to(tmp_path).results
    write_user_files(results, ["figures/mine.pdf"])
    (tmp_path / "rendered").mkdir()
    shutil.copy(results / "figures/model_maps.pdf", tmp_path / "rendered")
    publish_files([tmp_path / "rendered"], results)
    assert {path.name for path in results.glob("figures/*.pdf")} == {"mine.pdf", "model_maps.pdf"}


def test_snakemake_report_includes_captioned_figures(finished_run, tmp_path):
    finished_run.execute("--report", tmp_path / "report.zip")
    with zipfile.ZipFile(tmp_path / "report.zip") as archive:
        names = {name.rpartition("/")[2] for name in archive.namelist()}
        page = archive.read("report/report.html").decode()
    figure_names = {path.name for path in finished_run.results.glob("figures/*.pdf")}
    assert len(figure_names) > 15
    assert figure_names <= names
    assert "R-hat and effective sample size" in page
