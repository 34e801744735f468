"""Impact, its interval, and the ranking."""

import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import impact_replication
from judgekit.analysis import impact
from judgekit.analysis.confirmation import RequiredLead, combine_replies
from judgekit.analysis.findings import compute_findings
from judgekit.analysis.impact import attach_impact, is_order_open, rank_findings, resolve_percent_yes, scale_votes
from judgekit.records.ledger_entries import Finding
from judgekit.records.trials import ImageRef, Trial, Vote

percents = st.integers(0, 100)
intervals = st.tuples(percents, percents).map(lambda bounds: tuple(sorted(bounds)))


def make_vote(judge, percent_yes, **fields):
    return Vote(judge, "same" if percent_yes >= 50 else "different", percent_yes=percent_yes, **fields)


def make_coarse_vote(judge, answer, is_sure=True, **fields):
    percent_yes = resolve_percent_yes(answer, is_sure, None)
    return Vote(judge, answer, sure=is_sure, percent_yes=percent_yes, coarse=True, **fields)


def make_trial(name, role, votes):
    return Trial(name, role, name, ImageRef(name, (0, 0, 1, 1)), ["hair"], votes=list(votes))


def measure_votes(*votes, scales=None, name="hair.x"):
    """Return a variant's trial with its impact. `scales` has each judge's (floor, ceiling), by default (0, 100)."""
    scales = {vote.judge: (0, 100) for vote in votes} | (scales or {})
    trials = [
        make_trial("unrelated", "unrelated", (make_vote(judge, scale[0]) for judge, scale in scales.items())),
        make_trial("known-same", "known-same", (make_vote(judge, scale[1]) for judge, scale in scales.items())),
        make_trial(name, "variant", votes),
    ]
    *controls, variant = map(attach_impact, scale_votes(trials))
    assert [control.impact for control in controls] == [None, None]
    return variant


def measure_percents(*percents_yes, scales=None, name="hair.x", **fields):
    votes = (make_vote(judge, percent, **fields) for judge, percent in zip("abcde", percents_yes, strict=False))
    return measure_votes(*votes, scales=scales, name=name)


def get_interval_width(trial):
    low, high = trial.impact_interval
    return high - low


def make_finding(element, points=None, interval=None, **fields):
    return Finding(element, "boundary", [], [], "clean", impact=points, impact_interval=interval, **fields)


def test_each_judge_is_scaled_by_its_own_controls():
    trial = measure_percents(70, 75, scales={"a": (10, 90), "b": (0, 100)})
    assert ([vote.impact for vote in trial.votes], trial.impact) == ([25, 25], 25)


def test_a_vote_beyond_its_control_cannot_offset_another_judge():
    assert measure_percents(100, 60, scales={"a": (0, 60)}).impact == 20


def test_controls_that_are_too_close_set_no_scale():
    trial = measure_percents(40, 80, scales={"a": (45, 55)})
    assert ([vote.impact for vote in trial.votes], trial.impact) == ([None, 20], 20)
    assert measure_percents(40, scales={"a": (45, 55)}).impact_interval is None


def test_uncounted_votes_and_refusals_are_excluded():
    assert measure_votes(make_vote("a", 80), make_vote("b", 0, counted=False), Vote("c", "refused")).impact == 20


@given(st.lists(percents, min_size=1, max_size=5), st.integers(0, 35), st.integers(65, 100))
def test_interval_contains_the_impact_and_ignores_the_order_of_judges(percents_yes, floor, ceiling):
    scales = dict.fromkeys("abcde", (floor, ceiling))
    trial = measure_percents(*percents_yes, scales=scales)
    low, high = trial.impact_interval
    assert 0 <= low <= trial.impact <= high <= 100 and low < high
    assert measure_percents(*reversed(percents_yes), scales=scales).impact_interval == (low, high)


@given(percents, percents, percents)
def test_lower_percent_yes_never_lowers_the_impact(first, second, other):
    assert measure_percents(min(first, second), other).impact >= measure_percents(max(first, second), other).impact


@given(percents, percents)
def test_interval_of_two_judges_contains_both_impacts(first, second):
    low, high = measure_percents(first, second).impact_interval
    assert low <= 100 - max(first, second) and 100 - min(first, second) <= high


def test_interval_width_follows_each_source_of_error():
    width = get_interval_width(measure_percents(60, 60))
    assert get_interval_width(measure_percents(90, 90)) < width / 2
    assert get_interval_width(measure_percents(60, 60, 60)) < width
    assert get_interval_width(measure_percents(60, 60, reply_count=4)) < width * 0.6
    assert get_interval_width(measure_percents(80, 40)) > width * 3
    assert get_interval_width(measure_percents(56, 56, scales=dict.fromkeys("ab", (20, 80)))) > width * 1.6


def test_interval_widens_when_repeated_replies_vary():
    def measure_replies(*percents_yes):
        replies = ([make_vote(judge, percent) for percent in percents_yes] for judge in "ab")
        return measure_votes(*(combine_replies(judge_replies, RequiredLead()) for judge_replies in replies))

    steady, erratic = measure_replies(75, 75, 75, 75), measure_replies(99, 99, 99, 3)
    assert steady.impact == erratic.impact == 25
    assert erratic.impact_interval[0] == 0 and steady.impact_interval[0] > 20


def test_reported_percent_supersedes_a_coarse_one():
    vote = combine_replies([make_coarse_vote("a", "same"), make_vote("a", 84)], RequiredLead())
    assert (vote.percent_yes, vote.coarse) == (84, False)


def test_more_replies_do_not_remove_the_noise_of_the_controls():
    assert get_interval_width(measure_percents(60, 60, reply_count=10**6, scales=dict.fromkeys("ab", (0, 80)))) > 10


@pytest.mark.parametrize("true_percent", [20, 60, 90])
def test_interval_covers_the_true_impact_of_simulated_judges(true_percent):
    generator, floor, ceiling = random.Random(true_percent), 5, 95

    def sample_reply(mean):
        return min(max(generator.gauss(mean, impact.estimate_reply_noise(mean)), 0), 100)

    covered_count, true_impact = 0, 100 * (ceiling - true_percent) / (ceiling - floor)
    for _ in range(400):
        scales = {judge: (sample_reply(floor), sample_reply(ceiling)) for judge in "ab"}
        trial = measure_percents(sample_reply(true_percent), sample_reply(true_percent), scales=scales)
        covered_count += trial.impact_interval[0] <= true_impact <= trial.impact_interval[1]
    assert 0.93 <= covered_count / 400 <= 0.99


@pytest.mark.parametrize(
    ("answer", "is_sure", "expected_interval"),
    [
        ("same", True, (0, 40)),
        ("same", False, (20, 60)),
        ("different", False, (40, 80)),
        ("different", True, (60, 100)),
    ],
)
@pytest.mark.parametrize("judges", ["ab", "abcde"])
def test_coarse_interval_spans_what_the_answer_allows(answer, is_sure, expected_interval, judges):
    trial = measure_votes(*(make_coarse_vote(judge, answer, is_sure, reply_count=3) for judge in judges))
    assert trial.impact_interval == pytest.approx(expected_interval, abs=0.2)


def test_likeness_interval_is_the_fixed_model_error():
    margin = impact.LIKENESS_ERROR_POINTS
    for percents_yes in ([50], [50, 50], [20, 80]):
        trial = measure_percents(*percents_yes, score=0.5)
        assert trial.impact_interval == pytest.approx((50 - margin, 50 + margin))


def test_likeness_score_without_percent_yes_has_no_impact():
    trial = measure_votes(make_coarse_vote("a", "different", score=0.4))
    assert (trial.impact, trial.impact_interval) == (None, None)


def test_likeness_score_is_not_averaged_with_a_panel():
    trial = measure_votes(make_vote("a", 90), make_vote("b", 90), make_vote("c", 10, score=0.1))
    assert (trial.impact, trial.impact_interval) == (10, measure_percents(90, 90).impact_interval)


def test_element_takes_its_strongest_unconfounded_panel_variant():
    trials = [
        measure_percents(90, 90, name="hair.weak"),
        measure_percents(70, 70, name="hair.strong"),
        replace(measure_percents(20, 20, name="hair.drifted"), drift="drifted"),
        measure_percents(10, 10, name="hair.likeness", score=0.1),
        replace(measure_percents(0, 0, name="stack"), role="stack"),
    ]
    (finding,) = compute_findings(["hair"], trials, {"a", "b"})
    assert (finding.impact, finding.rank, finding.strongest_evidence.variant) == (30, 1, "hair.strong")


@given(st.lists(st.tuples(st.none() | percents, st.booleans(), st.booleans(), st.booleans()), max_size=8))
def test_ranks_are_consecutive_over_current_comparable_findings(rows):
    findings = rank_findings(
        [
            make_finding(f"e{index}", points, stale=stale, retired=retired, screen=screen, rank=1)
            for index, (points, stale, retired, screen) in enumerate(rows)
        ]
    )
    assert [finding.element for finding in findings] == [f"e{index}" for index in range(len(rows))]
    ranked = sorted((finding for finding in findings if finding.rank), key=lambda finding: finding.rank)
    assert [finding.rank for finding in ranked] == list(range(1, len(ranked) + 1))
    assert [finding.impact for finding in ranked] == sorted((finding.impact for finding in ranked), reverse=True)
    current = [f for f in findings if f.impact is not None and not f.stale and not f.retired]
    is_likeness_only = all(finding.screen for finding in current)
    assert {f.element for f in ranked} == {f.element for f in current if f.screen == is_likeness_only}


@given(intervals, intervals)
def test_order_is_open_if_the_intervals_share_a_point(first_interval, second_interval):
    first, second = make_finding("a", 1, first_interval), make_finding("b", 1, second_interval)
    expected = any(all(low <= x <= high for low, high in (first_interval, second_interval)) for x in range(101))
    assert is_order_open(first, second) == is_order_open(second, first) == expected


def test_order_is_open_without_comparable_intervals():
    finding = make_finding("a", 5, (0, 10))
    assert is_order_open(finding, make_finding("b"))
    assert is_order_open(finding, make_finding("b", 90, (80, 100), screen=True))


def test_intervals_and_orders_replicate_on_held_out_recorded_replies(shared_data):
    rows = impact_replication.read_rows(shared_data / "votes/votes.tsv")
    assert impact_replication.fit_mid_scale_noise(rows) == pytest.approx(impact.MID_SCALE_NOISE_POINTS, abs=0.05)
    counts = impact_replication.count_replications(rows, impact_replication.HELD_OUT_CHARACTERS)
    assert counts["covered_with_replicate_noise"] >= 0.9 * counts["intervals"]
    assert counts["replicated"] >= 0.95 * counts["stated"] > counts["pairs"] / 3
