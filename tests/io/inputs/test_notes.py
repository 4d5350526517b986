from deconfuse.pipeline.input_checks import check_inputs
from deconfuse.pipeline.settings import load_settings


def test_check_inputs_reports_unused_rows_of_catalogue_and_alma_table(tmp_path):
    (tmp_path / "sources.csv").write_text("id,ra,dec,z,k,dk\n1,150.1,2.2,1,5,0.5\n2,150.2,2.2,1,5,0\n")
    (tmp_path / "alma.csv").write_text("ra,dec,wavelength,flux,error\n150.1,2.2,870,2,0.2\n150.2,2.2,870,,0.2\n")
    bands = [{"filter": "vista_vircam_Ks", "flux": "k", "error": "dk"}]
    config = {
        "catalogue": {"path": tmp_path / "sources.csv", "redshift": "z", "unit": "uJy", "bands": bands},
        "validation": {"path": tmp_path / "alma.csv"},
        "results": tmp_path / "results",
    }
    notes = "\n".join(check_inputs(load_settings(config)).notes)
    assert "sources.csv: values are treated as missing because the error is zero or negative: 1 in k." in notes
    assert "alma.csv: 1 rows are left out because the flux is blank or a sentinel." in notes
