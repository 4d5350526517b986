"""The user's catalogue, and tables of fluxes for its sources."""

from collections.abc import Sequence
from functools import cached_property, partial

import astropy.units as u
import numpy as np
import pandas as pd
from astropy.table import Table

from deconfuse.config.schema import (
    CatalogueBandSettings,
    CatalogueSettings,
    ExternalSettings,
    FluxColumnSettings,
    FluxTableSettings,
    RedshiftSettings,
)
from deconfuse.core.bands import SPIRE_BANDS
from deconfuse.core.filters import Filter, load_filter
from deconfuse.core.photometry import Photometry
from deconfuse.core.positions import Positions
from deconfuse.errors import InputError, collect_results
from deconfuse.io.inputs.coordinates import read_positions
from deconfuse.io.inputs.fluxes import (
    count_exclusions,
    find_unusable_fluxes,
    has_usable_error,
    is_rescaled_sentinel,
    read_fluxes,
    read_rejection_mask,
)
from deconfuse.io.inputs.presets import apply_preset
from deconfuse.io.inputs.row_filter import evaluate_row_filter
from deconfuse.io.inputs.scale_checks import (
    check_for_magnitudes,
    check_for_sentinels,
    check_photometry,
    check_spire_fluxes,
)
from deconfuse.io.inputs.tables import UserTable
from deconfuse.io.inputs.units import find_scale

_REDSHIFT_SENTINELS = (9.99, 99, 99.9, 99.99)
_MILKY_WAY_RV = 3.1
_SIGMAS_PER_UPPER_LIMIT = 3  # of a limit that comes without an error
_MAX_CORRECTION = 30  # mag, which keeps fluxes finite in single precision
_MAX_LISTED_VALUES = 10


class SourceCatalogue:
    """The catalogue of `settings`, or an astropy table in place of its file. Each part is read when first used."""

    def __init__(self, settings: CatalogueSettings, table: Table | None = None) -> None:
        self.table = UserTable(settings.path if table is None else table)
        self.settings, self._notes = apply_preset(settings, self.table)
        self._corrections: dict[str, np.ndarray] = {}
        self.has_ids = bool(settings.id or settings.preset or self.table.find_column("id"))
        if not self.has_ids:
            self._add_note("it has no column `id`, so its row numbers, from 1, are the identifiers.")
        if settings.filter:
            self._apply_filter(settings.filter)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def notes(self) -> list[str]:
        """The bands, rows and values that are not used, with the reasons. Flux tables are included once read."""
        for part in ("positions", "redshift", "photometry", "features"):
            getattr(self, part)
        return list(dict.fromkeys([*self.table.notes, *self._notes]))

    @cached_property
    def ids(self) -> np.ndarray:
        """Unique integers or strings. Without an identifier column, the row numbers of the unfiltered table."""
        return self.table.read_identifiers(str(self.settings.id)) if self.has_ids else self.table.row_numbers

    @cached_property
    def positions(self) -> Positions:
        """The ICRS positions, with NaN where a source has none."""
        sentinels = [value for value in self.settings.sentinels if value < -90]  # others are valid coordinates
        positions = read_positions(self.table, str(self.settings.ra), str(self.settings.dec), sentinels)
        if rows := self.table.row_numbers[~positions.is_known].tolist():
            self._add_note(
                f"{len(rows):,} sources have no position and are not de-blended, the first in row {rows[0]}."
            )
        return positions

    @cached_property
    def radius(self) -> np.ndarray:
        """The half-light radii in arcseconds, or zeros without a `radius` column."""
        if not (name := self.settings.radius):
            return np.zeros(len(self))
        unit = self.table.get_unit(name) or "arcsec"
        if not (scale := find_scale(unit, u.arcsec)):
            raise InputError(f"{self.table.label}: the radius {name!r} must be an angle, such as arcsec, not {unit!r}.")
        return self.table.read_numbers(name, self.settings.sentinels) * scale

    @cached_property
    def is_galaxy(self) -> np.ndarray:
        """Whether each source is a galaxy."""
        if not self.settings.is_galaxy:
            return np.ones(len(self), bool)
        name = self.table.require_column(self.settings.is_galaxy)
        try:
            is_galaxy = self.table.read_booleans(name, self.settings.galaxy_values)
        except InputError as error:
            raise InputError(f"{error} For a column of classes, give catalogue.galaxy_values.") from error
        if self.settings.galaxy_values and not is_galaxy.any():
            classes = ", ".join(self.table.read_strings(name).unique()[:_MAX_LISTED_VALUES])
            raise InputError(f"No source has one of catalogue.galaxy_values. {name} holds {classes}.")
        return is_galaxy

    @cached_property
    def redshift(self) -> pd.DataFrame:
        """`value`, and `error`: half its 68 % interval, or 0. Both are NaN for a source without a redshift."""
        redshifts = np.full((len(self), 2), np.nan)
        for columns in self.settings.redshift:
            is_unassigned = np.isnan(redshifts[:, 0])
            redshifts[is_unassigned] = self._read_redshifts(columns)[is_unassigned]
        return pd.DataFrame(redshifts, columns=["value", "error"])

    @cached_property
    def photometry(self) -> Photometry:
        """The corrected fluxes and errors in mJy, with NaN for unusable measurements."""
        bands = self.settings.bands
        flux, error = np.empty((2, len(self), len(bands)), np.float32)
        is_limit = np.empty(flux.shape, bool)
        exclusions: dict[str, dict[str, int]] = {}

        def load_band(index: int) -> Filter:
            band, curve = bands[index], load_filter(bands[index].filter)
            flux[:, index], error[:, index], is_limit[:, index], exclusions[band.flux] = self._read_band(band, curve)
            return curve

        filters = collect_results(partial(load_band, index) for index in range(len(bands)))
        photometry = Photometry(tuple(filters), flux, error, is_limit, self.redshift["value"].to_numpy())
        if self.settings.check_scale and bands:
            check_for_magnitudes(self.table, self.settings)
            check_photometry(photometry, [band.flux for band in bands], self.is_galaxy, self.table.label)
        self._notes += _describe_exclusions(self.table.label, exclusions)
        return photometry

    @cached_property
    def features(self) -> pd.DataFrame:
        """The columns that `features` names, with NaN for missing values."""
        columns = {}
        for name in self.settings.features:
            try:
                columns[name] = self.table.read_numbers_or_booleans(name, self.settings.sentinels)
            except InputError as error:
                raise InputError(f"{error} Each of `features` must be a column of numbers or booleans.") from error
            self._add_note(f"the feature {name} has a value for {np.isfinite(columns[name]).sum():,} sources.")
        return pd.DataFrame(columns, range(len(self)))

    def read_flux_table(self, settings: FluxTableSettings) -> pd.DataFrame:
        """Return `<band>` and `<band>_err` in mJy in the catalogue's order, with NaN for missing values.

        For `external` fluxes, an invalid error makes a measurement missing. For `flux_prior.table`, it is refused.
        """
        table = UserTable(settings.path) if settings.path else self.table
        ids = self.read_matching_ids(table, settings.id)
        columns: dict[str, np.ndarray] = {}
        exclusions: dict[str, dict[str, int]] = {}
        for band in settings.bands:
            flux, error = read_fluxes(table, band.flux, band.error, settings.unit, self.settings.sentinels)
            if isinstance(settings, ExternalSettings):
                masks_by_reason = find_unusable_fluxes(flux, error)
            else:
                _check_prior_widths(table, band, ids, np.isfinite(flux) & ~(error > 0))
                masks_by_reason = {"the prior mean is blank or a sentinel": np.isnan(flux)}
            is_usable, exclusions[band.flux] = count_exclusions(masks_by_reason)
            if self.settings.check_scale and band.band in SPIRE_BANDS:
                check_spire_fluxes(flux[is_usable], band.flux, table.label)
            columns[band.band] = np.where(is_usable, flux, np.nan)
            columns[f"{band.band}_err"] = np.where(is_usable, error, np.nan)
        self._notes += [*table.notes, *_describe_exclusions(table.label, exclusions)]
        return self.align_rows(pd.DataFrame(columns), ids, table.label)

    def read_matching_ids(self, table: UserTable, column: str | None = None) -> np.ndarray:
        """Return the identifiers by which the rows of `table` refer to the catalogue's sources."""
        if column:
            return table.read_identifiers(column)
        if table is self.table:
            return self.ids
        if not self.has_ids:
            raise InputError(
                f"{table.label} cannot be matched to {self.table.label}, which has no column `id`. "
                "Name its identifiers in catalogue.id."
            )
        return table.read_identifiers(table.find_column(str(self.settings.id)) or "id")

    def align_rows(self, frame: pd.DataFrame, frame_ids: np.ndarray, label: str) -> pd.DataFrame:
        """Return the rows of `frame` in the catalogue's order, with NaN for the sources that `frame_ids` lacks."""
        ids = self.ids
        if (frame_ids.dtype.kind == "U") != (ids.dtype.kind == "U"):
            frame_ids, ids = frame_ids.astype(str), ids.astype(str)
        if not (match_count := int(pd.Index(ids).isin(frame_ids).sum())):
            raise InputError(
                f"{label} has none of the catalogue's identifiers: {str(frame_ids[0])!r}, against {str(ids[0])!r}."
            )
        if match_count < max(len(ids), len(frame_ids)):
            self._notes.append(
                f"{label}: {len(frame_ids) - match_count:,} rows match no identifier of the catalogue, "
                f"and {len(ids) - match_count:,} sources have no row."
            )
        return frame.set_axis(frame_ids).reindex(ids).reset_index(drop=True)

    def _apply_filter(self, expression: str) -> None:
        is_selected = evaluate_row_filter(self.table, expression, self.settings.sentinels)
        if not is_selected.any():
            raise InputError(f"{self.table.label}: none of its {len(self):,} rows passes the `filter` {expression!r}.")
        self._add_note(f"the filter {expression!r} excludes {(~is_selected).sum():,} of {len(self):,} rows.")
        self.table.select_rows(is_selected)

    def _add_note(self, text: str) -> None:
        self._notes.append(f"{self.table.label}: {text}")

    def _read_redshifts(self, columns: RedshiftSettings) -> np.ndarray:
        """Return the values and errors of one redshift column, with shape (sources, 2) and NaN where unusable."""
        sentinels = [*self.settings.sentinels, *_REDSHIFT_SENTINELS]
        value, lower, upper, quality = (
            self.table.read_numbers(name, sentinels) if name else np.full(len(self), np.nan)
            for name in (columns.column, columns.lower, columns.upper, columns.quality)
        )
        is_usable, counts = count_exclusions(
            {
                "they are blank, a sentinel or not positive": ~(value > 0),
                f"{columns.quality} is below {columns.min_quality:g}": quality < columns.min_quality,
            }
        )
        for reason, count in counts.items():
            self._add_note(f"{count:,} redshifts in {columns.column} are not used because {reason}.")
        error = np.fmax((upper - lower) / 2, 0)
        return np.where(is_usable[:, None], np.column_stack([value, error]), np.nan)

    def _read_band(
        self, band: CatalogueBandSettings, curve: Filter
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[str, int]]:
        """Return the corrected flux and error, the upper-limit mask, and the count of excluded rows by reason."""
        table = self.table
        flux, error = read_fluxes(
            table, band.flux, band.error, band.unit or self.settings.unit, self.settings.sentinels
        )
        flux[is_rescaled_sentinel(flux, error)] = np.nan
        if self.settings.check_scale:
            check_for_sentinels(flux, error, table, band.flux)
        is_limit = np.zeros(len(self), bool)
        if band.upper_limit == "negative_error":
            is_limit, error = error < 0, np.abs(error)
        elif band.upper_limit:
            is_limit = table.read_booleans(band.upper_limit)
            error = np.where(is_limit & ~has_usable_error(error), flux / _SIGMAS_PER_UPPER_LIMIT, error)
        brightening = self._compute_brightening(band, curve)
        is_usable, counts = count_exclusions(
            {
                **find_unusable_fluxes(flux, error),
                "the band's `reject` column excludes them": read_rejection_mask(table, band.reject),
                "the aperture correction is missing": np.isnan(brightening),
            }
        )
        factor = np.where(is_usable, 10 ** (0.4 * np.clip(brightening, -_MAX_CORRECTION, _MAX_CORRECTION)), np.nan)
        return flux * factor, error * factor, is_limit & is_usable, counts

    def _compute_brightening(self, band: CatalogueBandSettings, curve: Filter) -> np.ndarray:
        """Return the magnitudes by which the zero-point, aperture and extinction corrections brighten each source."""
        brightening = np.full(len(self), -band.zero_point_offset)
        if band.offset:
            brightening -= self._read_correction(band.offset)
        if band.ebv:
            from sedpy.attenuation import cardelli  # slow to import

            ebv = self._read_correction(band.ebv)
            if invalid_count := np.count_nonzero(~(ebv >= 0)):
                self._add_note(
                    f"{invalid_count:,} sources are not corrected for extinction: {band.ebv} is missing or negative."
                )
            extinction_per_ebv = _MILKY_WAY_RV * cardelli(np.array([curve.micron * 1e4]), R_v=_MILKY_WAY_RV)[0]
            brightening += extinction_per_ebv * np.fmax(ebv, 0)
        return brightening

    def _read_correction(self, name: str) -> np.ndarray:
        """Return a column that many bands share. Zero is a valid correction even where it marks a missing flux."""
        if name not in self._corrections:
            self._corrections[name] = self.table.read_numbers(
                name, [value for value in self.settings.sentinels if value]
            )
        return self._corrections[name]


def _check_prior_widths(table: UserTable, band: FluxColumnSettings, ids: np.ndarray, is_invalid: np.ndarray) -> None:
    if not (rows := np.flatnonzero(is_invalid)).size:
        return
    widths = table.read_strings(band.error).replace("", "blank or NaN")
    examples = ", ".join(f"{ids[row]} ({widths[row]})" for row in rows[:_MAX_LISTED_VALUES])
    raise InputError(
        f"flux_prior.table: {rows.size:,} sources have an invalid {band.band} width in column {band.error!r} of "
        f"{table.label}: {examples}. Expected a finite value > 0. For the fallback prior, leave the mean blank too."
    )


def _describe_exclusions(label: str, counts_by_column: dict[str, dict[str, int]]) -> Sequence[str]:
    """Return one note for each reason, with the count of excluded values in each column."""
    entries_by_reason: dict[str, list[str]] = {}
    for column, counts in counts_by_column.items():
        for reason, count in counts.items():
            entries_by_reason.setdefault(reason, []).append(f"{count:,} in {column}")
    return [
        f"{label}: values are treated as missing because {reason}: {'; '.join(entries)}."
        for reason, entries in entries_by_reason.items()
    ]
