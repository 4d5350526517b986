"""Published files, against what their descriptions say of them."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from deconfuse.config.schema import CatalogueSettings, MapSettings, ValidationSettings
from deconfuse.errors import InputError
from deconfuse.io.inputs.catalogue import SourceCatalogue
from deconfuse.io.inputs.maps import read_map
from deconfuse.io.inputs.measurements import read_measurements
from deconfuse.io.inputs.presets import apply_preset
from deconfuse.io.inputs.tables import UserTable


def test_cosmos2015_extract_is_refused_until_its_unit_is_overridden(shared):
    keys = {"path": shared / "real/cosmos/c2015_sdc2_example.fits", "preset": "cosmos2015"}
    with pytest.raises(InputError, match="1000 or more times too faint"):
        len(SourceCatalogue(CatalogueSettings(**keys)).photometry)
    catalogue = SourceCatalogue(CatalogueSettings(**keys, unit="mJy"))
    assert catalogue.redshift["value"].count() == 38
    # The file has its authors' own corrected fluxes too. These bands have no zero-point shift in them.
    table, columns = Table.read(keys["path"]), [band.flux for band in catalogue.settings.bands]
    for name in "IA484", "IB827", "Y", "Ks":
        expected = np.asarray(table[f"{name}_FLUX_TOT_MW"])
        actual = catalogue.photometry.flux[:, columns.index(f"{name}_FLUX_APER3")]
        np.testing.assert_allclose(actual[expected > 0], expected[expected > 0], rtol=0.01)


def test_goods_north_catalogue_has_published_counts(shared):
    band = {"filter": "herschel_spire_250", "flux": "FLUX_250", "error": "e_FLUX_250"}
    path = next(shared.glob("real/goodsn/GOODSN*.fits"))
    photometry = SourceCatalogue(CatalogueSettings(path=path, redshift=["z_spec", "z_phot"], bands=[band])).photometry
    assert (np.isnan(photometry.redshift).sum(), np.isnan(photometry.flux).sum()) == (76, 1766)
    assert (photometry.flux > 3 * photometry.error).sum() == 703


@pytest.mark.parametrize(
    ("pattern", "columns", "other_keys", "row_count"),
    [
        ("cosmos/a3*.csv", "wavelength_um flux_mjy flux_err_mjy", {"reject": "flagged"}, 1277 - 105),
        ("cosmos/A-COSMOS*", "Obs_frequency Total_flux_pbcor E_Total_flux_sim_pbcor", {}, 1277),
        ("cosmos/extra*", "l_a11 f_a11 ef_a11", {"dec": "de"}, 108),
        ("goodsn/barger*", "860 S860 e_S860", {}, 16),
    ],
)
def test_interferometric_tables_have_published_row_counts(shared, pattern, columns, other_keys, row_count):
    keys = dict(zip(["wavelength", "flux", "error"], columns.split(), strict=True)) | other_keys
    assert len(read_measurements(ValidationSettings(path=next(shared.glob(f"real/{pattern}")), **keys))) == row_count


def test_archive_map_has_published_pixel_size_and_coverage(shared):
    sky = read_map(MapSettings(band="spire_500", path=shared / "real/hsa/m74.fits"))
    assert (sky.pixel_size, np.isnan(sky.image).mean()) == pytest.approx((14, 0.41), abs=0.005)


@pytest.mark.parametrize(("micron", "peak", "scatter"), [(250, 0.938, 7.2), (350, 0.948, 7.8), (500, 0.943, 9.2)])
def test_cut_outs_have_published_scatter_and_psf_peak(shared, micron, peak, scatter):
    path, psf = (shared / f"real/gama09/s{micron}_{kind}.fits" for kind in ("im", "psf"))
    sky = read_map(MapSettings(band=f"spire_{micron}", path=path, psf=psf, unit="Jy/beam", error=0.005))
    assert sky.measure_noise_and_scatter() == pytest.approx((5, scatter), abs=0.06)
    # The interpolated peak is up to 0.15 pixels from the brightest pixel, which holds the published value.
    assert peak < sky.beam.peak < 1.01 * peak
    assert sky.beam.solid_angle == pytest.approx(fits.getdata(psf).sum() * sky.pixel_size**2, rel=1e-4)


def test_3dhst_catalogue_has_comments_under_its_header(shared):
    path = shared / "real/goodsn/3dhst_head.cat"
    table, expected = UserTable(path), Table.read(path, format="ascii.commented_header")
    assert (table.names, len(table)) == (expected.colnames, 200)
    np.testing.assert_allclose(table.read_numbers("f_f160w_goodsn"), expected["f_f160w_goodsn"], rtol=1e-12)


def test_help_preset_uses_or_names_every_published_band(shared):
    names = [line.partition(",")[0] for line in (shared / "real/columns/help_columns.csv").read_text().splitlines()]
    table = Table({name: [1.0] for name in dict.fromkeys(names[1:])})
    settings, notes = apply_preset(CatalogueSettings(path="unused", preset="help"), UserTable(table))
    unsupported = next(note for note in notes if "no filter curve" in note).count("f_")
    assert len(settings.bands) + unsupported == 147
