"""A job's key covers its code, libraries and input files, and nothing else."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from deconfuse.config.input_files import iter_input_files
from deconfuse.package import PACKAGE_DIRECTORY
from deconfuse.workflow import provenance

PRINT_CODE_DIGESTS = """
import json
from deconfuse.utils.hashing import compute_code_digest
from deconfuse.workflow.registry import load_jobs
print(json.dumps({name: compute_code_digest(job.function.__module__) for name, job in load_jobs().items()}))
"""


def test_code_digest_changes_only_for_jobs_that_use_the_edited_code(tmp_path):
    package = tmp_path / "src/deconfuse"
    shutil.copytree(PACKAGE_DIRECTORY, package)
    (tmp_path / "stan").mkdir()
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    digests = {}

    def list_changed_jobs(appended_texts):
        for pattern, text in appended_texts.items():
            with min(package.glob(pattern)).open("a") as file:
                file.write(text)
        new_digests = json.loads(subprocess.check_output([sys.executable, "-c", PRINT_CODE_DIGESTS], env=environment))
        changed_jobs = {name for name, digest in new_digests.items() if digests.get(name) != digest}
        digests.update(new_digests)
        return changed_jobs

    list_changed_jobs({})
    irrelevant_edits = {"sed/models.py": '# comment\n"""Docstring."""\n', "cli/config_generator/render.py": "X = 1\n"}
    assert list_changed_jobs(irrelevant_edits) == set()
    assert list_changed_jobs({"report/render.py": "X = 1\n"}) == {"render_report"}
    assert list_changed_jobs({"report/**/page.css": "p {}\n"}) == {"render_report"}
    sampler_dependants = list_changed_jobs({"deblend/samplers/gibbs.py": "X = 1\n"})
    assert "fit_tiles" in sampler_dependants
    assert "predict_partition" not in sampler_dependants
    assert "fit_tiles" in list_changed_jobs({"priors/log_flat.py": "X = 1\n"})  # loaded by name
    assert "predict_partition" in list_changed_jobs({"sed/data/dl07.fits": " "})


def test_describe_libraries_covers_versions_and_filter_curves(tmp_path, monkeypatch):
    import numpy
    import sedpy

    module = "deconfuse.workflow.jobs.predict"
    installed = provenance.describe_libraries(module)
    assert installed["numpy"] == numpy.__version__
    assert provenance.describe_libraries(module, uses_conda=True)["numba"][0].isdigit()

    curve = tmp_path / "data/filters/band.par"
    curve.parent.mkdir(parents=True)
    monkeypatch.setattr(sedpy.__spec__, "origin", str(tmp_path / "__init__.py"))
    monkeypatch.setattr(
        provenance, "_compute_filter_library_digest", provenance._compute_filter_library_digest.__wrapped__
    )
    curve.write_text("5000 1")
    before_edit = provenance.describe_libraries(module)
    curve.write_text("5000 0.5")
    assert provenance.describe_libraries(module) != before_edit


@pytest.mark.parametrize(
    ("build_settings", "expected_names"),
    [
        (lambda root: {"sed": {"templates": root}}, ["dl2014/U1/spec.dat"]),
        (lambda root: {"magphys": {"folder": root, "filter_library": "lib/F.RES"}}, ["filters.log", "lib/F.RES"]),
        (lambda root: {"maps": [{"mask": str(root / "filters.log"), "error": "~no_such_user"}]}, ["filters.log"]),
        (lambda root: {"results": root / "filters.log"}, []),
    ],
)
def test_iter_input_files_lists_files_that_results_depend_on(tmp_path, build_settings, expected_names):
    for name in ("dl2014/U1/spec.dat", "lib/F.RES", "filters.log"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert list(iter_input_files(build_settings(tmp_path))) == [tmp_path / name for name in expected_names]
