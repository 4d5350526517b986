"""The built-in SED engine."""
