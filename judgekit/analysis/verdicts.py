"""Derivation of judge qualifications, trial verdicts and run status from votes.

Callers pass the answer "refused" for a judge whose replies stayed unreadable, and None for a pending request.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal

from judgekit.records.judging import FINAL_ANSWERS, VOTE_ANSWERS, Answer
from judgekit.records.results import RunStatus
from judgekit.records.trials import EXPECTED_CONTROL_ANSWERS, Trial, TrialRole, Verdict, Vote

QualificationStatus = Literal["qualified", "waiting", "failed"]

# A judge that flips 20% of its answers fails about 1% of its closing controls by this rule.
MAX_CLOSING_REPLIES = 7  # on one control, without the right answer leading
_CLOSING_FAILURE_LEAD = 3  # wrong replies beyond the right ones


def compute_qualification(controls: Collection[tuple[TrialRole, Answer | None]]) -> QualificationStatus:
    """Return a judge's status. It qualifies by passing all its `controls`, with at least one of each role."""
    if any(is_control_failure(role, answer) for role, answer in controls):
        return "failed"
    all_answered = all(answer in VOTE_ANSWERS for _, answer in controls)
    return (
        "qualified" if all_answered and {role for role, _ in controls} == set(EXPECTED_CONTROL_ANSWERS) else "waiting"
    )


def is_control_failure(role: TrialRole, answer: Answer | None) -> bool:
    """Return whether `answer` is a wrong answer or a refusal on a control with `role`."""
    return answer in FINAL_ANSWERS and answer != EXPECTED_CONTROL_ANSWERS[role]


def compute_closing_status(role: TrialRole, answers: Sequence[Answer | None]) -> QualificationStatus:
    """Return the status of a control with `role` that was asked again, possibly at several points of a run.

    One slip does not discard a whole run: after a wrong answer the control is asked until the right one leads.
    """
    balance = reply_count = 0
    for answer in answers:
        if answer not in FINAL_ANSWERS:
            return "waiting"
        balance, reply_count = balance + (-1 if is_control_failure(role, answer) else 1), reply_count + 1
        if balance > 0:
            balance = reply_count = 0
        elif balance <= -_CLOSING_FAILURE_LEAD or reply_count >= MAX_CLOSING_REPLIES:
            return "failed"
    return "waiting" if reply_count else "qualified"


def is_unsure_verdict(verdict: Verdict, votes: Iterable[Vote]) -> bool:
    """Return whether a pass has an unsure vote, or a failure has an unconfirmed vote or no sure one."""
    counted = [vote for vote in votes if vote.is_counted_vote]
    if verdict == "different":
        return not (all(vote.confirmed for vote in counted) and any(vote.sure for vote in counted))
    return verdict == "same" and not all(vote.sure for vote in counted)


def get_confident_verdict(trial: Trial) -> Verdict:
    """Return the verdict for finished art: "boundary" for an unsure pass or an unsure rejection."""
    return "boundary" if is_unsure_verdict(trial.verdict, trial.votes) else trial.verdict


def compute_verdict(answers: Mapping[str, Answer | None], qualifications: Mapping[str, QualificationStatus]) -> Verdict:
    """Return a trial's verdict. `answers` holds the combined answer of each judge assigned to it."""
    if not has_quorum(qualifications.values()):
        return "undecided"
    votes = [
        answer for judge, answer in answers.items() if qualifications[judge] == "qualified" and answer in VOTE_ANSWERS
    ]
    if len(set(votes)) > 1:
        return "boundary"
    if any(is_answer_pending(answer, qualifications[judge]) for judge, answer in answers.items()):
        return "incomplete"
    if len(votes) < 2:
        return "undecided"
    return "same" if votes[0] == "same" else "different"


def is_answer_pending(answer: Answer | None, qualification: QualificationStatus) -> bool:
    """Return whether a judge with `qualification` may still contribute a vote in place of `answer`."""
    return qualification == "waiting" or (qualification == "qualified" and answer not in FINAL_ANSWERS)


def has_quorum(qualifications: Collection[QualificationStatus]) -> bool:
    """Return whether at least two judges have not failed a control."""
    return sum(status != "failed" for status in qualifications) >= 2


def compute_run_status(qualifications: Collection[QualificationStatus], *, has_pending_work: bool) -> RunStatus:
    """Return "invalid" without a quorum, "incomplete" while work or a qualification is pending, else "valid"."""
    if not has_quorum(qualifications):
        return "invalid"
    return "incomplete" if has_pending_work or "waiting" in qualifications else "valid"
