"""The `pcigale` engine: its own logic on a stand-in, and its results on the program that DECONFUSE_PCIGALE names."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import configobj
import numpy as np
import pandas as pd
import pytest

from deconfuse.core.filters import load_filter, make_top_hat_filter
from deconfuse.core.photometry import Photometry
from deconfuse.errors import InputError
from deconfuse.sed.builtin.engine import BuiltinEngine
from deconfuse.sed.conventions import CONVENTIONS, compute_luminosity_distance
from deconfuse.sed.grid import load_grid
from deconfuse.sed.interface import AT_WAVELENGTH
from deconfuse.sed.models import ModelGrid
from deconfuse.sed.pcigale import engine
from deconfuse.sed.pcigale.engine import PcigaleEngine
from deconfuse.sed.pcigale.program import Program
from deconfuse.sed.templates import load_templates

BANDS = (make_top_hat_filter(0.5), make_top_hat_filter(1), make_top_hat_filter(2))
PREDICT = {"short": make_top_hat_filter(250), "long": make_top_hat_filter(500)}
SMALL_GRID = {
    "sfh2exp": {"tau_main": 3000, "tau_burst": 9000, "f_burst": [0.01, 0.1], "age": [1000, 4157], "burst_age": 100},
    "dl2014": {"qpah": 2.5, "umin": [5, 25]},
    "fritz2006": {"tau": 1, "fracAGN": [0, 0.3]},
}
STAND_IN_PATH = Path(__file__).parents[1] / "stand_ins/pcigale.py"
PCIGALE_EXECUTABLE = os.environ.get("DECONFUSE_PCIGALE", "")
requires_pcigale = pytest.mark.skipif(
    not PCIGALE_EXECUTABLE, reason="DECONFUSE_PCIGALE does not name the program of CIGALE 0.9.0"
)
for_both_interfaces = pytest.mark.parametrize("release", ["0.9.0", "2022.1"])


class StandIn:
    """An installation of stand_ins/pcigale.py."""

    def __init__(self, directory, release):
        self.path, self._state = directory / "pcigale", directory / "state.json"
        self._state.write_text(json.dumps({"release": release, "filters": {"own": 1}, "runs": []}))
        # Without `site`, Python starts several times faster.
        start = f"#!{sys.executable} -S\nimport sys; sys.path.append({str(Path(configobj.__file__).parents[1])!r})\n"
        for name in ("pcigale", "pcigale-filters"):
            (directory / name).write_text(start + STAND_IN_PATH.read_text())
            (directory / name).chmod(0o755)

    def __getitem__(self, key):
        return json.loads(self._state.read_text())[key]

    def update_state(self, **changes):
        self._state.write_text(json.dumps(json.loads(self._state.read_text()) | changes))

    def build_engine(self, grid=SMALL_GRID, **settings):
        return PcigaleEngine(str(self.path), load_grid(grid), **settings)


@pytest.fixture
def release():
    return "2022.1"


@pytest.fixture
def stand_in(tmp_path, release):
    return StandIn(tmp_path, release)


def make_photometry(flux, redshift=1.0, filters=BANDS):
    """A row of `flux` for each source, or one number for all its bands."""
    flux = np.array([np.broadcast_to(row, len(filters)) for row in flux], float)
    return Photometry(filters, flux, np.full(flux.shape, 0.1), np.zeros(flux.shape, bool), np.full(len(flux), redshift))


@for_both_interfaces
def test_fit_returns_estimates_in_input_order_and_units(stand_in, release):
    flux = np.array([1.0, 2.0, 3.0])
    results = stand_in.build_engine().fit(make_photometry(flux), PREDICT)
    per_flux = {
        "short": 1,
        "long": 1 / 8,
        "long_best": 0.9 / 8,
        "short_err": 0.2 if release == "0.9.0" else 0.05,  # the floor, which recent releases lack
        "stellar_mass": 1e10,
        "sfr_100myr": 4,
        "dust_luminosity": 1e11,
        "dust_mass": 1e8,
        "agn_luminosity": 1e10,
    }
    for name, value in per_flux.items():
        np.testing.assert_allclose(results[name], value * flux, rtol=1e-5, err_msg=name)
    builtin = BuiltinEngine(ModelGrid(load_grid(SMALL_GRID), load_templates(), CONVENTIONS["current"]))
    assert list(results) == list(builtin.fit(make_photometry([1], redshift=np.nan), PREDICT))


@for_both_interfaces
def test_fit_interpolates_to_each_source_wavelength(stand_in):
    micron = np.array([870, 1250, 1000, np.nan])
    results = stand_in.build_engine().fit(make_photometry([1, 1, 1, 1]), {}, micron)
    np.testing.assert_allclose(results[AT_WAVELENGTH], (micron / 250) ** -3, rtol=1e-5)


def test_fit_converts_band_calibration(stand_in):
    bands = tuple(replace(band, calibration=2) for band in BANDS)
    results = stand_in.build_engine().fit(
        make_photometry([1], filters=bands), {"short": replace(PREDICT["short"], calibration=3)}
    )
    assert results.loc[0, ["short", "stellar_mass"]].tolist() == pytest.approx([1.5, 0.5e10])


@pytest.mark.parametrize("release", ["0.9.0", "2022.0", "2022.1"])
def test_fit_applies_extra_error_in_every_release(stand_in):
    results = stand_in.build_engine(extra_error=0.3).fit(make_photometry([[1, 2, 3]]), {})
    assert results.loc[0, "chi2"] == pytest.approx(1 / (0.1**2 + 0.3**2) + 1 / (0.1**2 + 0.9**2), rel=1e-5)


@pytest.mark.parametrize("release", ["0.9.0", "2022.0"])
def test_check_filters_refuses_extra_error_below_fixed_error(stand_in):
    with pytest.raises(InputError, match=r"always adds 10%.*cannot be 0\.05"):
        stand_in.build_engine(extra_error=0.05).check_filters(BANDS)


@for_both_interfaces
def test_fit_handles_missing_values_limits_and_negative_fluxes(stand_in, release):
    photometry = make_photometry([[1, 1, 5], [1, 1, -0.5], [1, 1, np.nan]])
    photometry.is_limit[0, 2] = True
    results = stand_in.build_engine().fit(photometry, PREDICT)
    run = stand_in["runs"][-1]
    last = run["ini"]["bands"][2]
    assert (run["sources"][0][last], run["sources"][0][f"{last}_err"]) == pytest.approx((5, -0.1), rel=1e-5)
    assert run["ini"]["analysis_params"]["lim_flag"] == ("True" if release == "0.9.0" else "noscaling")
    assert results["bands"].tolist() == [3, 2 if release == "0.9.0" else 3, 2]
    assert results["short"].tolist() == pytest.approx([1, 1 if release == "0.9.0" else 0.5, 1], rel=1e-5)


@for_both_interfaces
def test_fit_keeps_rows_of_unfitted_sources(stand_in):
    stand_in.update_state(underflow=50)
    flux = [1, 1, [1, np.nan, np.nan], 2, [1, 100, 1], 3]
    results = stand_in.build_engine().fit(make_photometry(flux, redshift=[np.nan, 7, 1, 1, 1, 1]), PREDICT)
    assert results["unfitted"].tolist() == ["no_redshift", "too_distant", "too_few_bands", "", "poor_fit", ""]
    np.testing.assert_allclose(results["short"], [np.nan, np.nan, np.nan, 2, np.nan, 3], rtol=1e-5)


def test_fit_splits_runs_by_rounded_redshift(stand_in, monkeypatch):
    monkeypatch.setattr(engine, "MAX_MODELS_PER_RUN", 2 * 192)  # two redshifts of the small grid
    results = stand_in.build_engine().fit(make_photometry([1, 2, 3, 4], redshift=[2, 0.104, 1, 0.1]), PREDICT)
    runs = [[source["redshift"] for source in run["sources"]] for run in stand_in["runs"][1:]]
    assert runs == [[0.1, 1, 0.1], [2]]
    assert results["short"].tolist() == pytest.approx([1, 2, 3, 4])
    near, far = compute_luminosity_distance(np.array([0.1, 0.104]))
    assert results.loc[1, "stellar_mass"] == pytest.approx(2e10 * (far / near) ** 2 * 1.1 / 1.104)


@for_both_interfaces
def test_fit_translates_grid_for_release(stand_in, release):
    grid = {"sfhdelayed": {"age_main": [1000, 2000]}, "dustatt_calzleit": {"filters": "from_another_release"}}
    stand_in.build_engine(grid).fit(make_photometry([1]), PREDICT)
    modules = stand_in["runs"][-1]["ini"]["sed_modules_params"]
    assert modules["sfhdelayed"]["age" if release == "0.9.0" else "age_main"] == ["1000", "2000"]
    assert modules["dustatt_calzleit"]["filters"] == "default"
    assert modules["fritz2006"].get("EBV") == (None if release == "0.9.0" else "0")


def test_fit_gives_nan_for_unavailable_properties(stand_in):
    grid = load_grid(SMALL_GRID | {"casey2012": {}})
    del grid["dl2014"], grid["fritz2006"]
    results = PcigaleEngine(str(stand_in.path), grid).fit(make_photometry([1]), PREDICT).loc[0]
    assert results["dust_luminosity"] == pytest.approx(1e11)
    assert np.isnan(results["dust_mass"])
    assert results["agn_fraction"] == 0


@pytest.mark.parametrize(
    ("release", "grid", "message"),
    [
        ("0.9.0", {"sfhdelayedbq": {}}, "cannot load the module 'sfhdelayedbq'"),
        ("2022.1", {"nebulous": {}}, "cannot load the module 'nebulous'"),
        ("0.9.0", {"sfhdelayed": {"f_burst": [0, 0.1]}}, "sfhdelayed has no parameter '.*burst"),
        ("2022.1", {"dl2014": {"umim": 5}}, "no parameter 'umim'. Did you mean 'umin'"),
        ("2022.1", {"bc03": {"imf": [1, 7]}}, "(?s)refuses a value.*parameter imf"),
    ],
)
def test_check_filters_refuses_unsupported_grid(stand_in, grid, message):
    with pytest.raises(InputError, match=message):
        stand_in.build_engine(grid).check_filters(BANDS)


def test_add_filters_adds_curve_once_under_concurrency(stand_in):
    program = Program.find(str(stand_in.path), 60)
    curves = {"new": np.array([[500.0, 1], [600, 1]])}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: program.add_filters(["bc03"], curves), range(3)))
    assert stand_in["filters"] == {"own": 1, "new": pytest.approx(0.55)}


def test_fit_does_not_reuse_stale_curve(stand_in):
    stand_in.build_engine().fit(make_photometry([1]), PREDICT)
    results = stand_in.build_engine().fit(
        make_photometry([1]), {"short": replace(PREDICT["long"], name=PREDICT["short"].name)}
    )
    assert results.loc[0, "short"] == pytest.approx(1 / 8)


def test_fit_counts_duplicate_band_twice(stand_in):
    results = stand_in.build_engine().fit(make_photometry([[1, 1, 4]], filters=(BANDS[0], BANDS[1], BANDS[1])), PREDICT)
    assert results.loc[0, "short"] == pytest.approx(2)


def test_check_filters_needs_filter_names_when_read_only(stand_in):
    stand_in.update_state(fault="read_only")
    band = BANDS[1]
    with pytest.raises(InputError, match=r"(?s)Cannot add 1um.*sed\.filter_names.*readonly database"):
        stand_in.build_engine().check_filters([band])
    with pytest.raises(InputError, match="gives 'other' for 1um, but pcigale has no such filter"):
        stand_in.build_engine(filter_names={band.name: "other"}).check_filters([band])
    stand_in.build_engine(filter_names={band.name: "own"}).check_filters([band])
    assert stand_in["runs"][-1]["ini"]["bands"] == ["own", "own_err"]


def test_check_filters_explains_missing_installation(tmp_path):
    with pytest.raises(InputError, match=r"no program .*envs/pcigale\.yaml"):
        PcigaleEngine(str(tmp_path / "pcigale"), load_grid()).check_filters(BANDS)
    with pytest.raises(InputError, match=r"it is not CIGALE.*envs/pcigale\.yaml"):
        PcigaleEngine("true", load_grid()).check_filters(BANDS)


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyUserWarning")
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("crash", "(?s)failed with status 1.*the grid is too large"),
        ("cut_off", "no complete out/results.fits"),
        ("lost_row", "no complete out/results.fits"),
        ("no_fluxes", "gave no column .* for 250um"),
    ],
)
def test_fit_reports_failed_run(stand_in, fault, message):
    stand_in.update_state(fault=fault)
    with pytest.raises(InputError, match=message):
        stand_in.build_engine().fit(make_photometry([1, 2]), PREDICT)


def test_fit_does_not_read_stale_output(stand_in):
    engine = stand_in.build_engine()
    engine.fit(make_photometry([1]), PREDICT)
    stand_in.update_state(fault="silence")
    with pytest.raises(InputError, match=r"no complete out/results\.fits"):
        engine.fit(make_photometry([1]), PREDICT)


def test_fit_kills_run_after_timeout(stand_in):
    stand_in.update_state(fault="hang")
    with pytest.raises(InputError, match=r"(?s)`pcigale run` was stopped after 2 s.*Computing the models"):
        stand_in.build_engine(timeout=2).fit(make_photometry([1]), PREDICT)
    with pytest.raises(ProcessLookupError):
        os.kill(stand_in["runs"][-1]["pid"], 0)


@requires_pcigale
@pytest.mark.parametrize("stage", ["stage1", "stage2"])
def test_installed_pcigale_matches_builtin_engine(shared, stage):
    """stage1 predicts SPIRE. stage2 is the refit, with SPIRE measured."""
    directory = shared / "cigale/database_builder"
    table = pd.read_csv(shared / f"cigale/reference/{stage}/input.csv").iloc[::4]
    bands = [name for name in table if f"{name}_err" in table]
    flux, error = table[bands].to_numpy(), table[[f"{name}_err" for name in bands]].to_numpy()
    is_limit = np.zeros(flux.shape, bool)
    is_limit[:3, 0] = True
    filters = tuple(load_filter(str(directory / f"filters/{name}.dat")) for name in bands)
    photometry = Photometry(filters, flux, error, is_limit, table["redshift"].to_numpy())
    predict = {"spire_250": load_filter("herschel_spire_250")}
    micron = np.resize([870.0, 1250.0], len(table)) if stage == "stage2" else None

    grid, conventions = load_grid(SMALL_GRID), CONVENTIONS["cigale_0.9.0"]
    results = PcigaleEngine(PCIGALE_EXECUTABLE, grid, 0.15, conventions=conventions).fit(photometry, predict, micron)
    expected = BuiltinEngine(ModelGrid(grid, load_templates(directory), conventions), 0.15).fit(
        photometry, predict, micron
    )
    assert (results["unfitted"] == "").all()
    for name in results.columns.drop("unfitted"):
        if not name.startswith("infrared_luminosity"):  # CIGALE has no such quantity
            tolerance = 1e-2 if name.startswith(AT_WAVELENGTH) else 1e-3
            np.testing.assert_allclose(results[name], expected[name], rtol=tolerance, atol=1e-12, err_msg=name)


@requires_pcigale
def test_installed_pcigale_survives_likelihood_underflow():
    filters = tuple(make_top_hat_filter(micron, 0.05) for micron in np.geomspace(0.5, 4, 40))
    photometry = make_photometry([10, np.resize([10, 1e4], 40), 20], filters=filters)
    results = PcigaleEngine(PCIGALE_EXECUTABLE, load_grid(SMALL_GRID)).fit(photometry, PREDICT)
    assert results["unfitted"].tolist() == ["", "poor_fit", ""]
    assert results.loc[2, "short"] == pytest.approx(2 * results.loc[0, "short"], rel=0.05)


@requires_pcigale
@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"nebulous": {}}, "cannot load the module 'nebulous'"),
        ({"dl2014": {"umin": [5, 11]}}, "(?s)refuses a value.*parameter umin"),
    ],
)
def test_installed_pcigale_refuses_unsupported_grid(grid, message):
    with pytest.raises(InputError, match=message):
        PcigaleEngine(PCIGALE_EXECUTABLE, load_grid(grid)).check_filters(BANDS)
