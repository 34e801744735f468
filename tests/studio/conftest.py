import pytest

from judgekit import open_studio
from tests.support.browser import browser, open_page  # noqa: F401
from tests.support.serving import serve_in_thread


@pytest.fixture
def studio_url(workspace):
    """Serve a studio on the synthetic character's directory, and yield its URL."""
    with serve_in_thread(lambda on_ready: open_studio(workspace.directory, browser=False, on_ready=on_ready)) as url:
        yield url
