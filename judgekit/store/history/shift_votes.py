"""The votes on color shifts in a character's sweeps and runs, which can contradict a tolerance."""

from collections.abc import Iterable, Iterator
from typing import get_args

from judgekit.analysis.tolerance_selection import ShiftVote
from judgekit.records.ledger_entries import Finding
from judgekit.records.search_results import ColorAxis, Tolerance
from judgekit.store.history.character_history import CharacterHistory
from judgekit.store.votes import JudgeRequest


def list_sweep_replies(history: CharacterHistory, tolerances: Iterable[Tolerance]) -> list[ShiftVote]:
    """Return the counted replies on the images of `tolerances`. A reply that several sweeps reused is listed once."""
    runs = {run.id: run for run in history.runs}
    replies: dict[int | None, ShiftVote] = {}
    for tolerance in tolerances:
        counts = history.get_vote_counts(runs[tolerance.run])
        trials, readers = {trial.id: trial for trial in counts.trials}, counts.question_readers
        passed_to = {bracket.judge: bracket.same_to for bracket in tolerance.brackets}
        for amount, trial_id in tolerance.filmstrip:
            for vote in (*trials[trial_id].votes, *trials[trial_id].repeats):
                if vote.is_counted_vote and not vote.retracted:
                    reply = ShiftVote(
                        tolerance.element,
                        {tolerance.axis: amount},
                        vote,
                        tolerance.run,
                        vote.judge in readers,
                        passed_to.get(vote.judge),
                    )
                    replies.setdefault(
                        counts.responses[JudgeRequest(trial_id, vote.judge, vote.repeat)].reply_id, reply
                    )
    return list(replies.values())


def iterate_variant_votes(history: CharacterHistory, findings: Iterable[Finding]) -> Iterator[ShiftVote]:
    """Yield the votes behind `findings` on variants that the character file defines as a color shift."""
    runs = {run.id: run for run in history.runs}
    for finding in findings:
        for evidence in finding.evidence:
            variants = runs[evidence.run].spec["character"]["variants"]
            variant = variants.get(evidence.variant, {}) if evidence.variant in finding.changes else {}
            amounts: dict[ColorAxis, float] = {
                axis: round(variant[axis] * (1 if axis == "hue" else 100), 6)
                for axis in get_args(ColorAxis)
                if variant.get(axis)
            }
            if "hue" in amounts and abs(amounts["hue"]) > 180:
                amounts["hue"] = (amounts["hue"] + 180) % 360 - 180
            for vote in evidence.votes if amounts else []:
                run_id = vote.run or evidence.run
                readers = history.get_vote_counts(runs[run_id]).question_readers
                yield ShiftVote(finding.element, amounts, vote, run_id, vote.judge in readers)
