"""The result files of a finished run."""

import json
import re

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from deconfuse.core.flags import Flag
from deconfuse.core.tables import to_frame
from deconfuse.io.outputs.results import read_table

PRIORS, BANDS = ("flat", "gaussian", "learned"), (250, 350, 500)


@pytest.fixture(scope="module")
def read_result(finished_run):
    def read_frame(name):
        return to_frame(read_table(finished_run.results / name)).set_index("id")

    return read_frame


@pytest.fixture(scope="module")
def truth(finished_run):
    return to_frame(Table.read(finished_run.config["truth"]["path"])).query("scored").set_index("id")


def test_tables_list_every_source_in_catalogue_order(finished_run, read_result):
    ids = to_frame(Table.read(finished_run.config["catalogue"]["path"]))["id"].to_list()
    for name in "priors.fits", *(f"{prior}/{file}.fits" for prior in PRIORS for file in ("catalogue", "seds")):
        assert read_result(name).index.to_list() == ids


def test_priors_follow_pearson_et_al(read_result):
    priors = read_result("priors.fits")
    fitted, fallback = priors[priors["fallback"] == ""], priors[priors["fallback"] != ""]
    assert {"no_redshift", "not_a_galaxy"} <= set(fallback["fallback"])
    assert fitted["spire_250_mean"].equals(fitted["spire_250_pred"])
    assert fitted["spire_350_sigma"].to_numpy() == pytest.approx(2 * fitted["spire_350_pred_err"])
    assert (fallback["spire_500_sigma"] == 1000).all()
    assert (fallback["spire_500_mean"] == fallback["spire_500_pred"].fillna(7)).all()


@pytest.mark.parametrize("prior", PRIORS)
def test_catalogue_has_flux_or_unobserved_flag_for_every_source(finished_run, read_result, prior):
    catalogue = read_result(f"{prior}/catalogue.fits")
    lower, flux, upper = (catalogue[name] for name in ("FErr_SPIRE_250_l", "F_SPIRE_250", "FErr_SPIRE_250_u"))
    assert flux.isna().equals(catalogue["Flags_SPIRE_250"] & Flag.UNOBSERVED > 0)
    assert ((lower <= flux) & (flux <= upper))[flux.notna()].all()
    np.testing.assert_allclose(catalogue["FErr_SPIRE_250"], (upper - lower) / 2, rtol=1e-6)
    assert read_table(finished_run.results / prior / "catalogue.fits")["F_SPIRE_250"].unit == "mJy"


@pytest.mark.parametrize("band", BANDS)
def test_rms_error_decreases_from_flat_to_gaussian_to_learned(read_result, truth, band):
    catalogues = [read_result(f"{prior}/catalogue.fits").loc[truth.index] for prior in PRIORS]
    flat, gaussian, learned = (
        np.sqrt(((table[f"F_SPIRE_{band}"] - truth[f"spire_{band}"]) ** 2).mean()) for table in catalogues
    )
    assert flat > gaussian > learned
    covered = truth[f"spire_{band}"].between(
        catalogues[2][f"FErr_SPIRE_{band}_l"], catalogues[2][f"FErr_SPIRE_{band}_u"]
    )
    assert 0.58 < covered.mean() < 0.78


def test_model_and_residual_sum_to_the_map(finished_run):
    image, error = (1e3 * fits.getdata(finished_run.config["maps"][0]["path"], name) for name in ("image", "error"))
    model, residual = (
        fits.getdata(finished_run.results / f"learned/{kind}_spire_250.fits") for kind in ("model", "residual")
    )
    fitted = np.isfinite(model)
    assert fitted.sum() > 0.8 * np.isfinite(image).sum()
    np.testing.assert_allclose((model + residual)[fitted], image[fitted], atol=1e-4)
    assert 0.8 < (residual / error)[fitted].std() < 1.05


def test_gamma_has_one_row_for_each_source_method_and_model(finished_run):
    gamma = Table.read(finished_run.results / "validation/gamma.ecsv").to_pandas()
    assert not gamma.duplicated(["id", "method", "model"]).any()
    assert set(gamma["method"]) >= {*PRIORS, "no_maps"}
    np.testing.assert_allclose(gamma["gamma"], (gamma["measured"] - gamma["inferred"]) / gamma["error"])
    assert "|γ| < 1" in (finished_run.directory / "output.txt").read_text()


def test_header_records_provenance_of_used_inputs_only(finished_run):
    header = fits.getheader(finished_run.results / "gaussian/seds.fits", 1)
    provenance = json.loads(header["PROVENAN"])
    assert finished_run.config["catalogue"]["path"] in provenance["sha256"]
    assert finished_run.config["validation"]["path"] not in provenance["sha256"]
    assert header["TWICE"]
    assert not fits.getheader(finished_run.results / "learned/seds.fits", 1)["TWICE"]


def test_input_check_notes_reach_console_log_and_report(finished_run):
    note = re.search(r"^spire_250: \d+ sources .*$", (finished_run.directory / "output.txt").read_text(), re.MULTILINE)[
        0
    ]
    for name in ("logs/check_inputs.log", "report.html"):
        assert note in (finished_run.results / name).read_text()
