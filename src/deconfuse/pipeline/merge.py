"""From fitted tiles to one catalogue, one posterior and whole maps."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from astropy.table import Column, Table
from scipy.spatial import KDTree

from deconfuse.core.bands import BANDS
from deconfuse.core.catalogue_schema import BAND_COLUMNS, get_column_name
from deconfuse.core.flags import Flag
from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap
from deconfuse.deblend.summaries import TileResult
from deconfuse.io.outputs.posterior_writer import PosteriorWriter
from deconfuse.validate.detection import compute_upper_limit, is_detected

_MIN_UNLISTED_SIGNIFICANCE = 3.0  # signal-to-noise ratio, in quadrature over the bands
_SAMPLED_QUANTITIES = [quantity for quantity in BAND_COLUMNS if quantity not in ("error", "detected", "upper_limit")]


class MergedTables(NamedTuple):
    """The contents of ``catalogue.fits`` and ``unlisted.fits``."""

    catalogue: Table
    unlisted: Table


def build_flux_table(ids: np.ndarray, positions: Positions, fluxes: pd.DataFrame) -> Table:
    """Return the columns `<band>` and `<band>_err` of `fluxes`, in mJy, under the catalogue's column names."""
    table = _build_source_table(ids, positions)
    for band in fluxes.columns[::2]:
        flux, error = fluxes[band].to_numpy(), fluxes[f"{band}_err"].to_numpy()
        for quantity, values in {"flux": flux, "upper": flux + error, "lower": flux - error, "error": error}.items():
            table[get_column_name(quantity, band)] = Column(values, unit="mJy")
    return table


def merge_tile_results(
    tile_results: Iterable[TileResult],
    ids: np.ndarray,
    positions: Positions,
    is_selected: np.ndarray,
    maps: Sequence[SkyMap],
    posterior: PosteriorWriter,
) -> MergedTables:
    """Merge the tiles in one pass. `is_selected` marks the sources in selected tiles, or without a position."""
    values = {sky.band: np.full((len(_SAMPLED_QUANTITIES), len(ids)), np.nan, np.float32) for sky in maps}
    unlisted_by_tile = [pd.DataFrame(columns=["ra", "dec"], dtype=float)]
    divergence_count = 0
    for tile, band_results in tile_results:
        draws, unlisted_by_band = {}, []
        for result in band_results:
            is_listed = result.sources.index.to_numpy() >= 0
            rows = result.sources.index.to_numpy()[is_listed]
            values[result.band][:, rows] = result.sources[_SAMPLED_QUANTITIES].to_numpy()[is_listed].T
            draws[result.band] = rows, result.flux[is_listed], result.noise
            divergence_count += result.divergences
            if not is_listed.all():
                unlisted = result.sources[~is_listed].set_index(["ra", "dec"])
                unlisted_by_band.append(unlisted.add_prefix(f"{result.band} "))
        posterior.add(tile, draws)
        if unlisted_by_band:
            unlisted_by_tile.append(pd.concat(unlisted_by_band, axis=1).reset_index())
    posterior.finish()

    columns = {band: dict(zip(_SAMPLED_QUANTITIES, values[band], strict=True)) for band in values}
    catalogue = _build_catalogue(ids, positions, columns, np.where(is_selected, Flag.UNOBSERVED, Flag.NOT_FITTED))
    catalogue.meta["DIVERGE"] = divergence_count
    return MergedTables(catalogue, _build_unlisted_table(pd.concat(unlisted_by_tile, ignore_index=True), maps))


def _build_unlisted_table(candidates: pd.DataFrame, maps: Sequence[SkyMap]) -> Table:
    """Return the significant candidates, without the duplicates that adjacent tiles found."""
    band_columns = [f"{sky.band} {quantity}" for sky in maps for quantity in _SAMPLED_QUANTITIES]
    candidates = candidates.reindex(columns=["ra", "dec", *band_columns])
    band_snr = [candidates[f"{sky.band} map_flux"] / candidates[f"{sky.band} map_error"] for sky in maps]
    candidates = candidates.assign(significance=np.linalg.norm(np.fmax(band_snr, 0), axis=0))
    sources = candidates[candidates["significance"] > _MIN_UNLISTED_SIGNIFICANCE]
    sources = sources.sort_values("significance", ascending=False, kind="stable")

    min_separation = min(sky.beam.fwhm for sky in maps) / 2
    duplicate_pairs = KDTree(Positions.from_table(sources).vectors).query_pairs(min_separation, output_type="ndarray")
    sources = sources.drop(sources.index[np.unique(duplicate_pairs[:, 1])])

    columns = {
        sky.band: {quantity: sources[f"{sky.band} {quantity}"].to_numpy(np.float32) for quantity in _SAMPLED_QUANTITIES}
        for sky in maps
    }
    ids = np.array([f"unlisted_{index + 1}" for index in range(len(sources))], str)
    table = _build_catalogue(ids, Positions.from_table(sources), columns, np.full(len(sources), Flag.UNOBSERVED))
    table["significance"] = sources["significance"].to_numpy(np.float32)
    return table


def _build_catalogue(
    ids: np.ndarray, positions: Positions, columns: dict[str, dict[str, np.ndarray]], default_flags: np.ndarray
) -> Table:
    """Return a table of `columns`, by band and quantity. Sources without a result get `default_flags`."""
    table = _build_source_table(ids, positions)
    table.meta |= {f"FLAG{flag.bit_length() - 1}": flag.name for flag in Flag}
    for band, sampled in columns.items():
        map_flux, map_error = sampled["map_flux"], sampled["map_error"]
        values = sampled | {
            "detected": is_detected(map_flux, map_error),
            "upper_limit": compute_upper_limit(map_flux, map_error).astype(np.float32),
            "error": (sampled["upper"] - sampled["lower"]) / 2,
            "flags": np.where(np.isnan(sampled["flags"]), default_flags, sampled["flags"]).astype(np.int16),
        }
        for quantity, (_, unit) in BAND_COLUMNS.items():
            column = Column(values[quantity], get_column_name(quantity, band), unit=unit, copy=False)
            table.add_column(column, copy=False)
        if band in BANDS:
            table.meta[f"CAL_{BANDS[band].label}"] = BANDS[band].calibration_error
    return table


def _build_source_table(ids: np.ndarray, positions: Positions) -> Table:
    encoded_ids = np.char.encode(ids, "utf-8") if ids.dtype.kind == "U" else ids.astype("S")
    help_ids = encoded_ids.astype(f"S{np.char.str_len(encoded_ids).max(initial=1)}")
    columns = {"id": ids, "HELP_ID": help_ids, "RA": positions.ra, "Dec": positions.dec}
    return Table(columns, units={"RA": "deg", "Dec": "deg"})


class ModelImages(NamedTuple):
    """Images on the map's pixels, NaN where nothing was fitted. `model` includes the background; both in mJy/beam."""

    model: np.ndarray
    residual: np.ndarray
    p_value: np.ndarray


def assemble_model_images(tile_results: Iterable[TileResult], sky: SkyMap) -> ModelImages:
    """Return the model, the residual and the posterior-predictive p-value of one map."""
    model, p_value = np.full((2, *sky.image.shape), np.nan, np.float32)
    for _, band_results in tile_results:
        for pixels in (result.pixels for result in band_results if result.band == sky.band):
            index = pixels["y"].to_numpy(), pixels["x"].to_numpy()
            model[index], p_value[index] = pixels["model"], pixels["p_value"]
    return ModelImages(model, sky.image - model, p_value)
