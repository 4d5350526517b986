"""The input requirements that several analyses share."""

from typing import Any

from deconfuse.priors.registry import INFORMED_PRIORS, PRIORS
from deconfuse.report.findings import require_input
from deconfuse.report.labels import format_prior_choices
from deconfuse.report.run_results import RunResults

PREDICTION_SETTINGS = "`catalogue.bands` and `catalogue.redshift`, or `flux_prior.table`"


def require_maps(results: RunResults) -> str:
    """Return the best prior, or raise MissingInputError if no map was fitted."""
    require_input(results.best_prior, "`maps`")
    return str(results.best_prior)


def require_fluxes(results: RunResults) -> str:
    """Return the best prior, or raise MissingInputError if no source has a de-blended flux."""
    prior = require_maps(results)
    require_input(len(results.fitted_rows), "a source on a usable part of the maps")
    return prior


def require_informed_priors(results: RunResults) -> list[str]:
    """Return the informed priors, or raise MissingInputError if none has fluxes."""
    require_fluxes(results)
    priors = [prior for prior in results.priors if prior in INFORMED_PRIORS]
    require_input(priors, format_prior_choices(sorted(INFORMED_PRIORS)))
    return priors


def require_trained_prior(results: RunResults) -> str:
    """Return the trained prior, or raise MissingInputError if there is none."""
    require_input(results.trained_prior, format_prior_choices(name for name in PRIORS if PRIORS[name].is_trained))
    return str(results.trained_prior)


def require_alma_scores(results: RunResults) -> dict[str, Any]:
    """Return the ALMA comparison of the best-fitting SEDs, or raise MissingInputError if there is none."""
    settings = results.settings
    require_input(settings.validation and settings.catalogue.has_photometry, "`validation.path`, and photometry")
    require_input("sed" in results.gamma, "an ALMA source that matches a catalogue source with an SED fit")
    return results.gamma["sed"]
