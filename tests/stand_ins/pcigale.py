"""A stand-in for the programs `pcigale` and `pcigale-filters`, with their commands and files but no astrophysics.

Its one model is flat in F_ν and is scaled to the mean of a source's detections. `state.json`, beside the installed
copy, holds the release to imitate, a fault to show, the filters' mean wavelengths in µm and a record of each run.
It imports little, to start quickly.
"""

import csv
import json
import math
import os
import struct
import sys
import time
from pathlib import Path

from configobj import ConfigObj

STATE_PATH = Path(__file__).with_name("state.json")
state = json.loads(STATE_PATH.read_text())
is_modern = state["release"] != "0.9.0"

MODULES = {
    "sfh2exp": "tau_main tau_burst f_burst age burst_age",
    "sfhdelayed": "tau_main age_main tau_burst age_burst f_burst" if is_modern else "tau_main age",
    "bc03": "imf metallicity separation_age",
    "dustatt_calzleit": "E_BVs_young E_BVs_old_factor uv_bump_wavelength uv_bump_width uv_bump_amplitude "
    "powerlaw_slope filters",
    "dl2014": "qpah umin alpha gamma",
    "casey2012": "temperature",
    "fritz2006": "r_ratio tau beta gamma opening_angle psy fracAGN" + (" EBV" if is_modern else ""),
    "redshifting": "redshift",
} | ({} if is_modern else {"param": "filter_list"})
# Per mJy of the model's flux, in CIGALE's units.
QUANTITIES = {
    "bc03": {"sfh.sfr": 2, "sfh.sfr10Myrs": 3, "sfh.sfr100Myrs": 4, "stellar.m_star": 1e10},
    "dl2014": {"dust.luminosity": 3.826e37, "dust.mass": 1.98841e38},
    "casey2012": {"dust.luminosity": 3.826e37},
    "fritz2006": {"agn.luminosity": 3.826e36},
}


def read_ini():
    return ConfigObj("pcigale.ini", write_empty_values=True)


def read_table(ini):
    with Path(ini["data_file"]).open() as file:
        return [{name: float(value) for name, value in row.items()} for row in csv.DictReader(file)]


def run_init():
    Path("pcigale.ini").write_text("data_file =\nsed_modules = ,\nanalysis_method =\ncores =\n")
    Path("pcigale.ini.spec").write_text("data_file = string()\n")


def run_genconf():
    ini = read_ini()
    ini["bands"] = [name for name in read_table(ini)[0] if name in state["filters"]]
    if state["release"] > "2022.0":
        ini["additionalerror"] = 0.1
    ini["sed_modules_params"] = {}
    for module in ini["sed_modules"]:
        if module not in MODULES:
            sys.exit(f"Module {module} " + ("could not be imported." if is_modern else "does not exist!"))
        ini["sed_modules_params"][module] = dict.fromkeys(MODULES[module].split(), "default")
    ini["analysis_params"] = {"variables": "sfh.sfr", "lim_flag": "noscaling" if is_modern else False}
    if is_modern:
        ini["analysis_params"]["bands"] = ini["bands"]
    ini.write()


def run_check():
    """Like the real one, it ends normally even with a value that it refuses."""
    Path("pcigale.ini.spec").read_text()
    is_valid = "7" not in read_ini()["sed_modules_params"]["bc03"].as_list("imf")
    if not is_valid:
        print("The following issues have been found in pcigale.ini:\nModule bc03, parameter imf: unacceptable")
    return is_valid


def run_analysis():
    if not run_check():
        return
    ini = read_ini()
    sources = read_table(ini)
    state["runs"].append({"ini": ini.dict(), "sources": sources, "pid": os.getpid()})
    STATE_PATH.write_text(json.dumps(state))
    fault = state.get("fault")
    if fault == "crash":
        sys.exit("MemoryError: the grid is too large")
    if fault == "hang":
        print("Computing the models", flush=True)
        time.sleep(60)
    if fault == "silence":
        return
    rows = []
    for source in sources:
        rows.append(fit_source(ini, source))
        print(f"{len(rows)}/{len(sources)} objects analysed", end="\r")
    # Backwards, since only the ids tie results to sources.
    write_fits(rows[: 0 if fault == "lost_row" and len(rows) > 1 else None : -1])
    if fault == "cut_off":
        os.truncate("out/results.fits", 4000)


def fit_source(ini, source):
    analysis = ini["analysis_params"]
    bands = [name for name in ini.as_list("bands") if not name.endswith("_err")]
    assert set(bands) <= set(state["filters"])
    detections = [(source[name], source[f"{name}_err"]) for name in bands if source[f"{name}_err"] > 0]
    scale = sum(flux for flux, _ in detections) / len(detections)
    extra_error = float(ini.get("additionalerror", 0.1))
    chi2 = sum((flux - scale) ** 2 / (error**2 + (extra_error * flux) ** 2) for flux, error in detections)
    if chi2 > state.get("underflow", 1490):
        if not is_modern:
            sys.exit("ZeroDivisionError: Weights sum to zero, can't be normalized")
        scale = chi2 = math.nan

    model = {name: value for module in ini["sed_modules"] for name, value in QUANTITIES.get(module, {}).items()}
    if is_modern:
        flux_columns = {name: name for name in analysis.as_list("bands")}
    else:
        filter_names = ini["sed_modules_params"]["param"]["filter_list"].replace("&", " ").split()
        flux_columns = {f"param.{name}": name for name in filter_names}
    # In the far infrared it falls as a power of the wavelength.
    model |= {column: (state["filters"][name] / 250) ** -3 for column, name in flux_columns.items()}
    row = {"id": source["id"], "best.chi_square": chi2} | {f"best.{name}": 0.9 * scale * model[name] for name in model}
    for name in [
        *analysis.as_list("variables"),
        *(flux_columns if is_modern and state.get("fault") != "no_fluxes" else []),
    ]:
        row[f"bayes.{name}"] = scale * model[name]
        row[f"bayes.{name}_err"] = scale * model[name] * (0.01 if name in flux_columns and is_modern else 0.2)
    return row


def write_fits(rows):
    def format_header(**cards):
        lines = [f"{key:8}= " + (value if "'" in str(value) else f"{value:>20}") for key, value in cards.items()]
        text = "".join(line.ljust(80) for line in [*lines, "END"])
        return (text + " " * (-len(text) % 2880)).encode()

    columns = {}
    for number, name in enumerate(rows[0], 1):
        columns |= {f"TTYPE{number}": f"'{name}'", f"TFORM{number}": "'D'"}
    width = len(rows[0])
    shape = {"NAXIS": 2, "NAXIS1": 8 * width, "NAXIS2": len(rows), "PCOUNT": 0, "GCOUNT": 1, "TFIELDS": width}
    data = b"".join(struct.pack(f">{width}d", *row.values()) for row in rows)
    Path("out").mkdir()
    Path("out/results.fits").write_bytes(
        format_header(SIMPLE="T", BITPIX=8, NAXIS=0, EXTEND="T")
        + format_header(XTENSION="'BINTABLE'", BITPIX=8, **shape, **columns)
        + data
        + bytes(-len(data) % 2880)
    )


def add_filters(*files):
    if state.get("fault") == "read_only":
        sys.exit("attempt to write a readonly database")
    for file in files:
        name, kind, _, *rows = (line.strip("# ") for line in Path(file).read_text().splitlines())
        assert kind == "energy"
        assert name not in state["filters"], "The filter is already in the base."
        state["filters"][name] = sum(float(row.split()[0]) for row in rows) / len(rows) / 1e4
    STATE_PATH.write_text(json.dumps(state))


if __name__ == "__main__":
    {"init": run_init, "genconf": run_genconf, "check": run_check, "run": run_analysis, "add": add_filters}[
        sys.argv[1]
    ](*sys.argv[2:])
