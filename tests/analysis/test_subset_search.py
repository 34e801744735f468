from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.searches import CORE_CASES, ELEMENTS, run_simulations, search_subsets, simulate_subset_search
from judgekit.analysis.subset_search import classify_round, get_max_rounds, select_next_subset, summarize_subset_search


def make_panel(*breaking_sets):
    return lambda subset: "different" if any(breaking_set <= subset for breaking_set in breaking_sets) else "same"


@pytest.mark.slow
def test_accuracy_meets_target_with_flipped_votes():
    assert (
        mean(run_simulations(simulate_subset_search, CORE_CASES["One pair, 5% flips"], 1000, "test")["right within 20"])
        >= 0.95
    )


def test_full_set_is_judged_first_and_confirmed():
    history = search_subsets(make_panel())
    assert history == [(frozenset(ELEMENTS), "same")] * 2
    result = summarize_subset_search(ELEMENTS, history)
    assert (result.removable_elements, result.breaking_elements, result.summary) == (
        ELEMENTS,
        [],
        f"All 12 can change together: {' + '.join(ELEMENTS)}.",
    )


@given(st.lists(st.frozensets(st.sampled_from(ELEMENTS), min_size=2, max_size=4), min_size=1, max_size=8))
def test_consistent_panel_yields_maximal_and_minimal_sets(breaking_sets):
    get_verdict = make_panel(*breaking_sets)
    history = search_subsets(get_verdict)
    result = summarize_subset_search(ELEMENTS, history)
    removable, breaking = frozenset(result.removable_elements), frozenset(result.breaking_elements)
    assert (result.is_conclusive, result.contradictions) == (True, [])
    assert history.count((removable, "same")) >= 2
    assert history.count((breaking, "different")) >= 2
    assert all(get_verdict(breaking - {e}) == "same" for e in breaking)
    for element in set(ELEMENTS) - removable:
        assert any(subset <= removable | {element} for subset, outcome in history if outcome == "different")


def test_element_that_conflicts_with_all_others_is_retained():
    history = search_subsets(make_panel(*({"e0", other} for other in ELEMENTS[1:])))
    assert summarize_subset_search(ELEMENTS, history).removable_elements == ELEMENTS[1:]


def test_single_element_is_judged_before_it_is_reported():
    history = search_subsets(make_panel({"hat", "coat"}), ["hat", "coat"])
    assert (frozenset({"hat"}), "same") in history
    assert (
        summarize_subset_search(["hat", "coat"], history).summary
        == "hat can change alone. Changing hat + coat breaks recognition."
    )


def test_wrong_verdict_is_outvoted_and_reported():
    get_true_verdict, wrong_verdicts = make_panel({"a", "c"}), ["same"]
    history = search_subsets(lambda subset: wrong_verdicts.pop() if wrong_verdicts else get_true_verdict(subset), "abc")
    result = summarize_subset_search("abc", history)
    assert result.breaking_elements == ["a", "c"]
    assert result.contradictions == ["a + b + c was judged same, then different, then different"]


def test_persistent_split_is_inconclusive():
    result = summarize_subset_search(
        "abc", search_subsets(lambda subset: "boundary" if {"a", "c"} <= subset else "same", "abc")
    )
    assert (result.removable_elements, result.breaking_elements, result.is_conclusive) == (["a", "b"], [], False)
    assert "no steady verdict on also changing c" in result.summary


def test_refused_subsets_are_not_repeated():
    history = search_subsets(lambda _: "undecided", "abc")
    assert len(history) == len(set(history))
    result = summarize_subset_search("abc", history)
    assert (result.removable_elements, result.breaking_elements, result.is_conclusive) == ([], [], False)


def test_breaking_subset_of_passing_set_is_contradiction():
    history = [(frozenset("ab"), "different"), (frozenset("abc"), "same")] * 2
    assert summarize_subset_search("abc", history).contradictions == ["a + b was different, yet a + b + c was same"]


def test_truncated_search_is_inconclusive():
    result = summarize_subset_search(ELEMENTS, search_subsets(make_panel({"e1", "e9"}))[:3])
    assert not result.is_conclusive
    assert "stopped after 3 rounds" in result.summary


@given(st.data(), st.integers(0, 7))
def test_search_terminates_and_reports_only_judged_subsets(data, element_count):
    elements = ELEMENTS[:element_count]
    verdicts = st.sampled_from(["different", "same", "boundary", "undecided", "incomplete", "doubted"])
    history = search_subsets(lambda _: data.draw(verdicts), elements)
    assert len(history) <= get_max_rounds(element_count)
    assert all(
        subset and select_next_subset(elements, history[:index]) == subset for index, (subset, _) in enumerate(history)
    )
    result = summarize_subset_search(elements, history)
    assert not result.removable_elements or (frozenset(result.removable_elements), "same") in history
    assert not result.breaking_elements or (frozenset(result.breaking_elements), "different") in history


@pytest.mark.parametrize(
    ("verdict", "certainties", "expected"),
    [
        ("same", [True, True], "same"),
        ("same", [True, False], "doubted"),
        ("boundary", [True, False], "doubted"),
        ("boundary", [True, True], "boundary"),
        ("different", [False, False], "doubted"),
        ("different", [True, False], "different"),
        ("incomplete", [False], "incomplete"),
    ],
)
def test_round_with_unsure_vote_is_doubted(verdict, certainties, expected):
    assert classify_round(verdict, certainties) == expected


@given(st.lists(st.frozensets(st.sampled_from(ELEMENTS), min_size=2, max_size=4), min_size=1, max_size=4))
def test_doubt_limits_search_as_failure_does(limits):
    get_verdict = make_panel(*limits)
    failing = summarize_subset_search(ELEMENTS, search_subsets(get_verdict))
    history = search_subsets(lambda subset: get_verdict(subset).replace("different", "doubted"))
    result = summarize_subset_search(ELEMENTS, history)
    assert (result.removable_elements, result.doubted_elements) == (
        failing.removable_elements,
        failing.breaking_elements,
    )
    assert (result.breaking_elements, result.is_conclusive) == ([], True)


def test_doubted_and_breaking_subsets_are_both_reported():
    def get_verdict(subset):
        return "different" if set("abc") <= subset else "doubted" if set("ab") <= subset else "same"

    assert summarize_subset_search("abcd", search_subsets(get_verdict, "abcd")).summary == (
        "3 of 4 elements can change together: a + c + d. The limit is a + b: with that changed, a judge was no longer "
        "sure that it is the same character. Changing a + b + c breaks recognition."
    )


def test_subset_doubted_twice_is_not_repeated_until_it_passes():
    verdicts = iter(["doubted", "same", "same", "doubted"])
    history = search_subsets(lambda subset: next(verdicts) if len(subset) == 2 else "same", "ab")
    assert summarize_subset_search("ab", history).doubted_elements == ["a", "b"]
