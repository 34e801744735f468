"""A directory of images that is scored once. Each test gets its own copy of it and of its store."""

import fcntl
import json
import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image, ImageOps

import judgekit
from judgekit.cli.main import judgekit as command
from judgekit.imaging.recolor import shift_color
from judgekit.imaging.transforms import flatten_alpha
from judgekit.variants.artwork import read_artwork
from judgekit.vision.recognition.scorer import Scorer
from tests.support.browser import browser, open_page  # noqa: F401
from tests.support.mock_server.fixtures import server  # noqa: F401
from tests.support.shared import REPOSITORY_ROOT

WREN_DIRECTORY, ORIN_DIRECTORY = REPOSITORY_ROOT / "protocols/wren", REPOSITORY_ROOT / "protocols/orin"
PANEL_TOML = """character = "not read.toml"
judges = ["openai/gpt-6.1-terra", "anthropic/claude-sonnet-5-6"]
"""


def flatten_to_rgb_image(pixels):
    return Image.fromarray(flatten_alpha(pixels)).convert("RGB")


def write_test_images(directory):
    for name in ("same", "different", "hair"):
        (directory / name).mkdir()
    artwork = read_artwork(WREN_DIRECTORY / "character.toml")
    reference = flatten_to_rgb_image(artwork.reference)
    copies = [ImageOps.crop(reference, 16), ImageOps.mirror(reference), reference.rotate(2, fillcolor="white")]
    for index, copy in enumerate([*copies, reference.reduce(2)]):
        copy.save(directory / f"same/copy{index}.jpg")
    for pose in (WREN_DIRECTORY / "poses").iterdir():
        shutil.copy(pose, directory / "same")
        ImageOps.mirror(Image.open(pose)).save(directory / f"same/mirrored_{pose.name}", compress_level=1)
    for other_path in [
        *(ORIN_DIRECTORY / "others").iterdir(),
        *(ORIN_DIRECTORY / "poses").iterdir(),
        ORIN_DIRECTORY / "lookalike.png",
    ]:
        shutil.copy(other_path, directory / "different")
    shutil.copy(WREN_DIRECTORY / "lookalike.png", directory / "different/brother.png")
    desaturated = shift_color(artwork.reference, artwork.regions["hair_color"], saturation=-0.37)
    flatten_to_rgb_image(desaturated).save(directory / "hair/dull.png", compress_level=1)


@pytest.fixture(scope="session")
def build_shared_directory(tmp_path_factory):
    """Return a function that fills a named directory once for the whole session, across pytest-xdist workers."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent

    def build_once(name, populate):
        directory, completion_marker = root / name, root / f"{name}.complete"
        with (root / f"{name}.lock").open("w") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            if not completion_marker.exists():
                shutil.rmtree(directory, ignore_errors=True)  # partial output of a worker that failed
                directory.mkdir()
                populate(directory)
                completion_marker.touch()
        return directory

    return build_once


def write_scored_project(directory):
    write_test_images(directory)
    shutil.copytree(WREN_DIRECTORY, directory / "wren")
    (directory / "panel.toml").write_text(PANEL_TOML)
    images = [directory / name for name in ("same", "different", "hair")]
    judgekit.check(directory / "wren/character.toml", images, runs=directory / "runs")


@pytest.fixture(scope="session")
def scored_directory(build_shared_directory):
    return build_shared_directory("scored", write_scored_project)


@pytest.fixture
def workspace(scored_directory, tmp_path, monkeypatch):
    shutil.copytree(scored_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return Path()


@pytest.fixture
def disabled_models(monkeypatch):
    monkeypatch.setattr(
        Scorer, "get_encoder", lambda *_: pytest.fail("a model was loaded although its scores are cached")
    )


@pytest.fixture
def cli():
    def invoke_cli(*arguments):
        result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
        result.document = json.loads(result.stdout) if "--json" in arguments else None
        return result

    return invoke_cli
