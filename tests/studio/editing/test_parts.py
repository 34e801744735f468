"""Selecting parts by layer, and by clicks on a flat image."""

import pytest
from PIL import Image, ImageDraw

from judgekit.studio.editing.parts import (
    add_part,
    add_proposed_parts,
    apply_part_click,
    delete_part,
    find_part_at_point,
    rename_part,
    separate_part,
)
from judgekit.studio.editing.previews import render_part_highlight
from judgekit.studio.editing.transaction import undo_edit
from judgekit.variants.artwork import read_artwork
from tests.support import synthetic_character

HAIR_POINT, COAT_POINT, BELT_POINT, BOOTS_POINT, BACKGROUND_POINT = (
    (0.5, 0.08),
    (0.36, 0.55),
    (0.5, 0.73),
    (0.5, 0.93),
    (0.02, 0.02),
)


def sample_region_mask(editor, element, *points):
    region = read_artwork(editor.project.character_path).get_region_mask(element)
    return [bool(region[int(y * 256), int(x * 256)] > 0.5) for x, y in points]


def test_click_on_layered_art_selects_top_layer(editor):
    assert find_part_at_point(editor.project, BELT_POINT) == "belt"
    assert find_part_at_point(editor.project, BOOTS_POINT) is None
    assert editor.apply_edit(add_part, BOOTS_POINT) == "boots"
    editor.apply_edit(apply_part_click, "boots", COAT_POINT, add=True)
    assert editor.toml_data["elements"]["boots"]["layers"] == ["boots", "coat"]
    editor.apply_edit(apply_part_click, "boots", BOOTS_POINT, add=False)
    assert sample_region_mask(editor, "boots", BOOTS_POINT, COAT_POINT, BELT_POINT) == [False, True, False]
    assert "boots.removed" in editor.variant_names
    with editor.assert_rejected("at least one layer"):
        editor.apply_edit(apply_part_click, "boots", COAT_POINT, add=False)
    with editor.assert_rejected("No layer has anything there"):
        editor.apply_edit(add_part, BACKGROUND_POINT)


@pytest.mark.model
def test_clicks_on_flat_image_keep_one_mask_file_and_can_be_undone(editor):
    editor.workspace.write_flat_character("")
    part = editor.apply_edit(add_part, HAIR_POINT)
    assert sample_region_mask(editor, part, HAIR_POINT, BOOTS_POINT, BACKGROUND_POINT) == [True, False, False]
    assert editor.project_view.find_part(part).variants
    files_after_first_click = editor.read_files()
    editor.apply_edit(apply_part_click, part, BOOTS_POINT, add=True)
    assert sample_region_mask(editor, part, HAIR_POINT, BOOTS_POINT, COAT_POINT) == [True, True, False]
    assert len(list(editor.directory.glob("parts/*"))) == 1
    undo_edit(editor.undo_record)
    assert editor.read_files() == files_after_first_click


@pytest.mark.model
def test_manually_edited_mask_is_extended_and_not_deleted(editor):
    editor.workspace.write_flat_character("")
    part = editor.apply_edit(add_part, HAIR_POINT)
    (file,) = editor.directory.glob("parts/*")
    with Image.open(file) as mask:
        ImageDraw.Draw(painted_mask := mask.convert("L")).rectangle((80, 180, 176, 194), fill=255)
    painted_mask.save(file)
    painted_content = file.read_bytes()
    editor.apply_edit(apply_part_click, part, BOOTS_POINT, add=True)
    assert sample_region_mask(editor, part, HAIR_POINT, BELT_POINT, BOOTS_POINT) == [True, True, True]
    assert file.read_bytes() == painted_content


@pytest.mark.model
def test_mask_referenced_by_backup_toml_is_not_deleted(editor):
    editor.workspace.write_flat_character("")
    part = editor.apply_edit(add_part, HAIR_POINT)
    (editor.directory / "backup.toml").write_text(editor.toml_text)
    editor.apply_edit(delete_part, part)
    assert list(read_artwork(editor.directory / "backup.toml").regions) == [part]


def test_separate_part_subtracts_it_from_overlapping_mask(editor):
    for name, box in {"coat": (80, 120, 176, 225), "belt": (80, 180, 176, 194)}.items():
        editor.workspace.save_image(f"{name}.png", synthetic_character.draw_layer("rectangle", box, "white"))
    editor.workspace.write_flat_character(
        '[elements.coat]\nregion = "coat.png"\n[elements.belt]\nregion = "belt.png"\n'
    )
    assert [part.overlapping_parts for part in editor.project_view.parts] == [[], ["coat"]]
    editor.apply_edit(separate_part, "belt")
    assert sample_region_mask(editor, "coat", COAT_POINT, BELT_POINT) == [True, False]
    assert not editor.project_view.find_part("belt").overlapping_parts
    assert (editor.directory / "coat.png").exists()


@pytest.mark.model
def test_proposed_parts_exclude_existing_parts(editor):
    editor.workspace.write_flat_character("")
    existing_part = editor.apply_edit(add_part, COAT_POINT)
    added_parts = editor.apply_edit(add_proposed_parts)
    assert [
        name for name in [existing_part, *added_parts] if sample_region_mask(editor, name, COAT_POINT) == [True]
    ] == [existing_part]
    with editor.assert_rejected("no more parts"):
        editor.apply_edit(add_proposed_parts)


def test_anchor_and_highlight_are_specific_to_each_part(editor):
    parts = editor.project_view.parts
    assert len(parts) == 3
    for part in parts:
        assert sample_region_mask(editor, part.name, part.anchor) == [True]
    assert render_part_highlight(editor.project, "belt") != render_part_highlight(editor.project, "badge")


@pytest.mark.parametrize(("name", "message"), [("Badge", "is taken"), ("hair colour", "is taken"), ("…", "letter")])
def test_rename_rejects_duplicate_or_empty_name(editor, name, message):
    with editor.assert_rejected(message):
        editor.apply_edit(rename_part, "belt", name, "")
