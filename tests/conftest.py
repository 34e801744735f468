"""Fixtures and Hypothesis settings for the whole test suite."""

import os

import pytest
from hypothesis import settings

from judgekit.cli.main import tune_process
from tests.support.shared import SHARED_DATA

pytest_plugins = ["tests.support.inference_cache", "tests.support.released_stores", "tests.support.workspace"]

tune_process()  # as the command line does, before NumPy and OpenCV start their threads
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark every end-to-end test as slow, before `-m` selects by marker."""
    for item in items:
        if "workspace" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def shared_data():
    """Return the directory of third-party test images. Without it the test is skipped, or fails in CI."""
    if not SHARED_DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs the test images in {SHARED_DATA}")
    return SHARED_DATA


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch):
    """Remove every provider's environment variables, so that no test can use a real key or endpoint."""
    for name in [
        name
        for name in os.environ
        if name.startswith(("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "OPENROUTER_", "OLLAMA_"))
    ]:
        monkeypatch.delenv(name)
