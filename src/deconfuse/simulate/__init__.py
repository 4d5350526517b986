"""Seeded mock fields: a catalogue, its maps, ALMA fluxes and the truth."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from deconfuse.simulate.field_config import config
from deconfuse.simulate.scenario import Scenario

if TYPE_CHECKING:
    from deconfuse.simulate.field import MockField, simulate

__all__ = ["MockField", "Scenario", "config", "simulate"]


def __getattr__(name: str) -> Any:
    """Import the numerical modules on first use, so that the command line and the workflow start quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("deconfuse.simulate.field"), name)
