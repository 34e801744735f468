"""Selection of the requests that follow a judge's first votes: a sample, confirmations and closing controls."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from judgekit.analysis import confirmation
from judgekit.analysis.verdicts import MAX_CLOSING_REPLIES
from judgekit.records.trials import EXPECTED_CONTROL_ANSWERS
from judgekit.store.history.control_results import is_added_control
from judgekit.store.history.judge_replies import JudgeReplies
from judgekit.store.votes import JudgeRequest

_MAX_CLOSING_ROUNDS = 2  # one behind the first votes, and one at the end if other requests followed


def count_min_follow_ups(new_image_count: int, repeats: int) -> int:
    """Return the follow-up calls to one judge that is sure of a pass on each of `new_image_count` images."""
    sample_size = confirmation.get_sample_size(new_image_count) if repeats == 1 else 0
    return sample_size + len(EXPECTED_CONTROL_ANSWERS) if new_image_count else 0


def count_max_follow_ups(image_count: int, repeats: int) -> int:
    """Return the most follow-up calls to one judge on `image_count` variants and stacks."""
    closing_count = _MAX_CLOSING_ROUNDS * len(EXPECTED_CONTROL_ANSWERS) * MAX_CLOSING_REPLIES
    return image_count * max(0, confirmation.MAX_REPLIES_PER_VOTE - repeats) + closing_count


def select_sample_requests(replies: JudgeReplies, trial_ids: Iterable[str], seed: int) -> list[JudgeRequest]:
    """Return a second request on a sample of those `trial_ids` whose first vote is new in this run."""
    new_trial_ids = [
        trial_id
        for trial_id in trial_ids
        if trial_id in replies.responses
        and replies.trials[trial_id].is_tested
        and not replies.responses[trial_id][0].is_reused
    ]
    return [JudgeRequest(trial_id, replies.judge, 1) for trial_id in confirmation.select_sample(new_trial_ids, seed)]


def select_closing_requests(replies: JudgeReplies) -> list[JudgeRequest]:
    """Return one more request on each regular control, or the unanswered one if it has one."""
    return [
        JudgeRequest(trial_id, replies.judge, len(responses) - (trial_id in replies.pending_trial_ids))
        for trial_id, responses in replies.responses.items()
        if replies.trials[trial_id].role in EXPECTED_CONTROL_ANSWERS and not is_added_control(replies.trials[trial_id])
    ]


def select_closing_retries(replies: JudgeReplies) -> list[JudgeRequest]:
    """Return the next request on each closing control that is neither passed nor failed."""
    return [r for r in select_closing_requests(replies) if replies.closing_statuses.get(r.trial) == "waiting"]


def needs_closing_controls(replies: JudgeReplies, ordered_requests: Sequence[JudgeRequest]) -> bool:
    """Return whether the judge has answered everything, and got a new image or model after its last control.

    `ordered_requests` are the run's requests in the order of their creation.
    """
    if replies.pending_trial_ids:
        return False
    if replies.unverified_reply_ids:
        return True
    for request in reversed([request for request in ordered_requests if request.judge == replies.judge]):
        if replies.trials[request.trial].is_tested:
            if not replies.responses[request.trial][request.repeat].is_reused:
                return True
        elif request.repeat:
            break
    return False


def find_disputed_trial_ids(panel: Iterable[JudgeReplies]) -> set[str]:
    """Return the trials on which some judge of `panel` has answered "different"."""
    return {
        trial_id
        for replies in panel
        for trial_id, trial_replies in replies.replies_by_trial.items()
        if any(reply.answer == "different" for reply in trial_replies)
    }


def iterate_next_requests(replies: JudgeReplies) -> Iterator[JudgeRequest]:
    """Yield the next request on each variant and stack on which every reply so far is a vote."""
    for trial_id in replies.replies_by_trial:
        if replies.has_only_votes(trial_id):
            yield JudgeRequest(trial_id, replies.judge, len(replies.responses[trial_id]))


def select_confirmation_requests(
    replies_by_judge: Mapping[str, JudgeReplies], judges: Iterable[str]
) -> list[JudgeRequest]:
    """Return the next round of requests to `judges`. A "different" from any of `replies_by_judge` is a dispute."""
    disputed_trial_ids = find_disputed_trial_ids(replies_by_judge.values())
    requests = []
    for replies in (replies_by_judge[name] for name in judges):
        required_lead = confirmation.compute_required_lead(replies.replies_by_trial.values())
        for request in iterate_next_requests(replies):
            missing_count = confirmation.count_missing_replies(
                replies.replies_by_trial[request.trial],
                required_lead,
                is_disputed=request.trial in disputed_trial_ids,
            )
            requests += [request._replace(repeat=request.repeat + offset) for offset in range(missing_count)]
    return requests
