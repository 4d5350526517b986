import h5py
import numpy as np
import pytest

from deconfuse.errors import InputError
from deconfuse.io.outputs.posterior_writer import PosteriorWriter
from deconfuse.posterior import Posterior

IDS = np.array(["α", "b", "c", "unfitted"])
FLUX = np.random.default_rng(0).uniform(1, 9, (3, 4, 25)).astype(np.float32)
FLUX[2] = 10 - FLUX[0]


@pytest.fixture
def posterior(tmp_path):
    noise = np.ones((2, 4, 25)) * np.array([-5, 2])[:, None, None]
    with h5py.File(tmp_path / "posterior.h5", "w") as file:
        writer = PosteriorWriter(file, IDS, ["near", "far"], 25, {})
        writer.add(70, {"near": (np.array([1]), FLUX[[1]], 3 * noise)})
        writer.add(71, {"near": (np.array([2, 0]), FLUX[[2, 0]], noise), "far": (np.array([2]), 2 * FLUX[[2]], noise)})
        writer.finish()
    with Posterior(tmp_path / "posterior.h5") as posterior:
        yield posterior


def test_flux_returns_sources_in_requested_order(posterior):
    assert (posterior.flux("near", ["c", "α", "c", "b"]) == FLUX[[2, 0, 2, 1]]).all()
    assert posterior.flux("near", []).shape == (0, 4, 25)


def test_flux_is_nan_for_source_missing_from_band(posterior):
    assert np.isnan(posterior.flux("far", ["α", "b"])).all()
    assert (posterior.flux("far", ["c"]) == 2 * FLUX[2]).all()


def test_total_preserves_correlation_and_counts_each_source_once(posterior):
    assert posterior.total("near", ["α", "c", "α"]) == pytest.approx(np.full(100, 10))


def test_noise_returns_draws_of_source_tile(posterior):
    assert [draws.mean() for draws in posterior.noise("near", "b")] == [-15, 6]
    assert [draws.mean() for draws in posterior.noise("near", "c")] == [-5, 2]


def test_chunks_cover_every_fitted_source_once(posterior):
    id_chunks, flux_chunks = zip(*posterior.chunks(2), strict=True)
    assert [list(ids) for ids in id_chunks] == [["b", "α"], ["c"]]
    assert (np.concatenate([fluxes["near"] for fluxes in flux_chunks]) == FLUX[[1, 0, 2]]).all()
    with pytest.raises(InputError, match="`size` -1"):
        next(posterior.chunks(-1))


def test_to_arviz_has_chain_draw_and_source_dimensions(posterior):
    dataset = posterior.to_arviz(["c", "α"])
    assert (dataset["near"].sel(source="α", chain=3) == FLUX[0, 3]).all()
    assert dict(dataset.sizes) == {"chain": 4, "draw": 25, "source": 2}
    assert list(dataset) == posterior.bands


def test_posterior_names_unknown_id_band_and_file(posterior, tmp_path):
    with pytest.raises(InputError, match="'unfitted'"):
        posterior.flux("near", ["b", "unfitted"])
    with pytest.raises(InputError, match="Did you mean 'near'"):
        posterior.flux("naer")
    h5py.File(tmp_path / "other.h5", "w").close()
    with pytest.raises(InputError, match="not a result"):
        Posterior(tmp_path / "other.h5")
