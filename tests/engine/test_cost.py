from pathlib import Path

import pytest

import judgekit
from tests.support import synthetic_character
from tests.support.mock_server import server as mock_server
from tests.support.workspace import ELEMENTS_TOML, get_verdicts_by_variant


def test_unchanged_rerun_reuses_run_without_calls(workspace):
    first = workspace.run_protocol()
    workspace.pop_calls()
    assert workspace.run_protocol() == first
    assert not workspace.server.calls
    assert len(judgekit.ledger("Toy").measured_history) == 3


@pytest.mark.slow
def test_added_variant_sends_only_itself_and_controls(workspace):
    workspace.run_protocol()
    workspace.pop_calls()
    workspace.write_character(f'{ELEMENTS_TOML}[elements.boots]\nlayers = ["boots"]')
    assert [(judge.calls, judge.reused) for judge in judgekit.plan("protocol.toml").judges] == [(6, 3), (6, 3)]
    result = workspace.run_protocol()
    assert (
        sorted(synthetic_character.is_control_call(call) for call in workspace.server.calls) == [False] * 4 + [True] * 8
    )
    assert (result.run, [judge.reused_votes for judge in result.judges]) == ("toy-0002", [4, 4])


@pytest.mark.slow
def test_fresh_option_or_changed_question_or_setting_bypasses_cache(workspace):
    def run_and_count_calls(**options):
        workspace.run_protocol(**options)
        return len(workspace.pop_calls())

    assert run_and_count_calls() == run_and_count_calls(fresh=True) == run_and_count_calls(fresh=True) == 16
    workspace.write_protocol('question = "Same person?"')
    assert run_and_count_calls() == 16
    workspace.write_protocol(judge_settings='effort = "high"')
    assert run_and_count_calls() == 16
    workspace.write_protocol("budget_usd = 9", judge_settings='effort = "high"\nconcurrency = 2')
    assert run_and_count_calls() == 0


def test_controls_are_sent_first_and_last(workspace):
    workspace.write_protocol(judge_settings="concurrency = 1")
    workspace.run_protocol()
    for api in ("responses", "messages"):
        is_control = [synthetic_character.is_control_call(call) for call in workspace.server.calls if call.api == api]
        assert is_control == [True] * 2 + [False] * 4 + [True] * 2


@pytest.mark.slow
def test_calls_in_flight_count_against_budget(workspace):
    workspace.write_numbered_variants(30)
    workspace.server.delay_seconds = 0.02
    judge_settings = "concurrency = 32\nprice = { input = 100, output = 1 }"
    workspace.write_protocol("budget_usd = 0.6", judge_settings=judge_settings)
    capped = workspace.run_protocol()
    assert capped.status == "incomplete" and 0.3 < capped.cost_usd <= 0.6
    assert "budget_usd" in capped.judges[0].stopped
    assert workspace.run_protocol().cost_usd <= 0.6
    workspace.write_protocol("budget_usd = 10", judge_settings=judge_settings)
    finished = workspace.run_protocol()
    assert (finished.run, finished.status, len(workspace.server.calls)) == (capped.run, "valid", 2 * (2 + 30 + 2 + 2))


@pytest.mark.slow
@pytest.mark.parametrize("billing_factor", [3, 12])
def test_budget_holds_when_server_bills_beyond_request_limits(workspace, monkeypatch, billing_factor):
    build_reply_body = mock_server.build_reply_body
    monkeypatch.setattr(
        mock_server, "build_reply_body", lambda *args: build_reply_body(*args[:3], billing_factor * args[3], *args[4:])
    )
    workspace.write_numbered_variants(23)
    workspace.server.delay_seconds = 0.02
    workspace.write_protocol(
        "budget_usd = 0.3", judge_settings="concurrency = 32\nprice = { input = 10, output = 0.01 }"
    )
    for _ in range(2):
        result = workspace.run_protocol()
        assert result.status == "incomplete" and 0.15 < result.cost_usd <= 0.3


@pytest.mark.slow
def test_budget_that_ends_during_confirmation_leaves_no_unconfirmed_vote_firm(workspace):
    workspace.write_numbered_variants(12)
    workspace.set_judge_rule(lambda features, call: "different")
    judge_settings = "price = { input = 100, output = 0.01 }"
    workspace.write_protocol(judge_settings=judge_settings)
    plan, complete = judgekit.plan("protocol.toml"), workspace.run_protocol(runs="unlimited")
    assert sum(judge.calls for judge in plan.judges) < len(workspace.pop_calls())
    assert plan.estimate_usd < plan.max_usd and complete.cost_usd < plan.max_usd
    budget_usd = 0.85 * complete.cost_usd
    workspace.write_protocol(f"budget_usd = {budget_usd}", judge_settings=judge_settings)
    capped = workspace.run_protocol()
    assert capped.status == "incomplete" and capped.cost_usd <= budget_usd
    trials = [trial for trial in capped.trials if trial.is_tested]
    assert {len(trial.votes) for trial in trials} == {2}
    unconfirmed = {trial.elements[0] for trial in trials if any(vote.reply_count == 1 for vote in trial.votes)}
    assert {finding.finding for finding in capped.measured if finding.element in unconfirmed} == {"untested"}


def test_an_unknown_price_is_not_zero_and_still_counts_against_the_budget(workspace):
    workspace.server.models.add("gpt-unlisted")
    workspace.write_protocol("budget_usd = 0.0001", judges=["openai/gpt-unlisted"] * 2)
    assert judgekit.plan("protocol.toml").estimate_usd is None
    assert (workspace.run_protocol().status, workspace.server.calls) == ("incomplete", [])
    workspace.write_protocol(judges=["openai/gpt-unlisted"] * 2)
    assert "Cost: unknown" in workspace.invoke_cli("run", "protocol.toml").stdout


@pytest.mark.slow
def test_concurrency_limit_applies_per_judge(workspace):
    workspace.write_numbered_variants(12)
    workspace.server.delay_seconds = 0.1
    workspace.write_protocol(judge_settings="concurrency = 3")
    workspace.run_protocol()
    assert workspace.server.peak_in_flight == 6


@pytest.mark.slow
def test_batches_give_same_verdicts_at_lower_cost(workspace):
    workspace.set_judge_rule(lambda features, call: "different" if "belt" in features.missing_elements else "same")
    live = workspace.run_protocol(runs="live")
    workspace.pop_calls()
    batched = workspace.run_protocol(batch=True)
    assert get_verdicts_by_variant(batched) == get_verdicts_by_variant(live)
    # Opening controls; first votes, a sample and closing controls; the failure again; closing controls.
    assert [call.is_batched for call in workspace.server.calls] == [False] * 4 + [True] * (12 + 2) + [False] * 4
    assert len(workspace.server.batches.created_batches) == 4
    assert batched.cost_usd < 0.8 * live.cost_usd
    assert workspace.query_store("SELECT * FROM batch_journal") == []


@pytest.mark.slow
def test_a_batch_stays_within_the_budget(workspace):
    workspace.write_numbered_variants(30)
    workspace.write_protocol("budget_usd = 0.4", judge_settings="price = { input = 100, output = 1 }")
    result = workspace.run_protocol(batch=True)
    assert result.status == "incomplete" and result.cost_usd <= 0.4
    assert any(call.is_batched for call in workspace.server.calls)


def test_plan_sends_no_request_needs_no_key_and_creates_no_store(workspace, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    plan = judgekit.plan("protocol.toml")
    assert [trial.variant for trial in plan.trials][:3] == ["belt.removed", "badge.removed", "hair_color.dull"]
    assert plan.estimate_usd > 0 and "OPENAI_API_KEY" in plan.notices[0]
    assert not workspace.server.calls and not Path("runs").exists()
