"""The built-in engine against the outputs of CIGALE 0.9.0."""

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits

from deconfuse.core.filters import load_filter
from deconfuse.core.photometry import Photometry
from deconfuse.sed.builtin.engine import BuiltinEngine
from deconfuse.sed.builtin.reference_fit import ReferenceFit
from deconfuse.sed.builtin.simd_fit import SimdFit
from deconfuse.sed.conventions import CONVENTIONS
from deconfuse.sed.grid import PAPER, load_grid
from deconfuse.sed.models import PROPERTY_UNITS, SOLAR_LUMINOSITY, SOLAR_MASS, ModelGrid
from deconfuse.sed.templates import load_templates

pytestmark = pytest.mark.slow

NAMES = {
    "stellar_mass": ("stellar.m_star", 1),
    "sfr": ("sfh.sfr", 1),
    "sfr_10myr": ("sfh.sfr10Myrs", 1),
    "sfr_100myr": ("sfh.sfr100Myrs", 1),
    "dust_luminosity": ("dust.luminosity", SOLAR_LUMINOSITY),
    "dust_mass": ("dust.mass", SOLAR_MASS),
    "agn_luminosity": ("agn.luminosity", SOLAR_LUMINOSITY),
}
PREDICTED = ["PSW", "PMW", "PLW", "ALMA_870", "ALMA_1250"]


def load_cigale_filters(shared, names):
    return tuple(load_filter(str(shared / f"cigale/database_builder/filters/{name}.dat")) for name in names)


def build_cigale_models(shared, grid):
    return ModelGrid(load_grid(grid), load_templates(shared / "cigale/database_builder"), CONVENTIONS["cigale_0.9.0"])


def build_single_model(shared, row):
    varied = {
        module: {name: row[name] for name, values in grid.items() if len(values) > 1} for module, grid in PAPER.items()
    }
    # CIGALE integrates on the AGN's wavelengths even where there is none; a second setting brings them in.
    varied["fritz2006"]["fracAGN"] = [row["fracAGN"], 0.9]
    return build_cigale_models(shared, varied)


def test_project_matches_cigale_fluxes_and_properties(shared):
    reference = pd.read_csv(shared / "cigale/reference/model_fluxes.csv")
    bands = list(reference.columns[-20:])
    filters = load_cigale_filters(shared, bands)
    for _, row in reference.iterrows():
        actual = (
            build_single_model(shared, row)
            .project(filters, row["redshift"])
            .compute_models(np.array([0]), np.array([0]))[0]
        )
        actual = dict(zip([*bands, *PROPERTY_UNITS], actual, strict=True))
        expected = dict(row[bands]) | {name: row[cigale_name] / unit for name, (cigale_name, unit) in NAMES.items()}
        assert {name: actual[name] for name in expected} == pytest.approx(expected, rel=1e-6, abs=0)


def test_compute_spectrum_matches_cigale(shared):
    reference = pd.read_csv(shared / "cigale/reference/model_fluxes.csv", index_col="id")
    with fits.open(shared / "cigale/reference/model_spectra.fits") as hdus:
        for hdu in hdus[1:]:
            row = reference.loc[hdu.header["MODEL_ID"]]
            micron, flux = build_single_model(shared, row).compute_spectrum(0, 0, row["redshift"])
            energy = hdu.data["Fnu"] / hdu.data["wavelength"]
            bright = hdu.data[energy > 1e-6 * energy.max()]
            np.testing.assert_allclose(np.interp(bright["wavelength"], micron * 1e3, flux), bright["Fnu"], rtol=1e-4)


@pytest.mark.parametrize("case", ["stage1", "stage2", "fullgrid", "edge_cases", "upper_limits"])
@pytest.mark.parametrize(("method", "tolerance"), [(ReferenceFit, 1e-6), (SimdFit, 1e-3)])
def test_fit_matches_cigale(shared, case, method, tolerance):
    directory = shared / "cigale/reference" / case
    table, reference = pd.read_csv(directory / "input.csv"), pd.read_csv(directory / "results.csv")
    reference = reference.set_index("id").loc[table["id"]]
    bands = [name for name in table if f"{name}_err" in table]
    flux, error = table[bands].to_numpy(), table[[f"{name}_err" for name in bands]].to_numpy()
    is_limit = (error < 0) & (case == "upper_limits")
    photometry = Photometry(
        load_cigale_filters(shared, bands),
        flux,
        np.where(is_limit, -error, error),
        is_limit,
        table["redshift"].to_numpy(),
    )
    engine = BuiltinEngine(build_cigale_models(shared, directory / "pcigale.ini"), method=method)
    actual = engine.fit(photometry, dict(zip(PREDICTED, load_cigale_filters(shared, PREDICTED), strict=True)))

    names = NAMES | {"agn_fraction": ("agn.fracAGN", 1)} | {band: (f"param.{band}", 1) for band in PREDICTED}
    expected = {"chi2": reference["best.chi_square"]} | {
        name + suffix: reference[column] / unit
        for name, (cigale_name, unit) in names.items()
        for suffix, column in (
            ("", f"bayes.{cigale_name}"),
            ("_err", f"bayes.{cigale_name}_err"),
            ("_best", f"best.{cigale_name}"),
        )
        if column in reference
    }
    assert len(expected) > 25
    for name, values in expected.items():
        np.testing.assert_allclose(
            actual[name], values, rtol=tolerance, atol=1e-12 if name == "chi2" else 0, err_msg=name
        )
