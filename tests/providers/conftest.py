from tests.support.standin.fixtures import server  # noqa: F401
