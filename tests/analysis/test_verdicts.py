import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.analysis.verdicts import (
    compute_qualification,
    compute_run_status,
    compute_verdict,
    get_confident_verdict,
    is_unsure_verdict,
)
from judgekit.records.trials import Trial, Vote

ANSWERS = st.sampled_from(["same", "different", "refused", "unreadable", "error", None])
PANELS = st.lists(st.tuples(ANSWERS, st.sampled_from(["qualified", "waiting", "failed"])), min_size=2, max_size=6)


def compute_panel_verdict(panel):
    return compute_verdict(
        {index: answer for index, (answer, _) in enumerate(panel)},
        {index: qualification for index, (_, qualification) in enumerate(panel)},
    )


@pytest.mark.parametrize(
    ("unrelated", "known_same", "expected"),
    [
        ("different", "same", "qualified"),
        ("same", "same", "failed"),
        ("different", "different", "failed"),
        ("refused", "same", "failed"),
        ("same", None, "failed"),
        ("different", None, "waiting"),
        ("error", "same", "waiting"),
        ("different", "unreadable", "waiting"),
    ],
)
def test_qualification_requires_both_controls(unrelated, known_same, expected):
    assert compute_qualification([("unrelated", unrelated), ("known-same", known_same)]) == expected


@pytest.mark.parametrize(("answer", "expected"), [("different", "qualified"), (None, "waiting"), ("same", "failed")])
def test_qualification_requires_added_control(answer, expected):
    assert (
        compute_qualification([("unrelated", answer), ("known-same", "same"), ("unrelated", "different")]) == expected
    )


def test_one_control_role_does_not_qualify():
    assert compute_qualification([("unrelated", "different")] * 2) == compute_qualification([]) == "waiting"


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (["same", "same"], "same"),
        (["different", "different"], "different"),
        (["same", "different"], "boundary"),
        (["same"] * 5 + ["different"], "boundary"),
        (["same", "different", None], "boundary"),
        (["same", "same", None], "incomplete"),
        (["same", "same", "error"], "incomplete"),
        (["same", "unreadable"], "incomplete"),
        (["same", "refused"], "undecided"),
        (["refused", "refused"], "undecided"),
        (["different", "different", "refused"], "different"),
    ],
)
def test_verdict_follows_answers_of_qualified_judges(answers, expected):
    assert compute_panel_verdict([(answer, "qualified") for answer in answers]) == expected


def test_waiting_judge_leaves_verdict_incomplete():
    assert (
        compute_panel_verdict([("same", "qualified"), ("same", "qualified"), ("different", "waiting")]) == "incomplete"
    )


@given(PANELS, ANSWERS)
def test_failed_judge_never_changes_verdict(panel, answer):
    assert compute_panel_verdict([*panel, (answer, "failed")]) == compute_panel_verdict(panel)


@given(PANELS)
def test_same_and_different_require_two_unanimous_counted_votes(panel):
    votes = [
        answer for answer, qualification in panel if qualification == "qualified" and answer in ("same", "different")
    ]
    outcome = compute_panel_verdict(panel)
    assert (outcome == "boundary") == (len(set(votes)) == 2)
    assert outcome not in ("same", "different") or (len(votes) >= 2 and set(votes) == {outcome})
    assert outcome == compute_panel_verdict(panel[::-1])


def test_run_status_follows_quorum_and_pending_work():
    assert compute_run_status(["qualified", "failed"], has_pending_work=False) == "invalid"
    assert compute_run_status(["waiting", "failed", "failed"], has_pending_work=True) == "invalid"
    assert compute_run_status(["qualified", "waiting"], has_pending_work=False) == "incomplete"
    assert compute_run_status(["qualified", "qualified"], has_pending_work=True) == "incomplete"
    assert compute_run_status(["qualified", "qualified", "failed"], has_pending_work=False) == "valid"


@pytest.mark.parametrize(
    ("answer", "sure", "expected"),
    [
        ("same", (True, True), "same"),
        ("same", (True, False), "boundary"),
        ("different", (True, False), "different"),
        ("different", (False, False), "boundary"),
    ],
)
def test_unsure_votes_make_confident_verdict_boundary(answer, sure, expected):
    votes = [Vote(judge, answer, sure=is_sure) for judge, is_sure in zip("ab", sure, strict=True)]
    trial = Trial("1", "variant", "art", None, verdict=answer, votes=votes, unsure=is_unsure_verdict(answer, votes))
    assert get_confident_verdict(trial) == expected
