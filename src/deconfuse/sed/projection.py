"""The factorised representation of a model grid.

Under energy balance, any linear quantity of stellar model i with infrared setting j is
`stellar[i] + absorbed[i] * infrared[j]`. An infrared setting is one dust template plus a multiple of one AGN template.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class InfraredSettings(NamedTuple):
    """The distinct infrared settings; every array has shape (setting,)."""

    dust_template: np.ndarray  # an index into the templates
    agn_template: np.ndarray  # an index into the templates
    agn_ratio: np.ndarray  # the AGN's thermal luminosity over the dust's
    agn_fraction: np.ndarray  # the AGN's thermal luminosity over the sum of both
    weight: np.ndarray  # the number of grid points that have this spectrum


@dataclass(frozen=True)
class Projection:
    """The two factors of a grid's linear quantities, such as band fluxes and masses."""

    stellar: np.ndarray  # (stellar model, quantity), per solar mass formed
    absorbed: np.ndarray  # (stellar model,), the absorbed luminosity in W per solar mass formed
    templates: np.ndarray  # (template, quantity), per W absorbed
    infrared_settings: InfraredSettings
    grid_indices: np.ndarray  # (stellar model,), the index of each in the whole grid

    def compute_models(self, stellar_indices: np.ndarray, setting_indices: np.ndarray) -> np.ndarray:
        """Return the quantities per solar mass formed, shape (model, quantity), for these pairs of indices."""
        settings = self.infrared_settings
        dust = self.templates[settings.dust_template[setting_indices]]
        agn = self.templates[settings.agn_template[setting_indices]]
        infrared = dust + settings.agn_ratio[setting_indices, None] * agn
        return self.stellar[stellar_indices] + self.absorbed[stellar_indices, None] * infrared
