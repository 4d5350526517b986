"""A stand-in for a MAGPHYS installation, with the same files, prompts and limits.

Its one model is F_ν ∝ λ^SLOPE, scaled to the fluxes by least squares. A word in a file `fault` beside the
programs makes them misbehave: `no_models`, `give_up`, `cut_off`, `crash` or `hang`.
"""

import math
import os
import sys
import time
from pathlib import Path

SLOPE = -1.0
# The filter library: each band's number and wavelength in µm.
_CURVES = {
    "galex_NUV": (124, 0.23),
    "cfht_megacam_us_9301": (252, 0.38),
    "subaru_suprimecam_B": (260, 0.45),
    "subaru_suprimecam_V": (261, 0.55),
    "subaru_suprimecam_rp": (262, 0.63),
    "subaru_suprimecam_ip": (263, 0.77),
    "subaru_suprimecam_zp": (264, 0.91),
    "vista_vircam_Y": (270, 1.02),
    "vista_vircam_J": (271, 1.25),
    "vista_vircam_H": (272, 1.65),
    "vista_vircam_Ks": (273, 2.15),
    "spitzer_irac_ch1": (153, 3.6),
    "spitzer_irac_ch2": (154, 4.5),
    "spitzer_irac_ch3": (155, 5.7),
    "spitzer_irac_ch4": (156, 7.9),
    "spitzer_mips_24": (157, 23.7),
    "herschel_pacs_100": (170, 102),
    "herschel_pacs_160": (171, 165),
    "herschel_spire_250": (172, 250),
    "herschel_spire_350": (173, 352),
    "herschel_spire_500": (174, 510),
}
FILTERS = {name: number for name, (number, _) in _CURVES.items()}


def install(directory):
    """Write the installation, and return the keys of `validation.magphys` for it."""
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    for name in "FILTERBIN.RES", "OptiLIB_cb07.bin", "OptiLIBis_cb07.bin", "InfraredLIB.bin":
        (directory / name).write_text("stand-in")
    for name in "get_optic_colors", "get_infrared_colors", "fit_sed":
        (directory / name).write_text(f"#!{sys.executable} -IS\n{Path(__file__).read_text('utf-8')}", "utf-8")
        (directory / name).chmod(0o755)
    return {"folder": directory, "filters": dict(FILTERS)}


def _get_path(variable):
    return Path(os.environ[variable][:80])


def _read_rows(variable):
    return [line.split() for line in _get_path(variable).read_text().splitlines()[1:]]


def _build_library(prefix, variables, fault):
    redshift = float(input())
    assert [float(value) for value in input().split(",")] == [70, 0.3, 0.7]
    assert all(_get_path(variable).is_file() for variable in ["FILTERS", *variables])
    for index, row in enumerate(_read_rows("USER_FILTERS"), 1):
        if micron := dict(_CURVES.values()).get(int(row[2])):
            print(f"#{index:2}, ID:{row[2]:>4} -- a curve\nlambda_eff= {micron:10.4f} microns")
        else:
            print(f" Filter No. {row[2]:>11}  not available.")
    Path(f"{prefix}_z{redshift:6.4f}.lbr").write_text("#\n#\n" + ("" if fault == "no_models" else "1 2 3\n"))


def _fit_source(fault):
    name, redshift, *values = _read_rows("USER_OBS")[int(input()) - 1]
    redshift, values = float(redshift), [float(value) for value in values]
    micron = [float(row[1]) for row in _read_rows("USER_FILTERS")]
    assert micron == sorted(micron) and len(values) == 2 * len(micron) and len(name) <= 6
    Path(f"{name}.fit").write_text("")
    library = float(Path("zlibs.dat").read_text().split()[1])
    if fault == "give_up" or abs(library - redshift) > 0.005:
        print("No model library at this galaxy redshift...")
        return
    assert all(Path(f"{kind}_z{library:6.4f}.lbr").is_file() for kind in ("starformhist_cb07", "infrared_dce08"))

    bands = zip(micron, values[::2], values[1::2], strict=True)
    fitted = [(wavelength**SLOPE, flux, max(error, 0.05 * flux)) for wavelength, flux, error in bands if flux > 0]
    scale = sum(model * flux / error**2 for model, flux, error in fitted) / sum(
        (model / error) ** 2 for model, _, error in fitted
    )
    chi2 = sum(((flux - scale * model) / error) ** 2 for model, flux, error in fitted) / len(fitted)
    steps = [1 + redshift * (step + 0.5) / 500 for step in range(500)]
    distance_cm = (1 + redshift) * 1.32152e28 * redshift / 500 * sum((0.3 * x**3 + 0.7) ** -0.5 for x in steps)
    per_jansky = 1e-23 * 4 * math.pi * distance_cm**2 / 3.827e33  # L☉/Hz

    def format_luminosities(janskys):
        return "".join(f"{flux * per_jansky / (1 + redshift) if flux > 0 else flux:12.3E}" for flux in janskys)

    lines = ["#", "#", format_luminosities(values[::2]), format_luminosities(values[1::2]), *["#"] * 4]
    lines += [f"{1:10}{1:10}{f'{chi2:10.3f}' if chi2 < 1e6 else '*' * 10}{redshift:12.6f}"]
    lines += ["#.fmu(SFH)..........M*.......Ldust.......Mdust.....SFR", "0.5 1.0E+10 2.0E+11 3.0E+08 4.0E+01"]
    lines += ["#", format_luminosities(scale * wavelength**SLOPE for wavelength in micron)]
    Path(f"{name}.fit").write_text("\n".join(lines) + "\n")
    spectrum = ["#"] * 10 + ["2.3 -99.0 -99.0", "2.4 -Infinity -Infinity"]
    for angstrom in (10 ** (step / 10) for step in range(30, 81)):
        per_angstrom = scale * (angstrom / 1e4) ** SLOPE * per_jansky * 2.99792e18 / angstrom**2
        spectrum.append(f"{math.log10(angstrom):15.6f}{math.log10(per_angstrom):15.6f}{0:15.6f}")
    Path(f"{name}.sed").write_text("\n".join(spectrum[: 8 if fault == "cut_off" else None]) + "\n")


def _main(program):
    fault = path.read_text() if (path := program.with_name("fault")).is_file() else ""
    if fault == "crash":
        sys.exit("Fortran runtime error: End of file")
    if fault == "hang":
        time.sleep(60)
    if program.name == "get_optic_colors":
        _build_library("starformhist_cb07", ["OPTILIB", "OPTILIBIS"], fault)
    elif program.name == "get_infrared_colors":
        _build_library("infrared_dce08", ["IRLIB"], fault)
    else:
        _fit_source(fault)


if __name__ == "__main__":
    _main(Path(sys.argv[0]))
