"""The registry of analyses, and the files that the report reads and writes.

The workflow imports this module at start-up, so it imports only the settings and the prior registry.
"""

from dataclasses import dataclass
from pathlib import Path

from deconfuse.config.schema import BASELINE_METHOD, Settings
from deconfuse.priors.registry import PRIORS

IMAGE_KINDS = ("model", "residual", "p_value")


@dataclass(frozen=True)
class AnalysisSpec:
    """One section of the report.

    Attributes
    ----------
    name
        The HTML anchor, the key in ``left_out`` and the stem of the figure file. The module ``analyses.<name>``
        defines ``run_analysis(results) -> Findings``.
    title
        The section heading.
    table_names
        The stems of the table files, which are also keys of ``summary.json``.
    caption
        The first sentence of the figure caption, or empty if there is no figure. The module ``plotting.<name>`` defines
        ``plot_<name>(figure_data, colours) -> Figure``.
    counterpart
        The published figure or table that the analysis follows.
    """

    name: str
    title: str
    table_names: tuple[str, ...]
    caption: str = ""
    counterpart: str = ""


STAGES = {
    "Inputs and priors": (
        AnalysisSpec(
            "noise_maps",
            "Noise maps",
            ("maps",),
            "The 1σ noise of each map, against the offset from its centre along its pixel axes.",
            "Pearson et al., Fig. 7",
        ),
        AnalysisSpec(
            "calibration", "Calibration of the maps", ("calibration_offsets", "calibration_beams", "calibration_noise")
        ),
        AnalysisSpec(
            "flux_priors",
            "Flux priors",
            ("fallbacks",),
            "The distribution of the predicted fluxes, before the maps are fitted.",
        ),
        AnalysisSpec(
            "predictions",
            "Predictions against catalogued fluxes",
            ("predictions",),
            "Fluxes predicted from the photometry alone, against the brightest fluxes of each external catalogue.",
            "Pearson et al., Fig. 1",
        ),
        AnalysisSpec(
            "learned_prior",
            "The trained prior",
            ("learned_classes", "learned_trends", "learned_parameters"),
            "The 68% interval of the trained prior divided by the prediction, for the median galaxy in each bin. "
            "Without predictions, the median interval of each class.",
        ),
    ),
    "De-blending": (
        AnalysisSpec(
            "model_maps",
            "Model, residual and p-value maps",
            ("fit_quality",),
            "The centre of each map, with its model, residual and posterior-predictive p-values.",
        ),
        AnalysisSpec(
            "convergence",
            "Convergence",
            ("convergence",),
            "R-hat and effective sample size of every flux in every band.",
            "Hurley et al., Fig. 5",
        ),
        AnalysisSpec("flags", "Flags", ("flags", "flags_by_prior")),
        AnalysisSpec("unlisted_sources", "Unlisted sources", ("unlisted_count", "unlisted")),
        AnalysisSpec(
            "flux_against_prior",
            "Flux against prior",
            ("flux_against_prior", "flux_against_prior_curves"),
            "De-blended against predicted flux, over the density of the posterior draws.",
            "Pearson et al., Fig. 2",
        ),
        AnalysisSpec(
            "informed_against_flat",
            "Informed against flat priors",
            ("informed_against_flat",),
            "The ratio of informed-prior to flat-prior flux, over the density of the posterior draws.",
            "Pearson et al., Fig. 5",
        ),
        AnalysisSpec(
            "close_pair",
            "A close pair",
            ("close_pair",),
            "The joint posterior of the brightest pair of sources within a third of a beam, and of their sum.",
            "Hurley et al., Fig. 6",
        ),
        AnalysisSpec(
            "detections",
            "Detections",
            ("detections", "asymmetry"),
            "The asymmetry of the posteriors against flux: the median over sources, and the 16th to 84th percentiles.",
            "Hurley et al., Fig. 7",
        ),
    ),
    "Validation": (
        AnalysisSpec(
            "against_truth",
            "Against the truth",
            ("truth", "truth_curves"),
            "Precision, accuracy and Z score against true flux: the median over sources, and the 16th to 84th "
            "percentiles.",
            "Hurley et al., Figs 2–4 and 8",
        ),
        AnalysisSpec(
            "residuals",
            "Residuals against ALMA",
            ("gamma_statistics",),
            "The distribution of γ = (measured − inferred ALMA flux) / error, for each method.",
            "Pearson et al., Fig. 3 and Table 1",
        ),
        AnalysisSpec(
            "differences",
            "Differences between methods",
            ("gamma_differences",),
            "Differences between methods on their common ALMA sources, with 95% bootstrap intervals.",
        ),
        AnalysisSpec(
            "examples",
            "Example SEDs",
            ("groups",),
            "SEDs from groups A, B and C, with the photometry and the ALMA flux.",
            "Pearson et al., Fig. 4",
        ),
        AnalysisSpec(
            "model_dependence",
            "Model dependence",
            ("model_dependence",),
            "The fraction of ALMA sources within each threshold of γ, under each emission model.",
            "Pearson et al., Table 2",
        ),
        AnalysisSpec(
            "stacking",
            "Stacking",
            ("stacking",),
            "Stacked and mean de-blended fluxes, in bins of redshift and stellar mass.",
            "Hurley et al., Fig. A1",
        ),
    ),
    "The population": (
        AnalysisSpec(
            "luminosities",
            "Infrared luminosities",
            ("luminosities", "luminosity_curves"),
            "The rest-frame 3–1100 µm luminosity of the best-fitting SED against redshift, with the confusion limit.",
            "Pearson et al., Fig. 6",
        ),
        AnalysisSpec(
            "colours",
            "SPIRE colours",
            ("colours",),
            "The density of the SPIRE colours of the posterior draws, with redshift tracks.",
            "Hurley et al., Fig. 9",
        ),
        AnalysisSpec(
            "number_counts",
            "Number counts",
            ("number_counts",),
            "Number counts of the catalogue's sources: the median over posterior draws, and the 16th to 84th "
            "percentiles.",
        ),
        AnalysisSpec("background", "The infrared background", ("background",), counterpart="Hurley et al., Table 1"),
    ),
}
ANALYSES = {spec.name: spec for specs in STAGES.values() for spec in specs}
FIGURE_CAPTIONS = {name: spec.caption for name, spec in ANALYSES.items() if spec.caption}
FIGURE_NAMES = tuple(FIGURE_CAPTIONS)
TABLE_NAMES = tuple(name for spec in ANALYSES.values() for name in spec.table_names)


def get_map_name(settings: Settings, band: str) -> str:
    """Return the path, relative to `settings.results`, of the stored map that the fits read."""
    return f"work/calibrated/{band}.fits" if settings.calibrate else f"work/maps/{band}.fits"


def list_report_inputs(settings: Settings) -> list[Path]:
    """Return every file under `settings.results` that the report reads."""
    names = ["work/ids.npy", "work/sources.npy"]
    names += [f"{method}/catalogue.fits" for method in settings.methods]
    if settings.has_predictions:
        names.append("priors.fits")
    if settings.active_priors:
        names.append("work/footprint.npy")
        names += [get_map_name(settings, band) for band in settings.map_bands]
        if settings.calibrate:
            names.append("calibration.json")
        if settings.truth:
            names.append(f"{BASELINE_METHOD}/catalogue.fits")
    for prior in settings.active_priors:
        names.append(f"{prior}/posterior.h5")
        names += [f"{prior}/{kind}_{band}.fits" for kind in IMAGE_KINDS for band in settings.map_bands]
        if PRIORS[prior].is_trained:
            names += [f"{prior}/prior.json", f"{prior}/unlisted.fits"]
            if settings.has_predictions:
                names.append("work/priors.npy")
    if settings.catalogue.has_photometry:
        names += [f"{method}/seds.fits" for method in settings.methods]
        if settings.validation:
            names += ["validation/gamma.json", "validation/gamma.ecsv", "work/photometry.npy", "work/filters.json"]
    return [settings.results / name for name in dict.fromkeys(names)]
