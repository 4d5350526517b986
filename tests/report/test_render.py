"""The report of a finished run."""

import json
import shutil
from html import escape

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from deconfuse.config.schema import parse_settings
from deconfuse.errors import InputError
from deconfuse.io.outputs.results import read_table
from deconfuse.report.manifest import ANALYSES, FIGURE_NAMES, TABLE_NAMES, list_report_inputs
from deconfuse.report.render import run_analyses, write_report
from deconfuse.report.run_results import RunResults
from deconfuse.report.source import write_source_figure

CATALOGUE_ONLY = {"maps": None, "external": None, "validation": None}


@pytest.fixture
def build_settings(finished_run, monkeypatch):
    """Return a function that overrides the run's settings. Its results include those of any smaller run."""
    monkeypatch.chdir(finished_run.directory)
    return lambda **overrides: parse_settings(finished_run.config | overrides)


@pytest.fixture
def summary(finished_run):
    return json.loads((finished_run.results / "summary.json").read_text())


@pytest.fixture
def analyse_declared_inputs(build_settings, tmp_path):
    """Return a function that runs the analyses on a directory with only the declared inputs, and names those run."""

    def analyse(**overrides):
        settings = build_settings(**overrides)
        for path in list_report_inputs(settings):
            copy = tmp_path / path.relative_to(settings.results)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
        return run_analyses(RunResults(build_settings(**overrides, results=tmp_path)))[0]

    return analyse


def write_report_to(directory, settings, **options):
    paths = [directory / name for name in ("report.html", "summary.json", "figures", "tables")]
    write_report(RunResults(settings), {}, *paths, **options)
    return paths[0].read_text(), json.loads(paths[1].read_text())


def get_row(rows, method, band):
    (row,) = (row for row in rows if (row["method"], row["band"]) == (method, band))
    return row


def test_summary_has_the_verdict_and_every_table(finished_run, summary):
    assert (summary["simulated"], summary["recommended"], summary["left_out"]) == (True, "learned", {})
    assert {"name", "sources", "fitted", "best_prior", "verdict", "notes"} <= set(summary)
    assert summary["gamma"] == json.loads((finished_run.results / "validation/gamma.json").read_text())["gamma"]
    assert any("flat prior the background is -" in line for line in summary["attention"])
    tables = {name: read_table(finished_run.results / f"tables/{name}.ecsv") for name in TABLE_NAMES}
    assert {name: len(summary[name]) for name in tables} == {name: len(table) for name, table in tables.items()}
    assert tables["fit_quality"]["background"].unit == "mJy/beam"


def test_report_has_every_figure_and_anchor(finished_run):
    assert {path.stem for path in (finished_run.results / "figures").glob("*.pdf")} == set(FIGURE_NAMES)
    page = (finished_run.results / "report.html").read_text()
    assert [name for name in ANALYSES if f'<section id="{name}">' not in page] == []


@pytest.mark.parametrize("method", ["learned", "lasso"])
def test_truth_rms_matches_the_catalogue_joined_to_the_truth(finished_run, build_settings, summary, method):
    truth = Table.read(build_settings().truth.path).to_pandas().query("scored")
    joined = Table.read(finished_run.results / method / "catalogue.fits").to_pandas().merge(truth, on="id")
    expected = ((joined["F_SPIRE_250"] - joined["spire_250"]) ** 2).mean() ** 0.5
    assert get_row(summary["truth"], method, "spire_250")["rms"] == pytest.approx(expected, rel=1e-4)


def test_background_matches_the_summed_draws_over_the_fitted_pixels(finished_run, build_settings, summary):
    pixel_count = np.isfinite(fits.getdata(finished_run.results / "learned/model_spire_250.fits")).sum()
    with RunResults(build_settings()).open_posterior("learned") as posterior:
        total_flux = np.median(np.nansum(posterior.flux("spire_250"), axis=0))
    expected = total_flux * 1e-20 * 1.19917e12 / (pixel_count * (6 / 206265) ** 2)
    assert get_row(summary["background"], "learned", "spire_250")["intensity"] == pytest.approx(expected, rel=1e-3)


def test_stacking_recovers_the_true_mean_fluxes(summary):
    bins = Table([row for row in summary["stacking"] if row["band"] == "spire_250" and row["truth"] > 2])
    stacked_flux, true_flux = (np.average(bins[column], weights=bins["sources"]) for column in ("stacked", "truth"))
    assert 0.7 < stacked_flux / true_flux < 1.5


def test_run_analyses_reads_only_declared_inputs_and_returns_declared_tables(analyse_declared_inputs, summary):
    findings = analyse_declared_inputs()
    table_names = {name: tuple(table.name for table in section.tables) for name, section in findings.items()}
    assert table_names == {name: spec.table_names for name, spec in ANALYSES.items()}
    # These inputs are optional, so their absence would raise no error.
    assert len(findings["against_truth"].tables[0].frame) == len(summary["truth"])
    assert all(sed.photometry.flux.size for sed in findings["examples"].figure_data.values())


def test_run_analyses_accepts_a_catalogue_alone(analyse_declared_inputs):
    assert set(analyse_declared_inputs(**CATALOGUE_ONLY)) == {"flux_priors", "luminosities"}


def test_run_analyses_accepts_external_fluxes_without_maps(analyse_declared_inputs):
    names = set(analyse_declared_inputs(maps=None))
    assert {"predictions", "against_truth", "residuals"} <= names
    assert not names & {"noise_maps", "convergence", "background"}


def test_write_report_on_one_map_and_a_flat_prior_recommends_no_catalogue(finished_run, build_settings, tmp_path):
    catalogue, maps = {"path": finished_run.config["catalogue"]["path"]}, finished_run.config["maps"][-1:]
    settings = build_settings(catalogue=catalogue, maps=maps, priors=["flat"], external=None, truth=None)
    _, summary = write_report_to(tmp_path, settings)
    left_out = set(summary["left_out"])
    assert not left_out & {"model_maps", "convergence", "detections", "number_counts", "background"}
    assert {"flux_priors", "colours", "stacking", "residuals", "against_truth", "learned_prior"} <= left_out
    assert (summary["recommended"], summary["best_prior"]) == (None, "flat")
    assert summary["verdict"][0].startswith("This run is for comparison only.")


def test_write_report_removes_only_its_own_outdated_files(build_settings, tmp_path):
    user_files = [tmp_path / "figures/mine.pdf", tmp_path / "tables/mine.ecsv", tmp_path / "figures/flags.pdf"]
    outdated_files = [tmp_path / "figures/stacking.pdf", tmp_path / "tables/stacking.ecsv"]
    for path in user_files + outdated_files:
        path.parent.mkdir(exist_ok=True)
        path.write_text("earlier content")
    write_report_to(tmp_path, build_settings(**CATALOGUE_ONLY))
    assert {path.read_text() for path in user_files} == {"earlier content"}
    assert not any(path.exists() for path in outdated_files)


def test_write_report_shows_notes_and_the_name_as_plain_text(build_settings, tmp_path):
    note, name = "The preset band <i>`$u$`</i> is absent.", "<i>{{ 1 }} $x$"
    page, summary = write_report_to(tmp_path, build_settings(**CATALOGUE_ONLY, name=name), notes=[note])
    assert summary["notes"] == [note]
    assert f"<li>{escape(note)}</li>" in page
    assert f"<h1>{escape(name)}</h1>" in page
    assert "<i>" not in page


def test_write_source_figure_draws_the_id_as_plain_text(build_settings, tmp_path):
    results = RunResults(build_settings())
    write_source_figure(build_settings(), str(results.ids[results.alma_rows[0]]), tmp_path / "source.svg")
    drawing = (tmp_path / "source.svg").read_text()
    assert "ALMA" in drawing
    assert "SPIRE 500 µm: residual" in drawing
    assert 'id="DejaVuSans-Oblique' not in drawing  # mathtext would set the x of the id in italics


def test_write_source_figure_draws_an_unlisted_source(finished_run, build_settings, tmp_path):
    source = read_table(finished_run.results / "learned/unlisted.fits")[0]
    write_source_figure(build_settings(), "unlisted_1", tmp_path / "source.svg")
    drawing = (tmp_path / "source.svg").read_text()
    assert f"unlisted_1; RA {source['RA']:.5f}°" in drawing
    assert "SPIRE 500 µm: residual" in drawing


def test_write_source_figure_rejects_an_unknown_id_or_format(build_settings, tmp_path):
    with pytest.raises(InputError, match="no source with the id 'nobody'"):
        write_source_figure(build_settings(), "nobody", tmp_path / "source.png")
    with pytest.raises(InputError, match="image format"):
        write_source_figure(build_settings(), "unlisted_1", tmp_path / "source.fits")
