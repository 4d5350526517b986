import re
import subprocess
import sys
from pathlib import Path

import pytest
from astropy.io import fits
from astropy.table import Table

from deconfuse.cli.run import resolve_bundled_path
from deconfuse.config.loader import read_config
from deconfuse.pipeline.settings import load_settings
from deconfuse.simulate import Scenario, simulate


def test_help_loads_no_numerical_library():
    process = subprocess.run([sys.executable, "-X", "importtime", "-m", "deconfuse.cli", "--help"], capture_output=True)
    assert b"simulate" in process.stdout
    assert not re.search(rb"numpy|pydantic|snakemake", process.stderr)


def test_simulate_accepts_every_scenario_field(deconfuse, capsys):
    with pytest.raises(SystemExit):
        deconfuse("simulate", "--help")
    text = capsys.readouterr().out
    assert all(f"--{name.replace('_', '-')}" in text for name in Scenario.model_fields)
    deconfuse("simulate", "f", "--side", 2.5, "--bands", 30, "--wings", "--seed", 3, "--maps", "spire_500")
    expected = simulate(Scenario(side=2.5, bands=30, wings=True, seed=3, maps=["spire_500"]))
    assert Table.read("f/catalogue.fits")["ra"].tolist() == expected.catalogue["ra"].tolist()
    assert Path("f/spire_500_psf.fits").exists()
    with pytest.raises(SystemExit, match=r"deconfuse simulate: side: .* 2, not 1"):
        deconfuse("simulate", "g", "--side", 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"catalogue:\n\tpath: a", "not valid YAML.*line 2"),
        (b"seed: 1\nname: a\nseed: 2", "'seed' is given twice.*line 3"),
        (b"", "must hold keys and values"),
        ("name: é".encode("latin-1"), "not UTF-8"),
        (None, "Cannot read the config"),
    ],
)
@pytest.mark.parametrize("command", ["check", "run"])
def test_commands_name_a_broken_config(deconfuse, monkeypatch, command, text, message):
    monkeypatch.setattr("os.execv", lambda *_: pytest.fail("Snakemake was started"))
    if text is not None:
        Path("c.yaml").write_bytes(text)
    with pytest.raises(SystemExit, match=message):
        deconfuse(command, "--configfile", "c.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("maps: [{band: spire_250, path: a, unit: FILL_IN}]", "FILL_IN at maps[0].unit"),
        ("maps: [{band: spire_250, path: a}]\nresults: a{b}", "braces"),
    ],
)
def test_run_refuses_without_a_traceback(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(f"catalogue: {{path: a}}\n{text}", encoding="utf-8-sig")
    command = [sys.executable, "-m", "deconfuse.cli", "run", "--cores", "1", "--configfile", "c.yaml"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode
    assert message in process.stderr
    assert "Traceback" not in process.stderr


def test_read_config_layers_the_bundled_engines_config(mock):
    Path("override.yaml").write_text("deblend: {order: 9}")
    settings = load_settings(
        read_config(["mock/config.yaml", "override.yaml", resolve_bundled_path("config/papers_engines.yaml")])
    )
    assert (settings.sed.engine, settings.deblend.engine, settings.deblend.order) == ("pcigale", "stan", 9)
    Path("config/slurm").mkdir(parents=True)
    assert resolve_bundled_path("config/slurm") == "config/slurm"


def test_check_counts_sources_and_estimates_the_cost(mock, deconfuse):
    sources = Table.read("mock/catalogue.fits")
    original_counts = [
        int(count) for count in re.findall(r"(\d+) sources are on", deconfuse("check", "mock/config.yaml"))
    ]
    sources["dec"][sources["ra"] > 150.1] += 1
    sources.write("mock/catalogue.fits", overwrite=True)
    output = deconfuse("check", "mock/config.yaml")
    on_map_count, off_map_count = map(
        int, re.search(r"(\d+) sources are on the map and (\d+) are off", output).groups()
    )
    assert on_map_count + off_map_count == len(sources)
    assert 0 < on_map_count <= (sources["ra"] <= 150.1).sum() < original_counts[0]
    assert re.search(r"\d+ min of CPU time.* GB of memory.* MB of disk", output)
    assert not Path("mock/results").exists()


def test_check_reports_all_problems_together(mock, deconfuse):
    fits.delval("mock/spire_250.fits", "BUNIT", extname="image")
    Path("override.yaml").write_text("catalogue: {is_galaxy: is_galxy}\nvalidation: {path: absent.csv}")
    with pytest.raises(SystemExit) as raised:
        deconfuse("check", "mock/config.yaml", "override.yaml")
    assert all(fragment in str(raised.value) for fragment in ("has no unit", "is_galxy", "absent.csv"))


def test_check_does_not_report_success_after_a_warning(deconfuse):
    deconfuse("simulate", "mock", "--side", 8, "--density", 10, "--maps", "spire_250")
    assert deconfuse("check", "mock/config.yaml").endswith("No problems found.\n")
    with fits.open("mock/spire_250.fits", mode="update") as hdus:
        for name in ("image", "error"):
            hdus[name].header["CRVAL2"] += 6 / 3600
    with Path("mock/config.yaml").open("a") as config_file:
        config_file.write("calibrate: false\n")
    output = deconfuse("check", "mock/config.yaml")
    assert "Warning: spire_250: the map lies about" in output
    assert "No problems found" not in output
