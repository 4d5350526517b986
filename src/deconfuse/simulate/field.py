"""A complete mock field, and its files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from astropy.table import Table

from deconfuse.core.bands import BANDS
from deconfuse.errors import InputError
from deconfuse.simulate import measurements
from deconfuse.simulate.artifacts import corrupt_photometry
from deconfuse.simulate.discs import draw_disc_shapes
from deconfuse.simulate.field_config import config
from deconfuse.simulate.geometry import build_wcs, compute_hole_distance
from deconfuse.simulate.map_files import build_map_hdus, build_psf_hdu
from deconfuse.simulate.maps import MockMap, simulate_map
from deconfuse.simulate.radio import measure_radio_fluxes, simulate_radio_fluxes
from deconfuse.simulate.scenario import Scenario
from deconfuse.simulate.seeding import create_rng
from deconfuse.simulate.sources import Sources, simulate_sources
from deconfuse.simulate.survey import ALMA_ERRORS

_MIN_EDGE_DISTANCE = 36.0  # arcsec, of a scored source: the FWHM of the widest beam
_LEADING_TRUTH_COLUMNS = ["id", "ra", "dec", "listed", "scored", "is_galaxy"]
_UNITS = {
    "ra": "deg",
    "dec": "deg",
    "radius": "arcsec",
    "position_angle": "deg",
    "radio_flux": "mJy",
    "stellar_mass": "solMass",
    "sfr": "solMass / yr",
    "dust_luminosity": "solLum",
    **dict.fromkeys([*BANDS, *(f"alma_{micron}" for micron in ALMA_ERRORS)], "mJy"),
}


@dataclass(frozen=True, eq=False)
class MockField:
    """A simulated field, as returned by `simulate`.

    Attributes
    ----------
    scenario : Scenario
        The parameters of the simulation.
    catalogue : astropy.table.Table
        The listed sources: positions in degrees, redshifts, photometry in µJy and blind SPIRE fluxes in mJy.
    alma : astropy.table.Table
        One row per ALMA measurement: position in degrees, wavelength in µm, and flux and error in mJy.
    truth : astropy.table.Table
        Every source in the maps, listed or not, with its properties and its flux in mJy per band.
    maps : dict of str to MockMap
        Each band's ``image`` and ``error``, of shape (rows, columns), in mJy/beam.
    radio_sources : astropy.table.Table or None
        With ``scenario.radio``, the detections that the catalogue lacks: position in degrees and flux in mJy.
    """

    scenario: Scenario
    catalogue: Table
    alma: Table
    truth: Table
    maps: dict[str, MockMap]
    radio_sources: Table | None = None

    def write(self, directory: Path | str, **overrides: object) -> None:
        """Write ``config.yaml`` and the files that it names.

        Parameters
        ----------
        directory : Path or str
            The output directory, which is created if needed. Files of the same names are replaced.
        **overrides
            Top-level settings, such as `results`, that replace those of ``config.yaml``.

        Raises
        ------
        InputError
            If the directory or a file cannot be written.
        """
        try:
            self._write_files(Path(directory), overrides)
        except OSError as error:
            raise InputError(f"Cannot write the field to {directory}: {error}") from error

    def _write_files(self, directory: Path, overrides: dict[str, object]) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        tables = {"catalogue.fits": self.catalogue, "truth.fits": self.truth, "alma.csv": self.alma}
        if self.radio_sources is not None:
            tables["radio_sources.fits"] = self.radio_sources
        for name, table in tables.items():
            table.write(directory / name, overwrite=True)
        for band, mock_map in self.maps.items():
            build_map_hdus(self.scenario, band, mock_map).writeto(directory / f"{band}.fits", overwrite=True)
            if self.scenario.wings or self.scenario.matched_filter:
                build_psf_hdu(self.scenario, band).writeto(directory / f"{band}_psf.fits", overwrite=True)
        field_config = config(self.scenario, directory) | overrides
        if not self.radio_sources:
            field_config.pop("extra_sources", None)  # a table without rows is not a valid input
        text = yaml.safe_dump(field_config, sort_keys=False, default_flow_style=None, width=120)
        (directory / "config.yaml").write_text(f"# Simulated: {self.scenario}\n{text}", encoding="utf-8")


def simulate(scenario: Scenario) -> MockField:
    """Simulate a field in memory.

    Parameters
    ----------
    scenario : Scenario
        The field's parameters. Equal scenarios give identical fields.

    Returns
    -------
    MockField
        The catalogue, the maps, the ALMA measurements and the truth.

    Raises
    ------
    InputError
        If the field is so small or sparse that no listed galaxy is away from its edges.
    """
    sources = simulate_sources(scenario, create_rng(scenario, "sources"))
    truth = sources.truth
    _complete_truth(scenario, truth)
    maps = {band: simulate_map(scenario, band, truth) for band in scenario.maps}

    listed = truth[truth["listed"]]
    redshifts = measurements.measure_redshifts(scenario, sources, listed, create_rng(scenario, "redshifts"))
    catalogue = _build_catalogue(scenario, sources, listed, redshifts, maps)
    radio_sources = None
    if scenario.radio:
        radio_columns, radio_sources = measure_radio_fluxes(scenario, truth, create_rng(scenario, "radio noise"))
        catalogue.update(radio_columns)
    catalogue.sort("id")
    if scenario.artifacts and scenario.bands:
        truth["artifact"] = truth["id"].isin(corrupt_photometry(scenario, catalogue, create_rng(scenario, "artifacts")))

    has_redshift = np.fmax(redshifts["redshift"], redshifts["redshift_spec"]) > 0
    truth["scored"] = _select_scored(scenario, truth, has_redshift)
    alma = measurements.measure_alma_fluxes(scenario, truth[truth["scored"]], create_rng(scenario, "alma"))
    return MockField(scenario, catalogue, alma, _move_into_table(truth), maps, radio_sources)


def _complete_truth(scenario: Scenario, truth: pd.DataFrame) -> None:
    """Add sky coordinates, identifiers and the optional properties to `truth`, in place."""
    truth["ra"], truth["dec"] = build_wcs(scenario).pixel_to_world_values(truth["x"].to_numpy(), truth["y"].to_numpy())
    # Listed sources come first, from south to north, so that an identifier is independent of the redshift.
    truth["id"] = np.argsort(np.lexsort([truth["y"], ~truth["listed"]])) + 1
    if scenario.resolved:
        shapes = draw_disc_shapes(scenario, truth, create_rng(scenario, "discs"))
        truth[shapes.columns] = shapes
    if scenario.radio:
        radio_properties = simulate_radio_fluxes(truth, create_rng(scenario, "radio"))
        truth[radio_properties.columns] = radio_properties


def _build_catalogue(
    scenario: Scenario,
    sources: Sources,
    listed: pd.DataFrame,
    redshifts: dict[str, np.ndarray],
    maps: dict[str, MockMap],
) -> Table:
    """Return the catalogue without its radio columns, in the row order of `listed`."""
    columns = {name: listed[name].to_numpy() for name in ("id", "ra", "dec")}
    if scenario.bands:
        columns["is_galaxy"] = listed["is_galaxy"].to_numpy()
        columns |= redshifts
        columns |= measurements.measure_photometry(scenario, sources, create_rng(scenario, "photometry"))
        columns |= measurements.measure_blind_fluxes(scenario, listed, maps)
    if scenario.resolved:
        columns["radius"] = listed["radius"].to_numpy()
    return Table(columns, units={name: unit for name, unit in _UNITS.items() if name in columns})


def _select_scored(scenario: Scenario, truth: pd.DataFrame, has_redshift: np.ndarray) -> np.ndarray:
    """Return the mask of listed galaxies away from the edges and the hole. `has_redshift` covers the listed rows."""
    x, y, is_listed = (truth[name].to_numpy() for name in ("x", "y", "listed"))
    is_scored = is_listed & (np.maximum(abs(x), abs(y)) < scenario.half_side - _MIN_EDGE_DISTANCE)
    is_scored &= compute_hole_distance(scenario, x, y) > _MIN_EDGE_DISTANCE
    is_scored[is_listed] &= has_redshift
    if not is_scored.any():
        raise InputError(
            f"side={scenario.side:g} and density={scenario.density:g} give no listed galaxy away from the field's "
            "edges. Increase `side` or `density`."
        )
    return is_scored


def _move_into_table(truth: pd.DataFrame) -> Table:
    """Return `truth` as a table sorted by `id`, removing each column as it is copied to limit the peak memory."""
    row_order = np.argsort(truth["id"].to_numpy())
    names = [*_LEADING_TRUTH_COLUMNS, *truth.columns.drop([*_LEADING_TRUTH_COLUMNS, "x", "y"])]
    return Table(
        {name: truth.pop(name).to_numpy()[row_order] for name in names},
        units={name: unit for name, unit in _UNITS.items() if name in names},
        copy=False,
    )
