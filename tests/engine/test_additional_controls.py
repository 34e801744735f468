"""A judge that failed a control must pass an additional one in later runs."""

import pytest

import judgekit
from tests.support import synthetic_character
from tests.support.workspace import CLAUDE, GPT


def override_claude_answer(get_answer):
    return lambda call: get_answer(call) if call.api == "messages" else synthetic_character.make_judge_callback()(call)


def list_control_images(calls, api):
    return [call.images[1] for call in calls if call.api == api and synthetic_character.is_control_call(call)]


def add_unrelated_images(workspace):
    workspace.save_image("others/a.png", synthetic_character.draw_unrelated_character())
    workspace.save_image("others/b.png", synthetic_character.draw_unrelated_character().rotate(90))
    workspace.write_character(header='layers = "layers"\ncontrols = ["others/*.png"]')


def test_each_failed_control_adds_one_on_new_image_for_that_judge_only(workspace):
    add_unrelated_images(workspace)
    workspace.server.decide_response = override_claude_answer(
        lambda call: "same" if synthetic_character.extract_candidate_features(call).is_unrelated else "different"
    )
    assert workspace.run_protocol().status == "invalid"
    workspace.pop_calls()
    assert [judge.calls for judge in judgekit.plan("protocol.toml").judges] == [8, 10]
    workspace.set_judge_rule(lambda features, call: "same")
    result = workspace.run_protocol()
    calls = workspace.pop_calls()
    assert result.status == "valid" and all(finding.failed_before == [CLAUDE] for finding in result.measured)
    assert (len(list_control_images(calls, "responses")), len(set(list_control_images(calls, "messages")))) == (4, 4)
    assert (workspace.run_protocol().run, workspace.server.calls) == (result.run, [])


def test_passing_only_regular_controls_does_not_qualify_after_failure(workspace):
    add_unrelated_images(workspace)
    workspace.server.decide_response = override_claude_answer(lambda call: "same")
    workspace.run_protocol()
    regular_controls = set(list_control_images(workspace.pop_calls(), "messages"))
    workspace.server.decide_response = override_claude_answer(
        lambda call: synthetic_character.make_judge_callback()(call) if call.images[1] in regular_controls else "same"
    )
    assert workspace.run_protocol().status == "invalid"
    assert {synthetic_character.is_control_call(call) for call in workspace.server.calls} == {True}


def test_added_controls_are_not_sent_after_failed_control(workspace):
    workspace.server.decide_response = override_claude_answer(lambda call: "same")
    for _ in range(3):
        workspace.run_protocol()
        assert len(workspace.pop_calls()) == 4


def test_persistently_unreadable_judge_is_not_called_again_on_variants(workspace):
    workspace.write_protocol(judges=(GPT, GPT, CLAUDE))
    workspace.set_judge_rule(lambda features, call: "unreadable" if call.api == "messages" else "same")
    assert workspace.run_protocol().status == "valid"
    workspace.pop_calls()
    workspace.write_protocol("seed = 3", judges=(GPT, GPT, CLAUDE))
    assert workspace.run_protocol().status == "valid"
    assert {synthetic_character.is_control_call(call) for call in workspace.server.calls} == {True}


@pytest.mark.parametrize("seed", range(4))
def test_reference_image_is_never_used_as_unrelated_control(workspace, seed):
    workspace.save_image("side.png", synthetic_character.draw_figure(long_hair=True))
    workspace.save_image("cast/front.webp", synthetic_character.draw_figure(), lossless=True)
    workspace.save_image("cast/side.webp", synthetic_character.draw_figure(long_hair=True), lossless=True)
    workspace.save_image("cast/other.png", synthetic_character.draw_unrelated_character())
    workspace.write_character(header='layers = "layers"\nreferences = ["front.png", "side.png"]\ncontrols = ["cast/*"]')
    workspace.write_protocol(f"seed = {seed}")
    workspace.server.decide_response = override_claude_answer(lambda call: "same")
    workspace.run_protocol()
    workspace.set_judge_rule(lambda features, call: "same")
    assert workspace.run_protocol().status == "valid"
