"""Sampling with Stan, through CmdStan."""

import logging
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.sparse import block_diag, csr_array

from deconfuse.config.schema import DEFAULT_DRAW_COUNTS
from deconfuse.core.constants import CHAIN_COUNT
from deconfuse.deblend.samplers.finite_checks import check_draws, check_problem
from deconfuse.deblend.samplers.interface import BandDraws, SamplingProblem
from deconfuse.errors import InputError
from deconfuse.package import BUNDLED
from deconfuse.priors.distributions import FluxPrior, JointPrior
from deconfuse.utils.cache_directory import get_cache_directory
from deconfuse.utils.files import write_atomically
from deconfuse.utils.hashing import compute_digest
from deconfuse.utils.locking import acquire_lock
from deconfuse.utils.subprocesses import run_program

MODEL_PATH = BUNDLED / "stan/deblend.stan"
_COMPILE_TIMEOUT = 3600  # seconds
_MAX_ERROR_LENGTH = 2000  # characters
_INITIAL_LOG_FLUX_SCATTER = 0.5


def find_cmdstan(configured_directory: Path | None = None) -> Path:
    """Return CmdStan's directory: as configured, from $CMDSTAN, or where `make stan`, conda or cmdstanpy put it."""
    if explicit_directory := configured_directory or os.environ.get("CMDSTAN"):
        candidates = [Path(explicit_directory)]
        cause = f"{explicit_directory} is not CmdStan"
    else:
        candidates = [BUNDLED / ".cmdstan/bin/cmdstan", Path(sys.prefix) / "bin/cmdstan"]
        candidates += sorted(Path.home().glob(".cmdstan/cmdstan-*"), reverse=True)
        cause = "CmdStan is not installed"
    for directory in candidates:
        if (directory / "makefile").is_file():
            return directory.resolve()
    raise InputError(
        f"deblend.engine is stan, but {cause}. "
        "Run `make stan`, or `conda install -c conda-forge cmdstan`, or set deblend.cmdstan to its directory."
    )


def get_stan_executable(cmdstan: Path) -> Path:
    """Return the compiled model from the user's cache directory, compiling it first if it is absent."""
    # The makefile states CmdStan's version. The path matters too, since the executable links to libraries under it.
    cache_key = compute_digest([MODEL_PATH.read_bytes(), (cmdstan / "makefile").read_bytes(), bytes(cmdstan.resolve())])
    executable = get_cache_directory(f"stan-{cache_key}") / MODEL_PATH.stem
    with acquire_lock(executable.with_suffix(".lock")):
        if not executable.is_file():
            _compile_model(cmdstan, executable)
    return executable


def _compile_model(cmdstan: Path, executable: Path) -> None:
    """Build in a temporary directory, since make rejects paths with spaces and the package may be read-only."""
    # Conda's CmdStan needs the compiler that was installed with it, whether or not its environment is active.
    environment = {}
    if conda_compilers := sorted(cmdstan.parent.glob("*-conda-*-c++")):
        environment = {"CXX": str(conda_compilers[0]), "PATH": f"{cmdstan.parent}:{os.environ['PATH']}"}
    with TemporaryDirectory(prefix="deconfuse-stan-") as build_directory:
        target = Path(shutil.copy(MODEL_PATH, build_directory)).with_suffix("")
        command = ["make", str(target), "STAN_NO_RANGE_CHECKS=true"]
        run_program(command, cmdstan, _COMPILE_TIMEOUT, environment=environment)
        with write_atomically(executable) as temporary_path:
            shutil.copy(target, temporary_path)


@dataclass(frozen=True)
class StanSampler:
    """Stan's No-U-Turn sampler.

    Attributes
    ----------
    cmdstan : pathlib.Path
        CmdStan's directory, from `find_cmdstan`.
    executable : pathlib.Path
        The compiled model, from `get_stan_executable`.
    draws, warmup : int
        Numbers of retained draws and of warm-up iterations in each chain.
    timeout : float
        Time limit for each chain, in seconds.
    """

    cmdstan: Path
    executable: Path
    draws: int = DEFAULT_DRAW_COUNTS["stan"]
    warmup: int = 750
    timeout: float = 86400

    def sample(
        self, problem: SamplingProblem, rng: np.random.Generator, chain_length_factor: int = 1
    ) -> list[BandDraws]:
        """Draw from the posterior, as `Sampler.sample` specifies."""
        import cmdstanpy  # slow to import

        check_problem(problem)
        cmdstanpy.set_cmdstan_path(str(self.cmdstan))
        cmdstanpy.utils.get_logger().setLevel(logging.ERROR)
        with TemporaryDirectory(prefix="deconfuse-stan-") as output_directory:
            try:
                fit = cmdstanpy.CmdStanModel(exe_file=self.executable.resolve()).sample(
                    build_stan_data(problem),
                    chains=CHAIN_COUNT,
                    parallel_chains=1,
                    seed=int(rng.integers(2**31)),
                    inits=[_draw_initial_values(problem, rng) for _ in range(CHAIN_COUNT)],
                    iter_warmup=self.warmup * chain_length_factor,
                    iter_sampling=self.draws * chain_length_factor,
                    thin=chain_length_factor,
                    output_dir=output_directory,
                    show_progress=False,
                    timeout=self.timeout,
                )
            except TimeoutError as error:
                raise InputError(f"Stan was stopped after {self.timeout:g} s (deblend.timeout).") from error
            except (RuntimeError, ValueError, OSError) as error:
                raise InputError(f"Stan failed: {str(error)[:_MAX_ERROR_LENGTH]}") from error
            draws = self._read_draws(fit, len(problem.bands), len(problem.coordinates))
        check_draws(draws)
        return draws

    def _read_draws(self, fit: Any, band_count: int, source_count: int) -> list[BandDraws]:
        flux = fit.stan_variable("flux").T.reshape(band_count, source_count, CHAIN_COUNT, self.draws)
        background = fit.stan_variable("background").T.reshape(band_count, CHAIN_COUNT, self.draws)
        confusion = fit.stan_variable("confusion").T.reshape(band_count, CHAIN_COUNT, self.draws)
        divergences = int(fit.method_variables()["divergent__"].sum())
        return [
            BandDraws(flux[band].astype(np.float32), background[band], confusion[band], divergences)
            for band in range(band_count)
        ]


def build_stan_data(problem: SamplingProblem) -> dict[str, Any]:
    """Return the value of each variable in the model's `data` block."""
    bands = problem.bands
    pointing = csr_array(block_diag([band.pointing.T for band in bands]))
    return {
        "source_count": len(problem.coordinates),
        "band_count": len(bands),
        "band_offsets": np.cumsum([0, *(len(band.data) for band in bands)]),
        "observed": np.concatenate([band.data for band in bands]),
        "instrument_variance": np.concatenate([band.error**2 for band in bands]),
        "nonzero_count": pointing.nnz,
        "pointing_values": pointing.data,
        "pointing_columns": pointing.indices + 1,
        "pointing_row_starts": pointing.indptr + 1,
        "background_mean": [band.noise_prior.background_mean for band in bands],
        "background_sigma": [band.noise_prior.background_sigma for band in bands],
        "confusion_scale": [band.noise_prior.confusion_scale for band in bands],
        "confusion_limit": [band.noise_prior.confusion_limit for band in bands],
        **_build_prior_data(problem.prior),
    }


def _build_prior_data(prior: FluxPrior | JointPrior) -> dict[str, Any]:
    """Return the variables of both kinds of prior; those of the other kind are empty."""
    if isinstance(prior, JointPrior):
        log_determinant = np.linalg.slogdet(prior.covariance)[1]
        return {
            "component_count": prior.weight.shape[1],
            "log_peak_density": (np.log(prior.weight) - log_determinant / 2).T,
            "component_mean": np.moveaxis(prior.mean, 0, -1),
            "inverse_cholesky": np.moveaxis(np.linalg.inv(np.linalg.cholesky(prior.covariance)), 0, -1),
            "is_logarithmic": 0,
            **dict.fromkeys(["lower_bound", "upper_bound", "prior_mean", "prior_precision"], ()),
        }
    return {
        "component_count": 0,
        **dict.fromkeys(["log_peak_density", "component_mean", "inverse_cholesky"], ()),
        "is_logarithmic": int(prior.logarithmic),
        "lower_bound": prior.lower,
        "upper_bound": prior.upper,
        "prior_mean": prior.mean,
        "prior_precision": prior.sigma**-2,
    }


def _draw_initial_values(problem: SamplingProblem, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return one chain's initial fluxes. Stan's defaults, midway between the bounds, waste most of the warm-up."""
    prior = problem.prior
    source_count = len(prior.mean)
    if isinstance(prior, JointPrior):
        return {"log_flux": (prior.mean[:, 0].T + rng.normal(0, _INITIAL_LOG_FLUX_SCATTER, source_count)).ravel()}
    interior_fraction = rng.uniform(0.01, 0.99, source_count)
    return {"bounded_flux": prior.compute_initial_flux(np.median(problem.bands[0].error), interior_fraction)}
