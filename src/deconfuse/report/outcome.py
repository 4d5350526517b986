"""The first sentences of the verdict: what the run produced, and which catalogue to publish."""

from deconfuse.core.bands import get_display_name
from deconfuse.priors.registry import PRIORS
from deconfuse.report.labels import format_prior_choices, join_words
from deconfuse.report.run_results import RunResults


def describe_outcome(results: RunResults) -> list[str]:
    """Return the sentences that name the run's main products."""
    source_count = len(results.ids)
    if results.best_prior:
        bands = join_words(map(get_display_name, results.bands))
        return [
            format_recommendation(results.trained_prior or results.best_prior),
            f"It has fluxes for {len(results.fitted_rows):,} of the {source_count:,} sources, in {bands}.",
        ]
    sentences = [f"The config has no maps, so none of the {source_count:,} sources was de-blended."]
    if results.has_sed_predictions:
        sentences.append("priors.fits has the predicted fluxes.")
    if results.settings.catalogue.has_photometry:
        sentences += [f"{method}/seds.fits has the SEDs refitted with those fluxes." for method in results.methods]
    return sentences


def format_recommendation(prior: str) -> str:
    """Recommend the catalogue of a trained prior. For any other prior, say how to obtain such a catalogue."""
    spec = PRIORS[prior]
    if spec.is_trained:
        return f"Use {prior}/catalogue.fits. {spec.description}"
    trained_priors = format_prior_choices(name for name, other in PRIORS.items() if other.is_trained)
    return (
        f"This run is for comparison only. For fluxes to publish, run again with {trained_priors}. "
        f"The figures use {prior}/catalogue.fits. {spec.description}"
    )
