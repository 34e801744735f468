"""The media types of the studio's static files."""

import mimetypes
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from judgekit.report.rendering import ASSETS_DIRECTORY
from judgekit.studio import app

EXPECTED_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@pytest.fixture
def misconfigured_registry():
    """Map each suffix to text/plain, as some programs do in the Windows registry."""
    for suffix in EXPECTED_MEDIA_TYPES:
        mimetypes.add_type("text/plain", suffix)
    yield
    for suffix, media_type in EXPECTED_MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)


def test_media_types_do_not_depend_on_the_registry(tmp_path, misconfigured_registry):
    directories = {"assets": Path(app.__file__).with_name("assets"), "shared": ASSETS_DIRECTORY}
    with TestClient(app.create_studio_app(tmp_path, tmp_path / "runs")) as client:
        media_types = {
            (file.suffix, client.get(f"/{mount}/{file.name}").headers["content-type"].partition(";")[0])
            for mount, directory in directories.items()
            for file in directory.glob("*.*")
        }
    assert media_types == set(EXPECTED_MEDIA_TYPES.items())
