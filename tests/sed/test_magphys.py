import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from stand_ins.magphys import FILTERS, SLOPE, install

from deconfuse.config.schema import MagphysSettings
from deconfuse.core.filters import load_filter, make_top_hat_filter
from deconfuse.core.photometry import Photometry
from deconfuse.errors import InputError
from deconfuse.sed.magphys.engine import MagphysEngine
from deconfuse.sed.magphys.files import read_fit, read_sed, write_observation

# Not in order of wavelength.
BANDS = tuple(map(load_filter, ["herschel_spire_350", "vista_vircam_Ks", "herschel_spire_250"]))


def compute_model_flux(micron, at_870):
    return np.multiply.outer(at_870, (np.array(micron) / 870) ** SLOPE)


def make_photometry(at_870, redshift):
    flux = compute_model_flux([band.micron for band in BANDS], at_870)
    return Photometry(BANDS, flux, flux / 10, np.zeros(flux.shape, bool), np.array(redshift))


@pytest.fixture
def magphys(tmp_path):
    return MagphysEngine(MagphysSettings(**install(tmp_path / ("l'été, over 80 characters " * 4))))


def replace_settings(magphys, **changes):
    return MagphysEngine(magphys.installation.model_copy(update=changes))


def test_infer_fluxes_uses_each_source_wavelength(magphys):
    fits = magphys.infer_fluxes(make_photometry([1, 2, 3], [2.0, 0.45678, 2.0]), np.array([870, 870, 1250]))
    np.testing.assert_allclose(fits["inferred"], [1, 2, compute_model_flux(1250, 3)], rtol=1e-3)
    assert fits.iloc[0, 1:].to_dict() == {
        "chi2": 0,
        "stellar_mass": 1e10,
        "sfr": 40,
        "dust_luminosity": 2e11,
        "dust_mass": 3e8,
    }


def test_infer_fluxes_excludes_missing_values_limits_and_negative_fluxes(magphys):
    photometry = make_photometry([1] * 7, [1, 1, 1, 1, np.nan, 0, 10])
    photometry.flux[:4, 0] = np.nan, -5, 500, np.nan
    photometry.is_limit[2, 0] = photometry.is_limit[3, 1] = True
    inferred = magphys.infer_fluxes(photometry, np.full(7, 870))["inferred"]
    np.testing.assert_allclose(inferred, [1, 1, 1, *[np.nan] * 4], rtol=1e-3)


def test_infer_fluxes_excludes_band_numbered_zero(magphys):
    photometry = make_photometry([1], [1])
    photometry.flux[0, 0] *= 2
    # Residuals of 20/3, 10/3 and 10/3 errors.
    assert magphys.infer_fluxes(photometry, np.array([870]))["chi2"][0] == pytest.approx(200 / 3, rel=1e-4)
    reduced_engine = replace_settings(magphys, filters=FILTERS | {"herschel_spire_350": 0})
    assert reduced_engine.infer_fluxes(photometry, np.array([870]))["inferred"][0] == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("no_models", "wrote no models"),
        ("give_up", "(?s)left no result.*No model library"),
        ("cut_off", "ends before its spectrum"),
        ("crash", "(?s)status 1.*Fortran runtime error"),
        ("hang", "stopped after"),
    ],
)
def test_infer_fluxes_reports_program_failure(magphys, fault, message):
    (magphys.installation.folder / "fault").write_text(fault)
    with pytest.raises(InputError, match=message):
        replace_settings(magphys, timeout=0.2 if fault == "hang" else 60).infer_fluxes(
            make_photometry([1], [1]), np.array([870])
        )


@pytest.mark.parametrize(("number", "message"), [(174, "lies at 510 µm"), (900, "does not exist")])
def test_infer_fluxes_refuses_wrong_filter_number(magphys, number, message):
    with pytest.raises(InputError, match=f"herschel_spire_250 .* {message}"):
        replace_settings(magphys, filters=FILTERS | {"herschel_spire_250": number}).infer_fluxes(
            make_photometry([1], [1]), np.ones(1)
        )


def test_check_filters_refuses_incomplete_installation(magphys):
    with pytest.raises(InputError, match="needs a number for 870um"):
        magphys.check_filters([*BANDS, make_top_hat_filter(870)])
    with pytest.raises(InputError, match="2 to 41 bands, not 42"):
        magphys.check_filters(BANDS * 14)
    with pytest.raises(InputError, match="has no fit_sed_highz"):
        replace_settings(magphys, fit_program="fit_sed_highz").check_filters(BANDS)
    (magphys.installation.folder / "fit_sed").chmod(0o644)
    with pytest.raises(InputError, match="fit_sed cannot be executed"):
        magphys.check_filters(BANDS)


def test_write_observation_converts_to_jansky(tmp_path):
    write_observation(tmp_path / "obs", "a", 1.5, np.array([2, np.nan, -1]), np.array([0.5, 1, 1]))
    name, *values = (tmp_path / "obs").read_text().splitlines()[1].split()
    assert (name, list(map(float, values))) == ("a", [1.5, 2e-3, 5e-4, -99, -99, -99, -99])


def test_read_fit_and_read_sed_parse_real_output(shared):
    fit = shared / "magphys/example.fit"
    assert read_fit(fit) == pytest.approx(
        {"chi2": 10 * 10.59, "stellar_mass": 1.526e11, "sfr": 14.97, "dust_luminosity": 1.826e11, "dust_mass": 2.348e8}
    )
    # The spectrum must agree with the model's SPIRE fluxes in the other file, but for the filters' widths.
    per_hertz = np.array(fit.read_text().splitlines()[12].split()[14:17], float)
    distance_cm = FlatLambdaCDM(70, 0.3).luminosity_distance(1.377).to_value("cm")
    spectrum = read_sed(shared / "magphys/example.sed", 1.377)
    expected = 1e26 * per_hertz * 3.827e33 * 2.377 / (4 * np.pi * distance_cm**2)
    np.testing.assert_allclose([spectrum.interpolate_flux(micron) for micron in (250, 350, 500)], expected, rtol=0.025)
