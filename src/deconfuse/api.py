"""The stages of the workflow on tables and maps in memory, as a thin layer over `deconfuse.pipeline`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import astropy.units as u
import numpy as np
import pandas as pd
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from deconfuse import __version__
from deconfuse.config.loader import merge_configs, read_config
from deconfuse.config.schema import Settings
from deconfuse.core.calibration import MapCalibration
from deconfuse.core.catalogue_schema import get_column_name
from deconfuse.core.footprint import Footprint
from deconfuse.core.photometry import Photometry
from deconfuse.core.sky_map import SkyMap
from deconfuse.core.tables import to_frame
from deconfuse.deblend.source_index import SourceIndex
from deconfuse.errors import InputError
from deconfuse.io.inputs import maps as map_files
from deconfuse.io.inputs.measurements import read_measurements
from deconfuse.io.inputs.source_lists import CombinedCatalogue
from deconfuse.pipeline.calibrate import CalibratedMaps, calibrate_maps
from deconfuse.pipeline.deblend import (
    annotate_catalogue,
    build_deblender,
    iter_tile_results,
    merge_results,
    select_fitted_tiles,
    train_learned_prior,
)
from deconfuse.pipeline.input_checks import InputChecker
from deconfuse.pipeline.input_summary import InputSummary
from deconfuse.pipeline.inputs import build_external_table, build_footprint, build_source_records
from deconfuse.pipeline.merge import assemble_model_images
from deconfuse.pipeline.predict import build_prior_records, build_priors_table, predict_fluxes
from deconfuse.pipeline.refit import build_refit_table, refit_seds
from deconfuse.pipeline.score import score_catalogues
from deconfuse.pipeline.settings import check_prior_inputs, load_settings
from deconfuse.posterior import Posterior
from deconfuse.priors.learned import LearnedPrior
from deconfuse.priors.registry import PRIORS, get_prior_spec, get_tile_order, uses_predictions
from deconfuse.utils.hashing import compute_code_digest
from deconfuse.utils.progress import logger

# As in the workflow's jobs: matrix products round differently on several threads.
_use_one_thread = threadpool_limits.wrap(1)
_IN_MEMORY = {"path": "(in memory)"}
_TRAINED_PRIOR = next(name for name, spec in PRIORS.items() if spec.is_trained)


def read_map(band: str, path: Path | str, **settings: Any) -> SkyMap:
    """Read a FITS map.

    Parameters
    ----------
    band
        The band's name, such as ``"spire_250"``.
    path
        The FITS file.
    **settings
        The other keys of an entry of ``maps``, such as `unit` or `psf`. A value with a unit may be a `Quantity`.

    Returns
    -------
    SkyMap
        `image` and `error` have the shape (height, width), in mJy/beam. `image` is NaN at unusable pixels.
    """
    config = {"catalogue": _IN_MEMORY, "maps": [{"band": band, "path": path, **settings}]}
    return map_files.read_map(load_settings(config).maps[0])


def make_map(
    band: str, image: ArrayLike, error: ArrayLike, wcs: WCS, unit: str | u.UnitBase = "", **settings: Any
) -> SkyMap:
    """Make a map from arrays, which are copied.

    Parameters
    ----------
    band
        The band's name, such as ``"spire_250"``.
    image
        An array, masked array or `Quantity` of shape (height, width).
    error
        The 1σ noise, as a scalar or with the shape of `image`.
    wcs
        The celestial coordinates of the pixels.
    unit
        The unit of `image` and `error` where they are not quantities, such as ``"Jy/beam"``. By default, that of
        `image`.
    **settings
        The other keys of an entry of ``maps``, as for `read_map`.

    Returns
    -------
    SkyMap
        As for `read_map`.
    """
    default_unit = str(unit) or str(getattr(image, "unit", None) or "")
    if not default_unit:
        raise InputError(f"The {band} map has no unit. Give `unit`, such as Jy/beam.")
    if np.ndim(error) and np.shape(error) != np.shape(image):
        raise InputError(f"The {band} map has the shape {np.shape(image)}, but its error has {np.shape(error)}.")
    hdus = fits.HDUList([fits.PrimaryHDU()])
    for name, layer in (("image", image), ("error", error)):
        header = wcs.to_header(relax=True)
        header["BUNIT"] = str(layer.unit) if isinstance(layer, u.Quantity) else default_unit
        values = np.where(np.ma.getmask(layer), np.nan, np.asarray(layer, np.float32))
        hdus.append(fits.ImageHDU(np.broadcast_to(values, np.shape(image)).copy(), header, name))
    # Through a file, so that the arrays pass the same checks and conversions as any other map.
    with TemporaryDirectory() as directory:
        path = Path(directory, "map.fits")
        hdus.writeto(path)
        try:
            return read_map(band, path, **settings)
        except InputError as input_error:
            raise InputError(str(input_error).replace(str(path), f"the {band} map")) from None


@dataclass(frozen=True)
class Deblended:
    """The results of one prior.

    Attributes
    ----------
    catalogue, unlisted
        The tables of ``catalogue.fits`` and ``unlisted.fits``, with fluxes in mJy.
    posterior
        The draws of ``posterior.h5``, in mJy.
    models, residuals
        By band, images of the map's shape in mJy/beam. They are NaN where nothing was fitted.
    p_values
        By band, the posterior-predictive p-value of each pixel.
    """

    catalogue: Table
    unlisted: Table
    posterior: Posterior
    models: dict[str, np.ndarray]
    residuals: dict[str, np.ndarray]
    p_values: dict[str, np.ndarray]


class Field:
    """A catalogue and its maps. The first stage that is called runs the workflow's input checks.

    Parameters
    ----------
    config
        A mapping of settings, or the path of a config file.
    catalogue
        A table to use instead of ``catalogue.path``. It is never modified.
    maps
        Results of `read_map` or `make_map` to use instead of the files in ``maps``. They are never modified.

    Attributes
    ----------
    settings : Settings
        The validated config.
    maps : list of SkyMap
        The maps, in mJy/beam.
    """

    def __init__(
        self, config: Mapping[str, Any] | Path | str, catalogue: Table | None = None, maps: Sequence[SkyMap] = ()
    ) -> None:
        config = config if isinstance(config, Mapping) else read_config([config])
        if catalogue is not None:
            config = merge_configs(config, {"catalogue": _IN_MEMORY})
        if maps:
            config = {**config, "maps": _describe_maps(maps, config.get("maps") or ())}
        self.settings: Settings = load_settings(config)
        self.maps = list(maps) or [map_files.read_map(map_settings) for map_settings in self.settings.maps]
        self._catalogue = CombinedCatalogue(self.settings, catalogue)
        self._summary: InputSummary | None = None

    def check(self) -> InputSummary:
        """Run the input checks of ``deconfuse check``, once, and log their warnings and the catalogue's notes.

        Returns
        -------
        InputSummary
            The sizes of the inputs, with the messages `notes` and `warnings`.

        Raises
        ------
        InputError
            With one line for each problem.
        """
        if self._summary is None:
            self._summary = self._create_checker().check_all()
            for message in [*self._catalogue.notes, *self._summary.warnings]:
                logger.warning("%s", message)
        return self._summary

    @_use_one_thread
    def predict(self) -> Table:
        """Fit the SEDs, and derive the flux priors from them or from ``flux_prior.table``.

        Returns
        -------
        Table
            The table of ``priors.fits``: one row per source, with fluxes in mJy.
        """
        self.check()
        if prior_table := self.settings.flux_prior.table:
            fluxes = self._catalogue.read_flux_table(prior_table)
        else:
            fluxes = predict_fluxes(self.settings, self._get_photometry())
        return build_priors_table(self.settings, self._catalogue.ids, self._source_records, fluxes)

    def calibrate(self) -> dict[str, MapCalibration]:
        """Measure each map's offset, beam and noise scale, once. `learn` and `deblend` call this themselves.

        Returns
        -------
        dict of MapCalibration
            The content of ``calibration.json``, by band. It is empty under ``calibrate: false``.
        """
        if not self.maps:
            raise InputError("Calibration needs maps.")
        self.check()
        return self._calibrated.calibrations

    def learn(self, priors: Table | None = None, threads: int = 1) -> LearnedPrior:
        """Train the ``learned`` prior on the maps.

        Parameters
        ----------
        priors
            The result of `predict`, in any row order. Without it, `predict` is called if the config allows predictions.
        threads
            The number of threads. It changes no result.

        Returns
        -------
        LearnedPrior
            The prior, to pass to `deblend`.
        """
        self._check_deblending(_TRAINED_PRIOR)
        sources = self._index_sources(_TRAINED_PRIOR, priors)
        return train_learned_prior(self.settings, self._calibrated.maps, self._footprint, sources, threads)

    @_use_one_thread
    def deblend(self, prior: str | LearnedPrior = _TRAINED_PRIOR, priors: Table | None = None) -> Deblended:
        """Sample the posterior of every source's flux in every map.

        Parameters
        ----------
        prior
            A prior's name, or the result of `learn`.
        priors
            The result of `predict`, in any row order. Without it, an informed prior calls `predict` if the config
            allows predictions.

        Returns
        -------
        Deblended
            The catalogue, the posterior draws and the model images.
        """
        settings, positions = self.settings, self._catalogue.positions
        spec = get_prior_spec(prior if isinstance(prior, str) else _TRAINED_PRIOR)
        self._check_deblending(spec.name)
        sources = self._index_sources(spec.name, priors)
        if spec.is_trained and isinstance(prior, str):
            prior = train_learned_prior(settings, self._calibrated.maps, self._footprint, sources, threads=1)

        deblender = build_deblender(settings, self._calibrated.maps, self._footprint, prior)
        tiles = select_fitted_tiles(settings, spec.name, positions, self._footprint)
        tile_results = list(iter_tile_results(deblender, sources, get_tile_order(settings.deblend, spec.name), tiles))

        draws, ids = BytesIO(), self._catalogue.ids
        tables = merge_results(
            settings, spec.name, tile_results, ids, positions, tiles, self.maps, draws, self._build_provenance()
        )
        annotate_catalogue(tables.catalogue, prior, self._catalogue.memberships, self._calibrated.calibrations)
        images = {sky.band: assemble_model_images(tile_results, sky) for sky in self.maps}
        return Deblended(
            tables.catalogue,
            tables.unlisted,
            Posterior(draws),
            models={band: band_images.model for band, band_images in images.items()},
            residuals={band: band_images.residual for band, band_images in images.items()},
            p_values={band: band_images.p_value for band, band_images in images.items()},
        )

    def external(self, name: str) -> Table:
        """Read one entry of the config's ``external``.

        Parameters
        ----------
        name
            The entry's name.

        Returns
        -------
        Table
            A catalogue for `refit` or `score`: one row per source, with fluxes in mJy.
        """
        names = self.settings.external_names
        if name not in names:
            raise InputError(f"The config has no external fluxes named {name!r}.")
        return build_external_table(self._catalogue, self.settings.external[names.index(name)])

    @_use_one_thread
    def refit(self, catalogue: Table) -> Table:
        """Fit the SEDs again, with a catalogue's far-infrared fluxes.

        Parameters
        ----------
        catalogue
            A catalogue from `deblend` or `external`, in any row order. ``meta["METHOD"]`` names its prior.

        Returns
        -------
        Table
            The table of ``<prior>/seds.fits``, with one row per source.
        """
        self.check()
        catalogue = self._align_catalogue(catalogue)
        sed_results = refit_seds(self.settings, self._get_photometry(), catalogue)
        return build_refit_table(self.settings, catalogue.meta.get("METHOD", ""), self._catalogue.ids, sed_results)

    @_use_one_thread
    def score(self, catalogues: Mapping[str, Table], measurements: Table | None = None) -> Table:
        """Compare the fluxes that each catalogue implies with interferometric measurements.

        Parameters
        ----------
        catalogues
            Catalogues as for `refit`, by method name.
        measurements
            A table with the columns that ``validation`` names; by default in degrees, µm and mJy. Without it,
            ``validation.path`` is read.

        Returns
        -------
        Table
            The table of ``validation/gamma.ecsv``: one row per matched source, method and model.
        """
        self.check()
        settings = self.settings
        if not settings.validation and measurements is not None:
            settings = load_settings({**dict(settings), "validation": _IN_MEMORY})
        if not settings.validation:
            raise InputError("There is nothing to score against. Give `measurements`, or validation.path.")
        return score_catalogues(
            settings,
            self._catalogue.ids,
            self._catalogue.positions,
            self._get_photometry().take,
            {method: self._align_catalogue(catalogue) for method, catalogue in catalogues.items()},
            read_measurements(settings.validation, measurements),
        ).table

    @cached_property
    def _source_records(self) -> np.ndarray:
        return build_source_records(self._catalogue)

    @cached_property
    def _footprint(self) -> Footprint:
        return build_footprint(self.settings.deblend, self._source_records)

    @cached_property
    def _calibrated(self) -> CalibratedMaps:
        if not self.settings.calibrate:
            return CalibratedMaps(self.maps, {})
        return calibrate_maps(self.settings, self.maps, self._footprint, SourceIndex(self._source_records))

    def _create_checker(self) -> InputChecker:
        settings = self.settings
        if settings.validation and settings.deblend.tiles == "all" and not settings.validation.path.exists():
            # The measurements may still be passed to `score`, which checks them.
            settings = settings.model_copy(update={"validation": None})
        return InputChecker(settings, self._catalogue, self.maps)

    def _check_deblending(self, prior: str) -> None:
        if not self.maps:
            raise InputError("De-blending needs maps.")
        self.check()
        if prior not in self.settings.active_priors:
            self._create_checker().check_tile_sizes(prior)

    def _build_provenance(self) -> dict[str, Any]:
        settings = self.settings.model_dump(mode="json")
        return {"version": __version__, "code": compute_code_digest(), "settings": settings}

    def _get_photometry(self) -> Photometry:
        if not self.settings.catalogue.has_photometry:
            raise InputError("An SED fit needs catalogue.bands and catalogue.redshift.")
        return self._catalogue.photometry

    def _index_sources(self, prior: str, priors: Table | None) -> SourceIndex:
        """Return the sources with the predictions that `prior` reads: `priors`, or else the result of `predict`."""
        if priors is None:
            check_prior_inputs(self.settings, prior)
            priors = self.predict() if uses_predictions(self.settings, prior) else None
        if priors is None or not PRIORS[prior].is_informed:
            return SourceIndex(self._source_records)
        prior_records = build_prior_records(self.settings, self._align_rows(priors), self._source_records["row"])
        return SourceIndex(self._source_records, prior_records)

    def _align_rows(self, table: Table) -> Table:
        """Return a result table in the catalogue's row order, matching by identifier."""
        ids = self._catalogue.ids
        rows = pd.Index(to_frame(table, ["id"])["id"]).get_indexer(ids)
        if (rows < 0).any():
            raise InputError(f"The table has no row for the source {ids[rows.argmin()]}.")
        return table[rows]

    def _align_catalogue(self, catalogue: Table) -> Table:
        """Apply `_align_rows`, and require the METHOD card wherever it selects between two sets of flux columns."""
        map_flux_columns = {get_column_name("map_flux", band) for band in self.settings.measured_bands}
        if not catalogue.meta.get("METHOD") and map_flux_columns.intersection(catalogue.colnames):
            raise InputError(
                "The catalogue has no METHOD in its `meta`, which a conversion to pandas or CSV removes. The prior "
                f"determines which fluxes are fitted: set catalogue.meta['METHOD'] to one of {', '.join(PRIORS)}."
            )
        return self._align_rows(catalogue)


def _describe_maps(maps: Sequence[SkyMap], config_entries: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return the ``maps`` setting for maps in memory, with the filters from the config's entries."""
    filters = {entry.get("band"): entry.get("filter") for entry in config_entries}
    return [{"band": sky.band, "fwhm": sky.beam.fwhm, "filter": filters.get(sky.band), **_IN_MEMORY} for sky in maps]
