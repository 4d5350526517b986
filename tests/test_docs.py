import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from runs import ROOT

from deconfuse import __version__


def read_examples(page, language):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks, f"{page} has no {language} example"
    return "\n".join(blocks)


@pytest.mark.slow
def test_tutorial_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    process = subprocess.run(["bash", "-ec", read_examples("tutorial.md", "sh")], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr[-5000:]
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/tutorial.md").read_text(), re.MULTILINE)
    file_names = re.findall("`(.*?)`", "".join(rows))
    assert file_names
    assert all(Path("mock/results", name).is_file() for name in file_names)
    assert Path("source.png").is_file()
    exec(read_examples("tutorial.md", "python"), {})
    assert re.search(r"Together: \d+\.\d ± \d+\.\d mJy", capsys.readouterr().out)


def test_api_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(read_examples("api.md", "python"), {})
    assert re.search(r"gaussian +-?\d", capsys.readouterr().out)


def test_settings_page_is_current():
    page = runpy.run_path(str(ROOT / "tools/settings_page.py"))["render_page"]()
    assert (ROOT / "docs/settings.md").read_text() == page, "Run: python tools/settings_page.py"


def test_citation_and_changelog_name_this_version():
    assert f"\nversion: {__version__}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"\n## {__version__}\n" in (ROOT / "CHANGELOG.md").read_text()
