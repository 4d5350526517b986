"""Measurement of each map's astrometric offset, beam and noise from the map itself."""
