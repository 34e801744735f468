from tests.support.mock_server.fixtures import server  # noqa: F401
