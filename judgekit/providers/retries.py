"""Retries with exponential backoff, and a rate limit throttle that all calls of one judge share."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable, Iterator

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception

from judgekit.providers.errors import TRANSIENT_ERROR_KINDS, ProviderError

MAX_ATTEMPTS = 12  # at a random failure rate of 30%, one call in two million fails every attempt
INITIAL_BACKOFF_SECONDS = 0.1
INITIAL_POLL_INTERVAL_SECONDS = 0.2
MAX_BACKOFF_SECONDS = 1.6  # all attempts at an unreachable server take about 12 seconds in total
MAX_RATE_LIMIT_BACKOFF_SECONDS = 8.0
MAX_RETRY_AFTER_SECONDS = 120.0
_TIMEOUT_ATTEMPT_WEIGHT = 4  # a timeout counts as this many attempts
RATE_LIMIT_TIMEOUT_SECONDS = 25.0  # give up after this long with only 429 responses
_PER_MINUTE_LIMIT_TIMEOUT_SECONDS = 130.0  # replaces the above if the response names a per-minute limit
# Requests that start together take turns on the event loop and all leave late, in lockstep for the rest of the run.
# Spaced by about the CPU time of one call from each of two judges, each is processed while the others wait.
START_INTERVAL_SECONDS = 0.01


class Throttle:
    """An adaptive concurrency limit: a 429 pauses all calls and halves the limit, and each success raises it."""

    def __init__(self) -> None:
        self._concurrency_limit = math.inf
        self._in_flight_count = 0
        self._last_decrease_time = self._paused_until = self.last_success_time = -math.inf
        self._next_start_time = -math.inf
        self._rate_limit_count = 0  # since the last success
        self._rate_limit_deadline = math.inf
        self.is_exhausted = False  # whether the rate limit is expected to outlast the timeout
        self._waiters: list[asyncio.Future[None]] = []

    async def send_request[T](self, operation: Callable[[], Awaitable[T]]) -> T:
        """Wait until the throttle permits a request, run `operation`, and adjust the limit to its outcome."""
        await self._wait_for_start_time()
        await self._wait_for_capacity()
        self._in_flight_count += 1
        start_time = time.monotonic()
        try:
            result = await operation()
        except ProviderError as error:
            if error.kind == "rate-limit":
                self._handle_rate_limit(start_time, error)
            raise
        else:
            self.last_success_time = time.monotonic()
            self._concurrency_limit += 0.25
            self._rate_limit_count, self.is_exhausted = 0, False
            return result
        finally:
            self._in_flight_count -= 1
            while self._waiters:
                if not (waiter := self._waiters.pop(0)).done():
                    waiter.set_result(None)

    async def _wait_for_start_time(self) -> None:
        now = time.monotonic()
        start_time = max(now, self._next_start_time)
        self._next_start_time = start_time + START_INTERVAL_SECONDS
        await asyncio.sleep(start_time - now)

    async def _wait_for_capacity(self) -> None:
        while True:
            if (pause_seconds := self._paused_until - time.monotonic()) > 0:
                await asyncio.sleep(pause_seconds)
            elif self._in_flight_count + 1 > self._concurrency_limit:
                self._waiters.append(waiter := asyncio.get_running_loop().create_future())
                await waiter
            else:
                return

    def _handle_rate_limit(self, start_time: float, error: ProviderError) -> None:
        now, retry_after_seconds = time.monotonic(), error.retry_after_seconds
        if not self._rate_limit_count:
            timeout_seconds = (
                _PER_MINUTE_LIMIT_TIMEOUT_SECONDS if error.is_per_minute_limit else RATE_LIMIT_TIMEOUT_SECONDS
            )
            self._rate_limit_deadline = now + max(
                timeout_seconds, (retry_after_seconds or 0) + RATE_LIMIT_TIMEOUT_SECONDS / 5
            )
        if (
            start_time >= self._last_decrease_time or not self._rate_limit_count
        ):  # concurrent 429 responses count as one
            self._concurrency_limit, self._last_decrease_time = (
                max(1.0, min(self._concurrency_limit, self._in_flight_count) / 2),
                now,
            )
            self._rate_limit_count += 1
        pause_seconds = max(
            retry_after_seconds or 0,
            _compute_backoff_seconds(self._rate_limit_count, MAX_RATE_LIMIT_BACKOFF_SECONDS)
            if self._rate_limit_count > 1
            else 0,
        )
        pause_seconds = pause_seconds or INITIAL_BACKOFF_SECONDS
        # While another call is in flight, the 429 may indicate only a concurrency limit.
        self.is_exhausted |= pause_seconds > MAX_RETRY_AFTER_SECONDS or (
            now + pause_seconds > self._rate_limit_deadline and self._in_flight_count == 1
        )
        if not self.is_exhausted:
            self._paused_until = max(self._paused_until, now + pause_seconds)


async def run_with_retries[T](
    operation: Callable[[], Awaitable[T]],
    throttle: Throttle,
    recover_result: Callable[[], Awaitable[T | None]] | None = None,
) -> T:
    """Run `operation`, retrying transient errors. Raises the last ProviderError if no retry is permitted.

    For an operation that is not idempotent, `recover_result` runs before each retry, and returns the result if the
    failed attempt took effect.
    """
    attempt_count, has_attempted = 0, False

    async def run_attempt() -> T:
        nonlocal has_attempted
        if has_attempted and recover_result and (result := await recover_result()):
            return result
        has_attempted = True
        return await throttle.send_request(operation)

    def should_stop(state: RetryCallState) -> bool:
        nonlocal attempt_count
        error = _get_last_error(state)
        if error.kind == "rate-limit":
            return throttle.is_exhausted
        attempt_count += _TIMEOUT_ATTEMPT_WEIGHT if error.kind == "timeout" else 1
        return attempt_count >= MAX_ATTEMPTS or (error.retry_after_seconds or 0) > MAX_RETRY_AFTER_SECONDS

    retrying = AsyncRetrying(
        retry=retry_if_exception(
            lambda error: isinstance(error, ProviderError) and error.kind in TRANSIENT_ERROR_KINDS
        ),
        wait=_compute_wait_seconds,
        stop=should_stop,
        reraise=True,
    )
    return await retrying(run_attempt)


def _compute_wait_seconds(state: RetryCallState) -> float:
    error = _get_last_error(state)
    if error.kind == "rate-limit":
        return 0  # the throttle delays all calls
    return max(error.retry_after_seconds or 0, _compute_backoff_seconds(state.attempt_number, MAX_BACKOFF_SECONDS))


def _compute_backoff_seconds(attempt_number: int, max_seconds: float) -> float:
    return min(INITIAL_BACKOFF_SECONDS * 2.0 ** min(attempt_number - 1, 16), max_seconds) * random.uniform(0.75, 1)


def _get_last_error(state: RetryCallState) -> ProviderError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, ProviderError)
    return error


def iter_poll_intervals(max_seconds: float) -> Iterator[float]:
    """Yield exponentially increasing polling intervals in seconds, up to `max_seconds`."""
    interval_seconds = INITIAL_POLL_INTERVAL_SECONDS
    while True:
        yield interval_seconds
        interval_seconds = min(interval_seconds * 1.5, max_seconds)
