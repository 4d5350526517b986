import pytest
from astropy.table import Table
from map_files import REFERENCE_POSITION, write_map
from runs import SMALL_GRID

from deconfuse import Field, InputError
from deconfuse.pipeline.input_checks import check_inputs
from deconfuse.pipeline.settings import load_settings
from deconfuse.simulate import Scenario, config, simulate

SCENARIO = Scenario(side=4, density=15, maps=["spire_250"])


@pytest.fixture(scope="module")
def field_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("field")
    simulate(SCENARIO).write(directory)
    return directory


@pytest.fixture
def field_config(field_directory):
    return config(SCENARIO, field_directory) | {"sed": {"grid": SMALL_GRID}}


@pytest.fixture(params=["workflow", "api"])
def run_checks(request):
    if request.param == "workflow":
        return lambda values: check_inputs(load_settings(values))
    return lambda values: Field(values).predict()


@pytest.mark.parametrize(
    ("edit_config", "message"),
    [
        (lambda values: values["catalogue"].update(ra="dec", dec="ra"), "RA and Dec exchanged"),
        (lambda values: values["catalogue"]["bands"][0].update(filter="galex_NVU"), "Did you mean 'galex_NUV'"),
        (lambda values: values["catalogue"].update(unit="mJy"), "1000"),
        (lambda values: values["validation"].update(unit="Jy"), "factor of 1000"),
        (lambda values: values["external"][0].update(unit="uJy"), "factor of 1000"),
        (lambda values: values["validation"].update(radius=1e-9), "within 1e-09″"),
        (lambda values: values.update(deblend={"order": 2048}), "0 to 14"),
        (lambda values: values.update(deblend={"order": -1}), "0 to 14"),
        (lambda values: values.update(deblend={"order": 11.5}), "0 to 14"),
        (lambda values: values.update(deblend={"region": {"ra": 1, "dec": 1, "radius": 1}}), "deblend.region"),
        (lambda values: values.update(deblend={"engine": "stan", "cmdstan": "nowhere"}), "make stan"),
        (lambda values: values["sed"].update(engine="pcigale", executable="absent"), "envs/pcigale.yaml"),
        (
            lambda values: (values["catalogue"].pop("redshift"), values.update(priors=["gaussian"])),
            "gaussian prior needs catalogue.bands",
        ),
        (lambda values: values.update(prior=["flat"]), "Did you mean 'priors'"),
    ],
)
def test_checks_name_bad_input(field_config, run_checks, edit_config, message):
    edit_config(field_config)
    with pytest.raises(InputError, match=message):
        run_checks(field_config)


@pytest.mark.parametrize(("limit", "noun"), [("MAX_SOURCES_PER_TILE", "sources"), ("MAX_PIXELS_PER_TILE", "pixels")])
def test_checks_refuse_oversized_tiles(field_config, run_checks, monkeypatch, limit, noun):
    monkeypatch.setattr(f"deconfuse.pipeline.input_checks.{limit}", 10)
    with pytest.raises(InputError, match=rf"contains [\d,]+ {noun}.*Raise deblend.order"):
        run_checks(field_config)
    with pytest.raises(InputError, match=rf"contains [\d,]+ {noun}"):
        Field(field_config | {"priors": []}).deblend("log_flat")


def test_check_inputs_reports_all_problems_together(field_config):
    field_config |= {"maps": [{"band": "spire_250", "path": "absent.fits"}], "validation": {"path": "no.csv"}}
    with pytest.raises(InputError, match=r"(?s)absent\.fits.*no\.csv"):
        check_inputs(load_settings(field_config))


def test_checks_refuse_a_catalogue_outside_the_map(field_config, run_checks, tmp_path):
    table = Table.read(field_config["catalogue"]["path"])
    table["ra"] += 10
    table.write(tmp_path / "elsewhere.fits")
    with pytest.raises(InputError, match="No source of the catalogue lies on"):
        run_checks({"catalogue": {"path": tmp_path / "elsewhere.fits"}, "maps": field_config["maps"]})


def test_check_inputs_passes_on_the_catalogues_notes(field_config, tmp_path):
    table = Table.read(field_config["catalogue"]["path"])
    table["ks_err"][:7] = 0
    table.write(tmp_path / "edited.fits")
    field_config["catalogue"]["path"] = tmp_path / "edited.fits"
    summary = check_inputs(load_settings(field_config))
    assert summary.sources == len(table)
    assert any("edited.fits" in note and "ks" in note for note in summary.notes)


@pytest.mark.parametrize(
    ("band", "cards", "expects_note"),
    [("pacs_160", {}, True), ("pacs_160", {"BMAJ": 13 / 3600, "BMIN": 13 / 3600}, False), ("spire_250", {}, False)],
)
def test_check_notes_nominal_beam_only_where_it_varies_between_surveys(tmp_path, band, cards, expects_note):
    catalogue = Table({"ra": REFERENCE_POSITION.ra, "dec": REFERENCE_POSITION.dec})
    maps = [{"band": band, "path": write_map(tmp_path / "map.fits", pixel_size=3.0, **cards)}]
    notes = Field({"maps": maps, "skip_checks": ["noise"]}, catalogue).check().notes
    assert any("the beam is a nominal one" in note for note in notes) == expects_note


def test_field_check_logs_catalogue_notes_once(tmp_path, caplog):
    (tmp_path / "sources.txt").write_text("1 150.0 2.0\n2 150.001 2.001\n")
    catalogue = {"path": tmp_path / "sources.txt", "id": "col1", "ra": "col2", "dec": "col3"}
    maps = [{"band": "spire_250", "path": write_map(tmp_path / "map.fits")}]
    field = Field({"catalogue": catalogue, "maps": maps, "skip_checks": ["noise"]})
    field.check()
    field.check()
    assert caplog.text.count("has no header row") == 1
