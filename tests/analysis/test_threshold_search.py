from itertools import pairwise
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.searches import THRESHOLD_CASES, run_simulations, search_onset, simulate_threshold_search
from judgekit.analysis.threshold_search import (
    compute_bracket,
    compute_panel_threshold,
    get_max_calls,
    select_next_probe,
)
from judgekit.records.search_results import ThresholdBracket


def search_threshold(get_answer, span=100, min_distance=1):
    return [reply[:2] for reply in search_onset(lambda distance: (get_answer(distance), True), span, min_distance)]


def search_bracket(get_answer, span=100, sign=1, min_distance=1):
    return compute_bracket("a", search_threshold(get_answer, span, min_distance), span, sign, min_distance)


@pytest.mark.parametrize("span", [100, 180])
@pytest.mark.slow
def test_consistent_judge_gets_narrow_bracket_with_two_votes_at_each_end(span):
    for threshold in range(span):
        history = search_threshold(lambda distance, threshold=threshold: distance <= threshold, span)
        bracket = compute_bracket("a", history, span, 1)
        assert bracket.same_to <= threshold < bracket.different_from <= bracket.same_to + 5
        assert (bracket.confirmed, bracket.monotonic, bracket.contradictions) == (True, True, [])
        assert history.count((bracket.different_from, False)) >= 2
        assert not bracket.same_to or history.count((bracket.same_to, True)) >= 2


@pytest.mark.slow
def test_accuracy_meets_target_with_flipped_votes():
    results = run_simulations(simulate_threshold_search, THRESHOLD_CASES["Sharp edge, 5% flips"], 2000, "test")
    assert mean(results["narrow and right"]) >= 0.95
    assert max(results["calls"]) <= 16


@pytest.mark.slow
def test_guessing_judge_is_rarely_confirmed():
    assert (
        mean(run_simulations(simulate_threshold_search, THRESHOLD_CASES["Answers at random"], 600, "test")["confirmed"])
        < 0.02
    )


def test_alternating_judge_gets_wide_unconfirmed_bracket():
    answers = iter([False, True] * 8)
    bracket = search_bracket(lambda _: next(answers))
    assert not bracket.confirmed
    assert (bracket.different_from or 100) - bracket.same_to > 20


def test_range_without_threshold_is_probed_throughout():
    history = search_threshold(lambda _: True)
    assert compute_bracket("a", history, 100, -1) == ThresholdBracket("a", -100, None, True, True, len(history))
    assert max(far - near for near, far in pairwise(sorted({0, *dict(history)}))) <= 25


@pytest.mark.parametrize("width", [26, 45])
@pytest.mark.parametrize("threshold", range(0, 55, 10))
def test_first_threshold_is_found_for_non_monotonic_judge(threshold, width):
    bracket = search_bracket(lambda distance: not threshold < distance < threshold + width)
    assert (bracket.same_to, bracket.different_from, bracket.monotonic) == (threshold, threshold + 5, False)
    assert 100 in bracket.contradictions


def test_wrong_answer_is_outvoted_and_reported():
    wrong_answers = [True]
    bracket = search_bracket(
        lambda distance: wrong_answers.pop() if distance == 50 and wrong_answers else distance <= 12, sign=-1
    )
    assert (bracket.same_to, bracket.different_from, bracket.confirmed, bracket.monotonic) == (-10, -15, True, True)
    assert bracket.contradictions == [-50]


def test_refusal_widens_bracket_and_is_not_counted():
    bracket = search_bracket(lambda distance: None if distance == 15 else distance <= 12)
    assert (bracket.same_to, bracket.different_from) == (10, 20)
    assert search_bracket(lambda _: None) == ThresholdBracket("a", 0, None, False, True, 4)


def test_distances_below_minimum_are_not_probed():
    bracket = search_bracket(lambda _: False, min_distance=12)
    assert (bracket.same_to, bracket.different_from, bracket.confirmed) == (0, 12, True)
    assert search_bracket(lambda _: True, min_distance=101) == ThresholdBracket("a", 0, None, False, True, 0)


@given(st.data(), st.integers(1, 180), st.integers(1, 60))
@pytest.mark.slow
def test_search_terminates_with_bracket_of_probed_distances(data, span, min_distance):
    history = search_threshold(
        lambda _: data.draw(st.sampled_from([True, False, True, False, None])), span, min_distance
    )
    assert len(history) <= get_max_calls(span)
    for index, (distance, _) in enumerate(history):
        assert min_distance <= distance <= span
        assert (distance, None) not in history[:index]
        assert select_next_probe(history[:index], span, min_distance) == distance
    bracket = compute_bracket("a", history, span, 1, min_distance)
    assert not bracket.same_to or (bracket.same_to, True) in history
    if bracket.different_from is not None:
        assert bracket.same_to < bracket.different_from
        assert (bracket.different_from, False) in history


@pytest.mark.parametrize(
    ("ends", "panel", "summary"),
    [
        ([(-12, -15), (-15, -19)], (-12, -19), "same down to -12%, split from -12% to -19%, different beyond"),
        ([(-10, -15), (-10, -15)], (-10, -15), "same down to -10%, edge between -10% and -15%, different beyond"),
        ([(-100, None), (-100, None)], (-100, None), "nothing broke within the range: same down to -100%"),
        ([(-100, None), (-40, -45)], (-40, None), "same down to -40%, split from -40% to -100%"),
        ([(0, -5), (0, -5)], (0, -5), "edge between 0% and -5%, different beyond"),
        ([(-20, None), (-40, -45)], (-20, None), "same down to -20%, not settled from -20% to -100%"),
    ],
)
def test_panel_threshold_and_summary_combine_brackets(ends, panel, summary):
    brackets = [ThresholdBracket("a", *pair, confirmed=True, monotonic=True, calls=9) for pair in ends]
    assert compute_panel_threshold(brackets, "saturation", -100) == (*panel, summary)


def test_summary_names_non_monotonic_and_unconfirmed_judges():
    brackets = [ThresholdBracket("a", 30, 35, True, False, 14), ThresholdBracket("b", 40, 60, False, True, 16)]
    assert compute_panel_threshold(brackets, "hue", 180)[2] == (
        "same up to +30°, split from +30° to +60°, different at +60°; "
        "not monotonic: a said same again past a break; not confirmed for b"
    )
