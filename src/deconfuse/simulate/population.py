"""The distribution of galaxies in redshift, stellar mass and position."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from astropy.cosmology import WMAP7
from scipy.interpolate import CubicSpline
from scipy.special import erfc

MAX_REDSHIFT = 7.0
_LOG1P_REDSHIFT_EDGES = np.linspace(np.log(1.02), np.log1p(MAX_REDSHIFT), 61)
_LOG_MASS_EDGES = np.linspace(7, 12, 41)
# A double Schechter function: redshift, log M*, then a slope and a density (1e-3 per Mpc³) for each component.
_MASS_FUNCTION = np.array(
    [
        (0.35, 10.78, -1.38, 1.19, -0.43, 1.92),
        (0.65, 10.77, -1.36, 1.07, 0.03, 1.68),
        (0.95, 10.56, -1.31, 1.43, 0.51, 2.19),
        (1.30, 10.62, -1.28, 1.07, 0.29, 1.21),
        (1.75, 10.51, -1.28, 0.97, 0.82, 0.64),
        (2.25, 10.60, -1.57, 0.30, 0.07, 0.45),
        (2.75, 10.59, -1.67, 0.23, -0.08, 0.21),
        (3.25, 10.83, -1.76, 0.09, 0, 0),
        (4.00, 10.90, -1.85, 0.028, 0, 0),
        (5.00, 10.80, -1.90, 0.012, 0, 0),
        (7.00, 10.50, -2.00, 0.003, 0, 0),
    ]
)


class _StructureClass(NamedTuple):
    galaxy_fraction: float
    density: float  # structures per arcmin²
    radius: float  # Mpc


_STRUCTURE_CLASSES = (_StructureClass(0.4, 4.0, 0.15), _StructureClass(0.3, 0.3, 0.8))  # groups; larger structures


class Cosmology(NamedTuple):
    """Splines in redshift, since the integrals are too slow for millions of galaxies."""

    distance: CubicSpline  # comoving, Mpc
    age: CubicSpline  # Myr


@cache
def get_cosmology() -> Cosmology:
    """Return the splines of the WMAP7 cosmology."""
    z = np.expm1(np.linspace(0, _LOG1P_REDSHIFT_EDGES[-1], 30))
    return Cosmology(CubicSpline(z, WMAP7.comoving_distance(z).value), CubicSpline(z, WMAP7.age(z).to_value("Myr")))


def tabulate_cells() -> pd.DataFrame:
    """Return the `density` per arcmin² of cells in `log1p_redshift`, `log_mass` (lower edges) and `quiescent`."""
    grids = np.meshgrid(_LOG1P_REDSHIFT_EDGES[:-1], _LOG_MASS_EDGES[:-1], indexing="ij")
    log1p_redshift, log_mass = (grid.ravel() for grid in grids)
    redshift_step, mass_step = np.diff(_LOG1P_REDSHIFT_EDGES)[0], np.diff(_LOG_MASS_EDGES)[0]
    z, central_log_mass = np.expm1(log1p_redshift + redshift_step / 2), log_mass + mass_step / 2

    log_knee_mass, slope_1, phi_1, slope_2, phi_2 = (
        np.interp(z, _MASS_FUNCTION[:, 0], parameter) for parameter in _MASS_FUNCTION.T[1:]
    )
    mass_ratio = 10 ** (central_log_mass - log_knee_mass)
    power_laws = phi_1 * mass_ratio**slope_1 + phi_2 * mass_ratio**slope_2
    volume_density = 1e-3 * np.exp(-mass_ratio) * power_laws * mass_ratio * np.log(10) * mass_step
    near, far = get_cosmology().distance(np.expm1([log1p_redshift, log1p_redshift + redshift_step]))
    density = volume_density * (far**3 - near**3) / 3 * np.radians(1 / 60) ** 2
    star_forming_fraction = (1 - 0.1 / (1 + z)) * erfc((central_log_mass - 10.53 - 0.22 * z - 0.09 * z**2) / 0.85) / 2

    cells = pd.DataFrame({"log1p_redshift": log1p_redshift, "log_mass": log_mass})
    star_forming = cells.assign(quiescent=False, density=density * star_forming_fraction)
    quiescent = cells.assign(quiescent=True, density=density * (1 - star_forming_fraction))
    return pd.concat([star_forming, quiescent], ignore_index=True)


def draw_galaxies(cells: pd.DataFrame, counts: np.ndarray | int, rng: np.random.Generator) -> pd.DataFrame:
    """Return `redshift`, `log_mass` and `quiescent` of `counts` galaxies per cell."""

    def draw_within_cells(column: str, edges: np.ndarray) -> np.ndarray:
        lower_edges = np.repeat(cells[column].to_numpy(np.float32), counts)
        return lower_edges + np.float32(edges[1] - edges[0]) * rng.random(len(lower_edges), np.float32)

    return pd.DataFrame(
        {
            "redshift": np.expm1(draw_within_cells("log1p_redshift", _LOG1P_REDSHIFT_EDGES)),
            "log_mass": draw_within_cells("log_mass", _LOG_MASS_EDGES),
            "quiescent": np.repeat(cells["quiescent"].to_numpy(), counts),
        }
    )


def draw_clustered_positions(redshift: np.ndarray, side: float, rng: np.random.Generator) -> np.ndarray:
    """Return positions [galaxy, 2] in arcseconds from the centre of a square of `side` arcminutes."""
    positions = rng.uniform(0, side, (len(redshift), 2))
    redshift_order = np.argsort(redshift, kind="stable")
    fractions = [structure.galaxy_fraction for structure in _STRUCTURE_CLASSES]
    class_indices = rng.choice(len(fractions) + 1, len(positions), p=[*fractions, 1 - sum(fractions)])
    for class_index, structure in enumerate(_STRUCTURE_CLASSES):
        # Each structure takes galaxies that are consecutive in redshift, in proportion to its richness.
        members = redshift_order[class_indices == class_index]
        richness = rng.lognormal(0, 1, 1 + int(structure.density * side**2))
        host_indices = np.repeat(np.arange(len(richness)), rng.multinomial(len(members), richness / richness.sum()))
        z = redshift[members]
        # A log-normal spread of radii makes the correlation function close to a power law.
        radius_mpc = structure.radius * np.cbrt(richness[host_indices]) * rng.lognormal(0, 0.7, len(members))
        radius_arcmin = 60 * np.degrees(radius_mpc * (1 + z) / get_cosmology().distance(z))
        centres = rng.uniform(0, side, (len(richness), 2))
        positions[members] = centres[host_indices] + rng.normal(0, radius_arcmin, (2, len(members))).T
    return 60 * (positions % side - side / 2)
