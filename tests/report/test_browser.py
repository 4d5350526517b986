"""The page in a real browser."""

import json
import os
import re
import shutil
import subprocess
from html import escape

import pytest

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Debian's chromium is not on PATH")


def load_page(page, directory):
    """Return the parsed document, the console messages and the URLs that the page requested."""
    options = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    options += ["--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={directory / 'profile'}"]
    options += ["--enable-logging=stderr", f"--log-net-log={directory / 'network.json'}", "--dump-dom"]
    if os.geteuid() == 0:
        options.append("--no-sandbox")
    command = [CHROMIUM, *options, page.as_uri()]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    events = [event.get("params", {}) for event in json.loads((directory / "network.json").read_text())["events"]]
    # The browser's own requests have no origin, and those of a file have a null one.
    requests = [event["url"] for event in events if "url" in event and event.get("initiator") in ("null", "file://")]
    return process.stdout, [line for line in process.stderr.splitlines() if ":CONSOLE" in line], requests


def test_load_page_reports_errors_and_requests(tmp_path):
    page = tmp_path / "bad.html"
    page.write_text('<img src="http://example.invalid/a.png"><script>undefinedName</script>')
    _, console, requests = load_page(page, tmp_path)
    assert any("undefinedName" in line for line in console)
    assert "http://example.invalid/a.png" in requests


def test_report_loads_offline_and_keeps_markup_as_text(finished_run, tmp_path):
    document, console, requests = load_page(finished_run.results / "report.html", tmp_path)
    assert (console, requests) == ([], [])
    assert f"<h1>{escape(finished_run.config['name'], quote=False)}</h1>" in document
    assert "&lt;b&gt;$x_" in document
    assert not re.search(r"<(script|b)\b", document)
    assert document.count('src="data:image/png') == len([*(finished_run.results / "figures").glob("*.pdf")]) > 15
