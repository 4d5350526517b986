"""Results of every format version still open. Each directory in `stored` is from a tiny simulated field."""

from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

from deconfuse import Posterior, read_table
from deconfuse.io.outputs.results import FORMAT_VERSION, read_json

# By format version, as that release read them: the source count, and the brightest source's id and flux in mJy.
EXPECTED = {1: (28, 19, 39.205090)}


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored_run(request):
    return Path(__file__).parent / f"stored/format_{request.param}", *EXPECTED[request.param]


def test_read_table_opens_every_format_version(stored_run):
    directory, source_count, brightest_id, flux = stored_run
    priors, catalogue, seds = (read_table(directory / f"{name}.fits") for name in ("priors", "catalogue", "seds"))
    assert len(catalogue) == source_count
    assert list(priors["id"]) == list(catalogue["id"]) == list(seds["id"])
    (row,) = np.flatnonzero(catalogue["id"] == brightest_id)
    assert catalogue["F_SPIRE_250"].quantity[row].to_value("mJy") == pytest.approx(flux)
    assert priors["spire_250_sigma"][row] == pytest.approx(2 * priors["spire_250_pred_err"][row])
    assert seds["stellar_mass"].unit == "solMass"
    gamma = read_table(directory / "gamma.ecsv")
    np.testing.assert_allclose(gamma["gamma"], (gamma["measured"] - gamma["inferred"]) / gamma["error"])


def test_posterior_model_and_prior_open_in_every_format_version(stored_run):
    directory, _, brightest_id, flux = stored_run
    with Posterior(directory / "posterior.h5") as posterior:
        draws = posterior.flux("spire_250", [brightest_id])
    assert draws.min() < flux < draws.max()
    assert np.nanmax(fits.getdata(directory / "model_spire_250.fits")) > flux / 2
    prior = read_json(directory / "prior.json")["prior"]
    assert prior["bands"] == ["spire_250"]
    assert "offset luminosity" in prior["values"]["galaxy"]
