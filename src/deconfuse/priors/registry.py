"""The registry of flux priors. The workflow imports it at start-up, so it loads no numerical library."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from deconfuse.config.schema import DeblendSettings, Settings
from deconfuse.errors import InputError, format_suggestion


@dataclass(frozen=True)
class PriorSpec:
    """The properties of a prior that other packages depend on.

    Attributes
    ----------
    name
        The value in the ``priors`` setting, the name of the result directory, and the module in `deconfuse.priors`.
        Unless `is_trained`, that module defines ``build_prior(sources, band, upper, settings) -> FluxPrior``.
    description
        One sentence for the report.
    cpu_seconds
        Typical CPU time of the built-in sampler, per source and band.
    setting_keys
        The keys of the ``flux_prior`` section that the de-blending reads.
    is_informed
        Whether the prior reads the predicted fluxes in ``priors.fits``, if there are any.
    needs_predictions
        Whether the prior cannot be used without them.
    is_trained
        Whether the prior is joint over all bands and trained on the maps. SED refits then take ``F_map``.
    default_order
        HEALPix order of the tiles unless ``deblend.order`` is set.
    """

    name: str
    description: str
    cpu_seconds: float
    setting_keys: tuple[str, ...] = ()
    is_informed: bool = False
    needs_predictions: bool = False
    is_trained: bool = False
    default_order: int = 11

    def load_module(self) -> ModuleType:
        """Import the module that implements this prior."""
        return import_module(f"{__package__}.{self.name}")


# In descending order of accuracy.
PRIORS = {
    spec.name: spec
    for spec in (
        PriorSpec(
            "learned",
            "Its prior joins the bands, has heavy tails, and was learned from these maps.",
            cpu_seconds=1.6e-3,
            is_informed=True,
            is_trained=True,
            default_order=10,
        ),
        PriorSpec(
            "gaussian",
            "Its prior is that of Pearson et al. (2017), whose intervals tend to be too narrow.",
            cpu_seconds=1.2e-3,
            setting_keys=("upper_bound",),
            is_informed=True,
            needs_predictions=True,
        ),
        PriorSpec(
            "flat",
            "Its prior uses only positions, so blended sources divide their flux evenly.",
            cpu_seconds=2e-3,
            setting_keys=("upper_bound",),
        ),
        PriorSpec(
            "log_flat",
            "Its prior uses only positions.",
            cpu_seconds=2e-3,
            setting_keys=("upper_bound", "log_flat_lower"),
        ),
    )
}
INFORMED_PRIORS = tuple(name for name, spec in PRIORS.items() if spec.is_informed)
# The papers' two priors and the default one, which the demo and `init --validation` compare.
COMPARED_PRIORS = ("flat", "gaussian", "learned")


def get_prior_spec(name: str) -> PriorSpec:
    """Return the registry entry for `name`, or raise InputError."""
    if name not in PRIORS:
        raise InputError(f"Unknown prior {name!r}. {format_suggestion(name, PRIORS)}")
    return PRIORS[name]


def uses_predictions(settings: Settings, prior: str) -> bool:
    """Return whether `prior` reads predicted fluxes under `settings`."""
    return PRIORS[prior].is_informed and settings.has_predictions


def get_tile_order(settings: DeblendSettings, prior: str) -> int:
    """Return the HEALPix order of the tiles that are fitted under `prior`."""
    return PRIORS[prior].default_order if settings.order is None else settings.order
