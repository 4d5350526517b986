from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from runs import Run

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


EXPENSIVE_FIXTURES = {"finished_run", "reference_run", "stan_model"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Assign the tests that share an expensive fixture to one xdist worker, so that it is built once."""
    for item in items:
        if fixture_names := EXPENSIVE_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(min(fixture_names)))


@pytest.fixture(scope="session")
def shared():
    """Return the directory of reference material, or skip the test if it is absent."""
    directory = Path(__file__).parents[2] / "shared"
    if not directory.is_dir():
        pytest.skip("the reference material in ../shared is absent")
    return directory


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """Return a run of the default target, whose names contain markup. Tests must not modify its files."""

    def add_markup_to_ids(field):
        for table in field.catalogue, field.truth:
            table["id"] = np.array([f"<b>$x_{number}$</b>&" for number in table["id"]])

    directory = tmp_path_factory.mktemp("finished run")
    name = "<script>alert('simulated')</script> $field$"
    scenario, priors = {"side": 4.5, "density": 30, "seed": 5}, ["flat", "gaussian", "learned"]
    run = Run.from_scenario(directory, scenario, add_markup_to_ids, name=name, priors=priors)
    (directory / "output.txt").write_text(run.execute())
    return run


@pytest.fixture(scope="session")
def stan_model():
    """Return CmdStan's directory and the compiled model, which is cached between test runs."""
    from deconfuse.deblend.samplers.stan import find_cmdstan, get_stan_executable
    from deconfuse.errors import InputError

    try:
        cmdstan = find_cmdstan()
    except InputError:
        pytest.skip("CmdStan is not installed: run `make stan`")
    return cmdstan, get_stan_executable(cmdstan)
