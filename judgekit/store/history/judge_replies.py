"""One judge's replies in one run, grouped by trial, as the inputs of confirmation and qualification."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from judgekit.analysis import confirmation, verdicts
from judgekit.analysis.verdicts import QualificationStatus
from judgekit.records.judging import VOTE_ANSWERS, Answer
from judgekit.records.results import Disqualification
from judgekit.records.trials import EXPECTED_CONTROL_ANSWERS, Trial, Vote
from judgekit.store.votes import JudgeRequest, RecordedResponse


def get_final_answer(response: RecordedResponse) -> Answer | None:
    """Return the response's answer; "refused" if it stayed unreadable, since both count as abstaining."""
    return "refused" if response.is_final and response.answer not in VOTE_ANSWERS else response.answer


@dataclass(frozen=True)
class JudgeReplies:
    """A snapshot of one judge's requests. `responses` holds each trial's responses in repeat order, by trial id."""

    judge: str
    trials: Mapping[str, Trial]
    responses: dict[str, list[RecordedResponse]] = field(default_factory=lambda: defaultdict(list))

    @cached_property
    def replies_by_trial(self) -> dict[str, list[Vote]]:
        """Return the "same" and "different" replies on each variant and stack whose first reply is one."""
        return {
            trial_id: [
                Vote(self.judge, response.answer, sure=response.is_confident)
                for response in responses
                if response.answer in VOTE_ANSWERS
            ]
            for trial_id, responses in self.responses.items()
            if self.trials[trial_id].is_tested and responses[0].answer in VOTE_ANSWERS
        }

    @cached_property
    def pending_trial_ids(self) -> set[str]:
        """Return the trials with a request that can still be answered."""
        return {trial_id for trial_id, responses in self.responses.items() if not all(r.is_final for r in responses)}

    @cached_property
    def closing_statuses(self) -> dict[str, QualificationStatus]:
        """Return, by trial id, the status of each control that was asked again after the variants."""
        return {
            trial_id: verdicts.compute_closing_status(
                self.trials[trial_id].role, [get_final_answer(response) for response in responses[1:]]
            )
            for trial_id, responses in self._control_responses.items()
            if len(responses) > 1
        }

    @cached_property
    def required_lead(self) -> confirmation.RequiredLead:
        """Return the lead that confirms a vote. Exactly the judges that confirm their votes have closing controls."""
        return confirmation.compute_required_lead(
            self.replies_by_trial.values(), repeats_failures=bool(self.closing_statuses)
        )

    @cached_property
    def disqualification(self) -> Disqualification | None:
        """Return why the judge's votes do not count although it passed the opening controls, or None."""
        if "failed" in self.closing_statuses.values():
            return "closing-control"
        if not self.closing_statuses or self.pending_trial_ids or self.is_closing_pending:
            return None
        if confirmation.is_agreement_at_chance(self.replies_by_trial.values()):
            return "chance-agreement"
        last_control_reply_id = max(r.reply_id or 0 for rs in self._control_responses.values() for r in rs)
        # Later replies still have closing controls to come.
        is_changed = any(reply_id < last_control_reply_id for reply_id in self.unverified_reply_ids)
        return "model-changed" if is_changed else None

    @cached_property
    def unverified_reply_ids(self) -> list[int]:
        """Return the new votes that the provider attributes to a model that has answered no control in this run."""
        return [
            response.reply_id or 0
            for trial_id in self.replies_by_trial
            for response in self.responses[trial_id]
            if response.answer in VOTE_ANSWERS
            and not (response.is_reused or self.has_answered_controls(response.model))
        ]

    @cached_property
    def qualification(self) -> QualificationStatus:
        """Return the judge's status, over the controls for which it has a request."""
        status = verdicts.compute_qualification(
            [
                (self.trials[trial_id].role, get_final_answer(responses[0]))
                for trial_id, responses in self._control_responses.items()
            ]
        )
        return "failed" if self.disqualification else status

    @property
    def is_interrupted(self) -> bool:
        """Return whether a request has no reply at all, not even an error."""
        return any(response.answer is None for responses in self.responses.values() for response in responses)

    @property
    def is_closing_pending(self) -> bool:
        """Return whether a closing control needs another reply."""
        return "waiting" in self.closing_statuses.values()

    def is_vote_pending(self, trial_id: str) -> bool:
        """Return whether the vote on a variant or stack awaits a further reply or a closing control."""
        if trial_id in self.pending_trial_ids or self.is_closing_pending:
            return True
        can_ask_again = bool(self.closing_statuses) and self.has_only_votes(trial_id)
        replies = self.replies_by_trial[trial_id]
        return can_ask_again and confirmation.count_missing_replies(replies, self.required_lead, is_disputed=False) > 0

    def has_only_votes(self, trial_id: str) -> bool:
        """Return whether every request on the trial got a "same" or "different"."""
        return all(response.answer in VOTE_ANSWERS for response in self.responses[trial_id])

    def has_answered_controls(self, model: str) -> bool:
        """Return whether `model`, as the provider reported it, answered a control. True if it reported none."""
        return not model or any(r.model == model for rs in self._control_responses.values() for r in rs)

    @cached_property
    def _control_responses(self) -> dict[str, list[RecordedResponse]]:
        return {
            trial_id: responses
            for trial_id, responses in self.responses.items()
            if self.trials[trial_id].role in EXPECTED_CONTROL_ANSWERS
        }


def group_replies_by_judge(
    judge_names: Iterable[str], trials: Iterable[Trial], responses: Mapping[JudgeRequest, RecordedResponse]
) -> dict[str, JudgeReplies]:
    """Return the replies of each of `judge_names`, by name."""
    trials_by_id = {trial.id: trial for trial in trials}
    by_judge = {name: JudgeReplies(name, trials_by_id) for name in judge_names}
    for request in sorted(responses):
        if request.judge in by_judge and request.trial in trials_by_id:
            by_judge[request.judge].responses[request.trial].append(responses[request])
    return by_judge
