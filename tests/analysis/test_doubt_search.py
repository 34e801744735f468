import csv
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import searches
from benchmarks.searches import ONSET_CASES, run_simulations, search_onset, simulate_onset_search
from judgekit.analysis.doubt_search import compute_bracket, get_max_calls, select_next_probe
from judgekit.analysis.threshold_search import compute_margins, compute_panel_threshold
from judgekit.records.search_results import ThresholdBracket

SURE_SAME, UNSURE_SAME, UNSURE_DIFFERENT, SURE_DIFFERENT = (True, True), (True, False), (False, False), (False, True)


def search_bracket(get_reply, span=100, sign=1):
    return compute_bracket("a", search_onset(get_reply, span), span, sign)


@pytest.mark.parametrize("onset", [0, 12, 47, 88])
def test_onset_is_confirmed_for_judge_that_never_says_different(onset):
    bracket = search_bracket(lambda distance: SURE_SAME if distance <= onset else UNSURE_SAME)
    assert bracket.same_to <= onset < bracket.doubt_from <= bracket.same_to + 10
    assert (bracket.confirmed, bracket.different_from, bracket.contradictions) == (True, None, [])


def test_tolerance_ends_at_doubt_and_not_at_later_rejection():
    bracket = search_bracket(lambda d: SURE_SAME if d <= 22 else UNSURE_SAME if d <= 60 else SURE_DIFFERENT, sign=-1)
    assert -22 <= bracket.same_to <= -15 and -30 <= bracket.doubt_from < -22 and bracket.different_from < -60


def test_isolated_unsure_reply_is_outvoted():
    slips = [UNSURE_SAME]
    bracket = search_bracket(lambda _: slips.pop() if slips else SURE_SAME)
    assert (bracket.same_to, bracket.doubt_from, bracket.confirmed) == (100, None, True)


def test_tolerance_stops_before_doubted_range_with_passes_beyond():
    bracket = search_bracket(lambda distance: UNSURE_SAME if 30 < distance < 70 else SURE_SAME)
    assert bracket.same_to <= 30 < bracket.doubt_from < 70 and not bracket.monotonic


def test_panel_summary_names_onset_of_first_doubt():
    brackets = [
        ThresholdBracket("a", -15, None, True, True, 14, unsure=[-25, -100], doubt_from=-25),
        ThresholdBracket("b", -30, -100, True, True, 14, unsure=[-40], doubt_from=-40),
    ]
    summary = "same down to -15%, doubt begins between -15% and -25%"
    assert compute_panel_threshold(brackets, "saturation", -100) == (-15, None, summary)


@pytest.mark.slow
def test_gradual_onset_is_confirmed_and_random_doubt_is_not():
    gradual = run_simulations(simulate_onset_search, ONSET_CASES["Gradual onset"], 100, "test")
    assert mean(gradual["confirmed"]) >= 0.9 and mean(gradual["confirmed and wrong"]) <= 0.05
    assert (
        mean(run_simulations(simulate_onset_search, ONSET_CASES["Unsure at random"], 100, "test")["confirmed"]) <= 0.02
    )


@pytest.mark.slow
@given(st.data(), st.integers(1, 180), st.integers(1, 60))
def test_search_terminates_with_bracket_of_probed_distances(data, span, min_distance):
    choices = st.sampled_from([SURE_SAME, UNSURE_SAME, SURE_SAME, UNSURE_DIFFERENT, SURE_DIFFERENT, (None, True)])
    replies = search_onset(lambda _: data.draw(choices), span, min_distance)
    assert len(replies) <= get_max_calls(span)
    assert select_next_probe(replies, span, min_distance) is None
    for index, reply in enumerate(replies):
        assert min_distance <= reply.distance <= span
        assert (reply.distance, None, True) not in replies[:index]
    bracket = compute_bracket("a", replies, span, 1, min_distance)
    margins = compute_margins([(reply.distance, reply.is_same and reply.is_sure) for reply in replies])
    min_margin = 2 if bracket.confirmed else 1
    assert not bracket.same_to or margins[bracket.same_to] >= min_margin
    if bracket.doubt_from is not None:
        assert bracket.same_to < bracket.doubt_from and margins[bracket.doubt_from] <= -min_margin
    if not all(reply.is_sure for reply in replies):
        assert all(margin > 0 for distance, margin in margins.items() if distance <= bracket.same_to)


def test_simulated_judge_has_certainty_of_recorded_replies(shared_data):
    with (shared_data / "votes" / "votes.tsv").open(encoding="utf-8") as file:
        rows = [
            row
            for row in csv.DictReader(file, delimiter="\t")
            if row["percent_yes"] and row["role"] in ("variant", "stack")
        ]
    assert rows
    for row in rows:
        score = float(row["percent_yes"])
        expected = score >= searches.MIN_SAME_SCORE, score >= searches.MIN_SURE_SCORE
        assert (row["answer"] == "yes", row["certainty"] == "sure") == expected
