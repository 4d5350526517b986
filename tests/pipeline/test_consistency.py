from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from scipy.ndimage import gaussian_filter, shift

from deconfuse import Field, InputError, read_map
from deconfuse.config.loader import read_config
from deconfuse.core.beam import Beam
from deconfuse.pipeline.consistency.noise import find_noise_mismatch
from deconfuse.simulate import Scenario, config, simulate

SCENARIO = Scenario(side=20, density=5, maps=["spire_250", "spire_350"])


def simulate_config(scenario, directory):
    simulate(scenario).write(directory)
    return config(scenario, directory)


@pytest.fixture(scope="module")
def field_config(tmp_path_factory):
    return simulate_config(SCENARIO, tmp_path_factory.mktemp("field"))


@pytest.fixture(scope="module")
def maps(field_config):
    return [read_map(entry["band"], entry["path"]) for entry in field_config["maps"]]


@pytest.fixture(scope="module")
def check_map(field_config):
    """Return a function that checks a map against the catalogue's positions."""
    positions = Table.read(field_config["catalogue"]["path"])["id", "ra", "dec"]
    return lambda sky, rows=slice(None), **settings: Field(settings, positions[rows], [sky]).check()


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (np.flipud, "flipped upside down"),
        (np.fliplr, "flipped left to right"),
        (np.transpose, "is transposed relative"),
        (np.rot90, "rotated by 90°"),
        (lambda image: np.roll(image, 70, axis=0), "another field"),
    ],
)
def test_alignment_check_names_the_mismatch(maps, check_map, transform, message):
    sky = replace(maps[0], image=transform(maps[0].image), error=transform(maps[0].error))
    with pytest.raises(InputError, match=f"{message}.*add alignment to skip_checks"):
        check_map(sky)
    assert "alignment" in check_map(sky, skip_checks="alignment").notes[-1]


def test_alignment_check_only_warns_for_a_sparse_list(maps, check_map):
    sky = replace(maps[0], image=np.roll(maps[0].image, 70, axis=0), error=np.roll(maps[0].error, 70, axis=0))
    assert "no emission" in check_map(sky, slice(None, None, 5)).warnings[0]


@pytest.mark.parametrize("offset", [0.5, 1, 2])
def test_checks_pass_a_map_with_an_offset(maps, check_map, offset):
    image = shift(maps[0].image, (offset, 0), order=1, cval=np.nan)
    sky = replace(maps[0], image=image)
    assert ["lowers the fluxes" in warning for warning in check_map(sky, calibrate=False).warnings] == [True]
    summary = check_map(sky)
    assert not summary.warnings
    assert any("correct this offset" in note for note in summary.notes)


@pytest.mark.parametrize("index", [0, 1])
def test_beam_width_check_refuses_another_bands_map(maps, check_map, index):
    true_map, declared_map = maps[index], maps[1 - index]
    sky = replace(true_map, band=declared_map.band, beam=declared_map.beam)
    with pytest.raises(InputError, match=f"another band's map \\({true_map.band} "):
        check_map(sky)
    assert not check_map(sky, skip_checks=["beam_width"]).warnings


@pytest.mark.parametrize("factor", [0.9, 1, 1.1])
def test_beam_width_check_passes_an_approximate_beam(maps, check_map, factor):
    assert not check_map(replace(maps[0], beam=Beam.from_fwhm(factor * maps[0].beam.fwhm))).warnings


@pytest.mark.parametrize("factor", [1e-3, 10, 1e3])
def test_noise_check_refuses_errors_on_another_scale(maps, check_map, factor):
    with pytest.raises(InputError, match=r"pixel differences give a noise.*add noise to skip_checks"):
        check_map(replace(maps[0], error=factor * maps[0].error))


def test_noise_check_warns_of_underestimated_errors(maps, check_map):
    assert "pixel differences" in check_map(replace(maps[0], error=maps[0].error / 10)).warnings[0]


@pytest.mark.parametrize("error_factor", [1 / 3, 1, 3])
@pytest.mark.parametrize("correlation_length", [0, 0.5, 1])
def test_find_noise_mismatch_passes_correlated_noise(maps, error_factor, correlation_length):
    noise = gaussian_filter(np.random.default_rng(0).normal(size=maps[0].image.shape), correlation_length)
    error = np.full(noise.shape, error_factor * noise.std())
    assert find_noise_mismatch(replace(maps[0], image=noise, error=error)) is None


def test_find_noise_mismatch_refuses_a_coverage_map_on_the_scale_of_the_noise(maps):
    coverage = np.broadcast_to(np.linspace(0.5, 2, maps[0].image.shape[1]), maps[0].image.shape)
    sky = replace(maps[0], image=np.random.default_rng(0).normal(0, coverage**-0.5))
    assert find_noise_mismatch(replace(sky, error=coverage**-0.5)) is None
    assert "coverage or weight map" in find_noise_mismatch(replace(sky, error=coverage))


def test_find_noise_mismatch_passes_a_noise_free_map(maps):
    positions = maps[0].to_sky(*np.random.default_rng(0).uniform(0, 199, (2, 50)))
    assert find_noise_mismatch(replace(maps[0], image=maps[0].render_sources(positions, np.full(50, 30.0)))) is None


def exchange_bands(table):
    for suffix in ("", "_err"):
        table[f"b{suffix}"], table[f"h{suffix}"] = table[f"h{suffix}"].copy(), table[f"b{suffix}"].copy()


def scale_band(table):
    table["j"] *= 3


def shuffle_band(table):
    for name in ("j", "j_err"):
        table[name] = np.roll(table[name], 1)


@pytest.mark.parametrize(("edit_table", "column"), [(exchange_bands, "h"), (scale_band, "j"), (shuffle_band, "j")])
def test_sed_fit_check_names_the_band(field_config, edit_table, column):
    table, settings = Table.read(field_config["catalogue"]["path"]), {"catalogue": field_config["catalogue"]}
    edit_table(table)
    with pytest.raises(InputError, match=f"no SED model fits .*'{column}' at"):
        Field(settings, table).check()
    assert Field(settings | {"skip_checks": ["sed_fit"]}, table).check().sources == len(table)


def test_sed_fit_check_refuses_a_filter_at_the_wrong_wavelength(field_config, tmp_path):
    np.savetxt(tmp_path / "curve.dat", [[3180, 1], [3550, 1], [3920, 1]], header="wavelength (Angstrom) response")
    curve = {"filter": str(tmp_path / "curve.dat")}
    bands = [band | curve if band["flux"] == "irac1" else band for band in field_config["catalogue"]["bands"]]
    with pytest.raises(InputError, match=r"no SED model fits .*'irac1' at 0\.3"):
        Field({"catalogue": field_config["catalogue"] | {"bands": bands, "check_scale": False}}).check()


@pytest.mark.parametrize(
    "scenario",
    [
        {"side": 2, "density": 6.25, "noise": 0.1, "wings": True, "agn": 0.5, "seed": 1},
        {"side": 10, "density": 0.2},
        {"side": 10, "density": 10, "noise": 20},
        {"side": 10, "density": 10, "cirrus": 100, "wings": True, "agn": 0.5},
    ],
)
def test_checks_pass_small_sparse_and_shallow_fields(tmp_path, scenario):
    assert not Field(simulate_config(Scenario(**scenario), tmp_path)).check().warnings


@pytest.mark.parametrize(
    "names",
    [
        ["real/goodsn/config.yaml", "real/goodsn/three_maps.yaml"],
        ["real/cosmos/cosmos2020_fir.yaml"],
        ["galform/photometry.yaml"],
        ["galform/positions.yaml"],
        ["galform/shallow.yaml"],
        ["field/config.yaml"],
    ],
)
def test_checks_pass_the_reference_fields(shared, monkeypatch, names):
    monkeypatch.chdir(shared)
    assert Field(read_config(names)).check().sources > 200


def test_checks_pass_real_maps_with_few_positions(shared):
    gama = shared / "real/gama09"
    gama_maps = [
        read_map(f"spire_{wavelength}", gama / f"s{wavelength}_im.fits", unit="Jy/beam", error=0.006)
        for wavelength in (250, 350, 500)
    ]
    assert Field({}, Table.read(gama / "derived_peaks_250.csv"), gama_maps).check().sources == 38
    m74 = Table({"id": [1], "ra": [24.174], "dec": [15.784]})
    assert not Field({}, m74, [read_map("spire_500", shared / "real/hsa/m74.fits")]).check().warnings
