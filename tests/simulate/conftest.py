import pytest

from deconfuse.simulate import Scenario, simulate


@pytest.fixture(scope="package")
def default_field():
    """Return a field with the default options that is large enough for statistics."""
    return simulate(Scenario(side=16))
