"""SED fits by the user's own installation of MAGPHYS (da Cunha, Charlot & Elbaz 2008)."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from deconfuse.config.schema import MagphysSettings
from deconfuse.core.filters import Filter
from deconfuse.core.photometry import Photometry
from deconfuse.errors import InputError
from deconfuse.sed.magphys.files import (
    COSMOLOGY,
    FIT_COLUMNS,
    MAX_FILTER_COUNT,
    MAX_REDSHIFT,
    REDSHIFT_DECIMALS,
    ObservedSpectrum,
    has_models,
    parse_filter_wavelengths,
    read_fit,
    read_sed,
    write_filters,
    write_library_redshift,
    write_observation,
)
from deconfuse.utils.progress import track_progress
from deconfuse.utils.subprocesses import format_output_tail, run_program

_TABLE_NAMES = {"USER_FILTERS": "filters.dat", "USER_OBS": "observations.dat"}
_SOURCE_NAME = "galaxy"  # six characters at most
_MIN_WAVELENGTH_RATIO, _MAX_WAVELENGTH_RATIO = 0.8, 1.25  # of a numbered filter to its band


@dataclass(frozen=True)
class MagphysEngine:
    """Runs the MAGPHYS installation that `validation.magphys` describes."""

    installation: MagphysSettings

    def check_filters(self, filters: Sequence[Filter]) -> None:
        """Raise InputError unless the installation is complete and can fit `filters`."""
        installation = self.installation
        programs = [installation.optical_program, installation.infrared_program, installation.fit_program]
        if missing_files := [
            name for name in [*programs, *self._libraries.values()] if not self._resolve_path(name).is_file()
        ]:
            raise InputError(f"The MAGPHYS directory {installation.folder} has no {', '.join(missing_files)}.")
        if non_executables := [name for name in programs if not os.access(self._resolve_path(name), os.X_OK)]:
            raise InputError(
                f"In the MAGPHYS directory {installation.folder}, {', '.join(non_executables)} cannot be executed."
            )
        if unnumbered_bands := [band.name for band in filters if installation.filters.get(band.name, -1) < 0]:
            raise InputError(
                f"validation.magphys.filters needs a number for {', '.join(unnumbered_bands)}: "
                "the one in the installation's filters.log, or 0 to leave the band out."
            )
        if not 2 <= (count := len(self._select_band_indices(filters))) <= MAX_FILTER_COUNT:
            raise InputError(
                f"MAGPHYS fits 2 to {MAX_FILTER_COUNT} bands, not {count}. "
                "In validation.magphys.filters, the number 0 leaves a band out."
            )

    def infer_fluxes(self, photometry: Photometry, micron: np.ndarray) -> pd.DataFrame:
        """Fit every source, and read its flux at `micron` from the best model's spectrum.

        Parameters
        ----------
        photometry : Photometry
            Fluxes and errors in mJy, shape (source, band). Upper limits and non-finite values are excluded.
        micron : ndarray, shape (source,)
            The observed wavelength in µm per source.

        Returns
        -------
        DataFrame
            One row per source: `inferred` (mJy), `chi2`, `stellar_mass` and `dust_mass` (M☉), `sfr` (M☉/yr) and
            `dust_luminosity` (L☉). The row is NaN without a redshift below 10 or without two positive fluxes.
        """
        self.check_filters(photometry.filters)
        columns = self._select_band_indices(photometry.filters)
        bands = [photometry.filters[column] for column in columns]
        # As quoted: MAGPHYS's dust models follow the νF_ν = constant convention of Herschel's fluxes.
        flux, error = photometry.flux[:, columns], photometry.error[:, columns]
        is_usable = np.isfinite(flux + error) & (flux > 0) & (error > 0) & ~photometry.is_limit[:, columns]
        flux = np.where(is_usable, flux, np.nan)
        # Libraries go at each source's own redshift. On a coarser grid, the library and the fit can disagree on
        # which bands lie beyond 2.5 µm in the rest frame, and the fit then reads the wrong columns.
        redshift = photometry.redshift.round(REDSHIFT_DECIMALS)
        is_fitted = (redshift > 0) & (redshift < MAX_REDSHIFT) & (is_usable.sum(axis=1) >= 2)

        results = pd.DataFrame(np.nan, index=range(len(photometry)), columns=["inferred", *FIT_COLUMNS])
        for library_redshift in track_progress(np.unique(redshift[is_fitted]).tolist(), "redshifts fitted by MAGPHYS"):
            with self._create_workspace(bands, library_redshift) as directory:
                for row in np.flatnonzero(is_fitted & (redshift == library_redshift)):
                    properties, spectrum = self._fit_source(directory, library_redshift, flux[row], error[row])
                    results.loc[row] = pd.Series({"inferred": spectrum.interpolate_flux(micron[row]), **properties})
        return results

    @property
    def _libraries(self) -> dict[str, str]:
        """The library file names, by environment variable."""
        return {
            "FILTERS": self.installation.filter_library,
            "OPTILIB": self.installation.stellar_library,
            "OPTILIBIS": self.installation.second_stellar_library,
            "IRLIB": self.installation.dust_library,
        }

    def _resolve_path(self, name: str) -> Path:
        return (self.installation.folder / name).expanduser().absolute()

    def _select_band_indices(self, filters: Sequence[Filter]) -> list[int]:
        """Return the indices of the fitted bands, in the order of wavelength that MAGPHYS assumes."""
        indices = [column for column, band in enumerate(filters) if self.installation.filters[band.name]]
        return sorted(indices, key=lambda column: filters[column].micron)

    @contextmanager
    def _create_workspace(self, bands: Sequence[Filter], redshift: float) -> Iterator[Path]:
        """Yield a new directory with the model magnitudes for `bands` at `redshift`."""
        with TemporaryDirectory(prefix="magphys-") as name:
            directory = Path(name)
            for variable, library in self._libraries.items():  # links, since paths are cut at 80 characters
                (directory / variable).symlink_to(self._resolve_path(library))
            numbers = [self.installation.filters[band.name] for band in bands]
            write_filters(directory / _TABLE_NAMES["USER_FILTERS"], [band.micron for band in bands], numbers)
            write_library_redshift(directory / "zlibs.dat", redshift)
            for program in self.installation.optical_program, self.installation.infrared_program:
                existing_files = set(directory.iterdir())
                output = self._run_program(program, directory, f"{redshift}\n{COSMOLOGY}\n")
                self._check_filter_numbers(bands, output)
                if not any(has_models(path) for path in set(directory.glob("*.lbr")) - existing_files):
                    raise InputError(f"`{program}` wrote no models for z = {redshift}. {format_output_tail(output)}")
            yield directory

    def _check_filter_numbers(self, bands: Sequence[Filter], output: str) -> None:
        """Compare each band with the wavelength in `output`, since MAGPHYS accepts any filter number."""
        reported = parse_filter_wavelengths(output)
        for band in bands:
            number = self.installation.filters[band.name]
            micron = reported.get(number, band.micron)
            if not _MIN_WAVELENGTH_RATIO < micron / band.micron < _MAX_WAVELENGTH_RATIO:
                problem = f"lies at {micron:.3g} µm" if micron else "does not exist"
                raise InputError(
                    f"validation.magphys.filters gives {band.name} ({band.micron:.3g} µm) the number {number}, "
                    f"but that filter {problem}. See the installation's filters.log."
                )

    def _fit_source(
        self, directory: Path, redshift: float, flux: np.ndarray, error: np.ndarray
    ) -> tuple[dict[str, float], ObservedSpectrum]:
        # One table per source avoids MAGPHYS's limits on the row count and on names.
        write_observation(directory / _TABLE_NAMES["USER_OBS"], _SOURCE_NAME, redshift, flux, error)
        fit, sed = directory / f"{_SOURCE_NAME}.fit", directory / f"{_SOURCE_NAME}.sed"
        for previous in fit, sed:
            previous.unlink(missing_ok=True)
        program = self.installation.fit_program
        output = self._run_program(program, directory, "1\n")
        try:  # MAGPHYS also exits with status 0 after a failed fit
            return read_fit(fit), read_sed(sed, redshift)
        except (OSError, ValueError) as problem:
            raise InputError(
                f"`{program}` left no result for a source at z = {redshift} ({problem}). {format_output_tail(output)}"
            ) from problem

    def _run_program(self, program: str, directory: Path, stdin: str) -> str:
        environment = _TABLE_NAMES | {variable: variable for variable in self._libraries}
        return run_program([str(self._resolve_path(program))], directory, self.installation.timeout, stdin, environment)
