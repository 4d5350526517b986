"""Each method's far-infrared fluxes, extrapolated by a model to the wavelength of an ALMA measurement."""

from collections.abc import Mapping, Sequence

import pandas as pd
from astropy.table import Table

from deconfuse.config.schema import CONTROL_METHOD
from deconfuse.core.catalogue_schema import extract_fluxes
from deconfuse.core.filters import Filter
from deconfuse.core.photometry import Photometry
from deconfuse.priors.registry import PRIORS
from deconfuse.sed.dust.blackbody import fit_blackbody
from deconfuse.sed.interface import AT_WAVELENGTH, SedEngine
from deconfuse.sed.magphys.engine import MagphysEngine

GAMMA_UNITS = {"wavelength": "um", "separation": "arcsec", "ra": "deg", "dec": "deg"} | dict.fromkeys(
    ["measured", "error", "inferred", "inferred_bayes", "inferred_bayes_err"], "mJy"
)
_MIN_BLACKBODY_WAVELENGTH = 200  # µm
_LEADING_COLUMNS = ["id", "method", "model", "wavelength", "measured", "error", "inferred", "gamma"]


def extract_refit_fluxes(catalogue: Table, bands: Sequence[str]) -> pd.DataFrame:
    """Return the columns `<band>` and `<band>_err`, in mJy, for an SED fit that includes the photometry.

    The posterior under a trained prior already contains the photometry. The fit therefore gets `F_map`, which
    excludes that prior, so that the photometry is not counted twice.
    """
    method = catalogue.meta.get("METHOD")
    return extract_fluxes(catalogue, bands, use_map_flux=method in PRIORS and PRIORS[method].is_trained)


def append_fluxes(photometry: Photometry, fluxes: pd.DataFrame, filters: Mapping[str, Filter]) -> Photometry:
    """Append the columns `<band>` and `<band>_err` of `fluxes` for each of `filters`. Absent columns give NaN."""
    flux = fluxes.reindex(columns=list(filters)).to_numpy(float)
    error = fluxes.reindex(columns=[f"{band}_err" for band in filters]).to_numpy(float)
    return photometry.append_bands(tuple(filters.values()), flux, error)


def score_methods(
    matched: pd.DataFrame,
    photometry: Photometry,
    catalogues: Mapping[str, Table],
    filters: Mapping[str, Filter],
    engine: SedEngine,
    magphys: MagphysEngine | None = None,
) -> pd.DataFrame:
    """Return a row per source, method and model. `photometry` and each catalogue have the rows of `matched`.

    The control has no far-infrared fluxes, so its best model is arbitrary and its Bayesian flux is scored.
    """
    methods = {**catalogues, CONTROL_METHOD: Table({"id": matched["id"].to_numpy()})}
    # All methods are fitted in one call, since they use the same models.
    rows = pd.concat(
        [matched.assign(method=method, source_index=range(len(matched))) for method in methods], ignore_index=True
    )
    bands = list(filters)
    sed_fluxes = pd.concat([extract_refit_fluxes(table, bands) for table in methods.values()], ignore_index=True)
    blackbody_fluxes = pd.concat([extract_fluxes(table, bands) for table in methods.values()], ignore_index=True)
    rows = rows[sed_fluxes.notna().any(axis=1) | (rows["method"] == CONTROL_METHOD)]
    source_photometry = photometry.take(rows.pop("source_index").to_numpy())
    full_photometry = append_fluxes(source_photometry, sed_fluxes.loc[rows.index], filters)
    cold_filters = {band: curve for band, curve in filters.items() if curve.micron > _MIN_BLACKBODY_WAVELENGTH}
    dust_photometry = append_fluxes(source_photometry.select_bands([]), blackbody_fluxes.loc[rows.index], cold_filters)
    rows = rows.reset_index(drop=True)
    micron = rows["wavelength"].to_numpy()
    is_control = (rows["method"] == CONTROL_METHOD).to_numpy()

    sed_results = engine.fit(full_photometry, {}, micron)
    tables = [
        rows.assign(
            model="sed",
            inferred=sed_results[f"{AT_WAVELENGTH}_best"].mask(is_control, sed_results[AT_WAVELENGTH]),
            inferred_bayes=sed_results[AT_WAVELENGTH],
            inferred_bayes_err=sed_results[f"{AT_WAVELENGTH}_err"],
        ),
        rows.assign(model="mbb", inferred=fit_blackbody(dust_photometry, micron)["inferred"]),
    ]
    if magphys:
        inferred = magphys.infer_fluxes(full_photometry.take(~is_control), micron[~is_control])["inferred"]
        tables.append(rows[~is_control].assign(model="magphys", inferred=inferred.to_numpy()))
    table = pd.concat(tables, ignore_index=True).dropna(subset="inferred")
    table["gamma"] = (table["measured"] - table["inferred"]) / table["error"]
    return table[[*_LEADING_COLUMNS, *table.columns.drop(_LEADING_COLUMNS)]]
