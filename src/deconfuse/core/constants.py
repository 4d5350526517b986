"""Constants shared by several packages."""

import numpy as np

MAX_HEALPIX_ORDER = 29  # the order at which ranges of HEALPix cells are stored
ARCSEC_PER_DEGREE = 3600
RADIANS_PER_ARCSEC = np.radians(1 / ARCSEC_PER_DEGREE)
SIGMA_PER_MAD = 1.4826  # a Gaussian's standard deviation over its median absolute deviation

CHAIN_COUNT = 4  # Markov chains per tile
