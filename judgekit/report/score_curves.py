"""Each judge's `percent_yes` against the shift, for one direction of a sweep."""

from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from judgekit.records.results import RunResult
from judgekit.records.search_results import Tolerance


class ScorePoint(NamedTuple):
    """One judge's replies at one shift."""

    amount: float  # signed percent, or degrees for hue
    score: float  # the mean `percent_yes`
    reply_count: int
    is_pass: bool  # whether sure "same" replies outnumber the others
    trial: str


@dataclass(frozen=True)
class ScoreCurve:
    """One judge's scores, in order of distance from the reference."""

    judge: str
    points: list[ScorePoint]


def build_score_curves(result: RunResult, tolerance: Tolerance) -> list[ScoreCurve]:
    """Return a curve for each qualified judge that has a score on the images of `tolerance`."""
    trials = {trial.id: trial for trial in result.trials}
    curves = [ScoreCurve(judge.name, []) for judge in result.judges]
    for curve in curves:
        for amount, trial_id in tolerance.filmstrip:
            replies = [
                (vote.percent_yes, vote.answer == "same" and vote.sure)
                for vote in (*trials[trial_id].votes, *trials[trial_id].repeats)
                if vote.judge == curve.judge and vote.is_counted_vote and vote.percent_yes is not None
            ]
            if replies:
                scores, passes = zip(*replies, strict=True)
                curve.points.append(ScorePoint(amount, fmean(scores), len(scores), fmean(passes) > 0.5, trial_id))
    return [curve for curve in curves if curve.points]


def select_key_points(curve: ScoreCurve, tolerance: Tolerance) -> list[ScorePoint]:
    """Return the points of `curve` at its first and last shift, and at both ends of its judge's bracket."""
    amounts = {curve.points[0].amount, curve.points[-1].amount}.union(
        *({bracket.same_to, bracket.far_end} for bracket in tolerance.brackets if bracket.judge == curve.judge)
    )
    return [point for point in curve.points if point.amount in amounts]
