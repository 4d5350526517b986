"""The colours and matplotlib settings of all figures."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import cycle
from typing import Any

import matplotlib.style

from deconfuse.config.schema import BASELINE_METHOD, CONTROL_METHOD
from deconfuse.priors.registry import PRIORS

Colours = Mapping[str, str]  # by method

# The first colours of each palette are Okabe and Ito's, which remain distinct under common colour blindness.
_PRIOR_PALETTE = ("#009E73", "#0072B2", "#D55E00", "#E69F00", "#882255", "#999933", "#332288", "#44AA99")
_EXTERNAL_PALETTE = ("#CC79A7", "#56B4E9", "#8C6D31", "#6A3D9A")
ALMA_COLOUR = "#B8006B"
MISSING_PIXEL_COLOUR = "#bbbbbb"
GUIDE_LINE: dict[str, Any] = {"color": "black", "linewidth": 0.7, "linestyle": ":"}
_RC_PARAMS = {
    "text.parse_math": False,  # a `$` in a user's text is literal
    "font.size": 9,
    "axes.titlesize": 9.5,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "image.origin": "lower",
    "image.interpolation": "nearest",
    "pdf.fonttype": 42,  # journals reject Type 3 fonts
}


def use_report_style() -> AbstractContextManager[None]:
    """Return the context in which figures must be both created and saved."""
    return matplotlib.style.context(["default", _RC_PARAMS])


def assign_colours(external_names: Sequence[str]) -> dict[str, str]:
    """Return the colour of every method. A prior's colour follows from its position in the registry."""
    return {
        "truth": "black",
        CONTROL_METHOD: "#999999",
        BASELINE_METHOD: "#444444",
        **dict(zip(PRIORS, cycle(_PRIOR_PALETTE))),
        **dict(zip(external_names, cycle(_EXTERNAL_PALETTE))),
    }
