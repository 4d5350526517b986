"""Data types shared by all stages."""
