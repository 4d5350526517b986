"""Physical components of an SED model."""
