"""Statistics of a posterior for the analyses, accumulated chunk by chunk in one pass."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from deconfuse.validate.counts import COUNT_EDGES, compute_histograms
from deconfuse.validate.truth import compute_draw_spread


@dataclass(frozen=True)
class PosteriorSummary:
    """The statistics of one band. Per-source arrays are in catalogue order, with NaN for sources without draws."""

    total: np.ndarray  # [draw]: the summed flux in mJy
    counts: np.ndarray  # [draw, bin]: the number of sources between COUNT_EDGES
    sample: np.ndarray  # [sampled source, draw]
    mean: np.ndarray  # [source]
    width: np.ndarray  # [source]: the interquartile range; computed only with a truth table
    z_score: np.ndarray  # [source]: computed only with a truth table

    @classmethod
    def create_empty(cls, source_count: int, sample_size: int, draw_count: int) -> Self:
        """Return a summary to which no chunk has been added."""
        mean, width, z_score = np.full((3, source_count), np.nan, np.float32)
        return cls(
            total=np.zeros(draw_count),
            counts=np.zeros((draw_count, len(COUNT_EDGES) - 1), int),
            sample=np.full((sample_size, draw_count), np.nan, np.float32),
            mean=mean,
            width=width,
            z_score=z_score,
        )


def summarise_posterior(
    chunks: Iterable[tuple[np.ndarray, Mapping[str, np.ndarray]]], sample_rows: np.ndarray, truth: pd.DataFrame
) -> dict[str, PosteriorSummary]:
    """Return each band's summary, which retains the draws of the catalogue rows `sample_rows`.

    Each chunk pairs catalogue rows with each band's draws [source, chain, draw]. `truth` has one row per catalogue
    source, and may have no columns.
    """
    summaries: dict[str, PosteriorSummary] = {}
    for rows, draws_by_band in chunks:
        sample_indices = pd.Index(sample_rows).get_indexer(rows)
        is_sampled = sample_indices >= 0
        for band, chain_draws in draws_by_band.items():
            draws = chain_draws.reshape(len(rows), -1)
            if band not in summaries:
                summaries[band] = PosteriorSummary.create_empty(len(truth), len(sample_rows), draws.shape[1])
            summary = summaries[band]
            summary.mean[rows] = draws.mean(axis=1)
            summary.total[:] += draws[np.isfinite(summary.mean[rows])].sum(axis=0, dtype=float)
            summary.counts[:] += compute_histograms(draws)
            summary.sample[sample_indices[is_sampled]] = draws[is_sampled]
            if band in truth:
                summary.width[rows], summary.z_score[rows] = compute_draw_spread(draws, truth[band].to_numpy()[rows])
    return summaries
