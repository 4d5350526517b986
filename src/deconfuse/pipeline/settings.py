"""Validation of a config against the schema and the prior registry."""

from collections.abc import Mapping
from typing import Any

from deconfuse.config.loader import PLACEHOLDER, find_placeholders
from deconfuse.config.schema import Settings, parse_settings
from deconfuse.errors import InputError
from deconfuse.priors.registry import PRIORS, get_prior_spec


def load_settings(config: Mapping[str, Any]) -> Settings:
    """Return the settings of a config that is ready to run, or raise InputError."""
    if keys := list(find_placeholders(config)):
        raise InputError(f"The config still has {PLACEHOLDER} at {', '.join(keys)}. Fill in each, or delete its line.")
    settings = parse_settings(config)
    if {"{", "}"} & set(str(settings.results)):
        raise InputError(f"results: Snakemake would read the braces in {settings.results} as a wildcard. Rename it.")
    _check_priors(settings)
    return settings


def check_prior_inputs(settings: Settings, prior: str) -> None:
    """Raise InputError if `prior` is unknown, or needs predictions that `settings` cannot provide."""
    if get_prior_spec(prior).needs_predictions and not settings.has_predictions:
        raise InputError(f"The {prior} prior needs catalogue.bands and catalogue.redshift, or flux_prior.table.")


def _check_priors(settings: Settings) -> None:
    for name in settings.priors:
        check_prior_inputs(settings, name)
    if reserved := set(settings.external_names) & set(PRIORS):
        raise InputError(f"external: the name {min(reserved)!r} is reserved for a prior; choose another.")
