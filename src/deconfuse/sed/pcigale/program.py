"""An installed CIGALE: its commands, its config file and its database of filters.

Keys and names differ between releases, so they are read from the files that the program itself writes.
"""

import logging
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
import pandas as pd
from astropy.io import fits

from deconfuse.errors import InputError
from deconfuse.sed.pcigale.config import PcigaleConfig, format_ini
from deconfuse.utils.locking import LockHeldError, acquire_read_write_lock
from deconfuse.utils.subprocesses import ProgramError, run_program

_INSTALLATION_ADVICE = (
    "To install CIGALE, create the conda environment of envs/pcigale.yaml, build the release from "
    "https://cigale.lam.fr in it, and set sed.executable to its bin/pcigale. docs/pcigale.md has the steps."
)
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "PYTHONIOENCODING": "utf-8", "MPLBACKEND": "agg", "COLUMNS": "200"}
_CONFIG_NAME, _TABLE_NAME = "pcigale.ini", "sources.csv"
# The timeout of every command but `run`, in seconds.
_SETUP_TIMEOUT = 300
log = logging.getLogger("deconfuse")


@dataclass(frozen=True)
class Program:
    path: Path
    timeout: float

    @classmethod
    def find(cls, executable: str, timeout: float) -> Self:
        """Resolve `executable`, a path or a name on PATH."""
        if not (path := shutil.which(Path(executable).expanduser())):
            raise InputError(f"sed.engine is pcigale, but there is no program {executable!r}. {_INSTALLATION_ADVICE}")
        return cls(Path(path).resolve(), timeout)

    def generate_default_config(self, modules: Iterable[str], filters: Iterable[str]) -> PcigaleConfig:
        """Return the defaults for `modules`. Its `bands` are those of `filters` that the database holds."""
        with self._lock_database(shared=True):
            config = self._generate_config(modules, filters)
            return config if config.is_modern else self._generate_config(modules, filters, final_modules=["param"])

    def add_filters(self, modules: Iterable[str], curves: Mapping[str, np.ndarray]) -> None:
        """Add the missing `curves` to the database. Each has rows of wavelength in nm and energy response."""
        with self._lock_database(shared=False), _create_temporary_directory() as directory:
            # Another job may have added them while this one waited.
            missing = sorted(curves.keys() - self._generate_config(modules, curves).known_filters)
            for name in missing:
                np.savetxt(directory / name, curves[name] * [10, 1], header=f"{name}\nenergy\nfrom deconfuse")
            if missing:
                command = [str(self.path.with_name("pcigale-filters")), "add", *missing]
                run_program(command, directory, min(self.timeout, _SETUP_TIMEOUT), environment=_ENVIRONMENT)

    def validate(self, config: PcigaleConfig, table: pd.DataFrame) -> None:
        """Raise ProgramError if `pcigale check` refuses the config."""
        with self._lock_database(shared=True), _create_workspace(config, table) as directory:
            output = self._run_command("check", directory)
        # Its exit status is 0 even for an invalid value.
        if "issues have been found" in output:
            raise ProgramError("sed.grid: pcigale refuses a value.", output)

    def run(self, config: PcigaleConfig, table: pd.DataFrame) -> pd.DataFrame:
        """Return CIGALE's results in the order of `table`, whose index is the id.

        0.9.0 crashes on a source whose every likelihood underflows. That source is NaN, at the cost of a rerun.
        """
        remaining = table
        while not remaining.empty:
            try:
                return self._run_once(config, remaining).reindex(table.index)
            except ProgramError as error:
                if "Weights sum to zero" not in error.output:
                    raise
                log.warning("Every likelihood of one source underflowed, which stopped pcigale. Restarting without it.")
                remaining = remaining.drop(remaining.index[error.output.count("objects analysed")])
        return pd.DataFrame(index=table.index)

    def _run_once(self, config: PcigaleConfig, table: pd.DataFrame) -> pd.DataFrame:
        with self._lock_database(shared=True), _create_workspace(config, table) as directory:
            output = self._run_command("run", directory)
            try:
                rows = fits.getdata(directory / "out/results.fits", 1, memmap=False)
                numeric_columns = [name for name in rows.names if rows[name].dtype.kind in "fiu"]
                results = pd.DataFrame(
                    {name: rows[name].astype(float) for name in numeric_columns}, index=np.array(rows["id"], int)
                )
                return results.loc[table.index]
            except (OSError, IndexError, KeyError, TypeError, ValueError) as error:
                raise ProgramError("`pcigale run` left no complete out/results.fits.", output) from error

    def _generate_config(
        self, modules: Iterable[str], filters: Iterable[str], final_modules: Sequence[str] = ()
    ) -> PcigaleConfig:
        chain = [*modules, "redshifting", *final_modules]
        with _create_temporary_directory() as directory:
            _write_table(directory, pd.DataFrame({"redshift": [1.0], **dict.fromkeys(filters, 1.0)}))
            try:
                self._run_command("init", directory)
                ini = _read_config(directory).parse()
                ini.update(
                    {"data_file": _TABLE_NAME, "sed_modules": chain, "analysis_method": "pdf_analysis", "cores": 1}
                )
                (directory / _CONFIG_NAME).write_text(format_ini(ini), encoding="utf-8")
                self._run_command("genconf", directory)
                return _read_config(directory)
            except ProgramError as error:
                if match := re.search(r"Module (\w+) (does not exist|could not be imported)", error.output):
                    raise ProgramError(
                        f"sed.grid: {self.path} cannot load the module {match[1]!r}. "
                        "The releases that work are 0.9.0 and those since 2022.",
                        error.output,
                    ) from error
                raise InputError(f"{error}\n{_INSTALLATION_ADVICE}") from error
            except FileNotFoundError as error:
                raise InputError(
                    f"{self.path} wrote no {_CONFIG_NAME}, so it is not CIGALE. {_INSTALLATION_ADVICE}"
                ) from error

    def _run_command(self, name: str, directory: Path) -> str:
        timeout = self.timeout if name == "run" else min(self.timeout, _SETUP_TIMEOUT)
        return run_program([str(self.path), name], directory, timeout, environment=_ENVIRONMENT)

    @contextmanager
    def _lock_database(self, *, shared: bool) -> Iterator[None]:
        """Hold a shared or exclusive lock, since CIGALE rewrites its index of filters in place."""
        lock_path = self.path.with_name(".deconfuse.lock")
        with ExitStack() as stack:
            # An installation that takes no lock file is read-only, and needs none.
            with suppress(OSError):
                try:
                    stack.enter_context(acquire_read_write_lock(lock_path, shared=shared, blocking=False))
                except LockHeldError:
                    log.info("Waiting for other jobs to finish with the filters of %s", self.path)
                    stack.enter_context(acquire_read_write_lock(lock_path, shared=shared))
            yield


@contextmanager
def _create_temporary_directory() -> Iterator[Path]:
    with TemporaryDirectory(prefix="deconfuse-pcigale-") as name:
        yield Path(name)


@contextmanager
def _create_workspace(config: PcigaleConfig, table: pd.DataFrame) -> Iterator[Path]:
    """Yield a new directory with the inputs of one command, so that no output can be stale."""
    ini = config.parse()
    ini["bands"] = list(table.columns.drop("redshift"))
    with _create_temporary_directory() as directory:
        _write_table(directory, table)
        (directory / _CONFIG_NAME).write_text(format_ini(ini), encoding="utf-8")
        (directory / f"{_CONFIG_NAME}.spec").write_text(config.spec, encoding="utf-8")
        yield directory


def _read_config(directory: Path) -> PcigaleConfig:
    return PcigaleConfig(
        *((directory / name).read_text(encoding="utf-8") for name in (_CONFIG_NAME, f"{_CONFIG_NAME}.spec"))
    )


def _write_table(directory: Path, table: pd.DataFrame) -> None:
    # Text, since astropy would mask the NaN of a FITS table, which CIGALE does not expect.
    table.to_csv(directory / _TABLE_NAME, index_label="id", na_rep="nan")
