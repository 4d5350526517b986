"""The catalogue with the sources of `extra_sources` appended."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from astropy.table import Table
from scipy.spatial import KDTree

from deconfuse.config.schema import CATALOGUE_LIST_NAME, FluxTableSettings, Settings
from deconfuse.core.photometry import Photometry
from deconfuse.core.positions import Positions
from deconfuse.errors import InputError, collect_results
from deconfuse.io.inputs.catalogue import SourceCatalogue

_MAX_INTEGER_ID = np.iinfo(np.int64).max


@dataclass(frozen=True)
class _ExtraList:
    """One entry of `extra_sources`, matched to the sources that precede it."""

    name: str
    catalogue: SourceCatalogue
    appended_rows: np.ndarray  # the rows that become new sources
    members: pd.Series  # the list's row for each source that it includes, indexed by that source


class CombinedCatalogue:
    """The sources of a field: the catalogue's rows, and then each extra list's rows that match no earlier source.

    It has the per-source attributes of `SourceCatalogue`. `table` replaces the file of the main catalogue.
    """

    def __init__(self, settings: Settings, table: Table | None = None) -> None:
        self.main = SourceCatalogue(settings.catalogue, table)
        self._list_settings = settings.extra_sources
        self._notes: list[str] = []

    def __len__(self) -> int:
        return len(self.main) + sum(len(extra.appended_rows) for extra in self._extra_lists)

    @property
    def notes(self) -> list[str]:
        """The notes of every table, and those on how the tables were combined."""
        for part in ("ids", "features"):
            getattr(self, part)
        list_notes = [note for extra in self._extra_lists for note in extra.catalogue.notes]
        return [*self.main.notes, *list_notes, *self._notes]

    @cached_property
    def ids(self) -> np.ndarray:
        """Unique integers or strings."""
        ids = self.main.ids
        for extra in self._extra_lists:
            if extra.appended_rows.size:
                ids = self._append_ids(ids, extra)
        return ids

    @cached_property
    def positions(self) -> Positions:
        """The ICRS positions, with NaN where a source has none."""
        ra = self._concatenate(lambda catalogue: catalogue.positions.ra)
        return Positions(ra, self._concatenate(lambda catalogue: catalogue.positions.dec))

    @cached_property
    def radius(self) -> np.ndarray:
        """The half-light radii in arcseconds."""
        return self._concatenate(lambda catalogue: catalogue.radius)

    @cached_property
    def is_galaxy(self) -> np.ndarray:
        """Whether each source is a galaxy."""
        return self._concatenate(lambda catalogue: catalogue.is_galaxy)

    @cached_property
    def redshift(self) -> pd.DataFrame:
        """The columns of `SourceCatalogue.redshift`."""
        values = self._concatenate(lambda catalogue: catalogue.redshift.to_numpy())
        return pd.DataFrame(values, columns=self.main.redshift.columns)

    @cached_property
    def photometry(self) -> Photometry:
        """The photometry in the main catalogue's bands, with NaN for the bands that an extra list lacks."""
        flux, error, is_limit = (
            self._concatenate(partial(self._align_bands, attribute, fill_value))
            for attribute, fill_value in (("flux", np.nan), ("error", np.nan), ("is_limit", False))
        )
        return Photometry(self.main.photometry.filters, flux, error, is_limit, self.redshift["value"].to_numpy())

    @cached_property
    def features(self) -> pd.DataFrame:
        """The catalogue's features and, for each list, its features as `<name>.<column>` and its flag `in_<name>`."""
        frames = [self.main.features]
        for extra in self._extra_lists:
            list_features = extra.catalogue.features.iloc[extra.members].set_axis(extra.members.index)
            is_member = np.isin(np.arange(len(self)), extra.members.index).astype(float)
            frames += [list_features.add_prefix(f"{extra.name}."), pd.DataFrame({f"in_{extra.name}": is_member})]
        return pd.concat([frame.reindex(range(len(self))) for frame in frames], axis=1)

    @cached_property
    def list_indices(self) -> np.ndarray:
        """0 for a source of the catalogue, and i for one that the i-th extra list added."""
        counts = [len(self.main), *(len(extra.appended_rows) for extra in self._extra_lists)]
        return np.repeat(np.arange(len(counts), dtype=np.int16), counts)

    @property
    def memberships(self) -> pd.DataFrame:
        """`source_list`, and each source's identifier in each list as `id_<name>`. Empty without extra lists."""
        columns = {}
        if self._extra_lists:
            names = np.array([CATALOGUE_LIST_NAME, *(extra.name for extra in self._extra_lists)])
            columns["source_list"] = pd.Series(names[self.list_indices])
        for extra in self._extra_lists:
            list_ids = pd.Series(extra.catalogue.ids[extra.members].astype(str), extra.members.index)
            columns[f"id_{extra.name}"] = list_ids.reindex(range(len(self)), fill_value="")
        return pd.DataFrame(columns)

    def read_flux_table(self, settings: FluxTableSettings) -> pd.DataFrame:
        """Return the result of `SourceCatalogue.read_flux_table`, with NaN for the sources of extra lists."""
        return self.main.read_flux_table(settings).reindex(range(len(self)))

    def align_rows(self, frame: pd.DataFrame, frame_ids: np.ndarray, label: str) -> pd.DataFrame:
        """Apply `SourceCatalogue.align_rows`. An extra source matches only if it has kept its list's identifier."""
        frames = [self.main.align_rows(frame, frame_ids, label)]
        for index, extra in enumerate(self._extra_lists, 1):
            ids = self.ids[self.list_indices == index].astype(str)
            is_original = extra.catalogue.has_ids & (ids == extra.catalogue.ids[extra.appended_rows].astype(str))
            frames.append(frame.set_axis(frame_ids.astype(str)).reindex(np.where(is_original, ids, "")))
        return pd.concat(frames, ignore_index=True)

    @cached_property
    def _extra_lists(self) -> list[_ExtraList]:
        catalogues = collect_results(partial(SourceCatalogue, settings) for settings in self._list_settings)
        extra_lists: list[_ExtraList] = []
        for settings, catalogue in zip(self._list_settings, catalogues, strict=True):
            earlier_vectors = np.concatenate(
                [
                    self.main.positions.vectors,
                    *(extra.catalogue.positions.vectors[extra.appended_rows] for extra in extra_lists),
                ]
            )
            matches = _match_nearest(catalogue.positions.vectors, earlier_vectors, settings.match_radius)
            appended_rows = np.setdiff1d(np.arange(len(catalogue)), matches["row"])
            nearest_matches = matches.drop_duplicates("source")
            appended_sources = len(earlier_vectors) + np.arange(len(appended_rows))
            members = pd.Series(
                np.concatenate([nearest_matches["row"], appended_rows]),
                np.concatenate([nearest_matches["source"], appended_sources]),
            )
            extra_lists.append(_ExtraList(settings.name, catalogue, appended_rows, members))
            self._notes.append(
                f"{settings.name}: {len(appended_rows):,} sources are appended to the catalogue. {len(matches):,} rows "
                f"lie within {settings.match_radius:g}″ of {len(nearest_matches):,} earlier sources, and are fitted as "
                f"those. In catalogue.fits, id_{settings.name} has the identifier of each source's nearest row."
            )
        return extra_lists

    def _concatenate(self, read_values: Callable[[SourceCatalogue], np.ndarray]) -> np.ndarray:
        appended_values = [read_values(extra.catalogue)[extra.appended_rows] for extra in self._extra_lists]
        return np.concatenate([read_values(self.main), *appended_values]) if appended_values else read_values(self.main)

    def _align_bands(self, attribute: str, fill_value: float, catalogue: SourceCatalogue) -> np.ndarray:
        """Return one array of a table's photometry, with a column for each band of the main catalogue."""
        values = getattr(catalogue.photometry, attribute)
        if catalogue is self.main:
            return values
        filters = [band.filter for band in self.main.settings.bands]
        aligned_values = np.full((len(catalogue), len(filters)), fill_value, values.dtype)
        for index, band in enumerate(catalogue.settings.bands):
            if band.filter not in filters:
                raise InputError(
                    f"{catalogue.table.label}: the filter {band.filter!r} is not among catalogue.bands. "
                    f"Remove that band, or name the column {band.flux!r} under the list's `features`."
                )
            aligned_values[:, filters.index(band.filter)] = values[:, index]
        return aligned_values

    def _append_ids(self, ids: np.ndarray, extra: _ExtraList) -> np.ndarray:
        """Append a list's identifiers. If one collides, integers continue the numbering and text gets a prefix."""
        new_ids = extra.catalogue.ids[extra.appended_rows]
        are_integers = all(values.dtype.kind != "U" and values.max() < _MAX_INTEGER_ID for values in (ids, new_ids))
        if not are_integers and ids.dtype.kind != "U":
            self._notes.append(f"{extra.name}: its identifiers make those of all results text.")
        ids, new_ids = (values.astype(np.int64 if are_integers else str) for values in (ids, new_ids))
        if not extra.catalogue.has_ids or np.isin(new_ids, ids).any():
            new_ids = ids.max() + 1 + np.arange(len(new_ids)) if are_integers else _add_prefix(extra.name, new_ids, ids)
            self._notes.append(
                f"{extra.name}: its identifiers are absent or already in use, so in the results they are "
                f"{new_ids[0]} to {new_ids[-1]}."
            )
        return np.concatenate([ids, new_ids])


def _add_prefix(name: str, ids: np.ndarray, used_ids: np.ndarray) -> np.ndarray:
    """Prefix `ids` with `name`, repeatedly if that is needed to make them differ from `used_ids`."""
    prefixed_ids = np.char.add(f"{name}_", ids)
    return _add_prefix(name, prefixed_ids, used_ids) if np.isin(prefixed_ids, used_ids).any() else prefixed_ids


def _match_nearest(vectors: np.ndarray, source_vectors: np.ndarray, radius: float) -> pd.DataFrame:
    """Return each `row` of `vectors` that has a `source` within `radius` arcseconds, closest pair first."""
    rows, sources = (np.flatnonzero(np.isfinite(values).all(axis=1)) for values in (vectors, source_vectors))
    separation, nearest = KDTree(source_vectors[sources]).query(vectors[rows])
    matches = pd.DataFrame({"row": rows, "source": sources[nearest], "separation": separation})
    return matches[separation <= radius].sort_values("separation", kind="stable")
