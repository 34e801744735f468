"""Edits are atomic, and never overwrite an external change."""

import pytest

from judgekit.studio.editing.image_lists import add_gallery_images
from judgekit.studio.editing.parts import delete_part
from judgekit.studio.editing.previews import render_reference_preview
from judgekit.studio.editing.transaction import edit_project, undo_edit
from judgekit.studio.editing.variants import add_variant
from judgekit.studio.editing.views import EditConflictError, NewVariant
from tests.support import synthetic_character

GREEN_VARIANT = NewVariant("hair_color", "recolor", hue=90)


def test_edit_with_stale_version_raises_conflict(editor):
    version = editor.project_view.version
    editor.project.character_path.write_text(external_text := editor.toml_text + "# external edit\n")
    with pytest.raises(EditConflictError), edit_project(editor.project, version) as transaction:
        add_variant(transaction, GREEN_VARIANT)
    assert editor.toml_text == external_text


def test_external_change_during_edit_raises_conflict_and_rolls_back(editor):
    external_text = editor.toml_text + "# external edit\n"
    with (
        pytest.raises(EditConflictError),
        edit_project(editor.project, editor.project_view.version) as transaction,
    ):
        add_gallery_images(
            transaction, "controls", [editor.make_upload("new.png", synthetic_character.draw_unrelated_character())]
        )
        editor.project.character_path.write_text(external_text)
    assert editor.toml_text == external_text
    assert not list(editor.directory.glob("others/*"))


def test_modified_artwork_changes_version_and_preview(editor):
    version, original_preview = editor.project_view.version, render_reference_preview(editor.project)
    editor.workspace.save_image("layers/6_hair.png", synthetic_character.draw_layers(long_hair=True)["6_hair"])
    assert editor.project_view.version != version
    assert render_reference_preview(editor.project) != original_preview


def test_undo_restores_files_unless_they_changed_later(editor):
    original_files = editor.read_files()
    editor.apply_edit(
        add_variant,
        NewVariant(
            "belt", "picture", image=editor.make_upload("a.png", synthetic_character.draw_figure(marker_index=1))
        ),
    )
    undo_edit(editor.undo_record)
    assert editor.read_files() == original_files

    editor.apply_edit(add_variant, GREEN_VARIANT)
    editor.project.character_path.write_text(editor.toml_text + "# external edit\n")
    with editor.assert_rejected("changed on disk"):
        undo_edit(editor.undo_record)


def test_commit_allows_existing_errors_and_rejects_new_ones(editor):
    editor.project.character_path.write_text(editor.toml_text + '[elements.hat]\nlayers = ["hat"]\n')
    assert "no layer named 'hat'" in str(editor.project_view.errors[0])
    assert editor.apply_edit(add_variant, GREEN_VARIANT) == "hair_color.green"
    with editor.assert_rejected("from -1 to 1"):
        editor.apply_edit(add_variant, NewVariant("hair_color", "recolor", saturation=3))
    editor.apply_edit(delete_part, "hat")
    assert not editor.project_view.errors


def test_edit_preserves_crlf_and_comments(editor):
    crlf_text = ("# Mine.\n" + editor.toml_text).replace("\n", "\r\n")
    editor.project.character_path.write_bytes(b"\xef\xbb\xbf" + crlf_text.encode())
    editor.apply_edit(add_variant, GREEN_VARIANT)
    added_line = "variants.green = { hue = 90 }\r\n"
    assert editor.project.character_path.read_bytes().decode("utf-8-sig").replace(added_line, "") == crlf_text


def test_edit_rejects_symlink_outside_project_directory(editor, tmp_path_factory):
    (editor.directory / "others").symlink_to(outside_directory := tmp_path_factory.mktemp("elsewhere"))
    with editor.assert_rejected("only inside its folder"):
        editor.apply_edit(
            add_gallery_images,
            "controls",
            [editor.make_upload("new.png", synthetic_character.draw_unrelated_character())],
        )
    assert not list(outside_directory.iterdir())
