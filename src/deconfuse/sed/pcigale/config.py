"""CIGALE's config file, whose keys differ between releases."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from configobj import ConfigObj

from deconfuse.errors import InputError, format_suggestion
from deconfuse.sed.grid import Grid


@dataclass(frozen=True)
class PcigaleConfig:
    """The two files that `pcigale genconf` wrote."""

    ini: str
    spec: str

    def parse(self) -> ConfigObj:
        return ConfigObj(self.ini.splitlines(), interpolation=False, write_empty_values=True)

    @property
    def is_modern(self) -> bool:
        """Whether fluxes are estimated by the analysis itself, and not by the module `param` of 0.9.0."""
        return "bands" in self.parse()["analysis_params"]

    @property
    def fixed_error(self) -> float:
        """The fraction of each flux that the release always adds to its error."""
        return 0.0 if "additionalerror" in self.parse() else 0.1

    @property
    def known_filters(self) -> set[str]:
        return set(self.parse().as_list("bands"))

    def get_flux_column(self, band: str) -> str:
        """Return the name of the estimated flux in `band` in the results."""
        return band if self.is_modern else f"param.{band}"

    def apply_grid(self, grid: Grid, variables: Sequence[str], bands: Sequence[str] = ()) -> Self:
        """Return the config that estimates `variables` and `bands` on `grid`; refuse unknown parameters."""
        ini = self.parse()
        for module, parameters in grid.items():
            section = ini["sed_modules_params"][module]
            for name, values in _translate_parameters(module, parameters, section).items():
                if name not in section:
                    raise InputError(
                        f"sed.grid: in the installed pcigale, {module} has no parameter {name!r}. "
                        f"{format_suggestion(name, section)}"
                    )
                section[name] = [str(value) for value in values] if len(values) != 1 else str(values[0])
        analysis = ini["analysis_params"]
        if self.is_modern:
            analysis.update({"variables": list(variables), "bands": list(bands)})
        else:
            ini["sed_modules_params"]["param"]["filter_list"] = " & ".join(bands)
            analysis["variables"] = [*variables, *map(self.get_flux_column, bands)]
        if analysis["lim_flag"] == "False":  # since 2022, upper limits are used by default
            analysis["lim_flag"] = True
        if "additionalerror" in ini:  # the table's errors hold it already
            ini["additionalerror"] = 0
        return replace(self, ini=format_ini(ini))


def _translate_parameters(
    module: str, parameters: dict[str, list[Any]], keys: Mapping[str, Any]
) -> dict[str, list[Any]]:
    """Return the parameters of the same models under the names of the installed release."""
    # `filters` changes no model, and names curves that another release may lack.
    values = {name: value for name, value in parameters.items() if name != "filters"}
    if module == "fritz2006" and "EBV" in keys:  # polar dust, which only recent releases add by default
        values.setdefault("EBV", [0])
    if module == "sfhfromfile" and "filename" in values:
        values["filename"] = [Path(name).resolve() for name in values["filename"]]
    if module == "sfhdelayed" and "age" in keys:  # 0.9.0, which has no burst either
        values["age"] = values.pop("age_main")
        if all(re.fullmatch(r"0\.?0*", str(fraction)) for fraction in values["f_burst"]):
            values = {name: value for name, value in values.items() if "burst" not in name}
    return values


def format_ini(ini: ConfigObj) -> str:
    return "\n".join([*ini.write(), ""])
