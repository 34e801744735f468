"""Fixtures and helpers for the judge and generator tests."""

import asyncio
import io
from pathlib import Path

import pytest
from PIL import Image

from judgekit.judges.registry import get_provider, load_provider
from judgekit.judges.remote import batch
from judgekit.providers import retries
from judgekit.records.judging import DEFAULT_QUESTION, Seat
from tests.support.mock_server.server import OPTIONAL_API_KEYS, MockServer

WORKFLOW_PATH = Path(__file__).with_name("workflow.json")


@pytest.fixture
def server(monkeypatch):
    """Yield a mock server that all service URLs point to, with shortened retry and polling intervals."""
    monkeypatch.setattr(retries, "START_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(retries, "INITIAL_BACKOFF_SECONDS", 0.0005)
    monkeypatch.setattr(retries, "MAX_BACKOFF_SECONDS", 0.002)
    monkeypatch.setattr(retries, "MAX_RATE_LIMIT_BACKOFF_SECONDS", 0.002)
    monkeypatch.setattr(retries, "INITIAL_POLL_INTERVAL_SECONDS", 0.001)
    monkeypatch.setattr(batch, "LISTING_DELAY_SECONDS", 0)
    with MockServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def make_api_judge_config(api, server, **settings):
    """Return the configuration of a judge that calls `server` in the format `api`."""
    if api == "chat":
        return Seat("judge", **{"model": "openai/qwen3-vl", "base_url": f"{server.url}/v1", **settings})
    model = "openai/gpt-6.1-terra" if api == "responses" else "anthropic/claude-sonnet-5-6"
    return Seat("judge", **{"model": model, **settings})


def make_service_judge_config(service, monkeypatch, **settings):
    """Return the configuration of the example model of `service`, and set the optional API keys."""
    for name, key in OPTIONAL_API_KEYS.items():
        monkeypatch.setenv(name, key)
    return Seat("judge", **{"model": load_provider(service).examples[0], **settings})


def make_jpeg(red, size_px=32):
    """Return a square JPEG of one color, whose red channel is `red`."""
    buffer = io.BytesIO()
    Image.new("RGB", (size_px, size_px), (red, 90, 40)).save(buffer, "JPEG", quality=100)
    return buffer.getvalue()


def make_sequence_callback(*decisions):
    """Return a callback that returns `decisions` in order, and then repeats the last one."""
    queue = list(decisions)
    return lambda *_: queue.pop(0) if len(queue) > 1 else queue[0]


REFERENCE_JPEG = make_jpeg(0)


def query_judge(judge_config, *candidates, is_concurrent=False, reference=REFERENCE_JPEG, question=DEFAULT_QUESTION):
    """Build, prepare, query and close a judge as the engine does, and return its replies."""

    async def collect_replies():
        judge = get_provider(judge_config).build(judge_config)
        try:
            await judge.prepare()
            if is_concurrent:
                return await asyncio.gather(*(judge.ask(reference, candidate, question) for candidate in candidates))
            return [await judge.ask(reference, candidate, question) for candidate in candidates or [make_jpeg(200)]]
        finally:
            await judge.close()

    return asyncio.run(collect_replies())
