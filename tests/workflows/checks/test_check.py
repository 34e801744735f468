import io
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import judgekit
from judgekit.analysis import check_verdicts
from judgekit.report import check_pages
from tests.support.browser import PHONE_VIEWPORT, fits_viewport
from tests.support.mock_server import judge_by_colors

pytestmark = pytest.mark.model

WREN = "wren/character.toml"


def test_cached_check_loads_no_model_and_is_keyed_by_content(workspace, disabled_models, cli):
    Path("same/waving.png").rename("renamed.png")
    passed = cli("check", WREN, "renamed.png", "same", "--json")
    assert passed.exit_code == 0
    first = passed.document["images"][0]
    assert (first["path"], first["verdict"]) == ("renamed.png", "same")
    assert set(first["lenses"]) == {"local/siglip", "local/dinov2"}
    assert {image["isolated"] for image in passed.document["images"]} == {"alpha", "plain background"}

    flagged = cli("check", "WREN", "renamed.png", "different/baker.png")
    assert flagged.exit_code == 1
    assert flagged.stdout.index("different  different/baker.png") < flagged.stdout.index("renamed.png")
    assert "no calibration" in flagged.stdout


def test_unreadable_images_are_reported_with_other_results(workspace, disabled_models, cli):
    Path("cut.png").write_bytes(Path("same/waving.png").read_bytes()[:5000])
    Image.new("RGBA", (64, 64)).save("empty.png")
    result = cli("check", WREN, "cut.png", "same/waving.png", "gone.png", "empty.png", "--json")
    assert result.exit_code == 2
    assert [image["verdict"] for image in result.document["images"]] == ["same"]
    assert {image["path"] for image in result.document["unreadable"]} == {"cut.png", "gone.png", "empty.png"}
    assert "cut.png: is damaged" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([WREN], "needs a picture"),
        (["nobody", "same"], "no character 'nobody'"),
        ([WREN, "same/waving.png", "--box", "0,0,5000,50"], "reaches outside"),
        ([WREN, "same/waving.png", "--box", "50,50,10,10"], "no area"),
        ([WREN, "same/waving.png", "--box", "nobody=0,0,50,50"], "no character 'nobody'"),
        ([WREN, "same/waving.png", "--mask", "hair"], "no mask of the same name"),
        ([WREN, "same/waving.png", "--protocol", "panel.toml"], "OPENAI_API_KEY"),
    ],
)
def test_invalid_input_reports_error(workspace, disabled_models, cli, arguments, message):
    result = cli("check", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr


def test_each_character_in_scene_is_checked_separately(workspace):
    """Orin's character file has only a name and a reference."""
    Path("orin.toml").write_text('name = "Orin"\nreferences = ["different/laughing.png"]')
    figures = [Image.open(name).convert("RGBA") for name in ("same/waving.png", "different/lighting.png")]
    width, height = figures[0].size
    noise = np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8)
    scene = Image.fromarray(noise).resize((2 * width, height), Image.Resampling.BICUBIC)
    mask = Image.new("L", scene.size)
    for index, figure in enumerate(figures):
        scene.paste(figure, (index * width, 0), figure)
        mask.paste(255, (index * width, 0), figure)
    scene.save("scene.jpg"), mask.save("mask.png")
    Path("boxes.csv").write_text(
        "image,character,left,top,right,bottom\n"
        f"scene.jpg,Wren,0,0,{width},{height}\nscene.jpg,orin.toml,0.5,0,1,1\nscene.jpg,wren,0.5,0,1,1\n"
    )
    masked = judgekit.check(WREN, boxes="boxes.csv", mask="mask.png")
    outcomes = [(image.character, image.verdict, image.isolated) for image in masked.images]
    assert outcomes == [("wren", "same", "mask"), ("orin", "same", "mask"), ("wren", "different", "mask")]

    assert masked.images[1].box == (width, 0, 2 * width, height)


def judge_by_hair_saturation(call):
    def compute_saturated_fraction(data):
        pixels = np.asarray(Image.open(io.BytesIO(data)).reduce(4), int)
        red, green, blue = pixels[pixels.min(axis=2) < 240].T
        return np.mean((red - blue > 135) & (red - green > 95))

    reference, candidate = map(compute_saturated_fraction, call.images[:2])
    return "same" if judge_by_colors(call) == "same" and candidate > reference / 2 else "different"


def test_color_outside_measured_tolerance_is_flagged_with_verdict_unchanged(workspace, disabled_models, server, cli):
    images = ["hair/dull.png", "same/waving.png"]
    before = judgekit.check(WREN, images)
    assert before.passed
    assert [(note.part, note.text) for note in before.images[0].notes] == [
        ("hair_color", "37% duller than the reference")
    ]
    server.decide_response = judge_by_hair_saturation
    judgekit.sweep("panel.toml", "hair_color", axes=["saturation"], character=WREN)

    result = cli("check", WREN, *images, "--json")
    dull, waving = result.document["images"]
    assert (result.exit_code, dull["verdict"], dull["outside_tolerance"]) == (1, "same", ["hair_color"])
    assert "duller than the reference, outside its measured tolerance" in dull["notes"][0]["text"]
    assert (dull["flagged"], waving["flagged"], waving["notes"]) == (True, False, [])


@pytest.mark.browser
def test_configured_tolerance_flags_image_and_shows_part(workspace, disabled_models, open_page):
    text = Path(WREN).read_text()
    for tolerance, is_flagged in ((0.4, False), (0.1, True)):
        Path(WREN).write_text(
            text.replace("variants.dull", f"tolerance = {{ saturation = {tolerance} }}\nvariants.dull")
        )
        result = judgekit.check(WREN, ["hair/dull.png", "same"])
        assert [image.path for image in result.images if image.flagged] == ["hair/dull.png"] * is_flagged
    page = open_page(Path(result.report).resolve(), viewport=PHONE_VIEWPORT)
    assert "37% duller than the reference, outside your tolerance of 10%" in page.locator(".shot").first.inner_text()
    assert page.locator(".shot").first.locator(".pair img").count() == 2
    assert fits_viewport(page)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tolerance = { saturation = 10 }", "write 0.1 for 10%"),
        ("tolerance = { hue = 0.1 }", "in degrees"),
        ("tolerance = {}", "needs saturation, hue or lightness"),
        ("tolerance = { hue = 8 }", "give it a `region`"),
    ],
)
def test_invalid_tolerance_is_rejected(workspace, disabled_models, line, message):
    Path(WREN).write_text(f"{Path(WREN).read_text()}\n[elements.eyes]\n{line}")
    with pytest.raises(judgekit.InputError, match=rf"elements\.eyes\.tolerance.*{message}"):
        judgekit.check(WREN, "same/waving.png")


def test_only_boundary_images_are_escalated(workspace, disabled_models, server, cli, monkeypatch):
    images = [Path(name).resolve() for name in ("hair/dull.png", "same/waving.png", "different/baker.png")]
    boundary_scores, apply_thresholds = (
        judgekit.check(WREN, images[0]).images[0].lenses,
        check_verdicts.apply_thresholds,
    )
    monkeypatch.setattr(
        check_verdicts,
        "apply_thresholds",
        lambda detection, thresholds: (
            replace(detection, verdict="boundary")
            if detection.lenses == boundary_scores
            else apply_thresholds(detection, thresholds)
        ),
    )
    shutil.copy("hair/dull.png", "twin.png")
    server.decide_response = judge_by_hair_saturation
    judged = cli("check", WREN, *images, "twin.png", "--protocol", "panel.toml", "--json").document
    assert [image["verdict"] for image in judged["images"]] == ["different", "same", "different", "different"]
    assert [len(image["votes"]) for image in judged["images"]] == [2, 0, 0, 2]
    # Each judge: two opening and two closing controls, the lookalike, and one boundary image, twice.
    assert len(server.calls) == 2 * (4 + 1 + 2)
    assert not any(b"dull" in call.body[:2000] or "dull" in call.text for call in server.calls)
    for page in (judged["report"], judged["characters"][0]["referral"]["report"]):
        assert str(Path.cwd()) not in Path(page).read_text()

    server.calls.clear()
    assert judgekit.check(WREN, images, protocol="panel.toml").images[0].verdict == "different"
    assert not server.calls

    server.decide_response = lambda call: "same_unsure" if judge_by_colors(call) == "same" else "different"
    assert judgekit.check(WREN, images, protocol="panel.toml", fresh=True).images[0].verdict == "boundary"
    server.decide_response = judge_by_colors
    assert judgekit.check(WREN, images, protocol="panel.toml", fresh=True).images[0].verdict == "same"

    server.decide_response = lambda call: "same"
    invalid_result = cli("check", WREN, *images, "--protocol", "panel.toml", "--fresh", "--json")
    assert (invalid_result.exit_code, invalid_result.document["images"][0]["verdict"]) == (3, "boundary")


def test_report_distinguishes_equal_file_names_and_has_no_absolute_path(workspace, disabled_models):
    shutil.copy("same/waving.png", "hair/01.png"), shutil.copy("different/baker.png", "different/01.png")
    images = [Path(name).resolve() for name in ("hair/01.png", "different/01.png", "gone.png")]
    page = Path(judgekit.check(Path(WREN).resolve(), images, runs=Path("runs").resolve()).report).read_text()
    assert "<b>hair/01.png</b>" in page and "<b>different/01.png</b>" in page
    assert str(Path.cwd().parent) not in page


def test_character_image_among_controls_changes_no_verdict(workspace):
    images = ["same/waving.png", "same/copy1.jpg", "different/baker.png"]
    shutil.copy("same/copy3.jpg", "wren/others/a.jpg")
    Path(WREN).write_text(Path(WREN).read_text().replace("others/*.png", "others"))
    for _ in range(2):
        result = judgekit.check(WREN, images)
        assert [image.verdict for image in result.images] == ["same", "same", "different"]
        assert "Not used as a control, since it is a picture of Wren: a.jpg." in result.notices


@pytest.mark.browser
def test_report_sorts_worst_first_and_escapes_file_names(workspace, disabled_models, open_page):
    name = "<img src=x onerror=alert(1)>.png"
    shutil.copy("different/baker.png", name)
    page = open_page(Path(judgekit.check(WREN, ["same/waving.png", name]).report).resolve(), viewport=PHONE_VIEWPORT)
    assert page.locator(".shot p:first-child").all_inner_texts() == [name, "same/waving.png"]
    assert fits_viewport(page)


def test_report_of_1000_images_is_under_5_mb(workspace, disabled_models):
    result = judgekit.check(WREN, "different/baker.png")
    images = [replace(result.images[0], path=f"art/{index}.png") for index in range(1000)]
    check_pages.write_check_page(replace(result, images=images), [b""], lambda _: bytes(9000), Path("page.html"))
    assert Path("page.html").stat().st_size < 5_000_000
    assert Path("page.html").read_text().count("art/") >= 1000
