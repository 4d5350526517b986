"""The sampler that the settings select. It is separate from the SED engines, so that SED fits do not depend on it."""

from deconfuse.config.schema import DeblendSettings
from deconfuse.deblend.samplers.interface import Sampler


def build_sampler(settings: DeblendSettings) -> Sampler:
    """Return the sampler that `deblend.engine` selects, compiling the Stan model if it is not cached."""
    chain_lengths = settings.model_dump(include={"draws", "warmup"}, exclude_none=True)
    if settings.engine == "gibbs":
        from deconfuse.deblend.samplers.gibbs import GibbsSampler

        return GibbsSampler(**chain_lengths)
    from deconfuse.deblend.samplers.stan import StanSampler, find_cmdstan, get_stan_executable

    cmdstan = find_cmdstan(settings.cmdstan)
    return StanSampler(cmdstan, get_stan_executable(cmdstan), timeout=settings.timeout, **chain_lengths)
