"""The mock mock_map against the real image and against the fitting grid, and each option against the default field."""

import astropy.units as u
import numpy as np
import pytest
from astropy.stats import sigma_clipped_stats
from scipy.spatial import KDTree

from deconfuse.core.bands import BANDS, SPIRE_BANDS
from deconfuse.core.filters import load_filter
from deconfuse.core.photometry import Photometry
from deconfuse.core.positions import Positions
from deconfuse.sed.builtin.engine import BuiltinEngine
from deconfuse.sed.builtin.reference_fit import ReferenceFit
from deconfuse.sed.conventions import Conventions
from deconfuse.sed.grid import PAPER
from deconfuse.sed.models import ModelGrid
from deconfuse.sed.templates import ShippedTemplates
from deconfuse.simulate import Scenario, simulate, sources
from deconfuse.simulate.survey import CAMERAS


def simulate_variant(field, **options):
    return simulate(Scenario(**field.scenario.model_dump() | options))


def get_listed_truth(field):
    return field.truth[field.truth["listed"]].to_pandas()


def measure_confusion(mock_map):
    is_valid = np.isfinite(mock_map.image)
    return np.sqrt(
        sigma_clipped_stats(mock_map.image[is_valid], sigma=5)[2] ** 2 - np.mean(mock_map.error[is_valid] ** 2)
    )


def compute_redshift_errors(field):
    catalogue = (
        field.catalogue.to_pandas().assign(true=get_listed_truth(field)["redshift"]).query("is_galaxy and redshift > 0")
    )
    return catalogue.assign(error=np.log1p(catalogue["redshift"]) - np.log1p(catalogue["true"]))


@pytest.mark.parametrize(("band", "background"), [("spire_250", 10), ("spire_350", 6), ("spire_500", 2.5)])
def test_background_and_confusion_match_observed_values(default_field, band, background):
    area = (default_field.scenario.side + 3) ** 2 * u.arcmin**2
    frequency = (BANDS[band].wavelength * u.um).to(u.Hz, u.spectral())
    intensity = (default_field.truth[band].quantity.sum() * frequency / area).to_value("nW / (m2 sr)")
    assert intensity == pytest.approx(background, rel=0.2)
    assert 4.5 < measure_confusion(default_field.maps[band]) < 7.5


def test_catalogue_has_stars_missing_values_and_incompleteness(default_field):
    catalogue, truth = default_field.catalogue.to_pandas(), default_field.truth.to_pandas()
    assert len(catalogue) / default_field.scenario.side**2 == pytest.approx(80, rel=0.05)
    assert 0.01 < 1 - catalogue["is_galaxy"].mean() < 0.1
    for mask in (catalogue["u"] < 0, catalogue["irac4"].isna(), catalogue["redshift"].isna()):
        assert 0.02 < mask.mean() < 0.2
    inside = truth[(abs(truth["ra"] - 150.1) < 0.13) & (abs(truth["dec"] - 2.2) < 0.13)]
    unlisted_flux = inside.loc[~inside["listed"], "spire_250"]
    assert unlisted_flux.max() > 15 and len(unlisted_flux) > 10_000
    assert unlisted_flux.sum() < 0.1 * inside["spire_250"].sum()

    z = compute_redshift_errors(default_field)
    assert z["true"].between(z["redshift_lower"], z["redshift_upper"]).mean() == pytest.approx(0.67, abs=0.02)
    spectra = z.dropna(subset="redshift_spec")
    assert len(spectra) > 100 and (spectra["redshift_spec"] == spectra["true"]).all()

    boost = (catalogue["published_spire_250"] / get_listed_truth(default_field)["spire_250"]).dropna()
    assert 50 < len(boost) < 500
    assert 1 < boost.median() < 1.5


def test_galaxies_cluster_with_neighbours_in_redshift(default_field):
    galaxies = get_listed_truth(default_field).query("is_galaxy")
    pairs = KDTree(Positions(galaxies["ra"], galaxies["dec"]).vectors).query_pairs(10, output_type="ndarray")
    poisson_pair_count = len(galaxies) ** 2 / 2 * np.pi * 10**2 / (60 * default_field.scenario.side) ** 2
    assert 1.02 < len(pairs) / poisson_pair_count < 1.3
    z = galaxies["redshift"].to_numpy()
    shuffled = np.random.default_rng(0).permutation(z)
    assert (abs(np.diff(z[pairs])) < 0.01).sum() > 3 * (abs(np.diff(shuffled[pairs])) < 0.01).sum()


def test_galaxies_are_near_fitting_grid_but_not_on_it():
    simulated = sources.simulate_sources(Scenario(side=16), np.random.default_rng(0))
    truth = simulated.truth.query("listed").reset_index()
    truth = truth.query("abs(redshift - 1) < 0.005 and stellar_mass > 1e9 and not quiescent")
    assert len(truth) > 8
    flux = simulated.photometry[truth.index].astype(float)
    filters = tuple(load_filter(camera.filter) for camera in CAMERAS[15].values())
    models = ModelGrid(PAPER | {"fritz2006": {"fracAGN": [0]}}, ShippedTemplates(), Conventions())

    def fit_seds(flux, relative_error):
        photometry = Photometry(filters, flux, relative_error * flux, flux < 0, np.ones(len(flux)))
        return BuiltinEngine(models, 0, ReferenceFit).fit(photometry, {"spire": load_filter(BANDS["spire_250"].filter)})

    on_grid = 1e10 * models.project(filters, 1).compute_models(np.array([100]), np.array([4]))[:, : len(filters)]
    assert fit_seds(on_grid, 0.01)["chi2"].item() < 1e-3
    assert fit_seds(flux, 0.01)["chi2"].min() > 30
    sed_results = fit_seds(flux, 0.1).set_index(truth.index)
    assert sed_results["chi2"].median() < 20
    assert abs(np.log10(sed_results["stellar_mass"] / truth["stellar_mass"]).median()) < 0.2
    log_ratio = np.log10(sed_results["spire"] / truth["spire_250"])
    assert abs(log_ratio.median()) < 0.3 and 0.1 < log_ratio.std() < 0.5


def test_starbursts_are_more_obscured_than_main_sequence(default_field):
    galaxies = (
        get_listed_truth(default_field)
        .assign(b=default_field.catalogue["b"].data)
        .query("1 < redshift < 2 and 3e9 < stellar_mass < 3e10")
    )
    obscured = (galaxies["dust_luminosity"] / galaxies["b"])[~galaxies["quiescent"]].groupby(galaxies["starburst"])
    assert obscured.median()[True] > 2.5 * obscured.median()[False]


def test_infrared_excess_and_outliers_have_requested_values(default_field):
    field = simulate_variant(default_field, infrared_excess=3, outliers=0.3)
    ratio = (
        get_listed_truth(field).set_index("dec")["spire_350"]
        / get_listed_truth(default_field).set_index("dec")["spire_350"]
    )
    assert ratio.median() == pytest.approx(3, rel=0.01)
    for variant, fraction in ((default_field, 0.02), (field, 0.3)):
        bright = compute_redshift_errors(variant).query("ks > 2")
        assert (abs(bright["error"]) > 0.12).mean() == pytest.approx(fraction, rel=0.25)


def test_blackbody_dust_keeps_luminosity_and_changes_colours(default_field):
    baseline, variant = (
        get_listed_truth(field).set_index("dec")
        for field in (default_field, simulate_variant(default_field, dust="blackbody"))
    )
    ratio = (
        variant.query("is_galaxy")[["dust_luminosity", *SPIRE_BANDS]] / baseline[["dust_luminosity", *SPIRE_BANDS]]
    ).dropna()
    assert np.allclose(ratio["dust_luminosity"], 1)
    assert 0.5 < ratio["spire_250"].median() < 2
    assert np.log(ratio["spire_500"] / ratio["spire_250"]).std() > 0.1


def test_agn_hosts_are_brighter_in_mid_infrared():
    baseline, variant = (
        get_listed_truth(simulate(Scenario(side=4, maps=("mips_24",), agn=fraction)))
        .query("is_galaxy")
        .set_index("dec")
        for fraction in (0, 0.3)
    )
    assert not baseline["agn"].any()
    assert variant["agn"].mean() == pytest.approx(0.3, abs=0.05)
    ratio = (variant["mips_24"] / baseline["mips_24"]).groupby(variant["agn"]).median()
    assert ratio[False] == 1 and ratio[True] > 1.5


def test_cirrus_has_requested_rms_and_power_spectrum_in_every_band(default_field):
    field = simulate_variant(default_field, cirrus=20)
    cirrus_250, cirrus_500 = (
        field.maps[band].image - default_field.maps[band].image for band in ("spire_250", "spire_500")
    )
    assert np.nanstd(cirrus_250) == pytest.approx(20, rel=0.03)
    binned = cirrus_250.reshape(len(cirrus_500), 2, len(cirrus_500), 2).mean(axis=(1, 3))
    assert np.ma.corrcoef(*(np.ma.masked_invalid(image.ravel()) for image in (binned, cirrus_500)))[0, 1] > 0.97
    assert 0.5 < np.nanstd(cirrus_500) / np.nanstd(cirrus_250) < 1.5
    # Under a power spectrum of k^-3, the variance of a difference grows about as its baseline.
    short_lag_variance, long_lag_variance = (np.nanvar(cirrus_250[:, lag:] - cirrus_250[:, :-lag]) for lag in (5, 20))
    assert 2.5 < long_lag_variance / short_lag_variance < 7


def test_noise_scales_with_its_factor(default_field):
    baseline, variant = default_field.maps["spire_350"], simulate_variant(default_field, noise=4).maps["spire_350"]
    assert np.allclose(variant.error, 4 * baseline.error, equal_nan=True)
    assert np.nanstd((variant.image - baseline.image) / baseline.error) == pytest.approx(3, rel=0.03)


def test_shallow_list_selects_on_r_or_250_micron_flux(default_field):
    field = simulate_variant(default_field, shallow_list=True)
    truth = field.truth.to_pandas().query("abs(ra - 150.1) < 0.13 and abs(dec - 2.2) < 0.13")
    assert truth.query("spire_250 > 15.48")["listed"].all()
    r_flux = field.catalogue["r"][get_listed_truth(field)["spire_250"] < 15.48]
    assert np.nanpercentile(r_flux, 3) == pytest.approx((19.8 * u.ABmag).to_value(u.uJy), rel=0.15)


def test_flux_floor_preserves_confusion_noise(default_field, monkeypatch):
    monkeypatch.setattr(sources, "_MAX_GALAXY_COUNT", 0)
    field = simulate_variant(default_field, side=30, density=1)
    assert len(field.catalogue) / 30**2 == pytest.approx(1, rel=0.2)
    assert len(field.truth) / 30**2 < 15
    assert measure_confusion(field.maps["spire_350"]) == pytest.approx(
        measure_confusion(default_field.maps["spire_350"]), rel=0.12
    )
