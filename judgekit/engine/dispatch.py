"""Routing of one round's requests to per-judge queues: controls, then first votes, then follow-up requests."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping

from judgekit.analysis.verdicts import QualificationStatus
from judgekit.engine import follow_ups
from judgekit.engine.judge_pool import JudgePool
from judgekit.engine.judge_worker import RequestQueue, compute_request_key
from judgekit.engine.vote_cache import VoteCache
from judgekit.records.trials import EXPECTED_CONTROL_ANSWERS
from judgekit.store import votes
from judgekit.store.history.control_results import is_added_control
from judgekit.store.history.judge_replies import JudgeReplies, group_replies_by_judge
from judgekit.store.votes import JudgeRequest

logger = logging.getLogger(__name__)


class RequestDispatcher:
    """Sends one round's requests.

    Call `submit_requests` before or during `dispatch_requests`, and `close` after the last request. Controls must be
    submitted before dispatching starts. `select_judges` returns the judges with a given qualification status.
    `opening_trial_ids` are the trials of a run's first round, whose votes are followed at once by a sample of second
    requests and by the closing controls; it is empty in later rounds.
    """

    def __init__(
        self,
        pool: JudgePool,
        vote_cache: VoteCache,
        select_judges: Callable[[QualificationStatus], list[str]],
        opening_trial_ids: Collection[str] = (),
    ) -> None:
        self._opening_trial_ids = opening_trial_ids
        self._pool, self._vote_cache, self._select_judges = pool, vote_cache, select_judges
        self._store, self._run, self._trials = pool.store, pool.run, pool.trials
        self._final_requests = {
            request
            for request, response in votes.get_recorded_responses(self._store, self._run.id).items()
            if response.is_final
        }
        self._controls: list[JudgeRequest] = []
        self._queues: dict[str, RequestQueue] = {name: asyncio.Queue() for name in pool.judge_configs}
        self._repeats: list[JudgeRequest] = []
        self._due_counts: Counter[str] = Counter()
        self._new_image_counts: Counter[str] = Counter()  # due first requests on variants and stacks
        self._qualified_judges: list[str] | None = None  # None until the controls have been sent
        self._active_judges: list[str] = []  # whose entry in `_queues` is being consumed
        self._is_open, self._is_aborted = True, False

    def submit_requests(self, requests: Iterable[JudgeRequest]) -> None:
        """Store `requests`, reuse earlier runs' votes for them, and enqueue those that must still be sent."""
        for request in self._store_requests(requests):
            self._due_counts[request.judge] += 1
            if request.repeat:
                self._repeats.append(request)
            elif self._is_control(request):
                self._controls.append(request)
            else:
                self._new_image_counts[request.judge] += self._trials[request.trial].is_tested
                self._enqueue_request(request)

    def close(self) -> None:
        """Let `dispatch_requests` return once the submitted requests and their follow-ups have been sent."""
        self._is_open = False
        self._close_queues()

    def abort(self) -> None:
        """Discard the queued requests. Requests in flight complete, and their replies are stored."""
        self._is_open, self._is_aborted = False, True
        for queue in self._queues.values():
            queue.shutdown(immediate=True)

    async def dispatch_requests(self, deferred_counts: Counter[str]) -> None:
        """Report the estimated cost, send the controls, then send the other requests to the qualified judges.

        `deferred_counts` is the number of requests per judge that have yet to be submitted.
        """
        await asyncio.to_thread(
            self._pool.report_cost_estimate,
            self._estimate_call_counts(deferred_counts),
            "about " if deferred_counts else "",
        )
        await self._send_controls()
        qualified = self._qualified_judges = self._select_judges("qualified")
        logger.info("%s: qualified judges: %s", self._run.id, ", ".join(qualified) or "none")
        self._close_queues()
        queues = {
            name: queue
            for name, queue in self._queues.items()
            if name in qualified and (self._is_open or not queue.empty())
        }
        self._active_judges = list(queues)
        await self._send_queues(queues, qualified=True)
        while not self._is_aborted and (requests := self._take_follow_ups()):
            logger.info("%s: sending %d follow-up requests", self._run.id, len(requests))
            await self._send_requests(requests, qualified=True)

    def _estimate_call_counts(self, deferred_counts: Counter[str]) -> Counter[str]:
        """Return the calls per judge if every image is a sure pass."""
        call_counts, repeats = self._due_counts + deferred_counts, self._pool.repeats
        for name in self._pool.confirming_judges:
            image_count = self._new_image_counts[name] + deferred_counts[name] // repeats
            call_counts[name] += follow_ups.count_min_follow_ups(image_count, repeats)
        return call_counts

    def _store_requests(self, requests: Iterable[JudgeRequest]) -> list[JudgeRequest]:
        """Store `requests`, reuse earlier runs' votes for them, and return those that must still be sent."""
        requests = [request for request in requests if request not in self._final_requests]
        with self._store.transaction():
            votes.add_requests(self._store, self._run.id, requests)
            return [request for request in requests if not self._reuse_vote(request) and self._pool.can_send(request)]

    def _enqueue_request(self, request: JudgeRequest) -> None:
        self._queues[request.judge].put_nowait(request)
        if request.judge in self._active_judges:
            self._pool.progress.expect(request.judge, 1)

    def _close_queues(self) -> None:
        """Append the repeats, sample and closing controls, once all requests are in and the judges are qualified.

        They depend on no answer, so sharing the first votes' queue saves a round trip, or a whole batch.
        """
        if self._is_open or self._is_aborted or self._qualified_judges is None:
            return
        requests = []
        judges = [name for name in self._qualified_judges if name in self._pool.confirming_judges]
        for name, replies in self._read_replies(judges if self._opening_trial_ids else []).items():
            requests += follow_ups.select_sample_requests(replies, self._opening_trial_ids, self._run.seed)
            if self._new_image_counts[name]:
                requests += follow_ups.select_closing_requests(replies)
        for request in dict.fromkeys([*self._repeats, *self._store_requests(requests)]):
            self._enqueue_request(request)
        for queue in self._queues.values():
            queue.shutdown()

    def _take_follow_ups(self) -> list[JudgeRequest]:
        """Store and return the next round of requests that depend on replies.

        An interrupted round is completed before the next is chosen, so that resuming gives the same result.
        """
        votes.delete_refused_repeats(self._store, self._run.id)
        qualified = [name for name in self._select_judges("qualified") if name in self._pool.judge_configs]
        judges = [name for name in qualified if name in self._pool.confirming_judges]
        if not judges:
            return []
        if unanswered := [
            request
            for request, response in sorted(votes.get_recorded_responses(self._store, self._run.id).items())
            if request.repeat and not response.is_final and request.judge in judges and self._pool.can_send(request)
        ]:
            return unanswered
        while True:
            replies_by_judge = self._read_replies(qualified)
            if any(replies_by_judge[name].is_interrupted for name in judges):
                return []
            requests = [r for name in judges for r in follow_ups.select_closing_retries(replies_by_judge[name])]
            if self._pool.confirms_votes:
                # Earlier runs' further replies are free, and belong to the vote.
                next_requests = (r for name in judges for r in follow_ups.iterate_next_requests(replies_by_judge[name]))
                if reusable := list(filter(self._find_reusable_reply_id, next_requests)):
                    self._store_requests(reusable)
                    continue
                requests += follow_ups.select_confirmation_requests(replies_by_judge, judges)
            return self._store_requests(requests)

    def _read_replies(self, judges: Collection[str]) -> dict[str, JudgeReplies]:
        responses = votes.get_recorded_responses(self._store, self._run.id) if judges else {}
        return group_replies_by_judge(judges, self._trials.values(), responses)

    async def _send_controls(self) -> None:
        """Send the controls; added ones sequentially, so that a failed judge is not billed or penalized again."""
        added_trial_ids = [trial.id for trial in self._trials.values() if is_added_control(trial)]
        await self._send_requests(
            [request for request in self._controls if request.trial not in added_trial_ids], qualified=False
        )
        for trial_id in added_trial_ids:
            waiting = self._select_judges("waiting")
            requests = [request for request in self._controls if request.trial == trial_id and request.judge in waiting]
            await self._send_requests(requests, qualified=False)

    async def _send_requests(self, requests: Iterable[JudgeRequest], *, qualified: bool) -> None:
        await self._send_queues(self._pool.create_queues(requests), qualified=qualified)

    async def _send_queues(self, queues: Mapping[str, RequestQueue], *, qualified: bool) -> None:
        for name, queue in queues.items():
            self._pool.progress.expect(name, queue.qsize())
        await self._pool.serve_queues(queues, is_qualified=qualified)

    def _is_control(self, request: JudgeRequest) -> bool:
        return self._trials[request.trial].role in EXPECTED_CONTROL_ANSWERS

    def _find_reusable_reply_id(self, request: JudgeRequest) -> int | None:
        if self._run.fresh or self._is_control(request):
            return None
        key = compute_request_key(
            self._run, self._pool.judge_keys[request.judge], self._trials[request.trial], request.repeat
        )
        return self._vote_cache.find_reply_id(key, self._pool.judge_configs.get(request.judge))

    def _reuse_vote(self, request: JudgeRequest) -> bool:
        """Point `request` to an earlier run's reply with the same key, and return whether there is one."""
        if reply_id := self._find_reusable_reply_id(request):
            logger.debug(
                "%s: trial %s, repeat %d: reusing a stored reply", request.judge, request.trial, request.repeat
            )
            votes.set_request_reply(self._store, self._run.id, request, reply_id)
        return bool(reply_id)
