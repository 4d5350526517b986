"""Dust emission models."""
