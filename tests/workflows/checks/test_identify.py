import shutil
from functools import partial
from pathlib import Path

import pytest
from PIL import Image

import judgekit
from judgekit.spec.cast import read_cast
from judgekit.spec.expected_characters import read_expected_characters
from judgekit.store import checks
from tests.support.browser import PHONE_VIEWPORT, fits_viewport

ORIN = "Orin <b>"


def write_identified_project(scored_directory, directory):
    """Wren has a character file; Orin has only a directory of images."""
    shutil.copytree(scored_directory, directory, dirs_exist_ok=True)
    for name in (f"cast/{ORIN}", "cast/.thumbnails", "cast/empty", "art/a", "art/b"):
        (directory / name).mkdir(parents=True)
    shutil.move(directory / "wren", directory / "cast")
    copies = {
        "different/laughing.png": f"cast/{ORIN}/front.png",
        "different/pupil.png": "cast/.thumbnails/1.png",
        "hair/dull.png": "art/a/01.png",
        "different/lighting.png": "art/b/01.png",
        "different/baker.png": "art/stranger.png",
    }
    for source, target in copies.items():
        shutil.copy(directory / source, directory / target)
    judgekit.identify(directory / "cast", directory / "art", runs=directory / "runs")


@pytest.fixture(scope="module")
def identified_directory(scored_directory, build_shared_directory):
    return build_shared_directory("identified", partial(write_identified_project, scored_directory))


@pytest.fixture
def workspace(identified_directory, tmp_path, monkeypatch):
    shutil.copytree(identified_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.model
def test_cast_is_identified_and_unrelated_character_is_not(workspace, disabled_models, cli):
    result = cli("identify", "cast", "art", "--json")
    assert result.exit_code == 0
    figures_by_path = {image["path"]: image["found"] for image in result.document["images"]}
    assert {path: [figure["character"] for figure in figures] for path, figures in figures_by_path.items()} == {
        "art/a/01.png": ["wren"],
        "art/b/01.png": [ORIN],
        "art/stranger.png": [],
    }
    (wren,), (orin,) = figures_by_path["art/a/01.png"], figures_by_path["art/b/01.png"]
    assert orin["box"] == pytest.approx(Image.open("art/b/01.png").convert("RGBA").getchannel("A").getbbox(), abs=40)
    assert [(note["part"], note["text"], note["flagged"]) for note in wren["notes"]] == [
        ("hair_color", "37% duller than the reference", False)
    ]
    assert Image.open(wren["notes"][0]["picture"]).size == Image.open(wren["notes"][0]["reference"]).size


@pytest.mark.parametrize(
    ("rows", "exit_code", "message"),
    [
        (f"a/01.png,Wren\nb/01.png,{ORIN}\nstranger.png,other", 0, "All as expected"),
        (f"a/01.png,wren\nb/01.png,{ORIN}\nstranger.png,wren", 1, "MISSING: Wren"),
        (f"b/01.png,{ORIN}", 1, "UNEXPECTED: Wren"),
    ],
)
@pytest.mark.model
def test_expectations_determine_exit_code(workspace, disabled_models, cli, rows, exit_code, message):
    Path("expected.csv").write_text(f"image,character\n{rows}")
    result = cli("identify", "cast", "art", "--expect", "expected.csv")
    assert (result.exit_code, message in result.stdout) == (exit_code, True)


@pytest.mark.browser
@pytest.mark.model
def test_report_draws_boxes_and_filters_by_character(workspace, disabled_models, open_page):
    report = Path(judgekit.identify("cast", Path("art").resolve()).report).resolve()
    assert str(Path.cwd()) not in report.read_text()
    page = open_page(report, viewport=PHONE_VIEWPORT)
    visible_names = page.locator(".scene:visible > div > p:first-child")
    assert (visible_names.all_inner_texts(), page.locator(".scene g").count()) == (
        ["a/01.png", "b/01.png", "art/stranger.png"],
        2,
    )
    page.get_by_role("link", name=ORIN).click()
    page.locator('.cast a[aria-current="true"]', has_text=ORIN).wait_for()
    assert visible_names.all_inner_texts() == ["b/01.png"]
    assert fits_viewport(page)
    assert open_page(report, "#nobody").locator(".scene:visible").count() == 1


@pytest.mark.model
def test_check_uses_cached_cast_as_negatives(workspace, monkeypatch):
    monkeypatch.setattr(checks, "save_embedding", lambda *_: pytest.fail("a cached reference was embedded again"))
    result = judgekit.check(ORIN, ["art/b/01.png", "art/a/01.png"], cast="cast")
    assert [image.verdict for image in result.images] == ["same", "different"]


@pytest.mark.model
def test_unreadable_image_is_reported_with_other_results(workspace, disabled_models, cli):
    Path("art/cut.png").write_bytes(b"not a picture")
    result = cli("identify", "cast", "art", "--json")
    assert (result.exit_code, len(result.document["images"])) == (2, 3)
    assert "cut.png" in result.stderr


@pytest.fixture
def cast_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("cast/Mary Jane/1.png", "cast/bo/poses/1.png", "cast/runs/images/0.jpg", "art/a/1.png", "art/b/1.png"):
        Path(name).parent.mkdir(parents=True)
        Path(name).touch()


def parse_expectations(rows):
    Path("e.csv").write_text(f"File;Who\n{rows}")
    cast = read_cast([Path("cast")], Path("cast/runs"))
    assert [cast_entry.id for cast_entry in cast] == ["bo", "Mary Jane"]
    return {
        path.as_posix(): character_ids
        for path, character_ids in read_expected_characters(Path("e.csv"), [*Path("art").glob("*/*")], cast).items()
    }


def test_row_lists_several_characters_or_none(cast_files):
    assert parse_expectations("a\\1.png;mary_jane, BO\nart/b/1.png;") == {
        "art/a/1.png": {"Mary Jane", "bo"},
        "art/b/1.png": set(),
    }


@pytest.mark.parametrize(
    ("rows", "message"),
    [("a/1.png;Mary Jan", "line 2: the cast has no character.*Did you mean"), ("1.png;bo", "give its folder too")],
)
def test_ambiguous_row_is_rejected(cast_files, rows, message):
    with pytest.raises(judgekit.InputError, match=message):
        parse_expectations(rows)


@pytest.mark.parametrize(
    ("cast", "message"),
    [(["art/a"], "holds no character"), (["gone"], "was not found"), (["art", "./art/../art"], "same name")],
)
def test_invalid_cast_reports_error(cast_files, cast, message):
    with pytest.raises(judgekit.InputError, match=message):
        judgekit.identify(cast, "art")
