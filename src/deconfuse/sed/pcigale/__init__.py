"""The CIGALE adapter."""
