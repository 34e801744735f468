"""Judges' results on control trials, within one run and across a character's runs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from judgekit.analysis.verdicts import QualificationStatus, compute_closing_status, is_control_failure
from judgekit.records.identifiers import normalize_judge_name
from judgekit.records.trials import EXPECTED_CONTROL_ANSWERS, Trial, TrialRole
from judgekit.store import evidence
from judgekit.store.database import Store
from judgekit.store.history.judge_replies import group_replies_by_judge
from judgekit.store.votes import ControlAnswer, JudgeRequest, RecordedResponse, get_control_answers

type ControlFailures = dict[str, list[TrialRole]]  # keyed by normalized model, so that a display name hides nothing


def is_added_control(trial: Trial) -> bool:
    """Return whether `trial` is a control added after an earlier failure.

    The two regular controls are named after their roles, and added ones have a number appended.
    """
    return trial.role in EXPECTED_CONTROL_ANSWERS and trial.variant != trial.role


def compute_qualifications(
    judge_names: Iterable[str], trials: Iterable[Trial], responses: Mapping[JudgeRequest, RecordedResponse]
) -> dict[str, QualificationStatus]:
    """Return each judge's qualification status, over the controls for which it has a request."""
    return {
        name: replies.qualification for name, replies in group_replies_by_judge(judge_names, trials, responses).items()
    }


def get_control_failures(store: Store, character_id: str, before_run_id: str | None = None) -> ControlFailures:
    """Return the controls that each model failed or refused on a character, before `before_run_id` if given."""
    return get_prior_failures_by_run(store, character_id)[before_run_id]


def get_prior_failures_by_run(store: Store, character_id: str) -> dict[str | None, ControlFailures]:
    """Return the control failures that precede each run; the key None stands for a run not yet started.

    A failure in a later run also counts if it happened first, as when a person joins an older run afterwards.
    """
    answers, run_ids = (
        get_control_answers(store, character_id),
        [*evidence.list_run_ids(store, character_id), None],
    )
    index_by_run = {run_id: index for index, run_id in enumerate(run_ids)}
    first_reply_ids: dict[tuple[str | None, str], int] = {}
    for answer in sorted(answers, key=lambda answer: answer.reply):
        first_reply_ids.setdefault((answer.run, normalize_judge_name(answer.model)), answer.reply)
    failures_by_run: dict[str | None, ControlFailures] = {run_id: {} for run_id in run_ids}
    for failure in _find_failures(answers):
        model = normalize_judge_name(failure.model)
        for run_id in run_ids:
            if index_by_run[run_id] > index_by_run[failure.run] or failure.reply < first_reply_ids.get(
                (run_id, model), 0
            ):
                failures_by_run[run_id].setdefault(model, []).append(failure.role)
    return failures_by_run


def _find_failures(answers: Iterable[ControlAnswer]) -> list[ControlAnswer]:
    """Return the last answer on each control that a model failed, once however many judges have that model."""
    by_request: dict[tuple[str, str, str], list[ControlAnswer]] = defaultdict(list)
    for answer in answers:
        by_request[answer.run, answer.trial, answer.judge].append(answer)
    failures = {
        (opening.run, opening.trial, normalize_judge_name(opening.model)): [opening, *closing][-1]
        for opening, *closing in by_request.values()
        if is_control_failure(opening.role, opening.answer)
        or compute_closing_status(opening.role, [answer.answer for answer in closing]) == "failed"
    }
    return list(failures.values())
