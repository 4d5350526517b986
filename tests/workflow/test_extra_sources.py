"""Runs with features and extra source lists."""

import numpy as np
import pytest
from astropy.table import Table
from runs import TINY_SCENARIO, Run

from deconfuse import Field, Posterior, read_table
from deconfuse.core.tables import to_frame
from deconfuse.io.inputs.source_lists import CombinedCatalogue
from deconfuse.pipeline.inputs import build_footprint, build_source_records
from deconfuse.pipeline.settings import load_settings


def add_distant_and_coincident_rows(field):
    first, second = field.catalogue[:2]
    field.radio_sources.add_row([900_001, first["ra"], first["dec"] + 1, 0.1])
    field.radio_sources.add_row([900_002, second["ra"], second["dec"], 0.1])


def test_extra_sources_do_not_enlarge_the_footprint(tmp_path):
    run = Run.from_scenario(tmp_path, TINY_SCENARIO | {"radio": True, "bands": 0}, add_distant_and_coincident_rows)
    settings = load_settings(run.config)
    catalogue = CombinedCatalogue(settings)
    footprint = build_footprint(settings.deblend, build_source_records(catalogue))
    assert catalogue.ids[-1] == 900_001
    assert footprint.contains(catalogue.positions)[[0, -1]].tolist() == [True, False]
    assert any("radio: 1 sources lie outside the footprint" in note for note in Field(run.config).check().notes)


@pytest.mark.slow
def test_extra_sources_follow_the_catalogue_in_every_result(tmp_path):
    priors = ["flat", "gaussian", "learned"]
    run = Run.from_scenario(tmp_path, TINY_SCENARIO | {"radio": True}, add_distant_and_coincident_rows, priors=priors)
    run.execute()
    main_ids, radio_ids = (Table.read(tmp_path / f"field/{name}.fits")["id"] for name in ("catalogue", "radio_sources"))
    expected_ids = [*main_ids, *radio_ids[:-1]]
    for name in "priors.fits", *(f"{prior}/{table}.fits" for prior in priors for table in ("catalogue", "seds")):
        assert list(read_table(run.results / name)["id"]) == expected_ids
    for prior in priors:
        catalogue = to_frame(read_table(run.results / prior / "catalogue.fits"))
        assert list(catalogue["source_list"]) == ["catalogue"] * len(main_ids) + ["radio"] * (len(radio_ids) - 1)
        assert catalogue["id_radio"][:2].tolist() == ["", "900002"]
        with Posterior(run.results / prior / "posterior.h5") as posterior:
            assert np.isfinite(posterior.flux("spire_250", [radio_ids[0]])).all()

    run.config["catalogue"]["features"] = []
    planned_jobs = run.execute("--dry-run")
    assert "rule learn:" in planned_jobs
    assert "rule predict:" not in planned_jobs


@pytest.mark.slow
def test_extra_sources_recover_their_flux(tmp_path):
    run = Run.from_scenario(tmp_path, {"side": 12, "density": 5, "bands": 0, "radio": True, "seed": 3})
    catalogue = to_frame(Field(run.config).deblend().catalogue).set_index("id").query("source_list == 'radio'")
    truth = to_frame(Table.read(run.config["truth"]["path"])).set_index("id").loc[catalogue.index]
    assert len(catalogue) > 100
    for band in ("spire_250", "spire_350", "spire_500"):
        assert (catalogue[f"F_{band.upper()}"] / truth[band]).median() == pytest.approx(1, abs=0.1)
