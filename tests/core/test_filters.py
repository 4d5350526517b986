import astropy.units as u
import numpy as np
import pytest
from astropy.io.votable import from_table
from astropy.io.votable.tree import Param
from astropy.table import Table

from deconfuse.core.filters import load_filter
from deconfuse.errors import InputError

WAVELENGTH = np.linspace(3200, 4000, 5) * u.nm
RESPONSE = np.array([0.1, 0.6, 1.0, 0.8, 0.2])


def write_text_curve(directory, header, unit):
    path = directory / "curve.dat"
    rows = "\n".join(
        f"{value:.10g} {response}"
        for value, response in zip(WAVELENGTH.to_value(unit, u.spectral()), RESPONSE, strict=True)
    )
    path.write_text(f"{header}\n{rows}\n".replace("\n0.", "\n."))
    return path


def assert_curve_equals_input(path, counts_photons=True):
    curve = load_filter(str(path))
    np.testing.assert_allclose(curve.wavelength, WAVELENGTH.value, rtol=1e-6)
    np.testing.assert_allclose(curve.response, RESPONSE)
    assert curve.counts_photons == counts_photons


@pytest.mark.parametrize(
    ("header", "unit"),
    [
        ("", "AA"),
        ("# wavelength (nm)  response", "nm"),
        ("wave_um,throughput", "um"),
        ("# IRAC 1\n# Wavelength in Microns", "um"),
        ("lambda response\nµm -", "um"),
        ("# Column 1 nm\n# Column 2 area in cm^2", "nm"),
        ("# lambda [m]", "m"),
        ("# lambda (A)", "AA"),
        ("# frequency [GHz]", "GHz"),
        ("# wavenumber (cm-1)", "1/cm"),
        ("# IRAC 3.6 micron, maximum at 3600nm", "AA"),
        ("# pivot [um] = 3.55\n# wavelength / Angstrom", "AA"),
    ],
)
def test_load_filter_uses_unit_stated_in_text_header(tmp_path, header, unit):
    assert_curve_equals_input(write_text_curve(tmp_path, header, unit))


def test_load_filter_reads_cigale_energy_marker(tmp_path):
    assert_curve_equals_input(write_text_curve(tmp_path, "# irac1\n# energy\n# 3.6 um", "AA"), counts_photons=False)


@pytest.mark.parametrize(("name", "file_format"), [("a.ecsv", None), ("a.fits", None), ("a.xml", "votable")])
@pytest.mark.parametrize("unit", ["nm", "um", "THz"])
def test_load_filter_uses_column_unit(tmp_path, name, file_format, unit):
    table = Table({"error": RESPONSE / 9, "Transmission": RESPONSE, "Wavelength": WAVELENGTH.to(unit, u.spectral())})
    table.write(tmp_path / name, format=file_format)
    assert_curve_equals_input(tmp_path / name)


def test_load_filter_reads_svo_detector_type(tmp_path):
    document = from_table(Table({"Wavelength": WAVELENGTH, "Transmission": RESPONSE}))
    document.get_first_table().params.append(Param(document, name="DetectorType", datatype="int", value=0))
    document.to_xml(str(tmp_path / "curve.xml"))
    assert_curve_equals_input(tmp_path / "curve.xml", counts_photons=False)


@pytest.mark.parametrize(
    ("header", "unit", "message"),
    [
        ("# converted from nm to Angstrom", "AA", "ambiguous wavelength unit"),
        ("", "um", "states no wavelength unit"),
        ("# wavelength (nm)", "um", "peaks at 3.6 nm"),
        ("1 2 3", "AA", "expected two columns"),
        ("-5 1", "AA", "positive wavelengths"),
    ],
)
def test_load_filter_rejects_ambiguous_or_invalid_curve(tmp_path, header, unit, message):
    with pytest.raises(InputError, match=message):
        load_filter(str(write_text_curve(tmp_path, header, unit)))


def test_load_filter_rejects_column_unit_that_is_not_spectral(tmp_path):
    Table({"wavelength": WAVELENGTH.value * u.K, "response": RESPONSE}).write(tmp_path / "curve.ecsv")
    with pytest.raises(InputError, match="has the unit K"):
        load_filter(str(tmp_path / "curve.ecsv"))
