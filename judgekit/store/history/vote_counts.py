"""Vote counting for one run: judge qualifications, trial verdicts and the run's status."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from judgekit.analysis import findings, verdicts
from judgekit.analysis.confirmation import combine_replies
from judgekit.analysis.impact import attach_impact, resolve_percent_yes, scale_votes
from judgekit.analysis.verdicts import QualificationStatus
from judgekit.records.identifiers import normalize_judge_name
from judgekit.records.judging import VOTE_ANSWERS, Answer
from judgekit.records.results import RunStatus
from judgekit.records.trials import EXPECTED_CONTROL_ANSWERS, Trial, Vote
from judgekit.store import evidence, runs, votes
from judgekit.store.database import Store
from judgekit.store.history.control_results import ControlFailures, is_added_control
from judgekit.store.history.judge_replies import JudgeReplies, get_final_answer, group_replies_by_judge
from judgekit.store.votes import JudgeRequest, RecordedResponse


@dataclass(frozen=True)
class RunVoteCounts:
    """A run with its responses, and the qualifications, verdicts and status derived from them."""

    run: runs.StoredRun
    judges: list[runs.StoredJudge]
    protocol_judge_names: set[str]  # excludes people who joined later
    responses: dict[JudgeRequest, RecordedResponse]
    qualifications: dict[str, QualificationStatus]
    trials: list[Trial]
    status: RunStatus
    prior_failures: ControlFailures  # in earlier runs
    warnings: list[str]
    replies_by_judge: dict[str, JudgeReplies]

    @property
    def question_readers(self) -> set[str]:
        """Return the judges that read the question and have failed no control in this run."""
        return {
            judge.name for judge in self.judges if judge.reads_question and self.qualifications[judge.name] != "failed"
        }

    @property
    def weak_control_reason(self) -> str | None:
        """Return why the run's controls are weak, or None if they are not."""
        return findings.get_weak_control_reason(self.trials, is_control_from_pool=self.run.control_from_pool)

    @property
    def is_in_ledger(self) -> bool:
        """Return whether the run counts in the ledger. A valid run stays there when reopened, as by an undo."""
        return self.status == "valid" or (self.status == "incomplete" and self.run.valid_since is not None)

    def select_previously_failed(self, judges: Iterable[str]) -> list[str]:
        """Return, sorted, those of `judges` that failed a control in an earlier run."""
        return sorted(filter(self.count_prior_failures, set(judges)))

    def count_prior_failures(self, judge_name: str) -> int:
        """Return the number of controls that the judge's model failed in earlier runs, under any name."""
        model = next((judge.model for judge in self.judges if judge.name == judge_name), judge_name)
        return len(self.prior_failures.get(normalize_judge_name(model), ()))


def count_run_votes(
    store: Store,
    run: runs.StoredRun,
    failures: ControlFailures,
    retracted_reply_ids: Collection[int],
    restored_responses: Mapping[JudgeRequest, RecordedResponse] | None = None,
) -> RunVoteCounts:
    """Count the votes of `run`, given the judges' earlier control `failures`.

    `restored_responses` are undone answers to count in place of their pending requests.
    """
    judges, responses = runs.get_run_judges(store, run.id), votes.get_recorded_responses(store, run.id)
    responses.update(restored_responses or {})
    protocol_judge_names = {judge_config["name"] for judge_config in run.spec["protocol"]["seats"]}
    stored_trials = runs.get_trials(store, run.id)
    if any(
        request.judge not in protocol_judge_names and not response.answer for request, response in responses.items()
    ):
        responses = _apply_undone_votes(
            responses, evidence.get_undone_votes(store, run.id), protocol_judge_names, stored_trials
        )
    excluded = _find_excluded_judges(protocol_judge_names, responses)
    judges = [judge for judge in judges if judge.name not in excluded]
    responses = {request: response for request, response in responses.items() if request.judge not in excluded}
    replies_by_judge = group_replies_by_judge([judge.name for judge in judges], stored_trials, responses)
    qualifications = {name: replies.qualification for name, replies in replies_by_judge.items()}
    by_trial: dict[str, dict[JudgeRequest, RecordedResponse]] = defaultdict(dict)
    judge_order = list(qualifications)
    for request in sorted(responses, key=lambda request: (request.repeat, judge_order.index(request.judge))):
        by_trial[request.trial][request] = responses[request]
    # Omit an added control if none of the judges that must pass it has a request for it.
    stored_trials = [t for t in stored_trials if by_trial[t.id] or not is_added_control(t)]
    trials = [
        _attach_replies(trial, by_trial[trial.id], qualifications, retracted_reply_ids) for trial in stored_trials
    ]
    trials = [
        attach_impact(_attach_verdict(trial, replies_by_judge, in_sweep=run.kind == "sweep"))
        for trial in scale_votes(trials)
    ]
    has_pending_answers = any(
        verdicts.is_answer_pending(get_final_answer(response), qualifications[request.judge])
        for request, response in responses.items()
    )
    status = verdicts.compute_run_status(
        qualifications.values(), has_pending_work=has_pending_answers or not run.all_proposed
    )
    return RunVoteCounts(
        run,
        judges,
        protocol_judge_names,
        responses,
        qualifications,
        trials,
        status,
        failures,
        list(excluded.values()),
        replies_by_judge,
    )


def _apply_undone_votes(
    responses: Mapping[JudgeRequest, RecordedResponse],
    undone: Mapping[JudgeRequest, RecordedResponse],
    protocol_judge_names: set[str],
    trials: Iterable[Trial],
) -> dict[JudgeRequest, RecordedResponse]:
    """Return `responses` such that a late joiner who finished and then undid an answer loses only that vote."""
    expected = {trial.id: EXPECTED_CONTROL_ANSWERS.get(trial.role) for trial in trials}
    withdrawable = {
        request for request, response in undone.items() if expected[request.trial] in (None, response.answer)
    }
    ineligible_judges = protocol_judge_names | {
        request.judge for request, response in responses.items() if not response.answer and request not in withdrawable
    }
    adjusted = dict(responses)
    for request in (request for request in withdrawable if request.judge not in ineligible_judges):
        if expected[request.trial]:
            adjusted[request] = undone[request]
        else:
            del adjusted[request]
    return adjusted


def _find_excluded_judges(
    protocol_judge_names: set[str], responses: Mapping[JudgeRequest, RecordedResponse]
) -> dict[str, str]:
    """Return the judges whose votes are not counted at all, each with the reason."""
    # A person who joins later counts only after finishing, so that a partial rating cannot affect the run.
    pending_counts = Counter(
        request.judge
        for request, response in responses.items()
        if request.judge not in protocol_judge_names and not response.answer
    )
    return {name: f"{name} counts after rating {pending_count} more." for name, pending_count in pending_counts.items()}


def _attach_replies(
    trial: Trial,
    responses: Mapping[JudgeRequest, RecordedResponse],
    qualifications: Mapping[str, QualificationStatus],
    retracted_reply_ids: Collection[int],
) -> Trial:
    """Return `trial` with each judge's first reply in `votes`, and the later ones in `repeats`."""
    replies = [
        Vote(
            request.judge,
            response.answer,
            response.reason,
            request.repeat,
            qualifications[request.judge] == "qualified",
            response.is_reused,
            response.score,
            response.is_confident,
            response.reply_id in retracted_reply_ids,
            percent_yes=resolve_percent_yes(response.answer, response.is_confident, response.percent_yes),
            coarse=response.answer in VOTE_ANSWERS and response.percent_yes is None,
        )
        for request, response in responses.items()
        if response.answer
    ]
    return replace(trial, votes=[r for r in replies if not r.repeat], repeats=[r for r in replies if r.repeat])


def _attach_verdict(trial: Trial, replies_by_judge: Mapping[str, JudgeReplies], *, in_sweep: bool) -> Trial:
    """Combine the replies from `_attach_replies` into votes, except in a sweep, and derive the verdict."""
    replies = [*trial.votes, *trial.repeats]
    answers: dict[str, Answer | None] = {
        name: get_final_answer(judge.responses[trial.id][0])
        for name, judge in replies_by_judge.items()
        if trial.id in judge.responses
    }
    trial_votes, is_pending, is_unsteady = [], False, False
    for vote in trial.votes:
        judge = replies_by_judge[vote.judge]
        own_replies = [reply for reply in replies if reply.judge == vote.judge and reply.answer in VOTE_ANSWERS]
        is_unsteady |= trial.is_tested and vote.counted and len({reply.answer for reply in own_replies}) > 1
        if in_sweep or trial.id not in judge.replies_by_trial:
            trial_votes.append(vote)
            continue
        trial_votes.append(
            combine_replies(own_replies, judge.required_lead, is_pending=judge.is_vote_pending(trial.id))
        )
        answers[vote.judge] = trial_votes[-1].answer
        is_pending |= vote.counted and judge.is_vote_pending(trial.id)
    qualifications = {name: judge.qualification for name, judge in replies_by_judge.items()}
    verdict = verdicts.compute_verdict(answers, qualifications) if answers else "incomplete"
    if is_pending and verdict in VOTE_ANSWERS:
        verdict = "incomplete"
    return replace(
        trial,
        verdict=verdict,
        votes=trial_votes,
        replies=replies,
        unsteady=is_unsteady,
        unsure=verdicts.is_unsure_verdict(verdict, trial_votes),
        passed_over=in_sweep and trial.is_tested and len(answers) < 2,
    )
