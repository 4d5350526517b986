"""The learned prior: a heavy-tailed mixture on each source's log fluxes, trained on the maps."""

from deconfuse.priors.learned.classes import SourceClass, classify_sources
from deconfuse.priors.learned.prior import LearnedPrior

__all__ = ["LearnedPrior", "SourceClass", "classify_sources"]
