import asyncio
import shutil
from pathlib import Path

import pytest

import judgekit
from judgekit.variants.artwork import Artwork
from judgekit.variants.layers.variant_renderer import VariantRenderError
from tests.support import synthetic_character
from tests.support.mock_server import PERMANENT_FAULTS, UNREADABLE_FAULTS
from tests.support.workspace import (
    CLAUDE,
    ELEMENTS_TOML,
    GPT,
    LAYERED_HEADER_TOML,
    get_findings_by_element,
    get_variant_trial,
    get_verdicts_by_variant,
)


def reject_missing_belt_and_split_on_badge(features, call):
    return (
        "different"
        if "belt" in features.missing_elements or ("badge" in features.missing_elements and call.api == "messages")
        else "same"
    )


def test_run_derives_findings_from_votes(workspace):
    stack = '[stacks.plain]\nof = ["boots.removed", "hair_color.dull"]\n'
    workspace.write_character(
        f'{ELEMENTS_TOML}[elements.boots]\nlayers = ["boots"]\n[elements.coat]\ndescription = "navy"\n{stack}'
    )
    workspace.set_judge_rule(reject_missing_belt_and_split_on_badge)
    result = workspace.run_protocol()
    assert (result.run, result.status, result.weak_control, result.screen) == ("toy-0001", "valid", None, False)
    assert get_findings_by_element(result) == {
        "belt": "essential",
        "badge": "boundary",
        "hair_color": "tolerant",
        "boots": "droppable",
        "coat": "untested",
    }
    assert [(row.stack, row.verdict, row.elements) for row in result.stacks] == [
        ("plain", "same", ["boots", "hair_color"])
    ]
    assert [trial.id for trial in result.trials] == [f"{number:04d}" for number in range(1, 8)]
    assert {trial.drift for trial in result.trials if trial.role == "variant"} == {"clean"}
    assert len(workspace.server.calls) == 2 * (2 + 5 + 1 + 2 + 2 + 2)  # with a sample, two disputes and two closings
    assert result.cost_usd > 0 and result.estimate_usd > 0
    assert "<html" in Path(result.report).read_text(encoding="utf-8")


@pytest.mark.slow
def test_seed_determines_trial_order(workspace):
    def get_trial_order(seed, store_directory):
        workspace.write_protocol(f"seed = {seed}")
        return [trial.variant for trial in workspace.run_protocol(runs=store_directory).trials]

    workspace.write_numbered_variants(6)
    assert get_trial_order(1, "a") == get_trial_order(1, "b") != get_trial_order(2, "c")


@pytest.mark.parametrize("constant_answer", ["same", "different", "refused"])
def test_judge_that_fails_control_is_not_counted_or_called_again(workspace, constant_answer):
    workspace.write_protocol(judges=(GPT, GPT, CLAUDE))
    workspace.server.decide_response = lambda call: (
        constant_answer if call.api == "messages" else synthetic_character.make_judge_callback()(call)
    )
    result = workspace.run_protocol()
    assert (result.status, [judge.qualified for judge in result.judges]) == ("valid", [True, True, False])
    assert set(get_verdicts_by_variant(result).values()) == {"same"}
    assert sum(call.api == "messages" for call in workspace.server.calls) == 2
    assert [(vote.answer, vote.counted) for vote in get_variant_trial(result, "unrelated").votes][2] == (
        constant_answer,
        False,
    )


def test_invalid_run_has_no_findings_and_is_listed_in_next_run(workspace):
    workspace.server.decide_response = lambda call: (
        "same" if call.api == "messages" else synthetic_character.make_judge_callback()(call)
    )
    first = workspace.run_protocol()
    assert (first.status, first.measured, judgekit.ledger("Toy").measured) == ("invalid", [], [])
    assert len(workspace.pop_calls()) == 4
    workspace.set_judge_rule(lambda features, call: "same")
    second = workspace.run_protocol()
    assert (second.status, second.invalid_attempts) == ("valid", [first.run])
    assert first.run in Path(second.report).read_text(encoding="utf-8")


def test_same_model_twice_is_two_judges_with_separate_replies(workspace):
    workspace.write_protocol(judges=(GPT, GPT))
    answers = iter(["same", "different"])
    workspace.set_judge_rule(
        lambda features, call: next(answers, "refused") if "belt" in features.missing_elements else "same"
    )
    result = workspace.run_protocol()
    assert [judge.name for judge in result.judges] == [f"{GPT}#1", f"{GPT}#2"]
    assert get_findings_by_element(result)["belt"] == "boundary"
    workspace.pop_calls()
    workspace.set_judge_rule(lambda features, call: "same")
    workspace.write_protocol(judges=(GPT, GPT, GPT))
    assert [judge.reused_votes for judge in workspace.run_protocol().judges] == [5, 5, 0]


def test_refusal_is_final_and_not_a_vote(workspace):
    workspace.set_judge_rule(
        lambda features, call: "refused" if "belt" in features.missing_elements and call.api == "messages" else "same"
    )
    result = workspace.run_protocol()
    assert (result.status, get_verdicts_by_variant(result)["belt.removed"]) == ("valid", "undecided")
    assert (get_findings_by_element(result)["belt"], result.judges[1].refusals) == ("untested", 1)
    assert len(workspace.pop_calls()) == 16
    workspace.run_protocol()
    assert not workspace.server.calls


@pytest.mark.parametrize("fault", UNREADABLE_FAULTS[::2])
def test_unreadable_replies_become_cached_abstention(workspace, fault):
    workspace.set_judge_rule(
        lambda features, call: fault if "belt" in features.missing_elements and call.api == "messages" else "same"
    )
    first = workspace.run_protocol()
    assert (first.status, get_verdicts_by_variant(first)["belt.removed"], len(workspace.pop_calls())) == (
        "valid",
        "undecided",
        20,
    )
    assert (workspace.run_protocol().run, workspace.server.calls) == (first.run, [])


@pytest.mark.slow
def test_server_error_leaves_run_incomplete_until_resumed(workspace):
    workspace.set_judge_rule(
        lambda features, call: (
            "server_error" if "belt" in features.missing_elements and call.api == "messages" else "same"
        )
    )
    first = workspace.run_protocol()
    assert (first.status, get_verdicts_by_variant(first)["belt.removed"]) == ("incomplete", "incomplete")
    assert judgekit.ledger("Toy").measured == []
    workspace.pop_calls()
    workspace.set_judge_rule(lambda features, call: "same")
    second = workspace.run_protocol()
    assert (second.run, second.status, len(workspace.server.calls)) == (first.run, "valid", 1 + 2)


@pytest.mark.parametrize("fault", PERMANENT_FAULTS[::2])
def test_stopped_judge_resumes_without_calling_other_judges(workspace, fault):
    workspace.server.decide_response = lambda call: (
        fault if call.api == "messages" else synthetic_character.make_judge_callback()(call)
    )
    first = workspace.run_protocol()
    assert first.status == "incomplete" and first.judges[1].stopped
    assert sum(call.api == "messages" for call in workspace.pop_calls()) <= 2
    workspace.set_judge_rule(lambda features, call: "same")
    second = workspace.run_protocol()
    assert (second.run, second.status, second.judges[1].stopped) == (first.run, "valid", None)
    assert {call.api for call in workspace.server.calls} == {"messages"}
    stored = b"".join(path.read_bytes() for path in Path("runs").rglob("*") if path.is_file())
    assert not any(workspace.server.env[name].encode() in stored for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"))


def test_missing_api_key_is_input_error_without_local_fallback(workspace, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert "ANTHROPIC_API_KEY" in workspace.get_input_errors()


def test_bundled_pool_is_weak_control(workspace):
    workspace.write_character(header='layers = "layers"')
    workspace.server.decide_response = lambda call: (
        "different" if len(synthetic_character.extract_candidate_features(call).missing_elements) > 1 else "same"
    )
    result = workspace.run_protocol()
    assert "bundled pool" in result.weak_control and all(finding.weak_control for finding in result.measured)


def test_accepted_lookalike_is_weak_control_and_disqualifies_no_judge(workspace):
    workspace.save_image("sister.png", synthetic_character.draw_figure(long_hair=True))
    workspace.write_character(header=f'{LAYERED_HEADER_TOML}lookalikes = ["sister.png"]')
    result = workspace.run_protocol()
    assert result.status == "valid" and "lookalike" in result.weak_control
    workspace.set_judge_rule(lambda features, call: "different" if features.has_long_hair else "same")
    assert workspace.run_protocol(fresh=True).weak_control is None


def test_repeats_combine_into_the_vote_and_measure_consistency(workspace):
    workspace.write_protocol("repeats = 3", judge_settings="concurrency = 1")
    answers = iter(["same", "different", "different"])
    workspace.set_judge_rule(
        lambda features, call: (
            next(answers, "different") if "belt" in features.missing_elements and call.api == "messages" else "same"
        )
    )
    result = workspace.run_protocol()
    belt = get_variant_trial(result, "belt.removed")
    assert (belt.verdict, belt.unsteady, len(belt.repeats)) == ("boundary", True, 6)
    assert not get_variant_trial(result, "badge.removed").unsteady
    assert [(judge.steady.count, judge.steady.total) for judge in result.judges] == [(6, 6), (4, 8)]


def test_stored_run_is_readable_after_sources_are_deleted(workspace):
    result = workspace.run_protocol()
    shutil.rmtree("layers")
    for path in (*Path().glob("*.*"), Path(result.report)):
        path.unlink()
    assert judgekit.show() == result
    assert judgekit.write_report().exists()
    assert {call.images[1] for call in workspace.server.calls} == {
        Path(f"runs/{image}").read_bytes() for (image,) in workspace.query_store("SELECT image FROM verdicts")
    }
    assert workspace.query_store(
        "SELECT count(*) FROM replies WHERE raw != '' AND model != '' AND input_tokens > 0"
    ) == [(16,)]


def test_run_works_inside_running_event_loop(workspace):
    async def run_notebook_cell():
        return workspace.run_protocol()

    assert asyncio.run(run_notebook_cell()).status == "valid"


def test_judge_override_keeps_configured_base_url(workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{workspace.server.url}/nowhere")
    workspace.write_protocol(judges=["openai/private"] * 2, judge_settings=f'base_url = "{workspace.server.url}/v1"')
    result = workspace.run_protocol(judges=["openai/private", CLAUDE])
    assert (result.status, result.cost_usd) == ("valid", None)
    assert {call.api for call in workspace.server.calls} == {"chat", "messages"}


def test_refused_image_is_not_repeated(workspace):
    workspace.write_protocol("repeats = 3")
    workspace.set_judge_rule(lambda features, call: "refused" if "belt" in features.missing_elements else "same")
    assert (workspace.run_protocol().status, len(workspace.server.calls)) == ("valid", 4 + 2 + 12 + 4)


def test_bad_request_does_not_stop_qualified_judge_on_resume(workspace):
    workspace.set_judge_rule(lambda features, call: "bad_request" if "belt" in features.missing_elements else "same")
    workspace.run_protocol()
    assert [judge.stopped for judge in workspace.run_protocol().judges] == [None, None]


def test_render_error_skips_only_that_variant(workspace, monkeypatch):
    render_recipe = Artwork.render_recipe

    def render_or_fail_on_belt(artwork, recipe):
        if recipe.name == "belt.removed":
            raise VariantRenderError(Path("toy.psd"), "belt", "layer 'belt' has an effect")
        return render_recipe(artwork, recipe)

    monkeypatch.setattr(Artwork, "render_recipe", render_or_fail_on_belt)
    workspace.write_character(
        ELEMENTS_TOML.replace(
            "[elements.badge]", "variants.removed.strip = true\nvariants.pale.saturation = -0.5\n[elements.badge]"
        )
    )
    result = workspace.run_protocol()
    assert (result.status, get_findings_by_element(result)["belt"], get_findings_by_element(result)["badge"]) == (
        "valid",
        "untested",
        "droppable",
    )
    assert "belt.removed was not judged: layer 'belt' has an effect" in result.notices


@pytest.mark.slow
def test_plan_warns_about_local_judge_in_mixed_panel(workspace):
    for judges, expects_warning in (
        ([GPT, CLAUDE, "local/siglip"], True),
        ([GPT, "local/siglip"], False),
        ([GPT, GPT], False),
    ):
        notices = judgekit.plan("protocol.toml", judges=judges).notices
        assert any("Take local/siglip off" in notice for notice in notices) == expects_warning


def test_lookalike_that_duplicates_reference_is_rejected(workspace):
    for name in ("side.png", "sister.png"):
        workspace.save_image(name, synthetic_character.draw_figure(long_hair=True))
    workspace.write_character(
        header=f'{LAYERED_HEADER_TOML}references = ["front.png", "side.png"]\nlookalikes = ["sister.png"]'
    )
    assert "sister.png looks the same as a reference" in workspace.get_input_errors()


def test_out_of_gamut_shift_adds_notice(workspace):
    workspace.write_character(ELEMENTS_TOML + "variants.cyan = { hue = 180 }\nvariants.rose = { hue = -20 }")
    (notice,) = workspace.run_protocol().notices
    assert notice.startswith("In hair_color.cyan, at hue +180° the color is also")
