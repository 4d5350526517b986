"""Read access to a run's results. Every table has the catalogue's rows in the catalogue's order."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deconfuse.config.schema import BASELINE_METHOD, Settings
from deconfuse.core.bands import SPIRE_BANDS
from deconfuse.core.catalogue_schema import get_column_name
from deconfuse.core.filters import Filter
from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap
from deconfuse.core.tables import to_catalogue_order, to_frame
from deconfuse.errors import InputError
from deconfuse.io.inputs.source_lists import CombinedCatalogue
from deconfuse.io.inputs.tables import UserTable
from deconfuse.io.inputs.truth import read_truth
from deconfuse.io.outputs.intermediates import load_array, load_map
from deconfuse.io.outputs.results import read_json, read_table
from deconfuse.pipeline.engines import load_far_infrared_filters
from deconfuse.posterior import Posterior
from deconfuse.priors.registry import PRIORS
from deconfuse.report.manifest import get_map_name
from deconfuse.validate.draws import PosteriorSummary, summarise_posterior

_MAX_SAMPLE_SIZE = 20_000  # sources whose draws are held in memory
_CHUNK_SIZE = 10_000  # sources


class RunResults:
    """The results that exist for `settings`. Each read maps its file again, so that unused pages are released.

    Attributes
    ----------
    methods, priors
        The methods, and the priors among them, that have a catalogue, in the order of the settings.
    best_prior, trained_prior, reference_prior
        The most accurate of `priors`, of the trained ones and of the uninformed ones; None if there is none.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.directory = settings.results
        if not (self.directory / "work/ids.npy").is_file():
            raise InputError(f"{self.directory} holds no results. Run the workflow first.")
        self.methods = [method for method in settings.methods if self._has_catalogue(method)]
        for method in self.methods:
            if not np.array_equal(self.read_columns(f"{method}/catalogue.fits", ["id"])["id"], self.ids):
                raise InputError(
                    f"{self.directory / method} is from an earlier catalogue. Run the workflow to completion."
                )
        self.priors = [prior for prior in settings.active_priors if prior in self.methods]
        ranked_specs = [spec for spec in PRIORS.values() if spec.name in self.priors]
        self.best_prior = next((spec.name for spec in ranked_specs), None)
        self.trained_prior = next((spec.name for spec in ranked_specs if spec.is_trained), None)
        self.reference_prior = next((spec.name for spec in ranked_specs if not spec.is_informed), None)
        self._posterior_summaries: dict[str, dict[str, PosteriorSummary]] = {}

    def _has_catalogue(self, method: str) -> bool:
        return (self.directory / method / "catalogue.fits").is_file()

    @property
    def has_baseline(self) -> bool:
        """Whether the baseline was fitted for the comparison with the truth."""
        return bool(self.settings.truth and self.priors) and self._has_catalogue(BASELINE_METHOD)

    @property
    def has_sed_predictions(self) -> bool:
        """Whether `priors.fits` comes from an SED fit."""
        return self.settings.catalogue.has_photometry and not self.settings.flux_prior.table

    @property
    def comparison_methods(self) -> list[str]:
        """The methods that have a catalogue but no posterior: the external catalogues and the baseline."""
        methods = [method for method in self.methods if method not in self.priors]
        return [*methods, BASELINE_METHOD] if self.has_baseline else methods

    @cached_property
    def ids(self) -> np.ndarray:
        """The identifiers of the sources."""
        return load_array(self.directory / "work/ids.npy")

    @cached_property
    def sources(self) -> pd.DataFrame:
        """The columns `ra`, `dec`, `redshift` and `is_galaxy`."""
        records = load_array(self.directory / "work/sources.npy")
        return to_catalogue_order(records[["row", "ra", "dec", "redshift", "is_galaxy"]])

    @property
    def positions(self) -> Positions:
        """The positions of the sources."""
        return Positions.from_table(self.sources)

    @property
    def galaxy_redshifts(self) -> np.ndarray:
        """The redshifts, with NaN for sources that are not galaxies."""
        return np.where(self.sources["is_galaxy"], self.sources["redshift"], np.nan)

    @cached_property
    def filters(self) -> dict[str, Filter]:
        """The filter of each far-infrared band, in order of wavelength."""
        return dict(sorted(load_far_infrared_filters(self.settings).items(), key=lambda item: item[1].micron))

    @property
    def bands(self) -> list[str]:
        """The bands that have a map, in order of wavelength."""
        return [band for band in self.filters if band in self.settings.map_bands]

    def select_primary_band(self, bands: Sequence[str]) -> str:
        """Return the band whose wavelength is nearest to that of SPIRE's shortest band."""
        target_wavelength = self.filters[SPIRE_BANDS[0]].micron
        return min(bands, key=lambda band: abs(np.log(self.filters[band].micron / target_wavelength)))

    def read_columns(self, file_name: str, columns: Sequence[str]) -> pd.DataFrame:
        """Return those of `columns` that a result table has."""
        return to_frame(read_table(self.directory / file_name), list(columns))

    def read_header(self, file_name: str) -> dict[str, Any]:
        """Return the header cards of a result table."""
        return dict(read_table(self.directory / file_name).meta)

    def read_measurements(self, method: str, *quantities: str) -> dict[str, pd.DataFrame]:
        """Return, for each band of a method's catalogue, the `quantities`, which are keys of `BAND_COLUMNS`."""
        catalogue = read_table(self.directory / method / "catalogue.fits")
        bands = self.filters if method in self.settings.external_names else self.bands
        measurements = {}
        for band in bands:
            if get_column_name("flux", band) in catalogue.colnames:
                columns = {get_column_name(quantity, band): quantity for quantity in quantities}
                measurements[band] = to_frame(catalogue, list(columns)).rename(columns=columns)[list(quantities)]
        return measurements

    def read_fluxes(self, method: str) -> pd.DataFrame:
        """Return a method's fluxes in mJy, with a column for each band."""
        return pd.DataFrame({band: frame["flux"] for band, frame in self.read_measurements(method, "flux").items()})

    def get_map_path(self, band: str) -> Path:
        """Return the path of a band's map as it was fitted."""
        return self.directory / get_map_name(self.settings, band)

    def load_map(self, band: str) -> SkyMap:
        """Return a band's memory-mapped map."""
        return load_map(self.get_map_path(band))

    def get_image_path(self, prior: str, kind: str, band: str) -> Path:
        """Return the path of a result image. `kind` is one of `IMAGE_KINDS`."""
        return self.directory / prior / f"{kind}_{band}.fits"

    def open_posterior(self, prior: str) -> Posterior:
        """Open the posterior draws of a prior."""
        return Posterior(self.directory / prior / "posterior.h5")

    @cached_property
    def fitted_rows(self) -> np.ndarray:
        """The rows that have a flux under `best_prior`."""
        if not self.best_prior:
            return np.arange(0)
        return np.flatnonzero(self.read_fluxes(self.best_prior).notna().any(axis=1))

    @cached_property
    def sample_rows(self) -> np.ndarray:
        """A seeded sample of `fitted_rows`."""
        rng = np.random.default_rng(self.settings.seed)
        return np.sort(rng.permutation(self.fitted_rows)[:_MAX_SAMPLE_SIZE])

    def summarise_posterior(self, prior: str) -> dict[str, PosteriorSummary]:
        """Return the cached summary of a prior's draws in each band. It includes the draws of `sample_rows`."""
        if prior not in self._posterior_summaries:
            id_index = pd.Index(self.ids)
            with self.open_posterior(prior) as posterior:
                chunks = ((id_index.get_indexer(ids), draws) for ids, draws in posterior.chunks(_CHUNK_SIZE))
                self._posterior_summaries[prior] = summarise_posterior(chunks, self.sample_rows, self.truth)
        return self._posterior_summaries[prior]

    @cached_property
    def truth(self) -> pd.DataFrame:
        """The true fluxes in mJy, with a column for each measured band that the truth table has, if there is one."""
        if truth := self.settings.truth:
            table = UserTable(truth.path)
            bands = [band for band in self.settings.measured_bands if table.find_column(truth.get_column(band))]
            if bands:
                return read_truth(truth, CombinedCatalogue(self.settings), bands)
        return pd.DataFrame(index=range(len(self.ids)))

    @cached_property
    def gamma(self) -> dict[str, Any]:
        """The summary of the ALMA comparison, by emission model. It is empty if there was no comparison."""
        path = self.directory / "validation/gamma.json"
        is_scored = self.settings.validation and self.settings.catalogue.has_photometry and path.is_file()
        return read_json(path)["gamma"] if is_scored else {}

    @cached_property
    def alma_residuals(self) -> pd.DataFrame:
        """The rows of `gamma.ecsv`, each with its `row` in the catalogue."""
        if not self.gamma:
            return pd.DataFrame({"row": np.arange(0)})
        residuals = to_frame(read_table(self.directory / "validation/gamma.ecsv"))
        id_index = pd.Index(self.ids.astype(str, copy=False))
        return residuals.assign(row=id_index.get_indexer(residuals["id"].astype(str)))

    @property
    def alma_rows(self) -> np.ndarray:
        """The rows of the sources that ALMA measured."""
        return np.unique(self.alma_residuals["row"].to_numpy())
