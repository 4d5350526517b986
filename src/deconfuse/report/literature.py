"""Published values. The report shows them beside a run's values, always labelled as published."""

from typing import NamedTuple

# Values of the `origin` column.
RUN_ORIGIN = "this run"
PUBLISHED_PREFIX = "published, "
PEARSON = "Pearson et al. 2017"
PEARSON_ORIGIN = PUBLISHED_PREFIX + PEARSON

# Pearson et al., Tables 1 and 2: the number of ALMA sources with |γ| below 1 to 5, by emission model and prior.
ALMA_SOURCE_COUNT = 213
GAMMA_COUNTS = {
    "sed": {"flat": (77, 121, 146, 160, 177), "gaussian": (98, 142, 166, 184, 192)},
    "mbb": {"flat": (62, 106, 134, 152, 168), "gaussian": (70, 120, 155, 171, 181)},
    "magphys": {"flat": (72, 119, 138, 156, 171), "gaussian": (79, 132, 160, 169, 177)},
}
GAMMA_MOMENTS = {
    ("sed", "flat"): {"mean": 3.44, "std": 12.21, "skew": 11.50},
    ("sed", "gaussian"): {"mean": 1.83, "std": 7.95, "skew": 7.97},
}
GROUP_COMPARISON = {"method": "gaussian", "reference": "flat"}
GROUP_SIZES = {
    "sed": {"A": 99, "B": 70, "C": 44},
    "mbb": {"A": 126, "B": 37, "C": 51},
    "magphys": {"A": 108, "B": 41, "C": 65},
}

# Pearson et al., Section 4.1: the predictions for the brightest sources, against 0.4 times the catalogued flux.
AGREEMENT_SOURCE_COUNT = 100
AGREEMENT = {
    "spire_250": {"share_within_1": 0.39, "share_within_2": 0.65, "share_below": 0.52},
    "spire_350": {"share_within_1": 0.44, "share_within_2": 0.70, "share_below": 0.59},
    "spire_500": {"share_within_1": 0.45, "share_within_2": 0.64, "share_below": 0.68},
}

# Nguyen et al. (2010): the 5σ confusion limit.
CONFUSION_BAND = "spire_250"
CONFUSION_LIMIT = 24.0  # mJy


class Background(NamedTuple):
    """The infrared background in one band, in nW/m²/sr."""

    firas: float  # the total (Lagache & Puget 2000)
    xidplus: float  # the part that XID+ resolves in COSMOS with 24 µm sources


# Hurley et al. (2017), Table 1.
BACKGROUNDS = {
    "spire_250": Background(11.8, 5.573),
    "spire_350": Background(6.4, 2.805),
    "spire_500": Background(2.7, 1.24),
}
