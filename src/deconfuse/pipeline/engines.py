"""The SED engines that the settings select."""

from deconfuse.config.schema import SedSettings, Settings, ValidationSettings
from deconfuse.core.filters import Filter, load_filter
from deconfuse.sed.interface import SedEngine
from deconfuse.sed.magphys.engine import MagphysEngine

# Engines are imported on demand, since each job pays for its imports.


def build_sed_engine(settings: SedSettings) -> SedEngine:
    """Return the engine that `sed.engine` selects."""
    from deconfuse.sed.conventions import CONVENTIONS
    from deconfuse.sed.grid import load_grid

    grid, conventions = load_grid(settings.grid), CONVENTIONS[settings.conventions]
    if settings.engine == "pcigale":
        from deconfuse.sed.pcigale.engine import PcigaleEngine

        return PcigaleEngine(
            settings.executable, grid, settings.extra_error, settings.filter_names, settings.timeout, conventions
        )
    from deconfuse.sed.builtin.engine import BuiltinEngine
    from deconfuse.sed.models import ModelGrid
    from deconfuse.sed.templates import load_templates

    return BuiltinEngine(ModelGrid(grid, load_templates(settings.templates), conventions), settings.extra_error)


def describe_sed_engine(settings: SedSettings) -> str:
    """Return the names of the engine and its templates, for a result's header."""
    from deconfuse.sed.templates import load_templates

    if settings.engine == "pcigale":
        return "pcigale, with its own templates"
    return f"built-in engine; {load_templates(settings.templates).description}"


def build_magphys_engine(settings: ValidationSettings) -> MagphysEngine | None:
    """Return the MAGPHYS adapter, if `validation.magphys` is set."""
    return MagphysEngine(settings.magphys) if settings.magphys else None


def load_far_infrared_filters(settings: Settings) -> dict[str, Filter]:
    """Return the filter curve of each predicted band."""
    return {band: load_filter(name) for band, name in settings.predicted_filters.items()}
