from pathlib import Path

import pytest
from PIL import Image

import judgekit
from judgekit.vision.color.drift import DriftDetector
from tests.support import synthetic_character
from tests.support.workspace import get_findings_by_element, get_variant_trial

DULL_HAIR_RGB = (176, 92, 86)
HAIR_COLOR_TOML = '[elements.hair_color]\nregion = { color = "#c0504d" }\n'
LONG_HAIR_TOML = '[elements.hairstyle]\nvariants.long = { image = "long.png" }\n'


def reject_dull_hair(features, call):
    return "different" if features.hair_chroma < 0.9 else "same"


def test_drifted_failure_is_rebuilt_and_color_is_implicated(workspace):
    workspace.save_image("long.png", synthetic_character.draw_figure(long_hair=True, hair=DULL_HAIR_RGB))
    workspace.write_flat_character(LONG_HAIR_TOML + HAIR_COLOR_TOML)
    workspace.set_judge_rule(reject_dull_hair)
    result = workspace.run_protocol()
    supplied, locked = get_variant_trial(result, "hairstyle.long"), result.trials[-1]
    assert (supplied.drift, supplied.verdict) == ("drifted", "different")
    assert (locked.locks, locked.locked_colors, locked.drift) == ("hairstyle.long", ["hair_color"], "clean")
    assert get_findings_by_element(result) == {"hairstyle": "droppable", "hair_color": "implicated"}
    workspace.pop_calls()
    assert workspace.run_protocol() == result and not workspace.server.calls


def test_without_regions_drift_is_a_hint_that_changes_no_finding(workspace):
    workspace.save_image("long.png", synthetic_character.draw_figure(long_hair=True, hair=DULL_HAIR_RGB))
    workspace.write_flat_character(LONG_HAIR_TOML)
    workspace.set_judge_rule(reject_dull_hair)
    result = workspace.run_protocol()
    trial = get_variant_trial(result, "hairstyle.long")
    assert (trial.drift, get_findings_by_element(result)) == ("not-checked", {"hairstyle": "essential"})
    assert any(measurement.hint and measurement.drift == "drifted" for measurement in trial.inspection.readings)


def test_unlocatable_region_is_not_checked_unless_specified(workspace):
    moved = synthetic_character.draw_figure(hair=(60, 170, 60)).rotate(90)
    workspace.save_image("long.png", moved)
    workspace.write_flat_character(LONG_HAIR_TOML + HAIR_COLOR_TOML)
    assert judgekit.plan("protocol.toml").trials[0].drift == "not-checked"
    workspace.write_flat_character(
        LONG_HAIR_TOML.replace(" }", ", regions.hair_color = [10, 90, 60, 170] }") + HAIR_COLOR_TOML
    )
    assert judgekit.plan("protocol.toml").trials[0].drift == "drifted"


def test_swapped_layer_of_another_color_is_detected(workspace):
    workspace.save_image("alt.png", synthetic_character.draw_layers(long_hair=True, hair=DULL_HAIR_RGB)["6_hair"])
    swap = '[elements.hairstyle]\nlayers = ["hair"]\nvariants.long = { swap = { hair = "alt.png" } }\n'
    workspace.write_character(swap + '[elements.hair_color]\nregion = { layers = ["hair"] }')
    workspace.set_judge_rule(reject_dull_hair)
    assert get_findings_by_element(workspace.run_protocol()) == {"hairstyle": "droppable", "hair_color": "implicated"}


def test_supplied_stacks_and_rebuild_yield_expected_findings(workspace):
    workspace.save_image("bare.png", synthetic_character.draw_figure(without=["belt"]))
    workspace.save_image("long.png", synthetic_character.draw_figure(long_hair=True))
    workspace.save_image("paired.png", synthetic_character.draw_figure(long_hair=True, marker_index=3))
    workspace.save_image(
        "hardest.png",
        synthetic_character.draw_figure(long_hair=True, marker_index=9, without=["badge"], hair=DULL_HAIR_RGB),
    )
    workspace.save_image(
        "rebuilt.png", synthetic_character.draw_figure(long_hair=True, marker_index=9, without=["badge"])
    )
    workspace.write_flat_character(f"""{LONG_HAIR_TOML}{HAIR_COLOR_TOML}
        [elements.hardware]
        variants.removed = {{ image = "bare.png", change = "removed" }}
        [elements.costume]
        [elements.accessories]
        [stacks.paired]
        image = "paired.png"
        changes = ["hairstyle", "costume"]
        [stacks.hardest]
        image = "hardest.png"
        changes = ["hairstyle", "costume", "accessories"]
        [stacks.hardest_again]
        image = "rebuilt.png"
        rebuilds = "hardest"
        locks = "hair_color"
    """)
    workspace.set_judge_rule(reject_dull_hair)
    result = workspace.run_protocol()
    assert get_findings_by_element(result) == {
        "hairstyle": "droppable",
        "hardware": "droppable",
        "hair_color": "implicated",
        "costume": "untested",
        "accessories": "untested",
    }
    assert {row.stack: row.verdict for row in result.stacks} == {"paired": "same", "hardest": "same"}
    assert len(result.trials) == 7


def test_color_only_change_never_passes_for_its_element(workspace):
    workspace.save_image("long.png", synthetic_character.draw_figure(hair=DULL_HAIR_RGB))
    workspace.write_flat_character(LONG_HAIR_TOML + HAIR_COLOR_TOML)
    for answer, finding in (("different", "confounded"), ("same", "untested")):
        workspace.set_judge_rule(lambda features, call, answer=answer: answer)
        result = workspace.run_protocol(fresh=True)
        assert get_findings_by_element(result)["hairstyle"] == finding
        assert "the edit did not take" in result.notices[0]


@pytest.mark.parametrize(("name", "size_px"), [("long.png", 256), ("long.jpg", 256), ("long.png", 512)])
def test_unchanged_variant_is_rejected_before_any_vote(workspace, name, size_px):
    opaque_image = Image.alpha_composite(
        Image.new("RGBA", (256, 256), "white"), synthetic_character.draw_figure()
    ).convert("RGB")
    workspace.save_image(name, opaque_image.resize((size_px, size_px), Image.Resampling.LANCZOS), quality=92)
    workspace.write_flat_character(LONG_HAIR_TOML.replace("long.png", name))
    assert f"elements.hairstyle.variants.long: {name} looks the same as the reference" in workspace.get_input_errors()


def test_duplicate_variants_are_rejected(workspace):
    for name in ("long.png", "again.webp"):
        workspace.save_image(name, synthetic_character.draw_figure(long_hair=True), lossless=True)
    workspace.write_flat_character(LONG_HAIR_TOML + 'variants.again = { image = "again.webp" }')
    assert "again.webp is the same picture as hairstyle.long" in workspace.get_input_errors()


def test_plan_writes_contact_sheet_without_calls(workspace):
    (sheet,) = judgekit.plan("protocol.toml", sheet=True).sheets
    assert Image.open(Path(sheet)).width > 500 and not workspace.server.calls


def test_color_changed_intentionally_by_stack_is_not_locked(workspace):
    workspace.save_image("both.png", synthetic_character.draw_figure(without=["belt"], hair=DULL_HAIR_RGB))
    stack = '[elements.belt]\n[stacks.both]\nimage = "both.png"\nchanges = ["hair_color", "belt"]'
    workspace.write_flat_character(HAIR_COLOR_TOML + HAIR_COLOR_TOML.replace("hair_color", "hairstyle") + stack)
    workspace.set_judge_rule(reject_dull_hair)
    result = workspace.run_protocol()
    assert (result.stacks[0].verdict, len(result.trials)) == ("different", 3)


def test_color_lock_that_leaves_drift_is_not_judged(workspace, monkeypatch):
    monkeypatch.setattr(DriftDetector, "lock_colors", lambda self, candidate, *_: (candidate, []))
    workspace.save_image("long.png", synthetic_character.draw_figure(long_hair=True, hair=DULL_HAIR_RGB))
    workspace.write_flat_character(LONG_HAIR_TOML + HAIR_COLOR_TOML)
    workspace.set_judge_rule(reject_dull_hair)
    result = workspace.run_protocol()
    assert get_findings_by_element(result) == {"hairstyle": "confounded", "hair_color": "untested"}
    assert len(result.trials) == 3 and "could not be locked" in result.notices[0]


def test_changed_mask_starts_new_run(workspace):
    workspace.save_image("long.png", synthetic_character.draw_figure(long_hair=True))
    workspace.write_flat_character(
        LONG_HAIR_TOML.replace(" }", ', regions.hair_color = "mask.png" }') + HAIR_COLOR_TOML
    )
    drifts = []
    for layer_name in ("2_coat", "6_hair"):
        workspace.save_image("mask.png", synthetic_character.draw_layers(long_hair=True)[layer_name])
        drifts.append(get_variant_trial(workspace.run_protocol(), "hairstyle.long").drift)
    assert drifts == ["drifted", "clean"]


YELLOW, OTHER_NAVY = (235, 200, 30), (45, 60, 105)
COAT_COLOR_TOML = '[elements.coat_color]\nregion = { color = "#1e326e" }\n'


def draw_figure_with_coat(color):
    layers, image = (
        synthetic_character.draw_layers(),
        Image.new("RGBA", (synthetic_character.SIZE_PX, synthetic_character.SIZE_PX)),
    )
    layers["2_coat"] = synthetic_character.draw_layer("polygon", [(84, 120), (172, 120), (200, 225), (56, 225)], color)
    for layer in layers.values():
        image.alpha_composite(layer)
    return image


@pytest.mark.parametrize("region", ["", "region = { box = [80, 120, 176, 225] }\n"], ids=["no region", "a box"])
@pytest.mark.parametrize(("element", "color"), [("costume", YELLOW), ("costume", OTHER_NAVY), ("coat", YELLOW)])
def test_new_costume_is_not_recolored_to_watched_color(workspace, element, color, region):
    workspace.save_image("new.png", draw_figure_with_coat(color))
    workspace.write_flat_character(
        f'{COAT_COLOR_TOML}[elements.{element}]\n{region}variants.new = {{ image = "new.png" }}\n'
    )
    result = workspace.run_protocol()
    assert (
        not any(trial.locks for trial in result.trials) and get_variant_trial(result, f"{element}.new").drift != "clean"
    )


def test_color_is_locked_when_tested_element_does_not_overlap_it(workspace):
    workspace.save_image("marked.png", synthetic_character.draw_figure(marker_index=40, hair=DULL_HAIR_RGB))
    workspace.write_flat_character(HAIR_COLOR_TOML + '[elements.patch]\nvariants.added = { image = "marked.png" }\n')
    workspace.set_judge_rule(reject_dull_hair)
    assert get_findings_by_element(workspace.run_protocol()) == {"patch": "droppable", "hair_color": "implicated"}


def test_rejected_color_lock_names_element_it_would_repaint(workspace):
    workspace.save_image("new.png", draw_figure_with_coat(YELLOW))
    workspace.write_flat_character(COAT_COLOR_TOML + '[elements.costume]\nvariants.raincoat = { image = "new.png" }\n')
    workspace.set_judge_rule(lambda features, call: "different")
    result = workspace.run_protocol()
    assert get_findings_by_element(result)["costume"] == "confounded" and "might repaint costume" in result.notices[0]
