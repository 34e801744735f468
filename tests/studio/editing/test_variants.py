"""Editing and previewing of variants and stacks."""

import numpy as np
import pytest

from judgekit.imaging.transforms import decode_image
from judgekit.studio.editing.panel import set_comfyui_generator, set_openai_generator
from judgekit.studio.editing.parts import add_layer_part, delete_part, rename_part
from judgekit.studio.editing.previews import (
    render_new_variant_preview,
    render_reference_preview,
    render_stack_preview,
    render_variant_preview,
)
from judgekit.studio.editing.stacks import add_stack
from judgekit.studio.editing.variants import add_variant, delete_variant
from judgekit.studio.editing.views import NewVariant, UploadedFile
from tests.support import synthetic_character
from tests.support.workspace import get_verdicts_by_variant


@pytest.mark.slow
def test_preview_matches_saved_variant_and_protocol_runs(editor):
    long_hair = editor.make_upload("Long Hair.PNG", synthetic_character.draw_layers(long_hair=True)["6_hair"])
    variants_by_name = {
        "hair_color.green": NewVariant("hair_color", "recolor", hue=90, lightness=-0.2),
        "hair_color.long_hair": NewVariant("hair_color", "swap", layer="hair", image=long_hair),
        "belt.my_own": NewVariant(
            "belt",
            "picture",
            "My own",
            image=editor.make_upload("a.png", synthetic_character.draw_figure(marker_index=1)),
        ),
    }
    for name, new_variant in variants_by_name.items():
        original_files, preview = editor.read_files(), render_new_variant_preview(editor.project, new_variant)
        assert editor.read_files() == original_files
        assert editor.apply_edit(add_variant, new_variant) == name
        assert preview == render_variant_preview(editor.project, name) != render_reference_preview(editor.project)
    members = ["hair_color.long_hair", "badge.removed"]
    assert editor.apply_edit(add_stack, members) == "hair_color_and_badge"
    assert render_stack_preview(editor.project, members) == render_variant_preview(
        editor.project, "hair_color_and_badge"
    )
    assert set(get_verdicts_by_variant(editor.workspace.run_protocol())) >= {
        *variants_by_name,
        "belt.removed",
        "hair_color_and_badge",
    }


def test_described_variant_requires_generator(editor):
    editor.apply_edit(add_variant, NewVariant("belt", "describe", instruction='Make it a "rope" belt.'))
    assert editor.toml_data["elements"]["belt"]["variants"] == {"make_it_a": {"edit": 'Make it a "rope" belt.'}}
    assert [variant.is_rendered for variant in editor.project_view.find_part("belt").variants] == [False, True]
    editor.apply_edit(set_openai_generator)
    assert editor.project_view.generator.startswith("openai/")
    with editor.assert_rejected("not a ComfyUI workflow"):
        editor.apply_edit(set_comfyui_generator, UploadedFile("notes.json", b"[]"))


def test_implicit_removal_variant_changes_only_on_request(editor):
    editor.apply_edit(add_variant, NewVariant("belt", "recolor", "blue", hue=180))
    assert {"belt.removed", "belt.blue"} <= set(editor.variant_names)
    editor.apply_edit(delete_variant, "belt.removed")
    editor.apply_edit(delete_variant, "belt.blue")
    editor.apply_edit(delete_variant, "badge.removed")
    assert editor.variant_names == ["hair_color.dull"]
    assert editor.apply_edit(add_variant, NewVariant("badge", "remove")) == "badge.removed"


def test_remove_strips_region_layers(editor):
    editor.apply_edit(add_variant, NewVariant("hair_color", "remove"))
    assert not np.any(decode_image(render_variant_preview(editor.project, "hair_color.removed"))[8:20, 120:136, 3])


def test_remove_rejects_layers_owned_by_another_part(editor):
    editor.apply_edit(add_layer_part, "hair")
    with editor.assert_rejected("belong to the part 'hair'"):
        editor.apply_edit(add_variant, NewVariant("hair_color", "remove"))


@pytest.mark.parametrize(
    ("new_variant", "message"),
    [
        (NewVariant("belt", "recolor"), "Move a slider"),
        (NewVariant("belt", "remove"), "makes this change already"),
        (NewVariant("hair_color", "recolor", "Dull", hue=5), "is taken"),
        (NewVariant("hair_color", "recolor", "!!", hue=5), "letter or digit"),
        (NewVariant("belt", "picture", image=UploadedFile("notes.png", b"text")), "notes.png: is not an image"),
        (NewVariant("belt", "swap", layer="belt", other_layer="../front.png"), "no layer named"),
        (NewVariant("hat", "remove"), "no part 'hat'"),
    ],
)
def test_invalid_variant_reports_error(editor, new_variant, message):
    with editor.assert_rejected(message):
        editor.apply_edit(add_variant, new_variant)


def test_unusable_upload_is_rejected_and_not_saved(editor):
    with editor.assert_rejected("changes nothing"):
        editor.apply_edit(
            add_variant,
            NewVariant("belt", "picture", image=editor.make_upload("a.png", synthetic_character.draw_figure())),
        )
    undersized_upload = editor.make_upload("a.png", synthetic_character.draw_unrelated_character().resize((9, 9)))
    with editor.assert_rejected("full canvas size"):
        editor.apply_edit(add_variant, NewVariant("belt", "swap", layer="belt", image=undersized_upload))


def test_stack_is_updated_when_members_are_renamed_or_deleted(editor):
    editor.apply_edit(add_stack, ["belt.removed", "badge.removed", "hair_color.dull"], "All")
    assert editor.apply_edit(rename_part, "belt", "Brass belt", "with a buckle") == "brass_belt"
    editor.apply_edit(delete_variant, "badge.removed")
    assert editor.toml_data["stacks"] == {"all": {"of": ["brass_belt.removed", "hair_color.dull"]}}
    editor.apply_edit(delete_part, "hair_color")
    assert not editor.project_view.stacks
    assert not editor.project_view.errors
