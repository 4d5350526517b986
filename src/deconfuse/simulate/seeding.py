"""Independent random streams for the parts of a simulation."""

from zlib import crc32

import numpy as np

from deconfuse.simulate.scenario import Scenario


def create_rng(scenario: Scenario, stream_name: str) -> np.random.Generator:
    """Return a new generator for one part of the field, so that an option leaves the other parts unchanged."""
    return np.random.default_rng([crc32(stream_name.encode()), scenario.seed])
