"""Confirmation and qualification through the real engine, with the in-process judges of the benchmark."""

from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

import judgekit
from benchmarks import confirmation as simulation
from benchmarks.confirmation import KNOWN_SAME, UNRELATED, make_noisy_rule, simulate_judges
from judgekit.records.judging import Reply, SeatStopped
from tests.support.workspace import get_findings_by_element, get_variant_trial

PASS_ALL, FAIL_FIRST = make_noisy_rule(0, 0, 0), make_noisy_rule(0, 0, 1)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, isolated_environment):
    monkeypatch.chdir(tmp_path)
    simulation.write_character(Path(), 3)


def run_with_rule(rule, header="", judges=(("a", "a"), ("b", "b")), **options):
    with simulate_judges(rule) as calls:
        return judgekit.run(simulation.write_protocol(Path(), header, judges), **options), calls


def get_ledger_finding():
    return judgekit.ledger("Grid").measured[0]


def test_plan_gives_the_calls_of_a_run_in_which_everything_passes():
    with simulate_judges(PASS_ALL):
        plan = judgekit.plan(simulation.write_protocol(Path()))
    result, calls = run_with_rule(PASS_ALL)
    assert [(judge.calls, judge.max_calls) for judge in plan.judges] == [(2 + 3 + 1 + 2, 2 + 3 * 11 + 28)] * 2
    assert (calls.total(), set(get_findings_by_element(result).values())) == (16, {"droppable"})


def test_failure_is_asked_again_and_a_finished_run_makes_no_call():
    result, _ = run_with_rule(FAIL_FIRST)
    trial = get_variant_trial(result, "e0.v")
    assert [(vote.answer, vote.reply_count, vote.confirmed) for vote in trial.votes] == [("different", 2, True)] * 2
    assert (len(trial.replies), get_ledger_finding().finding) == (4, "essential")
    assert run_with_rule(FAIL_FIRST) == (result, {})


def test_one_no_in_five_repeats_is_not_essential():
    result, _ = run_with_rule(lambda seat, image, n: (PASS_ALL if n else FAIL_FIRST)(seat, image, n), "repeats = 5")
    assert get_findings_by_element(result)["e0"] == get_ledger_finding().finding == "droppable"


def test_one_fresh_pass_does_not_erase_three_failures():
    for rule in (FAIL_FIRST, FAIL_FIRST, FAIL_FIRST, PASS_ALL):
        result, _ = run_with_rule(rule, fresh=True)
    assert (get_findings_by_element(result)["e0"], get_ledger_finding().finding) == ("droppable", "essential")


def test_changed_run_reuses_confirmations_and_counts_each_reply_once():
    run_with_rule(FAIL_FIRST)
    result, calls = run_with_rule(FAIL_FIRST, "seed = 9")
    assert (calls.total(), get_findings_by_element(result)["e0"]) == (4, "essential")
    assert [vote.reply_count for vote in get_ledger_finding().evidence[0].votes] == [2, 2]


@pytest.mark.parametrize("answers", [("different", "different"), ("different", "same")])
def test_unsure_replies_are_boundary_after_two_calls(answers):
    result, calls = run_with_rule(
        lambda seat, image, n: Reply(answers[n], sure=False) if image == 0 else PASS_ALL(seat, image, n)
    )
    assert (result.status, calls["a", 0], calls["b", 0]) == ("valid", 2, 2)
    assert get_findings_by_element(result) == {"e0": "boundary", "e1": "droppable", "e2": "droppable"}


def test_vote_left_unconfirmed_is_not_firm_until_resumed():
    def stop_at_confirmation(seat, image, call_index):
        if image == 0 and call_index:
            raise SeatStopped("budget")
        return FAIL_FIRST(seat, image, call_index)

    stopped, _ = run_with_rule(stop_at_confirmation)
    assert (stopped.status, get_findings_by_element(stopped)["e0"]) == ("incomplete", "untested")
    assert not any(vote.confirmed or vote.sure for vote in get_variant_trial(stopped, "e0.v").votes)
    resumed, _ = run_with_rule(FAIL_FIRST)
    assert (resumed.run, resumed.status, get_findings_by_element(resumed)["e0"]) == (stopped.run, "valid", "essential")


def test_server_that_accepts_everything_after_the_controls_is_disqualified():
    def accept_after_controls(seat, image, call_index):
        is_opening = image in (UNRELATED, KNOWN_SAME) and not call_index
        return FAIL_FIRST(seat, image, 0) if is_opening else Reply("same", model="other")

    result, _ = run_with_rule(accept_after_controls)
    assert (result.status, result.measured, judgekit.ledger("Grid").measured) == ("invalid", [], [])
    assert [judge.disqualification for judge in result.judges] == ["closing-control"] * 2
    result, _ = run_with_rule(FAIL_FIRST)
    assert [(judge.reused_votes, judge.controls_asked) for judge in result.judges] == [(0, 3)] * 2
    assert get_findings_by_element(result)["e0"] == "essential"


def test_model_that_answered_no_control_is_disqualified():
    result, _ = run_with_rule(
        lambda seat, image, n: replace(PASS_ALL(seat, image, n), model="other" if isinstance(image, int) else "first")
    )
    assert (result.status, result.judges[0].disqualification) == ("invalid", "model-changed")


def test_one_slip_on_a_closing_control_keeps_the_run():
    result, calls = run_with_rule(
        lambda seat, image, n: Reply("same") if (image, n) == (UNRELATED, 1) else PASS_ALL(seat, image, n)
    )
    assert (result.status, calls["a", UNRELATED]) == ("valid", 4)


def test_failed_controls_follow_the_model_and_not_the_name():
    run_with_rule(lambda seat, image, n: Reply("same") if seat.name == "a" else PASS_ALL(seat, image, n))
    result, _ = run_with_rule(PASS_ALL, judges=[("renamed", "a"), ("a", "c")])
    assert [(judge.failed_before, judge.controls_asked) for judge in result.judges] == [(1, 3), (0, 2)]
    assert get_ledger_finding().failed_before == ["renamed"]


def test_another_model_behind_a_name_keeps_the_dissent_and_a_rename_adds_no_judge():
    run_with_rule(lambda seat, image, n: (FAIL_FIRST if seat.name == "a" else PASS_ALL)(seat, image, n))
    run_with_rule(PASS_ALL, judges=[("a", "c"), ("renamed", "b")])
    finding = get_ledger_finding()
    assert finding.finding == "boundary"
    assert [(vote.judge, vote.answer) for vote in finding.evidence[0].votes] == [
        ("a", "same"),
        ("a (simulated/a)", "different"),
        ("renamed", "same"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("flip_rate", "min_right_count"), [(0.1, 22), (0.5, 0)])
def test_noisy_judges_give_no_wrong_firm_finding(flip_rate, min_right_count):
    simulation.write_character(Path(), 24)
    result, calls = run_with_rule(make_noisy_rule(2000, flip_rate, 12))
    score = simulation.score_run(result, 12, calls.total())
    assert score.wrong_count == 0 and score.right_count >= min_right_count
    assert ("chance-agreement" in {judge.disqualification for judge in result.judges}) == (flip_rate == 0.5)


@pytest.mark.slow
def test_ten_noisy_runs_converge():
    simulation.write_character(Path(), 6)
    for seed in range(10):
        run_with_rule(make_noisy_rule(seed, 0.2, 2), fresh=True)
    assert [finding.finding for finding in judgekit.ledger("Grid").measured] == ["essential"] * 2 + ["droppable"] * 4


@pytest.mark.slow
@pytest.mark.parametrize("stop_index", [7, 25, 40])
def test_interrupted_noisy_run_resumes_to_the_same_votes(stop_index):
    simulation.write_character(Path(), 6)
    rule, call_indices = make_noisy_rule(3, 0.2, 3), count()
    expected, _ = run_with_rule(rule, runs="baseline")

    def stop_once(seat, image, call_index):
        if next(call_indices) == stop_index:
            raise SeatStopped("interrupted")
        return rule(seat, image, call_index)

    with simulate_judges(stop_once):
        assert judgekit.run("protocol.toml").status == "incomplete"
        resumed = judgekit.run("protocol.toml")
    assert [trial.votes for trial in resumed.trials] == [trial.votes for trial in expected.trials]
