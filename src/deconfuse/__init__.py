"""Far-infrared fluxes of galaxies in confused maps, with priors from SED fits."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deconfuse.api import Deblended, Field, make_map, read_map
    from deconfuse.core.flags import Flag
    from deconfuse.errors import InputError
    from deconfuse.io.outputs.results import read_table
    from deconfuse.posterior import Posterior

__version__ = "0.1.0"
__all__ = ["Deblended", "Field", "Flag", "InputError", "Posterior", "make_map", "read_map", "read_table"]
_MODULE_BY_NAME = {
    "Flag": "core.flags",
    "InputError": "errors",
    "Posterior": "posterior",
    "read_table": "io.outputs.results",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that the command line starts without the numerical libraries."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME.get(name, 'api')}"), name)
