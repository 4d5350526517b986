"""The software versions of a run, and the works to cite for it."""

from importlib.metadata import version

from deconfuse import __version__
from deconfuse.config.schema import Settings

_LIBRARIES = ("astropy", "numpy", "scipy", "numba", "scikit-learn", "matplotlib", "snakemake")


def get_software_versions() -> dict[str, str]:
    """Return the versions of deconfuse and of its main dependencies."""
    return {"deconfuse": __version__} | {name: version(name) for name in _LIBRARIES}


def list_citations(settings: Settings, has_magphys: bool, has_baseline: bool) -> dict[str, str]:
    """Return each work that the run depends on, with its purpose."""
    citations = {f"deconfuse {__version__}": "this software"}
    if settings.active_priors:
        citations["Hurley et al. 2017, MNRAS 464, 885"] = "Bayesian de-blending, XID+"
        citations["Górski et al. 2005"] = "HEALPix"
        if settings.deblend.engine == "stan":
            citations["Carpenter et al. 2017"] = "Stan"
    if settings.has_predictions:
        citations["Pearson et al. 2017, A&A 603, A102"] = "priors from SED fits, and the test against ALMA"
    if settings.catalogue.has_photometry:
        citations["Noll et al. 2009; Boquien et al. 2019"] = "CIGALE, whose method the SED fits follow"
        citations |= _list_model_citations(settings)
    if has_magphys:
        citations["da Cunha et al. 2008"] = "MAGPHYS"
    if has_baseline:
        citations["Roseboom et al. 2011; Zou 2006"] = "the baseline's method"
    if not settings.truth:
        citations["The surveys behind your inputs"] = "the data"
    return citations


def _list_model_citations(settings: Settings) -> dict[str, str]:
    if settings.sed.engine != "builtin":
        return {"The papers of the CIGALE modules in your grid": "their models"}
    citations = {"Bruzual & Charlot 2003": "stellar populations"}
    if settings.sed.templates:
        citations["Draine et al. 2014; Fritz et al. 2006"] = "dust and AGN emission"
    else:
        citations["Draine & Li 2007"] = "dust emission"
    return citations
