import asyncio
import math
from contextlib import suppress
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from judgekit.providers import errors, retries
from judgekit.providers.errors import ProviderError, parse_provider_error


@pytest.fixture
def clock(monkeypatch):
    """Return a fake clock that `asyncio.sleep` advances without waiting."""
    clock, original_sleep = SimpleNamespace(now=0.0), asyncio.sleep

    async def sleep(delay_seconds):
        clock.now += delay_seconds
        await original_sleep(0)

    monkeypatch.setattr(asyncio, "sleep", sleep)
    monkeypatch.setattr(retries, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_concurrent_requests_start_one_interval_apart(clock, monkeypatch):
    delays = []

    async def record_delay(delay_seconds):
        delays.append(delay_seconds)

    async def send_requests():
        throttle = retries.Throttle()
        await asyncio.gather(*(throttle.send_request(lambda: record_delay(None)) for _ in range(3)))

    monkeypatch.setattr(asyncio, "sleep", record_delay)
    asyncio.run(send_requests())
    interval = retries.START_INTERVAL_SECONDS
    assert delays == [0, None, interval, None, 2 * interval, None]


def make_failing_operation(clock, error, attempt_times):
    async def run_operation():
        attempt_times.append(clock.now)
        raise error

    return run_operation


def test_total_backoff_for_unreachable_server_is_under_fifteen_seconds(clock):
    attempt_times = []
    with pytest.raises(ProviderError):
        asyncio.run(
            retries.run_with_retries(
                make_failing_operation(clock, ProviderError("unreachable", ""), attempt_times), retries.Throttle()
            )
        )
    assert len(attempt_times) == retries.MAX_ATTEMPTS
    assert 8 < attempt_times[-1] < 15


@pytest.mark.parametrize("kind", ["busy", "rate-limit"])
def test_retry_after_sets_the_delay(clock, kind):
    attempt_times = []
    with pytest.raises(ProviderError):
        asyncio.run(
            retries.run_with_retries(
                make_failing_operation(clock, ProviderError(kind, "", 7), attempt_times), retries.Throttle()
            )
        )
    assert attempt_times[:3] == [0, 7, 14]


def test_rate_limit_delays_other_calls_on_the_same_throttle(clock):
    async def send_both_requests():
        throttle, attempt_times = retries.Throttle(), []
        for error in (ProviderError("rate-limit", "", 30), ProviderError("busy", "")):
            with pytest.raises(ProviderError):
                await throttle.send_request(make_failing_operation(clock, error, attempt_times))
        return attempt_times

    assert asyncio.run(send_both_requests()) == [0, 30]


@pytest.mark.parametrize(
    ("headers", "expected_seconds"),
    [
        ({"retry-after": "3"}, 3),
        ({"retry-after": "3", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": formatdate(1040, usegmt=True)}, 40),
        ({"retry-after": "-5"}, 0),
        ({"retry-after": "soon"}, None),
    ],
)
def test_retry_after_is_parsed_in_each_format(monkeypatch, headers, expected_seconds):
    monkeypatch.setattr(errors, "time", SimpleNamespace(time=lambda: 1000))
    assert parse_provider_error({}, 429, headers).retry_after_seconds == expected_seconds


def test_x_should_retry_overrides_the_status():
    assert parse_provider_error({}, 400, {"x-should-retry": "true"}).kind == "busy"
    assert parse_provider_error({}, 500, {"x-should-retry": "false"}).kind == "rejected"


def record_rate_limited_attempts(clock, error, reset_time=math.inf):
    attempt_times = []

    async def run_operation():
        attempt_times.append(clock.now)
        if clock.now < reset_time:
            raise error

    with suppress(ProviderError):
        asyncio.run(retries.run_with_retries(run_operation, retries.Throttle()))
    return attempt_times


@pytest.mark.parametrize("retry_after_seconds", [None, 1, 20, 3600])
def test_persistent_rate_limit_times_out_within_thirty_seconds(clock, retry_after_seconds):
    attempt_times = record_rate_limited_attempts(clock, ProviderError("rate-limit", "", retry_after_seconds))
    assert attempt_times[-1] < 30 and len(attempt_times) < 30


@pytest.mark.parametrize(
    ("error", "headers"),
    [
        ({"message": "Rate limit reached on tokens per min (TPM)"}, {}),
        ({}, {"retry-after": "58"}),
        ({"message": "You exceeded your current quota", "details": [{"retryDelay": "58s"}]}, {}),
    ],
)
def test_per_minute_limit_is_retried_until_it_resets(clock, error, headers):
    assert (
        record_rate_limited_attempts(clock, parse_provider_error({"error": error}, 429, headers), reset_time=58)[-1]
        >= 58
    )


def test_gemini_daily_quota_is_detected_from_details_despite_retry_delay():
    details = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}, {"retryDelay": "9s"}]
    assert (
        parse_provider_error([{"error": {"message": "You exceeded your quota", "details": details}}], 429).kind
        == "daily-quota"
    )
