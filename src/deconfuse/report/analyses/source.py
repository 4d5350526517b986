"""The data that `deconfuse show` draws for one source."""

from dataclasses import dataclass

import numpy as np
from astropy.table import Table

from deconfuse.core.positions import Positions
from deconfuse.errors import InputError
from deconfuse.io.outputs.results import read_table
from deconfuse.report.analyses.cutouts import Cutouts, load_cutouts
from deconfuse.report.analyses.spectra import SedLoader, SourceSed
from deconfuse.report.labels import shorten_id
from deconfuse.report.run_results import RunResults

_CUTOUT_RADIUS = 2.5  # beam widths
CUTOUT_KINDS = ("model", "residual")


@dataclass(frozen=True)
class SourceView:
    """The SED of one source, and its cutouts in each band."""

    title: str
    sed: SourceSed
    cutouts: list[Cutouts]


def load_source_view(results: RunResults, source_id: str) -> SourceView:
    """Load a source of the catalogue, or else an unlisted source. Raise InputError if neither has `source_id`."""
    loader = SedLoader(results)
    rows = np.flatnonzero(results.ids.astype(str, copy=False) == source_id)
    if rows.size:
        prior, note = results.best_prior, loader.note
        position = results.positions.take(rows)
        redshift = results.sources.loc[rows[0], "redshift"]
        sed = loader.load_listed(int(rows[0]), results.methods)
    else:
        prior, catalogue_row = _find_unlisted_source(results, source_id)
        note = "This source is not in the catalogue: it was detected in the residuals."
        position = Positions(np.array(catalogue_row["RA"], float), np.array(catalogue_row["Dec"], float))
        redshift = np.nan
        sed = loader.load_unlisted(prior, catalogue_row)

    facts = [shorten_id(source_id), f"RA {position.ra[0]:.5f}°, Dec {position.dec[0]:+.5f}°"]
    if np.isfinite(redshift):
        facts.append(f"z = {redshift:.2f}")
    cutouts = []
    if prior:
        facts.append(f"maps fitted with the {prior} prior")
        for band in results.bands:
            radius = _CUTOUT_RADIUS * results.load_map(band).beam.fwhm
            cutouts.append(load_cutouts(results, prior, band, position, radius, CUTOUT_KINDS))
    return SourceView(f"{'; '.join(facts)}\n{note}".strip(), sed, cutouts)


def _find_unlisted_source(results: RunResults, source_id: str) -> tuple[str, Table]:
    """Return the prior that detected the source, and the source's row of `unlisted.fits`."""
    if prior := results.trained_prior:
        unlisted = read_table(results.directory / prior / "unlisted.fits")
        matches = unlisted[np.asarray(unlisted["id"]).astype(str) == source_id]
        if len(matches):
            return prior, matches
    raise InputError(f"The run has no source with the id {source_id!r}, in the catalogue or in unlisted.fits.")
