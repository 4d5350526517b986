"""The photometry of one source, and the best-fitting model for each method's far-infrared fluxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from astropy.table import Table

from deconfuse.config.schema import CONTROL_METHOD
from deconfuse.core.photometry import Photometry
from deconfuse.errors import InputError
from deconfuse.io.outputs.intermediates import load_array, load_filters, to_photometry
from deconfuse.io.outputs.results import read_table
from deconfuse.pipeline.engines import build_sed_engine
from deconfuse.report.labels import format_refit_label
from deconfuse.report.run_results import RunResults
from deconfuse.sed.builtin.engine import BuiltinEngine
from deconfuse.validate.scoring import append_fluxes, extract_refit_fluxes

MIN_DETECTION_SNR = 2  # a less significant flux is drawn as an upper limit


@dataclass(frozen=True)
class SedPoints:
    """Fluxes in mJy at wavelengths in µm. Where `is_limit`, `flux` is an upper limit."""

    wavelength: np.ndarray
    flux: np.ndarray
    error: np.ndarray
    is_limit: np.ndarray


@dataclass(frozen=True)
class MethodSed:
    """One method's far-infrared fluxes, and the best-fitting spectrum, which is empty if there is no fit."""

    method: str
    label: str
    points: SedPoints
    wavelength: np.ndarray  # µm
    flux: np.ndarray  # mJy


@dataclass(frozen=True)
class SourceSed:
    """All measurements and fits of one source."""

    photometry: SedPoints
    alma: SedPoints
    methods: list[MethodSed]


def compute_sed_points(wavelength: np.ndarray, flux: np.ndarray, error: np.ndarray, is_limit: np.ndarray) -> SedPoints:
    """Replace each insignificant flux with its upper limit. Fluxes that are already limits stay as they are."""
    is_significant = flux >= MIN_DETECTION_SNR * error
    upper_limit = np.maximum(flux, 0) + MIN_DETECTION_SNR * error
    plotted_flux = np.where(is_significant | is_limit, flux, upper_limit)
    return SedPoints(wavelength, plotted_flux, error, is_limit | ~is_significant)


class SedLoader:
    """The SEDs of a run's sources. `note` says how their spectra differ from the run's fits, if they do."""

    def __init__(self, results: RunResults) -> None:
        self._results = results
        self._photometry_path = results.directory / "work/photometry.npy"
        self._has_photometry = results.settings.catalogue.has_photometry and self._photometry_path.is_file()
        self._engine: BuiltinEngine | None = None
        self.note = ""
        if not self._has_photometry:
            return
        try:
            engine = build_sed_engine(results.settings.sed.model_copy(update={"engine": "builtin"}))
        except InputError:
            self.note = "pcigale stores no spectra, and the built-in models lack its grid, so no curve is drawn."
            return
        assert isinstance(engine, BuiltinEngine)
        self._engine = engine
        if results.settings.sed.engine == "pcigale":
            self.note = "pcigale stores no spectra, so the curves are the built-in engine's fits on the same grid."

    def load_listed(self, row: int, methods: Sequence[str]) -> SourceSed:
        """Return the SED of a catalogue row. With no method, the only fit is that to the photometry alone."""
        photometry = self._load_photometry(row)
        fits = []
        for method in methods:
            catalogue_row = read_table(self._results.directory / method / "catalogue.fits")[row : row + 1]
            far_infrared = self._append_fluxes(photometry.select_bands([]), catalogue_row)
            if np.isfinite(far_infrared.flux).any():
                fits.append(self._fit_method(method, self._append_fluxes(photometry, catalogue_row), far_infrared))
        if not methods:
            fits.append(self._fit_method(CONTROL_METHOD, photometry, _create_empty_photometry()))
        residuals = self._results.alma_residuals
        return SourceSed(_to_points(photometry), _to_alma_points(residuals[residuals["row"] == row][:1]), fits)

    def load_unlisted(self, prior: str, catalogue_row: Table) -> SourceSed:
        """Return the far-infrared fluxes of an unlisted source, which has no photometry and therefore no fit."""
        no_photometry = _create_empty_photometry()
        points = _to_points(self._append_fluxes(no_photometry, catalogue_row))
        no_points = _to_points(no_photometry)
        return SourceSed(no_points, no_points, [MethodSed(prior, prior, points, np.empty(0), np.empty(0))])

    def _load_photometry(self, row: int) -> Photometry:
        if not self._has_photometry:
            return _create_empty_photometry()
        records = load_array(self._photometry_path)
        filters = load_filters(self._results.directory / "work/filters.json")
        return to_photometry(records[records["row"] == row], filters).take(np.arange(1))

    def _append_fluxes(self, photometry: Photometry, catalogue_row: Table) -> Photometry:
        fluxes = extract_refit_fluxes(catalogue_row, list(self._results.filters))
        filters = {band: curve for band, curve in self._results.filters.items() if band in fluxes}
        return append_fluxes(photometry, fluxes, filters)

    def _fit_method(self, method: str, photometry: Photometry, far_infrared: Photometry) -> MethodSed:
        points = _to_points(far_infrared)
        if self._engine is None or self._engine.fit(photometry, {})["unfitted"][0] != "":
            return MethodSed(method, method, points, np.empty(0), np.empty(0))
        return MethodSed(method, format_refit_label(method), points, *self._engine.compute_best_spectrum(photometry))


def _create_empty_photometry() -> Photometry:
    return Photometry((), np.empty((1, 0)), np.empty((1, 0)), np.empty((1, 0), bool), np.full(1, np.nan))


def _to_points(photometry: Photometry) -> SedPoints:
    wavelength = np.array([curve.micron for curve in photometry.filters])
    return compute_sed_points(wavelength, photometry.flux[0], photometry.error[0], photometry.is_limit[0])


def _to_alma_points(residuals: pd.DataFrame) -> SedPoints:
    wavelength, flux, error = residuals.reindex(columns=["wavelength", "measured", "error"]).to_numpy(float).T
    return compute_sed_points(wavelength, flux, error, np.zeros(len(residuals), bool))
