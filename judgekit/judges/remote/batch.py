"""Voting through a provider's batch API, at half price. An interrupted run never submits a request twice."""

import asyncio
import json
import logging
import tempfile
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import asdict
from typing import IO, Any

from judgekit.judges.batch_journal import Journal, get_submitted_keys
from judgekit.judges.remote.requests import RequestBuilder
from judgekit.judges.remote.responses import build_error_reply
from judgekit.providers.batches import (
    CANCELLED,
    AnthropicBatchApi,
    BatchJob,
    BatchPendingError,
    BatchResultsUnavailableError,
    OpenAIBatchApi,
)
from judgekit.providers.connection import ProviderConnection
from judgekit.providers.errors import TRANSIENT_ERROR_KINDS, ProviderError, get_nested
from judgekit.providers.retries import MAX_ATTEMPTS, iter_poll_intervals
from judgekit.records.judging import Reply, Seat, SeatStopped

logger = logging.getLogger(__name__)

LISTING_DELAY_SECONDS = 2.0  # the time allowed for a new batch to appear in the provider's list
_MAX_POLL_INTERVAL_SECONDS = 60.0
_QUEUE_FULL_ERROR_CODE = "token_limit_exceeded"


async def run_batches(
    judge_config: Seat,
    connection: ProviderConnection,
    request_builder: RequestBuilder,
    parse_reply: Callable[[Any], Reply],
    candidates: Mapping[str, Callable[[], bytes]],
    journal: Journal,
) -> AsyncIterator[tuple[str, Reply]]:
    """Submit `candidates` in batches, and yield the key and the reply of each.

    The caller must store each reply before requesting the next, since a batch is deleted after its last reply.
    `parse_reply` parses one result body, and raises ProviderError if it holds no reply. A batch in `journal` that
    contains none of the candidates is left for a later call.
    """
    runner = _BatchRunner(judge_config, connection, request_builder, parse_reply, dict(candidates), journal)
    try:
        await runner.recover_jobs()
        while runner.pending_candidates:
            await runner.submit_pending()
            async for keyed_reply in runner.collect_replies():
                yield keyed_reply
            if runner.stop_error:
                raise runner.stop_error
    except ProviderError as error:
        raise connection.stop_requests(error) from None


def _load_jobs(journal: Journal) -> list[BatchJob]:
    return [BatchJob(**json.loads(value)) for value in journal.entries().values()]


class _BatchRunner:
    """The submission, polling and crash recovery of one judge's batches."""

    def __init__(
        self,
        judge_config: Seat,
        connection: ProviderConnection,
        request_builder: RequestBuilder,
        parse_reply: Callable[[Any], Reply],
        pending_candidates: dict[str, Callable[[], bytes]],
        journal: Journal,
    ) -> None:
        self.stop_error: SeatStopped | None = None  # raised after all paid results are collected
        self._connection, self._parse_reply = connection, parse_reply
        self._request_builder, self.pending_candidates, self._journal = request_builder, pending_candidates, journal
        self._api = (AnthropicBatchApi if judge_config.kind == "anthropic" else OpenAIBatchApi)(connection)
        self._has_any_reply = False
        self._failure_counts = Counter[str]()
        self._queue_capacity: int | None = (
            None  # the estimated request capacity of the account's queue, after an overflow
        )

    async def recover_jobs(self) -> None:
        """Complete or discard the jobs that an interrupted process left in the journal."""
        for job in _load_jobs(self._journal):
            if job.handed_over and not self._has_pending_candidates(job):
                await self._discard_job(job)
            elif not job.batch and self._has_pending_candidates(job):
                job.batch = await self._find_batch(job)
                if job.batch:
                    self._save_job(job)
                else:
                    await self._discard_job(job)

    async def submit_pending(self) -> None:
        """Submit all pending candidates that are in no batch, up to the queue capacity."""
        submitted_keys = get_submitted_keys(self._journal)
        unsubmitted_keys = [key for key in self.pending_candidates if key not in submitted_keys]
        if self._queue_capacity:
            del unsubmitted_keys[self._queue_capacity :]
        try:
            while unsubmitted_keys:
                del unsubmitted_keys[: await self._submit_batch(unsubmitted_keys)]
        except (SeatStopped, ProviderError) as error:
            self._defer_stop(error)
            await self.recover_jobs()

    async def collect_replies(self) -> AsyncIterator[tuple[str, Reply]]:
        """Poll the batches that contain pending candidates, and yield their replies."""
        running_jobs = [job for job in _load_jobs(self._journal) if self._has_pending_candidates(job)]
        poll_intervals = iter_poll_intervals(_MAX_POLL_INTERVAL_SECONDS)
        while running_jobs:
            await asyncio.sleep(next(poll_intervals))
            for job in list(running_jobs):
                try:
                    if (results := await self._api.fetch_results(job)) is None:
                        continue
                except BatchResultsUnavailableError as error:
                    running_jobs.remove(job)
                    self._defer_stop(error)
                    continue
                running_jobs.remove(job)
                logger.info("Collecting batch %s: %d results", job.batch, len(results))
                missing_count = sum(job.get_custom_id(index) not in results for index in range(len(job.keys)))
                for keyed_reply in self._deliver_replies(
                    job, self._extract_final_replies(job, results), is_complete=not missing_count
                ):
                    yield keyed_reply
                if missing_count:
                    cause = f"{missing_count} of {len(job.keys)} results are missing"
                    self._defer_stop(BatchResultsUnavailableError(str(job.batch), cause))
                else:
                    await self._discard_job(job)

    async def _submit_batch(self, keys: list[str]) -> int:
        """Submit as many of the leading `keys` as fit in one batch, and return their count."""
        job = BatchJob(uuid.uuid4().hex, [], await self._api.fetch_latest_batch())
        with tempfile.TemporaryFile() as file:
            await self._write_entries(job, file, keys)
            self._save_job(job)  # before the request, so that a restart searches for the batch
            job.batch = await self._api.create_batch(job, file, lambda: self._find_batch(job))
        self._save_job(job)
        logger.info("Submitted batch %s: %d requests", job.batch, len(job.keys))
        return len(job.keys)

    async def _write_entries(self, job: BatchJob, file: IO[bytes], keys: list[str]) -> None:
        api = self._api
        for index, key in enumerate(keys[: api.max_requests]):
            entry = api.build_entry(
                job.get_custom_id(index), self._request_builder.build_request(self.pending_candidates[key]())
            )
            line = json.dumps(entry, separators=(",", ":")).encode() + b"\n"
            if index and file.tell() + len(line) > api.max_bytes:
                break
            file.write(line)
            job.keys.append(key)
            await asyncio.sleep(0)  # yield to the other judges' tasks
        file.flush()

    async def _find_batch(self, job: BatchJob) -> str | None:
        await asyncio.sleep(LISTING_DELAY_SECONDS)
        poll_intervals = iter_poll_intervals(_MAX_POLL_INTERVAL_SECONDS)
        while True:
            try:
                return await self._api.find_batch(job)
            except BatchPendingError:
                await asyncio.sleep(next(poll_intervals))

    def _extract_final_replies(self, job: BatchJob, results: dict[str, Any]) -> dict[str, Reply]:
        """Return the final replies by key. The other requests stay pending for the next batch."""
        outcomes = {
            key: self._parse_result(results[job.get_custom_id(index)])
            for index, key in enumerate(job.keys)
            if key in self.pending_candidates and job.get_custom_id(index) in results
        }
        self._has_any_reply |= any(isinstance(outcome, Reply) for outcome in outcomes.values())
        replies = {}
        for key, outcome in outcomes.items():
            if isinstance(outcome, Reply):
                replies[key] = outcome
                continue
            if get_nested(outcome.body, "error", "code") == _QUEUE_FULL_ERROR_CODE:
                if len(job.keys) > 1:
                    self._queue_capacity = min(self._queue_capacity or len(job.keys), len(job.keys) // 2)
                else:
                    self._defer_stop(outcome)
                continue
            self._failure_counts[key] += 1
            if outcome.kind in TRANSIENT_ERROR_KINDS and self._failure_counts[key] < MAX_ATTEMPTS:
                continue
            if outcome.kind in (*TRANSIENT_ERROR_KINDS, "blocked") or (
                outcome.kind == "rejected" and self._has_any_reply
            ):
                replies[key] = build_error_reply(outcome)
            else:
                self._defer_stop(outcome)
        return replies

    def _parse_result(self, result: Any) -> Reply | ProviderError:
        if result is CANCELLED:
            return Reply("error", "The batch was cancelled at the provider.")
        if isinstance(result, ProviderError):
            return result
        try:
            return self._parse_reply(result)
        except ProviderError as error:
            if get_nested(result, "error"):
                return error
            # The provider reported success and may have billed it, so store the body and do not submit it again.
            raw = self._connection.redact_api_key(json.dumps(result, ensure_ascii=False))
            return Reply("error", "The batch result has an unknown format.", raw=raw, cost_usd=None)

    def _deliver_replies(
        self, job: BatchJob, replies: dict[str, Reply], *, is_complete: bool
    ) -> Iterator[tuple[str, Reply]]:
        for count, (key, reply) in enumerate(replies.items(), 1):
            # The batch must be deleted even if the process dies after the last reply.
            if is_complete and count == len(replies):
                job.handed_over = True
                self._save_job(job)
            del self.pending_candidates[key]
            yield key, reply

    async def _discard_job(self, job: BatchJob) -> None:
        job.keys, job.handed_over = [], True
        self._save_job(job)
        try:
            await self._api.delete_batch(job)
        # Not fatal: the journal entry remains, so the next call retries the deletion.
        except ProviderError, SeatStopped:
            self._connection.resume_requests()
        else:
            self._journal.remove(job.tag)

    def _defer_stop(self, error: ProviderError | SeatStopped) -> None:
        """Record the first fatal error, but allow the requests that collect paid results."""
        self.stop_error = self.stop_error or (
            self._connection.stop_requests(error) if isinstance(error, ProviderError) else error
        )
        self._connection.resume_requests()

    def _has_pending_candidates(self, job: BatchJob) -> bool:
        return any(key in self.pending_candidates for key in job.keys)

    def _save_job(self, job: BatchJob) -> None:
        self._journal.put(job.tag, json.dumps(asdict(job)))
