import numpy as np
import pandas as pd
import pytest

from deconfuse.validate.counts import COUNT_EDGES
from deconfuse.validate.draws import summarise_posterior


def test_summarise_posterior_matches_statistics_of_unchunked_draws():
    rng = np.random.default_rng(0)
    flux, rows = rng.lognormal(1, 1, (30, 4, 5)).astype(np.float32), rng.permutation(31)[:30]
    flux[3] = np.nan
    chunks = [(rows[chunk], {"a": flux[chunk]}) for chunk in (slice(7), slice(7, None))]
    summary = summarise_posterior(chunks, rows[[20, 2]], pd.DataFrame({"a": np.full(31, 1e6)}))["a"]
    draws = flux.reshape(30, 20)
    assert summary.total == pytest.approx(np.nansum(draws, axis=0), rel=1e-5)
    assert (summary.counts == [np.histogram(draw, COUNT_EDGES)[0] for draw in draws.T]).all()
    assert (summary.sample == draws[[20, 2]]).all()
    assert summary.mean[rows] == pytest.approx(draws.mean(axis=1), nan_ok=True)
    assert (summary.z_score > 1.9).sum() == np.isfinite(summary.mean).sum() == 29
