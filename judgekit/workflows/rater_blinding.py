"""Find the people who must not see a run's results yet, and record when the results are shown."""

from dataclasses import dataclass

from judgekit.analysis.verdicts import is_control_failure
from judgekit.store import raters, runs, votes
from judgekit.store.database import Store, get_utc_timestamp
from judgekit.store.history.run_results import read_run_result


@dataclass(frozen=True)
class PendingRater:
    """A person who has trials left to rate in a run."""

    name: str  # without the `human/` prefix
    judge_name: str
    remaining_count: int
    has_started: bool
    is_blind: bool  # False once the results were shown during this person's rating


def find_pending_raters(store: Store, run_id: str) -> list[PendingRater]:
    """Return the people whose remaining answers can still count, both those in the protocol and those who joined."""
    people = [
        judge
        for judge in runs.get_run_judges(store, run_id)
        if judge.is_person and not raters.is_rater_sealed(store, run_id, judge.name)
    ]
    responses = votes.get_recorded_responses(store, run_id) if people else {}
    pending_raters = []
    for judge in people:
        own_responses = [
            response for request, response in responses.items() if request.judge == judge.name and not request.repeat
        ]
        if remaining_count := sum(not response.is_final for response in own_responses):
            has_answers = any(response.is_final and not response.is_reused for response in own_responses)
            pending_raters.append(
                PendingRater(
                    judge.model.removeprefix("human/"),
                    judge.name,
                    remaining_count,
                    has_started=has_answers or judge.knew_character is not None,
                    is_blind=raters.get_results_shown_at(store, run_id, judge.name) is None,
                )
            )
    return pending_raters if pending_raters and read_run_result(store, run_id).status != "invalid" else []


def record_disclosure(store: Store, run_id: str) -> None:
    """Record that the results were shown: mark each rater who is partway, and seal each who has failed a control."""
    rater_names = {judge.name for judge in runs.get_run_judges(store, run_id) if judge.is_person}
    if store.is_read_only or not rater_names:
        return
    with store.transaction():
        for rater in find_pending_raters(store, run_id):
            if rater.has_started and rater.is_blind:
                runs.update_run_judge(store, run_id, rater.judge_name, results_shown_at=get_utc_timestamp())
        for answer in votes.get_control_answers(store, runs.get_run(store, run_id).character):
            if answer.run == run_id and answer.judge in rater_names and is_control_failure(answer.role, answer.answer):
                runs.update_run_judge(store, run_id, answer.judge, sealed=True)
