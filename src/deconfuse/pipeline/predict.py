"""The first SED fit, and the flux priors derived from it."""

import numpy as np
import pandas as pd
from astropy.table import Table

from deconfuse.config.schema import Settings
from deconfuse.core.photometry import Photometry
from deconfuse.core.tables import to_catalogue_order, to_frame, to_records, to_table
from deconfuse.pipeline.engines import build_sed_engine, describe_sed_engine, load_far_infrared_filters
from deconfuse.pipeline.sed_tables import SED_COLUMN_UNITS, SED_COLUMNS, to_single_precision
from deconfuse.priors.gaussian import tabulate_from_predictions, tabulate_from_user_table
from deconfuse.utils.progress import logger

_BAND_SUFFIXES = ("pred", "pred_err", "mean", "sigma")
_PRIOR_FEATURES = ("starlight", "stellar_mass", "dust_luminosity")
_MIN_STARLIGHT_WAVELENGTH, _MAX_STARLIGHT_WAVELENGTH = 0.7, 5  # µm


def predict_fluxes(settings: Settings, photometry: Photometry) -> pd.DataFrame:
    """Return each source's SED fit, with its predicted far-infrared fluxes and its `starlight`."""
    sed_results = build_sed_engine(settings.sed).fit(photometry, load_far_infrared_filters(settings))
    return to_single_precision(sed_results.assign(starlight=compute_starlight(photometry)))


def compute_starlight(photometry: Photometry) -> np.ndarray:
    """Return each source's inverse-variance mean near-infrared flux in mJy: finite, or NaN if it has none.

    It is the only measure of brightness for a source without an SED fit.
    """
    wavelengths = np.array([curve.micron for curve in photometry.filters])
    is_near_infrared = (wavelengths > _MIN_STARLIGHT_WAVELENGTH) & (wavelengths < _MAX_STARLIGHT_WAVELENGTH)
    bands = photometry.select_bands(np.flatnonzero(is_near_infrared).tolist())
    is_usable = ~bands.is_limit & np.isfinite(bands.flux) & np.isfinite(bands.error) & (bands.error > 0)
    error = np.where(is_usable, bands.error, np.inf)
    # Scaling a source's errors by a power of two is exact, and keeps its largest weight between 1 and 4.
    _, exponent = np.frexp(error.min(axis=1, keepdims=True, initial=np.inf))
    with np.errstate(over="ignore", invalid="ignore"):
        weight = 1 / np.ldexp(error, -exponent) ** 2
        weighted_sum = (weight * np.where(is_usable, bands.flux, 0)).sum(axis=1)
        starlight = (weighted_sum / weight.sum(axis=1)).astype(np.float32)
    return np.where(np.isfinite(starlight), starlight, np.nan)


def build_priors_table(settings: Settings, ids: np.ndarray, source_records: np.ndarray, fluxes: pd.DataFrame) -> Table:
    """Return ``priors.fits``. `fluxes` is the predictions, or the user's table, in the catalogue's order."""
    sources = to_catalogue_order(source_records)
    if user_table := settings.flux_prior.table:
        bands, engine = user_table.band_names, "a table of priors"
        priors = tabulate_from_user_table(fluxes, bands, settings.flux_prior)
    else:
        bands, engine = list(settings.predicted_filters), describe_sed_engine(settings.sed)
        priors = tabulate_from_predictions(fluxes, sources["is_galaxy"].to_numpy(), bands, settings.flux_prior)
        priors = pd.concat([priors, fluxes[[*SED_COLUMNS, "starlight"]]], axis=1)
    for reason, count in priors["fallback"].value_counts().drop("", errors="ignore").items():
        logger.info("%d sources have a fallback prior: %s", count, reason)

    flux_units = dict.fromkeys([*_get_band_columns(bands), "starlight"], "mJy")
    frame = pd.concat([sources[["ra", "dec", "redshift"]], priors], axis=1)
    table = to_table(frame, SED_COLUMN_UNITS | flux_units | {"ra": "deg", "dec": "deg"})
    table.add_column(ids, 0, "id")
    table.meta["ENGINE"] = engine
    return table


def build_prior_records(settings: Settings, priors: Table, rows: np.ndarray) -> np.ndarray:
    """Return the priors of the catalogue's `rows` as records. Bands without a map stay, since one may be added."""
    bands = [name.removesuffix("_sigma") for name in priors.colnames if name.endswith("_sigma")]
    frame = to_frame(priors, [*_get_band_columns(bands), *_PRIOR_FEATURES])
    has_fallback = np.char.str_len(np.asarray(priors["fallback"])) > 0
    frame["fallback"] = has_fallback
    if settings.flux_prior.table:
        # A trained prior starts from predictions, so the table's priors are converted to them.
        for band in bands:
            frame[f"{band}_pred"] = frame[f"{band}_mean"].mask(has_fallback)
            frame[f"{band}_pred_err"] = (frame[f"{band}_sigma"] / settings.flux_prior.inflation).mask(has_fallback)
    return to_records(frame.iloc[rows])


def _get_band_columns(bands: list[str]) -> list[str]:
    return [f"{band}_{suffix}" for band in bands for suffix in _BAND_SUFFIXES]
