"""Checks without a truth table: fits of known fluxes injected into the user's maps, and of empty positions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from scipy.spatial import KDTree

from deconfuse.core.footprint import get_cell_centres
from deconfuse.core.positions import Positions
from deconfuse.core.sky_map import SkyMap
from deconfuse.deblend.deblender import Deblender
from deconfuse.deblend.source_index import SourceIndex
from deconfuse.deblend.tiles import Tile
from deconfuse.errors import InputError
from deconfuse.utils.progress import track_progress
from deconfuse.validate.detection import is_detected

MEASURED_COLUMNS = ["flux", "lower", "upper", "map_flux", "map_error"]
_MIN_SEPARATION = 1.25  # between injected sources, in FWHM of the widest beam
_CANDIDATES_PER_TILE = 200
_SUBDIVISION_ORDER = 12  # candidates are centres of HEALPix cells this many orders below the tile
_NULL_ISOLATION_PERCENTILE = 75
_MAX_TEMPLATE_COUNT = 50_000
_MIN_TEMPLATE_SNR, _MAX_TEMPLATE_SNR = 0.3, 10
_BINS_PER_DECADE = 3


def fit_injected_sources(
    deblender: Deblender, sources: SourceIndex, order: int, tiles: np.ndarray, count: int, null: bool
) -> pd.DataFrame:
    """Inject and fit at least `count` sources, reusing `tiles` as needed. With `null`, their true flux is zero.

    The result has a row per source and band, with `ra`, `dec`, `band`, `true` and `MEASURED_COLUMNS`.
    """
    rng = np.random.default_rng([deblender.seed, null])
    catalogue_size = len(sources.records)
    templates = sources.take(np.arange(0, catalogue_size, 1 + catalogue_size // _MAX_TEMPLATE_COUNT))
    batches, position_count = [], 0
    for tile, neighbours, positions in _iter_injection_positions(deblender, sources, order, tiles, null, rng):
        batches.append((tile, neighbours, positions))
        position_count += len(positions)
        if position_count >= count:
            break

    tables = []
    for tile, neighbours, positions in track_progress(batches, "tiles fitted"):
        injected, fluxes = _draw_injected_sources(templates, deblender.maps, len(positions), rng)
        injected = injected.assign(ra=positions.ra, dec=positions.dec)
        injected = injected.set_axis(catalogue_size + np.arange(len(injected)))
        true_fluxes = pd.DataFrame(0.0 if null else fluxes, injected.index, list(fluxes))
        maps = [
            _inject_into_cutout(sky_map, tile, deblender.source_margin, positions, true_fluxes[sky_map.band].to_numpy())
            for sky_map in deblender.maps
        ]
        tile_deblender = replace(deblender, maps=maps, seed=int(rng.integers(2**31)))
        for fit in tile_deblender.fit(tile, pd.concat([neighbours, injected])):
            fitted = fit.sources[fit.sources.index.isin(injected.index)]
            table = fitted[["ra", "dec"]].assign(band=fit.band, true=true_fluxes.loc[fitted.index, fit.band])
            tables.append(table.join(fitted[MEASURED_COLUMNS]))
    return pd.concat(tables, ignore_index=True)


def _iter_injection_positions(
    deblender: Deblender, sources: SourceIndex, order: int, tiles: np.ndarray, null: bool, rng: np.random.Generator
) -> Iterator[tuple[Tile, pd.DataFrame, Positions]]:
    """Yield tiles indefinitely, each with its catalogue sources and random positions that are valid in every map.

    With `null`, the positions come from the quarter of the candidates that is farthest from any source.
    """
    min_separation = _MIN_SEPARATION * max(sky_map.beam.fwhm for sky_map in deblender.maps)
    cell_count = 4**_SUBDIVISION_ORDER
    while True:
        has_positions = False
        for tile, neighbours in sources.iter_tiles(order, rng.permutation(tiles), deblender.source_margin):
            cells = tile.index * cell_count + rng.integers(cell_count, size=_CANDIDATES_PER_TILE)
            candidates = get_cell_centres(cells, order + _SUBDIVISION_ORDER)
            is_usable = deblender.footprint.contains(candidates)
            for sky_map in deblender.maps:
                is_usable = is_usable & sky_map.has_valid_pixel(candidates)
            if null and is_usable.any() and len(neighbours):
                distance, _ = KDTree(Positions.from_table(neighbours).vectors).query(candidates.vectors)
                is_usable &= distance >= np.percentile(distance[is_usable], _NULL_ISOLATION_PERCENTILE)
            if is_usable.any():
                has_positions = True
                yield tile, neighbours, _select_separated(candidates.take(np.flatnonzero(is_usable)), min_separation)
        if not has_positions:
            raise InputError(
                "Cannot inject sources: no position is inside the catalogue's footprint and valid in every map."
            )


def _select_separated(candidates: Positions, min_separation: float) -> Positions:
    """Select, greedily and in order, the candidates over `min_separation` arcseconds from those already selected."""
    selected: list[int] = []
    for index, vector in enumerate(candidates.vectors):
        if np.linalg.norm(candidates.vectors[selected] - vector, axis=1).min(initial=np.inf) > min_separation:
            selected.append(index)
    return candidates.take(np.array(selected))


def _draw_injected_sources(
    templates: pd.DataFrame, maps: Sequence[SkyMap], count: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """Return `count` copies of catalogue rows, which supply the priors, and their true fluxes per band in mJy.

    The fluxes are 0.1 to 10 times the predictions or, without predictions, 0.1 to 10 times twice the map's scatter.
    """
    flux_factor = 10 ** rng.uniform(-1, 1, count)
    predicted = templates[~templates["fallback"]] if "fallback" in templates else templates[:0]
    if predicted.empty:
        copies = templates.iloc[rng.integers(len(templates), size=count)].assign(radius=0.0, redshift=np.nan)
        scatter = {sky_map.band: max(sky_map.levels.scatter, sky_map.levels.noise) for sky_map in maps}
        return copies, {band: 2 * value * flux_factor for band, value in scatter.items()}

    # Sample uniformly in log S/N, since nearly all catalogue sources are too faint to test anything.
    snr = np.max([predicted[f"{sky_map.band}_pred"].abs() / sky_map.levels.noise for sky_map in maps], axis=0)
    snr_bin = np.floor(2 * np.log(snr.clip(_MIN_TEMPLATE_SNR, _MAX_TEMPLATE_SNR)))
    weight = 1 / pd.Series(snr_bin).groupby(snr_bin).transform("size").to_numpy()
    copies = predicted.iloc[rng.choice(len(predicted), count, p=weight / weight.sum())]
    return copies, {sky_map.band: copies[f"{sky_map.band}_pred"].to_numpy().clip(0) * flux_factor for sky_map in maps}


def _inject_into_cutout(sky_map: SkyMap, tile: Tile, margin: float, positions: Positions, flux: np.ndarray) -> SkyMap:
    """Return the tile's cutout of `sky_map`, with point sources added."""
    window = tile.get_window(sky_map, margin)
    cutout = SkyMap(
        sky_map.band, sky_map.image[window], sky_map.error[window], sky_map.wcs[window], sky_map.beam, sky_map.levels
    )
    return replace(cutout, image=cutout.image + cutout.render_sources(positions, flux))


def summarise_injection_test(rows: pd.DataFrame) -> dict[str, Any]:
    """Return, per band, the statistics in bins of true flux and the flux of 50 % completeness.

    Detection uses the map's estimate alone, since the injected fluxes deliberately contradict their priors.
    """
    summary = {}
    for band, band_rows in rows[rows["true"] > 0].sort_values("true").groupby("band"):
        true_flux, map_flux, map_error = band_rows["true"], band_rows["map_flux"], band_rows["map_error"]
        metrics = pd.DataFrame(
            {
                "true": true_flux,
                "bias": band_rows["flux"] / true_flux - 1,
                "map_bias": map_flux / true_flux - 1,
                "completeness": is_detected(map_flux.to_numpy(), map_error.to_numpy()),
                "coverage": true_flux.between(band_rows["lower"], band_rows["upper"]),
                "map_coverage": (map_flux - true_flux).abs() < map_error,
            }
        )
        bins = metrics.groupby(np.floor(_BINS_PER_DECADE * np.log10(true_flux)))
        table = bins.agg({name: "mean" if metrics[name].dtype == bool else "median" for name in metrics})
        is_complete = isotonic_regression(metrics["completeness"].to_numpy(float)).x >= 0.5
        summary[str(band)] = {
            "flux_limit": true_flux.to_numpy()[is_complete.argmax()] if is_complete.any() else np.nan,
            "bins": table.assign(sources=bins.size()).to_dict("records"),
        }
    return summary


def summarise_null_test(rows: pd.DataFrame) -> dict[str, Any]:
    """Return the statistics per band. With calibrated errors, the map's S/N has mean 0 and standard deviation 1."""
    summary = {}
    for band, band_rows in rows.groupby("band"):
        snr = band_rows["map_flux"] / band_rows["map_error"]
        summary[str(band)] = {
            "positions": len(band_rows),
            "median_flux": band_rows["flux"].median(),
            "mean_signal_to_noise": snr.mean(),
            "signal_to_noise_spread": snr.std(),
            "false_detections": is_detected(*band_rows[["map_flux", "map_error"]].to_numpy().T).mean(),
        }
    return summary
