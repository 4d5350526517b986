"""CIGALE itself as the SED engine: release 0.9.0, or any since 2022."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from deconfuse.core.filters import Filter, make_top_hat_filter
from deconfuse.core.photometry import Photometry
from deconfuse.errors import InputError
from deconfuse.sed.conventions import CONVENTIONS, Conventions, compute_universe_age
from deconfuse.sed.estimates import ERROR, MEAN, MIN_RELATIVE_ERROR, PROPERTY_NAMES, EstimateAccumulator
from deconfuse.sed.grid import Grid, check_grid_size, count_models, get_role
from deconfuse.sed.interface import REDSHIFT_DECIMALS, screen_sources
from deconfuse.sed.models import SOLAR_LUMINOSITY, SOLAR_MASS
from deconfuse.sed.pcigale.bracketing import build_bracketing_filters, interpolate_fluxes
from deconfuse.sed.pcigale.config import PcigaleConfig
from deconfuse.sed.pcigale.program import Program
from deconfuse.utils.progress import track_progress

# CIGALE's name for each property, and our unit in its units.
QUANTITIES = {
    "stellar_mass": ("stellar.m_star", 1),
    "sfr": ("sfh.sfr", 1),
    "sfr_10myr": ("sfh.sfr10Myrs", 1),
    "sfr_100myr": ("sfh.sfr100Myrs", 1),
    "dust_luminosity": ("dust.luminosity", SOLAR_LUMINOSITY),
    "dust_mass": ("dust.mass", SOLAR_MASS),
    "agn_luminosity": ("agn.luminosity", SOLAR_LUMINOSITY),
    "agn_fraction": ("agn.fracAGN", 1),
}
# CIGALE holds all the models of a run in memory, at 8 bytes for each band and property.
MAX_MODELS_PER_RUN = 2_000_000
MAX_MODELS_PER_REDSHIFT = 100_000_000


@dataclass(frozen=True)
class _Setup:
    """The installed program, ready for one grid."""

    program: Program
    config: PcigaleConfig
    # Those of QUANTITIES that the grid's modules give.
    variables: tuple[str, ...]

    @property
    def conventions(self) -> Conventions:
        return CONVENTIONS["current" if self.config.is_modern else "cigale_0.9.0"]


@dataclass(frozen=True)
class PcigaleEngine:
    """An `SedEngine` that runs an installed CIGALE.

    Parameters
    ----------
    executable : str
        The path of `pcigale`, or its name on PATH.
    grid : Grid
        The modules and their values, from `load_grid`.
    extra_error : float
        The fraction of each flux that is added to its error in quadrature.
    filter_names : dict of str to str
        The names of curves in CIGALE's database, by filter name.
    timeout : float
        The limit on each run, in seconds.
    conventions : Conventions
        The definition of a quoted flux, as for the built-in engine.
    """

    executable: str
    grid: Grid
    extra_error: float = 0.1
    filter_names: dict[str, str] = field(default_factory=dict)
    timeout: float = 86400
    conventions: Conventions = CONVENTIONS["current"]

    def __post_init__(self) -> None:
        check_grid_size(count_models(self.grid), MAX_MODELS_PER_REDSHIFT, "models per redshift for pcigale")

    @property
    def description(self) -> str:
        return f"pcigale; {', '.join(self.grid)}"

    def check_filters(self, filters: Sequence[Filter]) -> None:
        """Add the curves that CIGALE lacks, and validate the grid; see `SedEngine.check_filters`."""
        bands_by_name = {self._get_curve_name(band): band for band in filters or [make_top_hat_filter(1)]}
        setup = self._prepare_program(bands_by_name)
        setup.program.validate(setup.config.apply_grid(self.grid, setup.variables), _build_trial_table(bands_by_name))

    def fit(self, photometry: Photometry, predict: dict[str, Filter], micron: np.ndarray | None = None) -> pd.DataFrame:
        """Fit every source; see `SedEngine.fit` for the parameters, units and columns."""
        bands = self._name_fitted_bands(photometry.filters)
        predicted_bands = [*predict.values(), *([] if micron is None else build_bracketing_filters(micron))]
        setup = self._prepare_program(bands | {self._get_curve_name(band): band for band in predicted_bands})
        is_usable, error = self.conventions.select_measurements(photometry)
        photometry = replace(photometry, flux=np.where(is_usable, photometry.flux, np.nan), error=error)
        results = EstimateAccumulator(photometry, screen_sources(photometry, setup.conventions), predict, micron)
        # CIGALE gets its models' rounded redshifts, since 0.9.0 rescales fluxes wrongly between redshifts.
        model_redshift = photometry.redshift.round(REDSHIFT_DECIMALS)
        rows = np.flatnonzero(results.is_fittable)
        results.mark_unfitted(
            rows[[self._is_too_distant(redshift) for redshift in model_redshift[rows]]], "too_distant"
        )
        table, chi2_offset = self._build_input_table(setup, replace(photometry, redshift=model_redshift), list(bands))
        for rows in track_progress(self._split_into_runs(model_redshift, results.is_fittable), "pcigale runs"):
            chunk_micron = None if micron is None else micron[rows]
            estimates, chi2 = self._fit_chunk(setup, table.iloc[rows], list(predict.values()), chunk_micron)
            # Recent releases have no minimum error for fluxes, and a prior must have a width.
            estimates[..., ERROR] = np.maximum(estimates[..., ERROR], MIN_RELATIVE_ERROR * estimates[..., MEAN])
            results.add_fits(rows, estimates, chi2 + chi2_offset[rows], self.conventions)
        return results.build_table()

    def _prepare_program(self, filters: dict[str, Filter]) -> _Setup:
        program = Program.find(self.executable, self.timeout)
        config = program.generate_default_config(self.grid, filters)
        if self.extra_error < config.fixed_error:
            raise InputError(
                f"This release of CIGALE always adds {config.fixed_error:.0%} to the errors, so sed.extra_error "
                f"cannot be {self.extra_error:g}. Raise it, or install release 2022.1 or later."
            )
        known_filters = config.known_filters
        if missing := {name: band for name, band in filters.items() if name not in known_filters}:
            self._add_missing_filters(program, missing)
        # A run on one model shows that the program works, and which quantities these modules give.
        single_model_grid = {
            module: {name: values[:1] for name, values in parameters.items()}
            for module, parameters in self.grid.items()
        }
        results = program.run(config.apply_grid(single_model_grid, ["sfh.sfr"]), _build_trial_table(filters))
        return _Setup(program, config, tuple(name for name, _ in QUANTITIES.values() if f"best.{name}" in results))

    def _add_missing_filters(self, program: Program, missing: dict[str, Filter]) -> None:
        for name, band in missing.items():
            if band.name in self.filter_names:
                raise InputError(
                    f"sed.filter_names gives {name!r} for {band.name}, but pcigale has no such filter. "
                    "`pcigale-filters list` shows its names."
                )
        try:
            program.add_filters(self.grid, {name: self._build_curve(band) for name, band in missing.items()})
        except InputError as error:
            raise InputError(
                f"Cannot add {', '.join(band.name for band in missing.values())} to CIGALE's filters. If the "
                f"installation is read-only, give its own names for them in sed.filter_names. {error}"
            ) from error

    def _build_curve(self, band: Filter) -> np.ndarray:
        """Return rows of wavelength in nm and energy response, which is how 0.9.0 reads every curve."""
        return np.column_stack([band.wavelength, self.conventions.get_response(band)]).astype(float)

    def _get_curve_name(self, band: Filter, copy: int = 0) -> str:
        """Return a name derived from the curve, so that a changed curve never matches a stale database entry."""
        digest = hashlib.sha256(self._build_curve(band).tobytes()).hexdigest()
        return self.filter_names.get(band.name, f"deconfuse_{digest[:12]}_{copy}")

    def _name_fitted_bands(self, filters: Sequence[Filter]) -> dict[str, Filter]:
        """Return the bands by unique column name; a curve that is measured twice gets a second name."""
        bands_by_name: dict[str, Filter] = {}
        for band in filters:
            unused_names = [
                name
                for copy in range(len(bands_by_name) + 1)
                if (name := self._get_curve_name(band, copy)) not in bands_by_name
            ]
            if not unused_names:
                raise InputError(f"sed.filter_names gives {self._get_curve_name(band)!r} to two of the fitted bands.")
            bands_by_name[unused_names[0]] = band
        return bands_by_name

    def _compute_flux_conversion(self, setup: _Setup, band: Filter) -> float:
        """Return the quoted flux for a CIGALE flux of 1: CIGALE has no calibration, and 0.9.0 is not exactly AB."""
        exported_band = Filter(band.name, band.wavelength, self.conventions.get_response(band), counts_photons=False)
        return setup.conventions.compute_band_normalisation(
            exported_band
        ) / self.conventions.compute_band_normalisation(band)

    def _build_input_table(
        self, setup: _Setup, photometry: Photometry, names: list[str]
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """Return CIGALE's input table, and the offset that converts each χ² to `conventions`."""
        is_usable, error = setup.conventions.select_measurements(photometry)
        flux, is_limit = np.where(is_usable, photometry.flux, np.nan), is_usable & photometry.is_limit
        conversion = np.array([self._compute_flux_conversion(setup, band) for band in photometry.filters])
        chi2_offset = [
            self.conventions.compute_limit_offset(width[limits])
            - setup.conventions.compute_limit_offset((width / conversion)[limits])
            for width, limits in zip(error, is_limit, strict=True)
        ]
        remaining_variance = self.extra_error**2 - setup.config.fixed_error**2
        error = np.where(is_limit, -error, np.sqrt(error**2 + remaining_variance * flux**2))
        table = pd.DataFrame(
            np.column_stack([photometry.redshift, flux / conversion, error / conversion]),
            columns=["redshift", *names, *(f"{name}_err" for name in names)],
        )
        return table, np.array(chi2_offset)

    def _is_too_distant(self, redshift: float) -> bool:
        """Return whether every model is older than the universe at `redshift`."""
        history = next((parameters for module, parameters in self.grid.items() if get_role(module) == "history"), {})
        try:
            return min(map(float, history.get("age", history.get("age_main", [0])))) > compute_universe_age(redshift)
        except ValueError:  # CIGALE reports the invalid age
            return False

    def _split_into_runs(self, redshift: np.ndarray, is_fittable: np.ndarray) -> list[np.ndarray]:
        """Return the rows of each run: as many redshifts as fit in memory, and at least one."""
        redshifts_per_run = max(1, MAX_MODELS_PER_RUN // max(count_models(self.grid), 1))
        rows = np.flatnonzero(is_fittable)
        run = np.unique(redshift[rows], return_inverse=True)[1] // redshifts_per_run
        return [rows[run == index] for index in np.unique(run)]

    def _fit_chunk(
        self, setup: _Setup, table: pd.DataFrame, predict: list[Filter], micron: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean, error and best value as shape (source, quantity, 3), and χ²."""
        bracketing_filters = [] if micron is None else build_bracketing_filters(micron)
        predicted_bands = list(dict.fromkeys(map(self._get_curve_name, [*predict, *bracketing_filters])))
        table = table.dropna(axis="columns", how="all")
        results = setup.program.run(setup.config.apply_grid(self.grid, setup.variables, predicted_bands), table)

        def read_estimates(name: str) -> np.ndarray:
            return results.reindex(columns=[f"bayes.{name}", f"bayes.{name}_err", f"best.{name}"]).to_numpy()

        def read_flux(band: Filter) -> np.ndarray:
            name = setup.config.get_flux_column(self._get_curve_name(band))
            if not results.empty and f"bayes.{name}" not in results:
                raise InputError(f"This release of CIGALE gave no column bayes.{name}, for {band.name}.")
            return read_estimates(name) * self._compute_flux_conversion(setup, band)

        columns = [read_flux(band) for band in predict]
        if micron is not None:
            columns.append(
                interpolate_fluxes(bracketing_filters, [read_flux(band) for band in bracketing_filters], micron)
            )
        properties = {name: read_estimates(cigale_name) / unit for name, (cigale_name, unit) in QUANTITIES.items()}
        if not any(get_role(module) == "agn" or module == "dale2014" for module in self.grid):
            properties["agn_luminosity"] = properties["agn_fraction"] = np.zeros((len(table), 3))
        missing_values = np.full((len(table), 3), np.nan)
        columns += [properties.get(name, missing_values) for name in PROPERTY_NAMES]
        return np.stack(columns, axis=1), read_estimates("chi_square")[:, 2]


def _build_trial_table(bands: Iterable[str]) -> pd.DataFrame:
    """Return a table of one source that any model fits."""
    return pd.DataFrame({"redshift": [0.01]} | {name + suffix: [1.0] for name in bands for suffix in ("", "_err")})
