"""Operations on the data frames of several analyses."""

from collections.abc import Sequence

import pandas as pd

from deconfuse.validate.binned import PERCENTILES


def concatenate_frames(frames: Sequence[pd.DataFrame], *leading_columns: str) -> pd.DataFrame:
    """Concatenate `frames`, and move `leading_columns` to the front."""
    frame = pd.concat(frames, ignore_index=True)
    return frame[[*leading_columns, *frame.columns.drop(list(leading_columns))]]


def build_percentile_units(unit: str) -> dict[str, str]:
    """Return `unit` for each percentile column of a curve."""
    return dict.fromkeys(PERCENTILES, unit)
