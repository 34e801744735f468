"""Sending of one judge's requests, live or in batches, within the budget. Each reply is stored on arrival."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from judgekit.engine.blinded_image_cache import BlindedImageCache
from judgekit.engine.budget import Budget, CostReservation
from judgekit.engine.concurrency import gather_tasks, map_in_threads
from judgekit.judges.base import BlindJudge
from judgekit.judges.batch_journal import get_submitted_keys
from judgekit.judges.registry import get_provider
from judgekit.judges.replies import validate_reply
from judgekit.records.identifiers import compute_fingerprint
from judgekit.records.judging import Reply, Seat, SeatStopped
from judgekit.records.trials import Trial
from judgekit.store.history.judge_replies import get_final_answer
from judgekit.store.runs import StoredRun
from judgekit.store.votes import BatchJournal, JudgeRequest, compute_vote_key, get_recorded_response, record_reply

logger = logging.getLogger(__name__)

type RequestQueue = asyncio.Queue[JudgeRequest]


@dataclass
class JudgeWorker:
    """Sends the requests of one judge in one run. `fatal_error` is set once the judge has stopped."""

    image_cache: BlindedImageCache
    run: StoredRun
    trials: Mapping[str, Trial]
    judge_config: Seat
    judge_key: str
    judge: BlindJudge
    budget: Budget
    live_reservation: CostReservation
    batch_reservation: CostReservation
    fatal_error: SeatStopped | None = None
    sent_requests: set[JudgeRequest] = field(default_factory=set)  # sent live by this process

    def __post_init__(self) -> None:
        self._store, self._progress = self.image_cache.store, self.image_cache.warnings.progress
        self._reference = self._store.read_image(self.run.reference.image)
        self._first_replies: dict[str, asyncio.Event] = {}  # by trial id; set once the first request has ended
        self._journal = BatchJournal(self._store, self.run.id, self.judge_config.name)

    async def send_live_requests(self, queue: RequestQueue) -> None:
        """Send requests at the judge's concurrency until `queue` is shut down or the judge stops."""

        async def consume_queue() -> None:
            try:
                async for request in iterate_queue(queue):
                    await self._send_request(request)
            except SeatStopped as error:
                self.fatal_error = self.fatal_error or error

        await gather_tasks(consume_queue() for _ in range(self.judge_config.concurrency))

    async def collect_batches(self, requests: list[JudgeRequest]) -> list[JudgeRequest]:
        """Collect the batches of an earlier process, which the budget already counts. Return the requests left."""
        if not self._journal.entries():
            return requests
        submitted_keys = get_submitted_keys(self._journal)
        outstanding = [request for request in requests if self._compute_batch_key(request) in submitted_keys]
        for _ in outstanding:
            self.budget.try_reserve(0)
        unsubmitted = [request for request in requests if self._compute_batch_key(request) not in submitted_keys]
        return unsubmitted + await self._run_batch(outstanding, self.batch_reservation.max_cost_usd)

    async def send_batch_requests(self, requests: list[JudgeRequest]) -> list[JudgeRequest]:
        """Send `requests` in batches as large as the budget allows. Return those to retry live."""
        unreadable = []
        while requests and not self.fatal_error:
            try:
                max_cost_usd, batch_size = await self.budget.reserve_call(self.batch_reservation), 1
            except SeatStopped as error:
                self.fatal_error = error
                break
            while batch_size < len(requests) and self.budget.try_reserve(max_cost_usd):
                batch_size += 1
            unreadable += await self._run_batch(requests[:batch_size], max_cost_usd)
            requests = requests[batch_size:]
        return unreadable

    async def _send_request(self, request: JudgeRequest) -> None:
        self.sent_requests.add(request)
        has_ended = asyncio.Event()
        if not request.repeat:
            self._first_replies[request.trial] = has_ended
        try:
            if not (request.repeat and await self._wait_for_abstention(request)):
                while (await self._call_judge(request)).answer == "unreadable":
                    if get_recorded_response(self._store, self.run.id, request).is_final:
                        break
        finally:
            has_ended.set()
        self._progress.advance(self.judge_config.name)

    async def _wait_for_abstention(self, request: JudgeRequest) -> bool:
        """Wait for the first reply on the trial of `request`, and return whether the judge abstained in it."""
        if request.trial in self._first_replies:
            await self._first_replies[request.trial].wait()
        return (
            get_final_answer(get_recorded_response(self._store, self.run.id, request._replace(repeat=0))) == "refused"
        )

    async def _call_judge(self, request: JudgeRequest) -> Reply:
        max_cost_usd = await self.budget.reserve_call(self.live_reservation)
        cost_usd: float | None = 0.0
        try:
            if self.fatal_error:
                raise self.fatal_error
            logger.debug("%s: trial %s, repeat %d: sending request", request.judge, request.trial, request.repeat)
            reply = await self.judge.ask(self._reference, await self._load_candidate(request), self.run.question)
            cost_usd = reply.cost_usd
        finally:
            self.budget.settle_reservation(max_cost_usd, cost_usd)
        self._record_reply(request, reply)
        return reply

    async def _run_batch(self, requests: list[JudgeRequest], max_cost_usd: float) -> list[JudgeRequest]:
        """Run a batch whose requests are each reserved at `max_cost_usd`. Return those with unreadable replies."""
        logger.info("%s: waiting for %d batched requests", self.judge_config.name, len(requests))
        pending, unreadable = {self._compute_batch_key(request): request for request in requests}, []
        candidates = {batch_key: partial(self._read_opaque_image, request) for batch_key, request in pending.items()}
        try:
            async for batch_key, reply in self.judge.ask_in_batches(
                self._reference, self.run.question, candidates, self._journal
            ):
                self._record_reply(request := pending.pop(batch_key), reply)
                self.budget.settle_reservation(max_cost_usd, reply.cost_usd)
                if reply.answer == "unreadable":
                    unreadable.append(request)
                else:
                    self._progress.advance(self.judge_config.name)
        except SeatStopped as error:
            self.fatal_error = error
        finally:
            for _ in pending:
                self.budget.settle_reservation(max_cost_usd, None)  # the provider may still bill these
        return unreadable

    def _compute_batch_key(self, request: JudgeRequest) -> str:
        return compute_fingerprint(self.run.id, request)

    def _read_opaque_image(self, request: JudgeRequest) -> bytes:
        return self._store.read_image(self.trials[request.trial].picture.image)

    async def _load_candidate(self, request: JudgeRequest) -> bytes:
        if get_provider(self.judge_config).calibrates:
            return (await map_in_threads(self.image_cache.load_cutout, [self.trials[request.trial].picture]))[0]
        return self._read_opaque_image(request)

    def _record_reply(self, request: JudgeRequest, reply: Reply) -> None:
        key = compute_request_key(self.run, self.judge_key, self.trials[request.trial], request.repeat)
        record_reply(self._store, self.run.id, request, key, validate_reply(reply))
        message = "%s: trial %s, repeat %d: answer=%s cost_usd=%s"
        logger.debug(message, request.judge, request.trial, request.repeat, reply.answer, reply.cost_usd)
        self.live_reservation.observe_cost(reply.cost_usd)
        self.batch_reservation.observe_cost(reply.cost_usd)


def compute_request_key(run: StoredRun, judge_key: str, trial: Trial, repeat: int) -> str:
    """Return the vote cache key of one judge's request on `trial`."""
    return compute_vote_key(judge_key, run.question, run.reference.image, trial.picture.image, repeat)


async def iterate_queue(queue: RequestQueue) -> AsyncIterator[JudgeRequest]:
    """Yield requests from `queue` until it is shut down and empty."""
    with suppress(asyncio.QueueShutDown):
        while True:
            yield await queue.get()


def create_closed_queue(requests: Iterable[JudgeRequest]) -> RequestQueue:
    """Return a queue that holds `requests` and accepts no more."""
    queue: RequestQueue = asyncio.Queue()
    for request in requests:
        queue.put_nowait(request)
    queue.shutdown()
    return queue
