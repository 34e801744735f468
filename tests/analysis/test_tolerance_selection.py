from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.analysis.tolerance_selection import (
    ShiftVote,
    apply_dissents,
    select_current_tolerances,
    select_sweep_dissents,
)
from judgekit.records.search_results import ThresholdBracket, Tolerance
from judgekit.records.trials import Vote


def make_tolerance(same_to=-40, axis="saturation", *, confirmed=True, **fields):
    brackets = [
        ThresholdBracket(judge, same_to, same_to - 5, is_confirmed, True, 12)
        for judge, is_confirmed in (("a", True), ("b", confirmed))
    ]
    filmstrip = [(amount, str(amount)) for amount in range(-10, -101, -10)]
    return Tolerance("hair", axis, -100, same_to, same_to - 5, "", "#c0504d", "", "", brackets, filmstrip, **fields)


def make_vote(amount, answer="different", *, sure=True, judge="a", element="hair", **fields):
    amounts = amount if isinstance(amount, dict) else {"saturation": amount}
    return ShiftVote(element, amounts, Vote(judge, answer, sure=sure), "toy-0002", **fields)


def reduce_tolerances(tolerances, votes):
    return apply_dissents(tolerances, votes, lambda color, axis, amount: f"{color} {amount:g}")


VOTES = st.builds(
    make_vote,
    st.integers(-100, 100).filter(bool),
    st.sampled_from(["same", "different"]),
    sure=st.booleans(),
    judge=st.sampled_from("abc"),
    element=st.sampled_from(["hair", "coat"]),
)


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans()), min_size=1, max_size=8))
def test_unconfirmed_sweep_replaces_only_unconfirmed_stale_or_likeness_tolerance(flags):
    history = [
        make_tolerance(confirmed=confirmed, stale=stale, screen=screen, run=str(index))
        for index, (confirmed, stale, screen) in enumerate(flags)
    ]
    candidates = [tolerance for tolerance in history if not tolerance.stale] or history
    candidates = [tolerance for tolerance in candidates if not tolerance.screen] or candidates
    candidates = [tolerance for tolerance in candidates if tolerance.is_confirmed] or candidates
    assert select_current_tolerances(history) == candidates[-1:]


@given(st.lists(VOTES, max_size=8), st.randoms(use_true_random=False))
def test_tolerance_is_widest_judged_range_without_dissent(votes, rng):
    original = make_tolerance()
    (reduced,) = reduce_tolerances([original], votes)
    inside = [v.amounts["saturation"] for v in votes if v.element == "hair" and not v.is_pass]
    inside = [amount for amount in inside if -40 <= amount < 0]
    if inside:
        assert reduced.same_to == min(amount for amount in (0, -10, -20, -30) if amount > max(inside))
        assert reduced.dissents and reduced.doubt_from == max(inside) and reduced.is_enforceable
        assert reduced.same_color == f"#c0504d {reduced.same_to:g}"
    else:
        assert reduced == original
    assert reduce_tolerances([original], rng.sample(votes, len(votes)))[0].same_to == reduced.same_to
    assert reduce_tolerances([reduced], votes) == [reduced]


def test_summary_names_dissent():
    (reduced,) = reduce_tolerances([make_tolerance()], [make_vote(-30, "same", sure=False, judge="human/ann")])
    assert (
        reduced.summary.replace("\N{MINUS SIGN}", "-")
        == "reduced from -40% to -20%, because human/ann was unsure at saturation -30% in toy-0002"
    )


def test_reduced_tolerance_stays_within_bracket_of_dissenting_judge():
    assert reduce_tolerances([make_tolerance()], [make_vote(-35, passed_to=-15)])[0].same_to == -10


@pytest.mark.parametrize(
    ("fields", "expected_same_to"), [({}, -40), ({"screen": True}, -10), ({"screen": True, "stale": True}, -40)]
)
def test_local_model_dissents_only_from_current_likeness_check(fields, expected_same_to):
    votes = [make_vote(-20, reads_question=False)]
    assert reduce_tolerances([make_tolerance(**fields)], votes)[0].same_to == expected_same_to


@pytest.mark.parametrize(("lightness", "expected"), [(-30, [-10, -20]), (-50, [-40, -40]), (30, [-40, -40])])
def test_shift_on_two_axes_dissents_only_inside_both_tolerances(lightness, expected):
    tolerances = [make_tolerance(), make_tolerance(axis="lightness")]
    reduced = reduce_tolerances(tolerances, [make_vote({"saturation": -20, "lightness": lightness})])
    assert [tolerance.same_to for tolerance in reduced] == expected


@given(st.integers(0, 4), st.integers(1, 4), st.sampled_from([-20, -45]))
def test_sweep_reply_dissents_only_if_confirmed_or_at_far_end(pass_count, doubt_count, amount):
    doubt = make_vote(amount)
    other_judge_passes = [make_vote(amount, "same", judge="b")] * 5
    replies = [replace(doubt, vote=Vote("a", "same"))] * pass_count + [doubt] * doubt_count + other_judge_passes
    is_dissent = doubt_count - pass_count >= (0 if amount == -45 else 2)
    assert select_sweep_dissents(replies, [make_tolerance()]) == [doubt] * doubt_count * is_dissent
