from deconfuse.core.bands import BANDS, SPIRE_BANDS, get_band_label, get_display_name
from deconfuse.core.catalogue_schema import BAND_COLUMNS, get_column_name


def test_band_labels_are_unique_and_fit_a_fits_keyword():
    labels = [band.label for band in BANDS.values()]
    assert len(set(labels)) == len(labels)
    assert all(label[0].isdigit() and len(f"CAL_{label}") <= 8 for label in labels)


def test_get_column_name_separates_bands_of_one_wavelength():
    band_names = [*BANDS, "pacs_70", "mips_70", "mips_160", "blast_250"]
    columns = [get_column_name(quantity, band_name) for quantity in BAND_COLUMNS for band_name in band_names]
    assert len(set(columns)) == len(columns)


def test_get_band_label_keeps_documented_names():
    assert [get_band_label(name) for name in SPIRE_BANDS] == ["250", "350", "500"]
    assert get_column_name("misfit", "spire_250") == "Pval_res_250"
    assert get_column_name("misfit", "pacs_70") == "Pval_res_PACS_70"


def test_get_display_name_formats_only_builtin_bands():
    names = [get_display_name(name) for name in ("spire_250", "scuba2_850", "nika_1")]
    assert names == ["SPIRE 250 µm", "SCUBA-2 850 µm", "nika_1"]
