"""Impact: how many points of `percent_yes` a variant loses, on the scale that each judge's controls set."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import fsum, hypot, sqrt
from statistics import fmean
from typing import NamedTuple

from judgekit.records.judging import VOTE_ANSWERS, Answer
from judgekit.records.ledger_entries import Finding
from judgekit.records.trials import EXPECTED_CONTROL_ANSWERS, Trial, Vote

# The standard deviation of one reply, in points of `percent_yes`. The first was fitted to pairs of replies by one
# multimodal model (docs/impact.md). The second is the resolution of a reply, and applies at 0 and 100.
MID_SCALE_NOISE_POINTS = 7.7
MIN_NOISE_POINTS = 1.0
# The half-width of a likeness check's interval, in points of impact. Its votes are deterministic, so this is the
# error of the model, and more votes do not reduce it: the 95th percentile on held-out characters, rounded up
# (benchmarks/likeness.py).
LIKENESS_ERROR_POINTS = 40.0
# Controls that are fewer points of `percent_yes` apart set no scale: it would more than triple the noise of a reply.
MIN_CONTROL_SPAN_POINTS = 30.0
_Z_95 = 1.96


class _CoarseValue(NamedTuple):
    """The `percent_yes` that stands for an answer, and the range that the answer allows."""

    low: float
    typical: float
    high: float


# By (answer, sure). `typical` is the median of 204 replies by one multimodal model. The sure ranges are twice as wide
# as in those replies, because a reply with no certainty counts as sure.
_COARSE_VALUES = {
    ("same", True): _CoarseValue(60.0, 96.0, 100.0),
    ("same", False): _CoarseValue(40.0, 62.0, 80.0),
    ("different", False): _CoarseValue(20.0, 43.0, 60.0),
    ("different", True): _CoarseValue(0.0, 2.0, 40.0),
}


class _VoteError(NamedTuple):
    """The uncertainty of one vote, in points of impact."""

    deviation: float  # the standard deviation of the random error, which is independent between judges
    margin_below: float = 0.0  # the bounds of the systematic error, which all judges may share
    margin_above: float = 0.0


def resolve_percent_yes(answer: Answer, is_sure: bool, reported: float | None) -> float | None:
    """Return the `reported` value, or a coarse one from the answer and certainty; None if `answer` is no vote."""
    if answer not in VOTE_ANSWERS:
        return None
    return _COARSE_VALUES[answer, is_sure].typical if reported is None else reported


def estimate_reply_noise(percent_yes: float) -> float:
    """Return the standard deviation, in points, of one reply whose expected value is `percent_yes`."""
    fraction = percent_yes / 100
    return hypot(MIN_NOISE_POINTS, MID_SCALE_NOISE_POINTS * 4 * fraction * (1 - fraction))


def scale_votes(trials: Sequence[Trial]) -> list[Trial]:
    """Return one run's `trials` with `impact` and the control values on the votes of each judge that has a scale.

    A judge has a scale if it qualified, and its controls are at least MIN_CONTROL_SPAN_POINTS apart.
    """
    control_percents: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        if expected_answer := EXPECTED_CONTROL_ANSWERS.get(trial.role):
            for vote in trial.votes:
                if _is_unranked_score(vote):
                    continue
                if vote.counted and vote.answer == expected_answer and vote.percent_yes is not None:
                    control_percents[vote.judge][expected_answer].append(vote.percent_yes)
    scales = {
        judge: (fmean(percents["different"]), fmean(percents["same"]))
        for judge, percents in control_percents.items()
        if len(percents) == len(EXPECTED_CONTROL_ANSWERS)
    }

    def scale_vote(vote: Vote) -> Vote:
        floor, ceiling = scales.get(vote.judge, (0.0, 0.0))
        if vote.percent_yes is None or _is_unranked_score(vote) or ceiling - floor < MIN_CONTROL_SPAN_POINTS:
            return vote
        impact = _scale_percent(vote.percent_yes, floor, ceiling)
        return replace(vote, impact=impact, control_floor=floor, control_ceiling=ceiling)

    return [
        replace(trial, votes=list(map(scale_vote, trial.votes)), repeats=list(map(scale_vote, trial.repeats)))
        for trial in trials
    ]


def attach_impact(trial: Trial) -> Trial:
    """Return `trial` with the mean impact of its counted votes and its 95% interval, both from 0 to 100.

    Where a panel voted, likeness scores are excluded. The random error is that of the replies and the controls, or
    that of the disagreement between the judges if it is larger.
    """
    votes = _select_panel_votes(trial) or [vote for vote in trial.votes if vote.is_counted_vote]
    votes = [vote for vote in votes if vote.impact is not None]
    if not (votes and trial.is_tested):
        return replace(trial, impact=None, impact_interval=None)
    impacts, errors = [vote.impact or 0.0 for vote in votes], list(map(_estimate_vote_error, votes))
    mean, vote_count = fmean(impacts), len(votes)
    noise_variance = fmean([error.deviation**2 for error in errors])
    judge_variance = fsum((impact - mean) ** 2 for impact in impacts) / max(vote_count - 1, 1)
    if all(map(_is_likeness_estimate, votes)):  # LIKENESS_ERROR_POINTS includes the models' disagreement
        judge_variance = 0.0
    random_margin = _Z_95 * sqrt(max(noise_variance, judge_variance) / vote_count)
    low = mean - hypot(random_margin, fmean([error.margin_below for error in errors]))
    high = mean + hypot(random_margin, fmean([error.margin_above for error in errors]))
    return replace(trial, impact=_clamp_impact(mean), impact_interval=(_clamp_impact(low), _clamp_impact(high)))


def find_strongest_trial(trials: Iterable[Trial]) -> Trial | None:
    """Return the unconfounded trial with the highest impact, or None. A panel's trial outranks a likeness check's."""
    candidates = [trial for trial in trials if trial.impact is not None and trial.drift != "drifted"]
    return max(candidates, key=lambda trial: (bool(_select_panel_votes(trial)), trial.impact), default=None)


def rank_findings(findings: Sequence[Finding]) -> list[Finding]:
    """Return `findings` in the same order, with `rank` from 1 for the highest impact. Ties are ordered by element.

    A finding has no rank if it is stale, is retired or has no impact, or if its impact is a likeness check's while
    another's is a panel's.
    """
    current = [finding for finding in findings if finding.impact is not None and not (finding.stale or finding.retired)]
    comparable = [finding for finding in current if _has_panel_impact(finding)] or current
    comparable.sort(key=lambda finding: (-(finding.impact or 0.0), finding.element))
    ranks = {finding.element: rank for rank, finding in enumerate(comparable, 1)}
    return [replace(finding, rank=ranks.get(finding.element)) for finding in findings]


def is_order_open(first: Finding, second: Finding) -> bool:
    """Return whether the evidence does not establish which of two findings has the higher impact.

    It is open if the intervals overlap or touch, if either is missing, or if only one impact is a panel's.
    """
    if not (first.impact_interval and second.impact_interval) or _has_panel_impact(first) != _has_panel_impact(second):
        return True
    (first_low, first_high), (second_low, second_high) = first.impact_interval, second.impact_interval
    return first_low <= second_high and second_low <= first_high


def list_unranked_score_warnings(trials: Iterable[Trial]) -> list[str]:
    """Return one warning if a counted vote has no impact because it is a likeness score without `percent_yes`."""
    if not any(vote.is_counted_vote and _is_unranked_score(vote) for trial in trials for vote in trial.votes):
        return []
    return ["Likeness scores without percent_yes are not ranked. If an earlier version stored them, run with --fresh."]


def _has_panel_impact(finding: Finding) -> bool:
    evidence = finding.strongest_evidence
    return not (finding.screen or (evidence and evidence.screen))


def _select_panel_votes(trial: Trial) -> list[Vote]:
    """Return the counted votes that are not likeness scores, or an empty list if there are fewer than two."""
    votes = [vote for vote in trial.votes if vote.is_counted_vote and vote.score is None]
    return votes if len(votes) >= 2 else []


def _is_unranked_score(vote: Vote) -> bool:
    """Return whether `vote` is a likeness score without `percent_yes`. Coarse values apply to readers only."""
    return vote.score is not None and vote.coarse


def _is_likeness_estimate(vote: Vote) -> bool:
    return vote.score is not None and not vote.coarse


def _estimate_vote_error(vote: Vote) -> _VoteError:
    if _is_likeness_estimate(vote):
        return _VoteError(0.0, LIKENESS_ERROR_POINTS, LIKENESS_ERROR_POINTS)
    floor, ceiling, impact = vote.control_floor or 0.0, vote.control_ceiling or 100.0, vote.impact or 0.0
    # The weights are the partial derivatives of the impact. A control counts as one reply.
    control_noise = hypot(
        estimate_reply_noise(ceiling) * (1 - impact / 100), estimate_reply_noise(floor) * impact / 100
    )
    scale_factor = 100 / (ceiling - floor)
    expected_noise = 0.0 if vote.coarse else estimate_reply_noise(vote.percent_yes or 0.0)
    reply_noise = max(expected_noise, vote.reply_deviation) / sqrt(vote.reply_count)
    deviation = scale_factor * hypot(reply_noise, control_noise)
    if vote.coarse:
        low, _, high = _COARSE_VALUES[vote.answer, vote.sure]
        return _VoteError(
            deviation,
            max(impact - _scale_percent(high, floor, ceiling), 0.0),
            max(_scale_percent(low, floor, ceiling) - impact, 0.0),
        )
    return _VoteError(deviation)


def _scale_percent(percent_yes: float, floor: float, ceiling: float) -> float:
    return _clamp_impact(100 * (ceiling - percent_yes) / (ceiling - floor))


def _clamp_impact(points: float) -> float:
    return round(min(max(points, 0.0), 100.0), 1)
