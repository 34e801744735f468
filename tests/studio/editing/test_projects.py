"""Project discovery and creation, and editing of image lists and judges."""

import tomllib

import pytest

import judgekit
from judgekit.studio.editing.image_lists import add_gallery_images, add_project_as_control, remove_gallery_image
from judgekit.studio.editing.panel import add_judge, remove_judge, set_budget
from judgekit.studio.editing.previews import render_reference_preview
from judgekit.studio.editing.projects import create_project, find_projects
from judgekit.studio.editing.views import UploadedFile
from tests.support import synthetic_character
from tests.support.shared import REPOSITORY_ROOT
from tests.support.workspace import CLAUDE, GPT


def test_find_projects_pairs_bundled_characters_with_their_protocols():
    projects_by_key = {
        project.key: (project.name, project.protocol_path.name)
        for project in find_projects(REPOSITORY_ROOT / "protocols")
    }
    assert projects_by_key == {"orin": ("Orin", "protocol.toml"), "wren": ("Wren", "demo.toml")}


def test_invalid_character_is_listed_with_its_error(editor):
    editor.project.character_path.write_text('name = "Toy')
    assert len(find_projects(editor.directory)) == 1
    assert editor.project_view.size is None
    assert "is not valid TOML" in str(editor.project_view.errors[0])


@pytest.mark.model
def test_project_created_from_images_can_be_planned(editor):
    uploads = [
        editor.make_upload("..\\..\\front?.png", synthetic_character.draw_figure()),
        editor.make_upload("side", synthetic_character.draw_figure(long_hair=True)),
    ]
    project = create_project(editor.directory, ' Míka "Mk II" ', uploads)
    toml_data = tomllib.loads(project.character_path.read_text(encoding="utf-8"))
    assert project.character_path == editor.directory / "míka_mk_ii" / "character.toml"
    assert (toml_data["name"], toml_data["references"]) == ('Míka "Mk II"', ["art/front.png", "art/side.png"])
    assert any(trial.role == "variant" for trial in judgekit.plan(project.protocol_path).trials)


def test_uploaded_layers_are_composited_in_name_order(editor):
    layers = [
        editor.make_upload(f"{name}.png", image) for name, image in reversed(synthetic_character.draw_layers().items())
    ]
    project = create_project(editor.directory, "Layered", layers, as_layers=True)
    assert render_reference_preview(project) == render_reference_preview(editor.project)


def test_failed_project_creation_leaves_no_files(editor):
    valid_upload, original_entries = (
        editor.make_upload("good.png", synthetic_character.draw_figure()),
        set(editor.directory.iterdir()),
    )
    for name, uploads, message in [
        ("Mika", [valid_upload, UploadedFile("cut.png", valid_upload.data[:200])], "cut.png: is damaged"),
        ("Mika", [UploadedFile("art.psd", b"8BPS")], "^art.psd: "),
        ("Mika", [], "Choose a picture"),
        (" ", [valid_upload], "a name"),
        ("TOY", [valid_upload], "named Toy here already"),
    ]:
        with editor.assert_rejected(message):
            create_project(editor.directory, name, uploads)
    assert set(editor.directory.iterdir()) == original_entries


def test_controls_are_deduplicated_and_removal_expands_glob_and_keeps_file(editor):
    editor.workspace.write_character(header='layers = "layers"\ncontrols = ["others/*.png"]')
    editor.workspace.save_image("others/a.png", synthetic_character.draw_unrelated_character())
    duplicate_upload, new_upload = (
        editor.make_upload("a.png", synthetic_character.draw_unrelated_character()),
        editor.make_upload("a.png", synthetic_character.draw_unrelated_character().rotate(90)),
    )
    editor.apply_edit(add_gallery_images, "controls", [duplicate_upload, new_upload])
    assert [image.name for image in editor.project_view.image_lists["controls"]] == ["a.png", "a_2.png"]
    editor.apply_edit(remove_gallery_image, "controls", 0)
    assert editor.toml_data["controls"] == ["others/a_2.png"]
    assert (editor.directory / "others" / "a.png").exists()
    with editor.assert_rejected("Toy's own picture"):
        editor.apply_edit(add_project_as_control, editor.project)


def test_adding_and_removing_judges_preserves_other_settings(editor):
    editor.workspace.write_protocol(judge_settings="concurrency = 3  # slow line")
    editor.apply_edit(add_judge, "human/Sam")
    editor.apply_edit(add_judge, CLAUDE)
    editor.apply_edit(remove_judge, 1)
    editor.apply_edit(set_budget, 0.5)
    assert editor.project_view.judges == [GPT, "human/Sam", CLAUDE]
    assert "concurrency = 3  # slow line" in editor.project.protocol_path.read_text()
    assert judgekit.plan(editor.project.protocol_path).budget_usd == 0.5


@pytest.mark.parametrize(("model", "message"), [("human/sam", "a judge already"), ("opnai/x", "Did you mean 'openai'")])
def test_add_judge_rejects_invalid_model(editor, model, message):
    editor.project.protocol_path.unlink()
    editor.apply_edit(add_judge, "human/Sam")
    with editor.assert_rejected(message):
        editor.apply_edit(add_judge, model)


def test_completing_panel_removes_likeness_checks_only_once(editor):
    editor.workspace.write_protocol(judges=("local/siglip", "local/dinov2"))
    assert editor.apply_edit(add_judge, "human/Ana") == []
    assert editor.apply_edit(add_judge, "human/Ben") == ["local/siglip", "local/dinov2"]
    editor.apply_edit(add_judge, "local/siglip")
    editor.apply_edit(add_judge, "human/Cy")
    assert editor.project_view.judges == ["human/Ana", "human/Ben", "local/siglip", "human/Cy"]


def test_image_cannot_be_both_reference_and_control(editor):
    editor.workspace.write_character(header='layers = "layers"')
    pose, control = (
        editor.make_upload("pose.png", synthetic_character.draw_figure().rotate(20)),
        editor.make_upload("other.png", synthetic_character.draw_unrelated_character()),
    )
    editor.apply_edit(add_gallery_images, "references", [pose])
    editor.apply_edit(add_gallery_images, "controls", [control])
    with editor.assert_rejected("Toy's own picture"):
        editor.apply_edit(add_gallery_images, "controls", [pose])
    with editor.assert_rejected("listed as another character"):
        editor.apply_edit(add_gallery_images, "references", [control])
