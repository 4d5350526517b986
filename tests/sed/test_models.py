"""The built-in engine's modules beyond the paper's, and how a grid is given."""

import os
from math import exp

import numpy as np
import pytest
from scipy.interpolate import make_interp_spline

from deconfuse.core.filters import make_top_hat_filter
from deconfuse.core.photometry import Photometry
from deconfuse.errors import InputError
from deconfuse.sed.builtin.engine import BuiltinEngine
from deconfuse.sed.conventions import CONVENTIONS, compute_luminosity_distance
from deconfuse.sed.grid import PAPER, load_grid
from deconfuse.sed.grid_validation import resolve_builtin_modules
from deconfuse.sed.models import PROPERTY_UNITS, SOLAR_LUMINOSITY, ModelGrid
from deconfuse.sed.pcigale.engine import PcigaleEngine
from deconfuse.sed.templates import SPEED_OF_LIGHT, load_stellar_population, load_templates

PCIGALE_EXECUTABLE = os.environ.get("DECONFUSE_PCIGALE", "")
PAPER_CONVENTIONS = CONVENTIONS["cigale_0.9.0"]

TWO_EXPONENTIALS = {"sfh2exp": {"tau_main": 700, "tau_burst": 90, "f_burst": 0.1, "age": 900, "burst_age": 40}}
DELAYED = {"sfhdelayed": {"tau_main": 400, "age_main": 900}}
CALZETTI = {"dustatt_calzleit": {"E_BVs_young": 0.3, "E_BVs_old_factor": 0.4}}
BUMP = {"uv_bump_amplitude": 3, "uv_bump_wavelength": 220, "uv_bump_width": 40}
TILTED = {"dustatt_calzleit": CALZETTI["dustatt_calzleit"] | BUMP | {"powerlaw_slope": -0.4}}
CHARLOT_FALL = {"dustatt_modified_CF00": {"Av_ISM": 0.6, "mu": 0.25, "slope_ISM": -0.5, "slope_BC": -1.1}}
INFRARED = {"dl2014": {"qpah": 2.5, "umin": 5}, "fritz2006": {"tau": 1, "psy": 0.001, "fracAGN": 0}}


def build_models(setting, templates=None):
    return ModelGrid(load_grid(setting), load_templates(templates), PAPER_CONVENTIONS)


def compute_expected_rates(module, parameters):
    """Star formation in each Myr since the start, as Boquien et al. (2019) define it."""
    age = parameters.get("age", parameters.get("age_main"))
    rates = [(1 if module == "sfh2exp" else t) * exp(-t / parameters["tau_main"]) for t in range(age)]
    if module == "sfhdelayedbq":
        start = age - parameters["age_bq"]
        return [rate if t < start else parameters["r_sfr"] * rates[start - 1] for t, rate in enumerate(rates)]
    start = age - parameters.get("burst_age", parameters.get("age_burst"))
    burst = [exp((start - t) / parameters["tau_burst"]) if t >= start else 0 for t in range(age)]
    height = parameters["f_burst"] / (1 - parameters["f_burst"]) * sum(rates) / sum(burst)
    return [rate + height * late for rate, late in zip(rates, burst, strict=True)]


def compute_starburst_curve(micron):
    if micron <= 0.0912:
        return 0
    if micron < 0.15:
        return 5.472 + 0.671 / micron - 9.218e-3 / micron**2 + 2.620e-3 / micron**3
    if micron < 0.63:
        return 2.659 * (-2.156 + 1.509 / micron - 0.198 / micron**2 + 0.011 / micron**3) + 4.05
    return max(0, 2.659 * (-1.857 + 1.040 / micron) + 4.05)


def compute_expected_magnitudes(module, parameters, nm):
    """The attenuation of young and of old stars at one wavelength."""
    if module == "dustatt_modified_CF00":
        in_clouds = parameters["Av_ISM"] / parameters["mu"] - parameters["Av_ISM"]
        old = parameters["Av_ISM"] * (nm / 550) ** parameters["slope_ISM"]
        return (old + in_clouds * (nm / 550) ** parameters["slope_BC"], old) if nm > 91.2 else (0, 0)

    def compute_curve(nm, slope):
        drude = 1 / (1 + ((nm - parameters["uv_bump_wavelength"] ** 2 / nm) / parameters["uv_bump_width"]) ** 2)
        return compute_starburst_curve(nm / 1e3) * (nm / 550) ** slope + parameters["uv_bump_amplitude"] * drude

    slope = parameters["powerlaw_slope"]
    young = (
        parameters["E_BVs_young"]
        * compute_curve(nm, slope)
        * (compute_curve(440, 0) - compute_curve(550, 0))
        / (compute_curve(440, slope) - compute_curve(550, slope))
    )
    return young, young * parameters["E_BVs_old_factor"]


@pytest.mark.parametrize(
    "setting",
    [
        DELAYED | CALZETTI,
        {"sfhdelayed": DELAYED["sfhdelayed"] | {"f_burst": 0.2, "age_burst": 30, "tau_burst": 15}} | CALZETTI,
        {"sfhdelayedbq": {"tau_main": 400, "age_main": 900, "age_bq": 60, "r_sfr": 0.1}} | CALZETTI,
        {"sfhdelayedbq": {"tau_main": 400, "age_main": 900, "age_bq": 5, "r_sfr": 8}} | CHARLOT_FALL,
        {"sfh2exp": TWO_EXPONENTIALS["sfh2exp"] | {"f_burst": 0, "burst_age": 2000}} | CALZETTI,
        TWO_EXPONENTIALS | {"dustatt_calzleit": CALZETTI["dustatt_calzleit"] | BUMP},
        TWO_EXPONENTIALS | TILTED | {"bc03": {"metallicity": 0.008}},
        TWO_EXPONENTIALS | CHARLOT_FALL | {"bc03": {"imf": 0, "metallicity": 0.05, "separation_age": 25}},
    ],
    ids=["delayed", "delayed_burst", "quenched", "boosted", "no_burst", "bump", "tilted", "charlot_fall"],
)
def test_model_matches_direct_calculation(setting):
    history, (_, stars), attenuation, *_ = (
        (module, {name: value for name, (value,) in parameters.items()})
        for module, parameters in load_grid(setting | INFRARED).items()
    )
    ssp = load_stellar_population(stars["imf"], stars["metallicity"])
    formed = np.array(compute_expected_rates(*history))[::-1]
    formed /= formed.sum()
    age = np.arange(1, len(formed) + 1)
    light = formed[:, None] * make_interp_spline(ssp.age, ssp.spectra, k=1)(age)
    young, old = 10 ** (-0.4 * np.array([compute_expected_magnitudes(*attenuation, nm) for nm in ssp.wavelength]).T)
    escaping = (light * np.where(age[:, None] <= stars["separation_age"], young, old)).sum(axis=0)
    expected = {
        "stellar_mass": formed @ np.interp(age, ssp.age, ssp.mass),
        "sfr": formed[0] / 1e6,
        "sfr_100myr": formed[:100].sum() / 1e8,
        "dust_luminosity": np.trapezoid(light.sum(axis=0) - escaping, ssp.wavelength) / SOLAR_LUMINOSITY,
    }

    models, redshift = build_models(setting | INFRARED), 0.5
    actual = dict(
        zip(
            PROPERTY_UNITS,
            models.project([make_top_hat_filter(1)], redshift).compute_models(*np.zeros((2, 1), int))[0, 1:],
            strict=True,
        )
    )
    assert {name: actual[name] for name in expected} == pytest.approx(expected, rel=1e-8, abs=0)
    # Intergalactic absorption and dust emission are negligible in this range.
    starlight = (ssp.wavelength > 125) & (ssp.wavelength < 900)
    nm = ssp.wavelength[starlight] * (1 + redshift)
    sphere = 4 * np.pi * compute_luminosity_distance(np.array(redshift)) ** 2
    np.testing.assert_allclose(
        np.interp(nm / 1e3, *models.compute_spectrum(0, 0, redshift)),
        1e29 * escaping[starlight] / (1 + redshift) / sphere * nm**2 / SPEED_OF_LIGHT,
        rtol=1e-8,
    )


def test_metallicity_reddens_and_salpeter_imf_dims():
    stars = {"bc03": {"imf": [0, 1], "metallicity": [0.008, 0.02, 0.05]}}
    projection = build_models(DELAYED | CALZETTI | INFRARED | stars).project(
        [make_top_hat_filter(0.3, 0.2), make_top_hat_filter(3, 0.2)], 0.5
    )
    ultraviolet, infrared = projection.stellar[:, :2].T.reshape(2, 2, 3)
    assert (np.diff(infrared / ultraviolet) > 0).all()
    assert (ultraviolet[0] < 0.8 * ultraviolet[1]).all()


@pytest.mark.skipif(not PCIGALE_EXECUTABLE, reason="DECONFUSE_PCIGALE does not name the program of CIGALE 0.9.0")
@pytest.mark.parametrize(
    ("setting", "tolerance"),
    [
        (DELAYED | TILTED, 1e-5),
        (DELAYED | CHARLOT_FALL, 1e-5),
        # These populations are shipped with fewer digits.
        (TWO_EXPONENTIALS | CALZETTI | {"bc03": {"metallicity": 0.008}}, 1e-3),
        (TWO_EXPONENTIALS | CALZETTI | {"bc03": {"imf": 0, "metallicity": 0.05}}, 1e-3),
    ],
    ids=["delayed_tilted", "charlot_fall", "metal_poor", "metal_rich_salpeter"],
)
def test_model_matches_installed_pcigale(setting, tolerance):
    cigale_setting = dict(setting)
    if law := cigale_setting.pop("dustatt_modified_CF00", None):  # 0.9.0 has the same law in other terms
        factor = law["mu"] / (1 - law["mu"])
        slopes = {name: law[name] for name in ("slope_ISM", "slope_BC")}
        cigale_setting["dustatt_2powerlaws"] = {"Av_BC": law["Av_ISM"] / factor, "BC_to_ISM_factor": factor} | slopes
    # At this redshift they hold starlight alone, and the second lies on the bump.
    bands = {f"at_{micron}": make_top_hat_filter(micron, 0.1) for micron in (0.27, 0.44, 0.6, 1.1, 1.8)}
    ones = np.ones((1, len(bands)))
    source = Photometry(tuple(bands.values()), ones, ones, ones < 0, np.array([1.0]))
    expected = PcigaleEngine(
        PCIGALE_EXECUTABLE, load_grid(cigale_setting | INFRARED), conventions=PAPER_CONVENTIONS
    ).fit(source, bands)
    actual = BuiltinEngine(build_models(setting | INFRARED)).fit(source, bands)
    names = [f"{name}_best" for name in [*bands, "stellar_mass", "sfr", "sfr_100myr", "dust_luminosity"]]
    np.testing.assert_allclose(actual[names], expected[names], rtol=tolerance, equal_nan=False)


INI = """
data_file = galaxies.fits
sed_modules = sfhdelayed, bc03, dustatt_modified_CF00, dl2014, restframe_parameters, redshifting
[sed_modules_params]
  [[sfhdelayed]]
    # As in release 0.9.0.
    tau_main = 1000.0, 3000.0
    age = range 1000 3000 1000
    sfr_A = 1.0
    normalise = True
  [[bc03]]
    imf = 1
    metallicity = 0.008, 0.02
    separation_age = 10
  [[dustatt_modified_CF00]]
    Av_ISM = 0.5, 1
    filters = V_B90 & FUV
  [[dl2014]]
    qpah = 2.50
    umin = 5
  [[restframe_parameters]]
    Dn4000 = True
  [[redshifting]]
    redshift =
"""


def test_load_grid_gives_same_grid_for_ini_and_inline_values(tmp_path):
    (tmp_path / "pcigale.ini").write_text(INI)
    inline = {
        "dl2014": {"qpah": 2.5, "umin": 5},
        "dustatt_modified_CF00": {"Av_ISM": "range 0.5 1 0.5"},
        "sfhdelayed": {"tau_main": [1000, 3000], "age_main": [1000, 2000, 3000]},
        "bc03": {"metallicity": [0.008, 0.02]},
        "fritz2006": {"fracAGN": 0},
    }
    assert list(load_grid(inline)) == ["sfhdelayed", "bc03", "dustatt_modified_CF00", "dl2014", "fritz2006"]
    assert resolve_builtin_modules(load_grid(tmp_path / "pcigale.ini")) == resolve_builtin_modules(load_grid(inline))
    assert len(build_models(tmp_path / "pcigale.ini").stars.age) == 2 * 3 * 2 * 2


def test_load_grid_changes_only_named_parameters():
    assert load_grid({"dl2014": {"umin": 8}}) == PAPER | {"dl2014": PAPER["dl2014"] | {"umin": [8]}}


def test_load_grid_overshoots_range_as_cigale_does():
    assert load_grid({"sfh2exp": {"age": "range 1000 2200 500"}})["sfh2exp"]["age"] == [1000, 1500, 2000, 2500]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"nebular": {}}, "no module 'nebular'.*pcigale"),
        ({"skirtor2016": {}}, "no module 'skirtor2016'.*pcigale"),
        ({"sfhdelayd": {}}, "no module 'sfhdelayd'. Did you mean 'sfhdelayed'"),
        ({"sfh2exp": {}, "sfhdelayed": {}}, "2 modules for the history"),
        ({"fritz2006": {"EBV": 0.03}}, "fritz2006 has no parameter 'EBV'.*pcigale"),
        ({"bc03": {"metallicity": 0.004}}, r"lack bc03 metallicity = 0\.004.*pcigale"),
        ({"dl2014": {"umin": 50}}, r"lack dl2014 umin = 50.*sed\.templates.*pcigale"),
        ({"fritz2006": {"r_ratio": 30}}, "lack fritz2006 r_ratio = 30.*pcigale"),
        ({"dustatt_modified_CF00": {"mu": 0}}, "mu .* expected finite numbers from"),
        ({"sfh2exp": {"age": []}}, "age .* expected finite numbers from"),
        ({"sfh2exp": {"age": "range 1000 2000"}}, "age .* expected `range first last step`"),
        ({"sfh2exp": {"age": "range 1000 2000 0"}}, "age .* expected `range first last step`"),
        ({"sfhdelayedbq": {"age_main": 400}}, "episode of 500 Myr in a galaxy of 400 Myr"),
    ],
)
def test_model_grid_refuses_unsupported_setting(setting, message):
    with pytest.raises(InputError, match=message):
        build_models(setting)


def test_model_grid_refuses_missing_cigale_template(tmp_path):
    with pytest.raises(InputError, match=r"lack dl2014 qpah = 2\.5, umin = 5.*pcigale"):
        build_models(INFRARED, tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sed_modules = sfh2exp, bc03\n", "pcigale genconf"),
        ("[sed_modules_params\n", "cannot read"),
        (INI.replace(" dl2014,", ""), "no module for the dust"),
    ],
    ids=["unfinished", "broken", "no_dust"],
)
def test_model_grid_refuses_invalid_ini(tmp_path, text, message):
    (tmp_path / "pcigale.ini").write_text(text)
    with pytest.raises(InputError, match=message):
        build_models(tmp_path / "pcigale.ini")
