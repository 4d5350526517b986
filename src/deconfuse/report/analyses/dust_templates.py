"""The dust templates of the confusion limit and the colour tracks."""

from deconfuse.sed.templates import Spectrum, load_templates


def load_dust_template(umin: float) -> Spectrum:
    """Return a Draine & Li (2007) template from the paper's grid, whichever engine made the fits."""
    return load_templates().load_dust_spectrum(qpah=2.5, umin=umin, alpha=2, gamma=0.02)
