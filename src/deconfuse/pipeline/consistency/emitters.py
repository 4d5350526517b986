"""The sources of a catalogue that a far-infrared map is most likely to show."""

import numpy as np

from deconfuse.core.positions import Positions
from deconfuse.io.inputs.catalogue import SourceCatalogue

_MIN_EMITTER_COUNT = 300


def select_likely_emitters(catalogue: SourceCatalogue) -> Positions:
    """Return the tenth of the galaxies that is brightest near 4 µm, since fainter ones add only noise to a stack."""
    if not catalogue.settings.has_photometry or len(catalogue) < 2 * _MIN_EMITTER_COUNT:
        return catalogue.positions
    photometry = catalogue.photometry
    flux = photometry.flux[:, np.argmin([abs(np.log(curve.micron / 4)) for curve in photometry.filters])]
    brightest_first = np.argsort(-np.where(catalogue.is_galaxy, flux, np.nan))
    return catalogue.positions.take(brightest_first[: max(_MIN_EMITTER_COUNT, len(catalogue) // 10)])
