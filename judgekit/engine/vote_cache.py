"""Reuse of votes across runs, and the judge keys that decide when two requests are identical."""

from judgekit.engine.controls import ControlSet
from judgekit.judges.registry import get_provider
from judgekit.records.identifiers import compute_fingerprint, normalize_judge_name
from judgekit.records.judging import Seat
from judgekit.store import runs, votes
from judgekit.store.database import Store
from judgekit.store.history.judge_replies import JudgeReplies, group_replies_by_judge


def compute_judge_key(judge_config: Seat, controls: ControlSet) -> str:
    """Return the judge's part of a vote key.

    It includes the name: one model configured twice is two judges, and neither reuses the other's replies.
    """
    provider = get_provider(judge_config)
    if provider.is_person:
        return judge_config.model
    calibration_digests = [
        [image.image for image in controls.calibration_references],
        sorted(image.image for image in controls.calibration_negatives),
    ]
    return compute_fingerprint(
        normalize_judge_name(judge_config.name),
        provider.identity(judge_config),
        *(calibration_digests if provider.calibrates else []),
    )


class VoteCache:
    """Looks up final replies from runs in which their judge qualified."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._replies_by_run: dict[str, dict[str, JudgeReplies]] = {}

    def find_reply_id(self, key: str, judge_config: Seat | None) -> int | None:
        """Return the id of the latest reusable reply for vote key `key`, or None. A person needs no `judge_config`."""
        requires_percent_yes = judge_config is not None and get_provider(judge_config).requires_percent_yes
        cached = votes.find_cached_responses(self._store, key)
        return next(
            (
                response.reply_id
                for run_id, judge, response in cached
                if response.is_final
                and not (requires_percent_yes and response.percent_yes is None)
                and self._is_qualified(run_id, judge, response.model)
            ),
            None,
        )

    def _is_qualified(self, run_id: str, judge: str, model: str) -> bool:
        if run_id not in self._replies_by_run:
            responses = votes.get_recorded_responses(self._store, run_id)
            self._replies_by_run[run_id] = group_replies_by_judge(
                {request.judge for request in responses}, runs.get_trials(self._store, run_id), responses
            )
        replies = self._replies_by_run[run_id][judge]
        is_unverified = replies.is_closing_pending and not replies.has_answered_controls(model)
        return replies.qualification == "qualified" and not is_unverified
