"""Runs with a table of priors, the injection and null tests, and Stan."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table
from runs import TINY_SCENARIO, Run

from deconfuse.core.flags import Flag
from deconfuse.core.tables import to_frame
from deconfuse.io.outputs.results import read_table


def test_run_with_prior_table_unobserved_sources_and_checks(tmp_path):
    def edit_field(field):
        field.catalogue["ra"][:2], field.catalogue["dec"][:2] = [330.0, np.nan], [-2.0, np.nan]
        truth = field.truth.to_pandas().set_index("id").loc[field.catalogue["id"].tolist()]
        for band in field.maps:
            columns[band], columns[f"{band}_width"] = truth[band].to_numpy(), 0.5 * truth[band].to_numpy() + 0.01
        columns["id"] = field.catalogue["id"]

    columns = {}
    run = Run.from_scenario(
        tmp_path, {"side": 5, "density": 15, "maps": ("spire_500", "spire_250")}, edit_field, priors=["gaussian"]
    )
    Table(columns)[:2:-1].write(tmp_path / "priors.csv")
    bands = [{"band": band, "flux": band, "error": f"{band}_width"} for band in ("spire_250", "spire_500")]
    run.config |= {
        "flux_prior": {"table": {"path": "priors.csv", "unit": "mJy", "bands": bands}},
        "checks": {"sources": 150},
    }
    replace(run, config=run.config | {"maps": [], "priors": None}).execute("priors")  # before any map is configured
    run.execute("deblend", "injection", "null")

    priors, catalogue = (
        to_frame(read_table(run.results / name)) for name in ("priors.fits", "gaussian/catalogue.fits")
    )
    assert priors["fallback"][:4].to_list() == ["not_in_table"] * 3 + [""]
    assert priors["spire_500_mean"][3:].to_numpy() == pytest.approx(columns["spire_500"][3:])
    assert catalogue["Flags_SPIRE_250"][:2].to_list() == [Flag.UNOBSERVED] * 2
    for band in (250, 500):
        errors = (catalogue[f"F_SPIRE_{band}"] - columns[f"spire_{band}"])[3:]
        assert errors.abs().median() < 0.3

    injection, null = (
        json.loads((run.results / f"checks/{test}_gaussian.json").read_text())[test] for test in ("injection", "null")
    )
    bins = injection["spire_250"]["bins"]
    # The faintest bins have one source each, which may lie on an unlisted galaxy, so those below 1 mJy are pooled.
    faint_bins = pd.DataFrame(bins).query("true < 1")
    assert faint_bins["sources"].sum() > 20
    faint_completeness = np.average(faint_bins["completeness"], weights=faint_bins["sources"])
    assert faint_completeness < 0.3 < 0.9 < bins[-1]["completeness"]
    assert abs(bins[-1]["map_bias"]) < 0.15
    assert 2 < injection["spire_250"]["flux_limit"] < 12
    assert abs(null["spire_250"]["mean_signal_to_noise"]) < 0.4
    assert null["spire_250"]["false_detections"] < 0.05


@pytest.mark.slow
def test_stan_run_agrees_with_gibbs_on_validation_tiles(stan_model, tmp_path):
    def keep_first_measurement(field):
        field.alma.remove_rows(slice(1, None))

    run = Run.from_scenario(
        tmp_path, {"side": 4, "density": 5, "maps": ("spire_250", "spire_350")}, keep_first_measurement, priors=["flat"]
    )
    catalogues = {}
    for engine in "gibbs", "stan":
        run.config["deblend"] = {"engine": engine, "tiles": "validation", "cmdstan": str(stan_model[0])}
        run.execute("deblend")
        catalogues[engine] = read_table(run.results / "flat/catalogue.fits").copy()
    gibbs, stan = map(to_frame, catalogues.values())
    assert catalogues["stan"].meta["SAMPLER"] == "stan"
    assert catalogues["stan"].meta["DIVERGE"] < 30
    assert 0 < (stan["Flags_SPIRE_250"] == Flag.NOT_FITTED).sum() < len(stan)
    assert not stan["F_SPIRE_350"].equals(gibbs["F_SPIRE_350"])
    assert ((stan["F_SPIRE_350"] - gibbs["F_SPIRE_350"]) / gibbs["FErr_SPIRE_350"]).abs().max() < 0.25


def test_default_run_trains_learned_prior_without_redshifts(tmp_path):
    run = Run.from_scenario(tmp_path, TINY_SCENARIO, validation=None)
    del run.config["catalogue"]["redshift"]
    run.execute()
    assert [path.parent.name for path in run.results.glob("*/posterior.h5")] == ["learned"]
    assert not (run.results / "priors.fits").exists()
    assert "no SED is fitted" in (run.results / "report.html").read_text()
    prior = json.loads((run.results / "learned/prior.json").read_text())["prior"]
    assert prior["predictors"]["magnitudes"]
    catalogue = read_table(run.results / "learned/catalogue.fits")
    assert (catalogue.meta["TRAINCNV"], catalogue.meta["TRAINRND"]) == (prior["converged"], prior["rounds"])
    snr = catalogue["F_map_SPIRE_250"] / catalogue["FErr_map_SPIRE_250"]
    assert list(catalogue["Detected_SPIRE_250"]) == list(snr > 3)
    assert (catalogue["F_lim_SPIRE_250"] > np.fmax(catalogue["F_map_SPIRE_250"], 0)).all()
