"""The settings schema and the config loader."""
