import pytest

from tests.support.planted_drift import load_example


@pytest.fixture(scope="session")
def wren():
    return load_example("wren")


@pytest.fixture(scope="session")
def wren_with_braids():
    return load_example("wren", "braids")
