"""Text that captions and figures share."""

from collections.abc import Iterable

from deconfuse.config.schema import CONTROL_METHOD
from deconfuse.priors.registry import PRIORS

_MAX_ID_LENGTH = 32


def join_words(words: Iterable[str], conjunction: str = "and") -> str:
    """Return "a", "a and b" or "a, b and c"."""
    items = list(words)
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}"


def format_prior_choices(names: Iterable[str]) -> str:
    """Return the requirement that the `priors` setting has one of `names`."""
    return join_words((f"`{name}`" for name in names), "or") + " among the `priors`"


def is_photometry_reused(method: str) -> bool:
    """Return whether a method's SED refit uses the photometry twice: in the fit, and in the prior of its fluxes."""
    return method in PRIORS and PRIORS[method].is_informed and not PRIORS[method].is_trained


def format_refit_label(method: str) -> str:
    """Return the label of a fit to the photometry and to the fluxes of `method`."""
    if method == CONTROL_METHOD:
        return f"{method} (control)"
    return f"{method} (photometry used twice)" if is_photometry_reused(method) else method


def shorten_id(source_id: object) -> str:
    """Return an identifier as text, with the middle of a long one elided."""
    text = str(source_id)
    if len(text) <= _MAX_ID_LENGTH:
        return text
    end_length = _MAX_ID_LENGTH // 2 - 1
    return f"{text[:end_length]}…{text[-end_length:]}"
