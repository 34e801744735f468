import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import judgekit
from tests.support import synthetic_character
from tests.support.mock_server.fixtures import WORKFLOW_PATH
from tests.support.workspace import get_findings_by_element, get_verdicts_by_variant

GENERATOR_TOML = '[generator]\nmodel = "openai/gpt-image-2.6-flare"\nprice_per_image = 0.04\n'
EDITS_TOML = """
[elements.belt]
description = "the yellow belt"
strip = true
[elements.coat]
description = "a navy coat"
variants.patched = { edit = "Patch the coat." }
"""


def draw_stripe(call):
    """Return the input image with a stripe whose position depends on the prompt."""
    image = Image.open(io.BytesIO(call.images[0])).convert("RGB")
    top = image.height * (0.7 if call.text.startswith("Remove") else 0.55)
    ImageDraw.Draw(image).rectangle((0, top, image.width, top + image.height * 0.06), fill=(90, 90, 90))
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()


@pytest.fixture
def workspace(workspace):
    workspace.server.edit_image = draw_stripe
    workspace.write_flat_character(EDITS_TOML)
    workspace.write_protocol(tables=GENERATOR_TOML)
    return workspace


def pop_edit_calls(workspace):
    return [call for call in workspace.pop_calls() if call.api in ("edits", "comfyui")]


def test_prompt_changes_one_element_and_preserves_the_others(workspace):
    result = workspace.run_protocol()
    patch, remove = sorted(call.text for call in pop_edit_calls(workspace))
    assert patch.startswith("Patch the coat.") and "the yellow belt" in patch and "navy" not in patch
    assert remove.startswith("Remove the yellow belt.") and "a navy coat" in remove
    assert get_findings_by_element(result) == {"belt": "droppable", "coat": "droppable"}
    assert result.cost_usd == pytest.approx(0.08 + sum(judge.cost_usd for judge in result.judges))


@pytest.mark.slow
def test_rerun_uses_cached_images_and_one_variant_can_be_regenerated(workspace):
    assert judgekit.plan("protocol.toml").generation_usd == pytest.approx(0.08)
    result = judgekit.make_variants("protocol.toml")
    assert Path(result.sheets[0]).exists() and {call.api for call in workspace.pop_calls()} == {"edits"}
    workspace.run_protocol()
    assert pop_edit_calls(workspace) == [] and judgekit.plan("protocol.toml").generation_usd == 0
    workspace.run_protocol(regenerate=["coat.patched"])
    assert [call.text[:5] for call in pop_edit_calls(workspace)] == ["Patch"]
    assert "Did you mean 'coat.patched'" in workspace.get_input_errors(regenerate=["coat.pached"])


def test_pixels_outside_mask_equal_reference(workspace):
    mask = Image.new("L", (256, 256))
    ImageDraw.Draw(mask).rectangle((80, 120, 176, 225), fill=255)
    workspace.save_image("mask.png", mask)
    workspace.write_flat_character('elements.coat.variants.patched = { edit = "Patch the coat.", mask = "mask.png" }')
    workspace.run_protocol()
    ((digest,),) = workspace.query_store("SELECT image FROM generated")
    reference = Image.alpha_composite(Image.new("RGBA", (256, 256), "white"), synthetic_character.draw_figure())
    changed = (np.asarray(Image.open(f"runs/images/{digest}.png")) != np.asarray(reference)).any(axis=2)
    assert changed.any() and not changed[np.asarray(mask) == 0].any()


@pytest.mark.parametrize("outcome", ["moderation_blocked", "unchanged"])
def test_failed_job_affects_only_its_variant(workspace, outcome):
    def edit_or_fail(call):
        return (
            draw_stripe(call)
            if call.text.startswith("Remove")
            else call.images[0]
            if outcome == "unchanged"
            else outcome
        )

    workspace.server.edit_image = edit_or_fail
    result = workspace.run_protocol()
    assert (result.status, get_verdicts_by_variant(result)) == ("valid", {"belt.removed": "same"})
    assert get_findings_by_element(result)["coat"] == "untested" and "coat.patched" in result.notices[0]


@pytest.mark.slow
def test_generating_stays_within_the_budget(workspace):
    workspace.write_protocol("budget_usd = 0.05", tables=GENERATOR_TOML)
    judgekit.make_variants("protocol.toml")
    for _ in range(2):
        capped = workspace.run_protocol()
        assert capped.status == "incomplete" and capped.cost_usd <= 0.05
    assert len(pop_edit_calls(workspace)) == 1
    workspace.write_protocol(tables=GENERATOR_TOML)
    assert set(get_findings_by_element(workspace.run_protocol()).values()) == {"droppable"}


def test_plan_without_generator_lists_images_to_supply(workspace):
    workspace.write_protocol()
    missing_trials = [trial for trial in judgekit.plan("protocol.toml").trials if trial.made == "to-supply"]
    assert [trial.variant for trial in missing_trials] == ["belt.removed", "coat.patched"]
    assert missing_trials[1].prompt in workspace.invoke_cli("plan", "protocol.toml").stdout
    assert "needs an image model" in workspace.get_input_errors()


def test_comfyui_generates_variants(workspace):
    workspace.write_protocol(
        tables=f"[generator]\nmodel = 'comfyui'\nworkflow = '{WORKFLOW_PATH}'\nbase_url = '{workspace.server.url}'"
    )
    assert set(get_verdicts_by_variant(workspace.run_protocol())) == {"belt.removed", "coat.patched"}
    assert [call.api for call in pop_edit_calls(workspace)] == ["comfyui"] * 2
