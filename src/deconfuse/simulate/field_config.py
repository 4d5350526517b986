"""The config that describes a mock field's files."""

import math
from pathlib import Path
from typing import Any

from deconfuse.core.bands import BANDS
from deconfuse.simulate.scenario import Scenario
from deconfuse.simulate.survey import CAMERAS, get_map_spec

_FWHM_PER_PIXEL = math.sqrt(8 * math.log(2) / 12)  # of the Gaussian that has the variance of a square pixel


def config(scenario: Scenario, folder: Path | str) -> dict[str, Any]:
    """Return the config of a mock field, without simulating or reading anything.

    Parameters
    ----------
    scenario : Scenario
        The field's parameters.
    folder : Path or str
        The directory that `MockField.write` is given. A relative path stays relative.

    Returns
    -------
    dict
        The content of the field's ``config.yaml``.
    """
    directory = Path(folder)
    blind_bands = [
        {"band": band, "flux": f"published_{band}", "error": f"published_{band}_err"} for band in scenario.blind_bands
    ]
    field_config = {
        "name": f"Simulated field ({scenario.side:g} arcmin, seed {scenario.seed})",
        "catalogue": _build_catalogue_config(scenario, directory),
        "maps": [_build_map_config(scenario, band, directory) for band in scenario.maps],
        "validation": {"path": str(directory / "alma.csv")},
        "external": [{"name": "blind", "bands": blind_bands}] if blind_bands else [],
        "truth": {"path": str(directory / "truth.fits")},
        "results": str(directory / "results"),
    }
    if scenario.radio:
        radio_list = {"name": "radio", "path": str(directory / "radio_sources.fits"), "features": ["flux"]}
        field_config["extra_sources"] = [radio_list]
    if not scenario.bands:
        del field_config["validation"]  # the comparison with ALMA needs an SED fit
    return field_config


def _build_catalogue_config(scenario: Scenario, directory: Path) -> dict[str, Any]:
    catalogue_config: dict[str, Any] = {"path": str(directory / "catalogue.fits"), "id": "id", "ra": "ra", "dec": "dec"}
    if scenario.resolved:
        catalogue_config["radius"] = "radius"
    if scenario.radio:
        catalogue_config["features"] = ["radio_flux"]
    if not scenario.bands:
        return catalogue_config
    return catalogue_config | {
        "redshift": [
            {"column": "redshift_spec"},
            {"column": "redshift", "lower": "redshift_lower", "upper": "redshift_upper"},
        ],
        "is_galaxy": "is_galaxy",
        "bands": [
            {"filter": camera.filter, "flux": name, "error": f"{name}_err"}
            for name, camera in CAMERAS[scenario.bands].items()
        ],
    }


def _build_map_config(scenario: Scenario, band: str, directory: Path) -> dict[str, Any]:
    map_config: dict[str, Any] = {"band": band, "path": str(directory / f"{band}.fits")}
    # Unless the unit is per beam, the beam's solid angle sets the flux scale.
    if not scenario.get_map_unit(band).endswith("/beam"):
        pixel_fwhm = _FWHM_PER_PIXEL * get_map_spec(band).pixel_size if scenario.pixel_averaged else 0
        map_config["fwhm"] = round(math.hypot(BANDS[band].fwhm, pixel_fwhm), 3)
        if scenario.wings:
            map_config["encircled_fraction"] = BANDS[band].core_fraction
    return map_config
