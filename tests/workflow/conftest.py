import pytest
from runs import TINY_SCENARIO, Run


@pytest.fixture(scope="session")
def reference_run(tmp_path_factory):
    """Return an uninterrupted `deblend` run of one map under the gaussian prior. Tests must not modify its files."""
    scenario = {"side": 4, "density": 15, "maps": ("spire_250",)}
    run = Run.from_scenario(tmp_path_factory.mktemp("reference"), scenario, priors=["gaussian"], results="results")
    run.execute("deblend")
    return run


@pytest.fixture
def positions_run(tmp_path):
    """Return an unstarted run of a tiny field with one uncalibrated map, no photometry and the flat prior."""
    run = Run.from_scenario(tmp_path, TINY_SCENARIO)
    catalogue = {"path": run.config["catalogue"]["path"]}
    settings = {"priors": ["flat"], "calibrate": False, "results": "results"}
    return Run(tmp_path, {"catalogue": catalogue, "maps": run.config["maps"]} | settings)
