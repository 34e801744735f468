import shutil
from pathlib import Path

import pytest

import judgekit
from judgekit.report.embedded_images import EmbeddedImages
from tests.report.factories import extract_page_text
from tests.support import synthetic_character


def read_report_text(result):
    return extract_page_text(Path(result.report).read_text(encoding="utf-8"))


def test_decision_and_retraction_refresh_all_reports_without_stored_images(workspace):
    results = [workspace.run_protocol(), workspace.run_protocol(fresh=True)]
    reference = Path("runs/images", f"{results[0].reference.image}.jpg").read_bytes()
    difference_maps = EmbeddedImages(Path(results[0].report)).difference_maps
    shutil.rmtree("runs/images")
    judgekit.decide("Toy", "belt", "keep", why="It is on the poster.")
    judgekit.retract("Toy", "badge.removed", why="A bad export.")
    for result in results:
        assert "In force for belt: Keep It is on the poster." in read_report_text(result)
        assert "Retracted: the ledger does not count this vote." in read_report_text(result)
    assert difference_maps and EmbeddedImages(Path(results[0].report)).difference_maps == difference_maps
    assert EmbeddedImages(judgekit.write_report(output="copy.html")).get_jpeg(results[0].reference.image) == reference


def test_report_without_images_keeps_its_text(workspace):
    result = workspace.run_protocol()
    shutil.rmtree("runs/images")
    Path(result.report).unlink()
    judgekit.write_report()
    assert "belt Can change" in read_report_text(result) and "exactly as judged" not in read_report_text(result)


@pytest.mark.parametrize("command", [("report", "-o"), ("export", "-o"), ("rate", "--as", "Bo", "--export")])
@pytest.mark.slow
def test_commands_do_not_overwrite_user_files(workspace, command):
    workspace.run_protocol()
    for name in ("character.toml", "front.png", "runs/judgekit.db"):
        header = Path(name).read_bytes()[:15]
        assert workspace.invoke_cli(*command, name).exit_code == 2
        assert Path(name).read_bytes()[:15] == header
    assert [workspace.invoke_cli(*command, "out").exit_code for _ in range(2)] == [0, 0]


@pytest.mark.slow
def test_export_separates_characters_with_same_name(workspace):
    first = workspace.run_protocol()
    workspace.save_image("other.png", synthetic_character.draw_figure(marker_index=5).rotate(180))
    workspace.save_image("other_hat.png", synthetic_character.draw_figure(marker_index=9).rotate(180))
    Path("other.toml").write_text(
        'name = "Toy"\nreferences = ["other.png"]\ncontrols = ["stranger.png"]\n'
        'elements.hat.variants.tall = { image = "other_hat.png" }\nelements.hat.keep = "His own."'
    )
    workspace.run_protocol(character="other.toml")
    files = {path.name: path for path in judgekit.export(first.run)}
    for name in ("style-guide.md", "model-sheet.html"):
        text = extract_page_text(files[name].read_text(encoding="utf-8"))
        assert "belt" in text and "His own" not in text and "stale" not in text
