"""Compilation of the numba kernels into their on-disk cache, by one minimal fit each."""

import numpy as np
from scipy.sparse import eye_array

from deconfuse.config.schema import DeblendSettings, SedSettings
from deconfuse.core.filters import make_top_hat_filter
from deconfuse.core.photometry import Photometry
from deconfuse.deblend.samplers.interface import BandData, SamplingProblem
from deconfuse.pipeline.engines import build_sed_engine
from deconfuse.pipeline.samplers import build_sampler
from deconfuse.priors.distributions import FluxPrior, JointPrior


def compile_kernels(group: str) -> None:
    """Compile the kernels of the SED fit ("sed"), or of the sampler for a "joint" or a per-band ("gibbs") prior."""
    if group == "sed":
        _compile_sed_kernels()
    elif group == "joint":
        _compile_sampler_kernels(JointPrior(np.ones((2, 1)), np.zeros((2, 1, 1)), np.ones((2, 1, 1, 1))))
    else:
        _compile_sampler_kernels(FluxPrior.from_bounds(np.full(2, 9.0)))


def _compile_sed_kernels() -> None:
    filters = (make_top_hat_filter(1), make_top_hat_filter(2))
    ones = np.ones((1, 2))
    photometry = Photometry(filters, flux=ones, error=ones, is_limit=np.zeros((1, 2), bool), redshift=np.ones(1))
    build_sed_engine(SedSettings()).fit(photometry, {})


def _compile_sampler_kernels(prior: FluxPrior | JointPrior) -> None:
    band = BandData(eye_array(2, format="csr", dtype=np.float32), np.ones(2), np.ones(2))
    build_sampler(DeblendSettings()).sample(SamplingProblem([band], np.eye(2), prior), np.random.default_rng(0))
