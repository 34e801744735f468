import asyncio
import hashlib
import itertools
import random
import re
from collections import Counter

import pytest

from judgekit.judges.batch_journal import get_submitted_keys
from judgekit.judges.registry import get_provider
from judgekit.judges.remote.judge import RemoteJudge
from judgekit.providers import batches, retries
from judgekit.providers.connection import ProviderConnection
from judgekit.providers.prices import compute_cost
from judgekit.records.judging import DEFAULT_QUESTION, Seat, SeatStopped
from tests.support.mock_server import TRANSIENT_FAULTS, MockServer
from tests.support.mock_server.fixtures import make_api_judge_config, make_jpeg, make_sequence_callback

IMAGE_BY_KEY = {hashlib.sha256(bytes([index])).hexdigest(): make_jpeg(30 * index) for index in range(7)}
ANSWER_BY_IMAGE = {image: "same" if index % 3 else "different" for index, image in enumerate(IMAGE_BY_KEY.values())}
EXPECTED_ANSWERS = {key: ANSWER_BY_IMAGE[image] for key, image in IMAGE_BY_KEY.items()}
FIRST_KEY = next(iter(IMAGE_BY_KEY))


class SimulatedCrash(BaseException):
    pass


class FakeRun:
    """A fake engine: a journal and stored replies, both of which survive a simulated crash."""

    def __init__(self, judge_config):
        self.judge_config, self.journal_entries, self.replies, self.on_crash_point = judge_config, {}, {}, lambda: None

    def entries(self):
        return dict(self.journal_entries)

    def put(self, name, value):
        self.on_crash_point()
        self.journal_entries[name] = value
        self.on_crash_point()

    def remove(self, name):
        self.on_crash_point()
        del self.journal_entries[name]

    async def _store_replies(self, keys=IMAGE_BY_KEY):
        judge = RemoteJudge(self.judge_config)
        candidates = {key: lambda key=key: IMAGE_BY_KEY[key] for key in keys if key not in self.replies}
        try:
            async for key, reply in judge.ask_in_batches(make_jpeg(255), DEFAULT_QUESTION, candidates, self):
                self.on_crash_point()
                assert key not in self.replies
                self.replies[key] = reply
                self.on_crash_point()
        finally:
            await judge.close()

    def collect_answers(self, keys=IMAGE_BY_KEY):
        asyncio.run(self._store_replies(keys))
        return {key: reply.answer for key, reply in self.replies.items()}

    def run_until_crash(self, condition):
        """Run until `condition` holds at a crash point, and return whether the run crashed."""

        def crash_if_condition():
            if condition():
                raise SimulatedCrash

        self.on_crash_point = crash_if_condition
        try:
            self.collect_answers()
        except SimulatedCrash:
            return True
        finally:
            self.on_crash_point = lambda: None
        return False


@pytest.fixture(params=["responses", "messages"])
def run(request, server):
    server.decide_response = lambda call: ANSWER_BY_IMAGE[call.images[1]]
    return FakeRun(make_api_judge_config(request.param, server))


def set_batch_limit(monkeypatch, server, name, value):
    for api in (batches.OpenAIBatchApi, batches.AnthropicBatchApi):
        monkeypatch.setattr(api, name, value)
    setattr(server.batches, name, {"responses": value, "messages": value})


def assert_cleaned_up(run, server):
    assert (run.journal_entries, server.batches.files) == ({}, {})
    assert all(batch.results is None for batch in server.batches.created_batches if batch.api == "messages")


def test_results_are_matched_by_id_billed_at_half_price_and_deleted(run, server):
    assert run.collect_answers() == EXPECTED_ANSWERS
    assert [batch.request_count for batch in server.batches.created_batches] == [7]
    reply = run.replies[FIRST_KEY]
    assert 0 < reply.cost_usd == pytest.approx(compute_cost(run.judge_config, reply.usage) / 2)
    assert_cleaned_up(run, server)


@pytest.mark.parametrize(("name", "value"), [("max_requests", 3), ("max_bytes", 7000)])
def test_batches_are_split_at_the_limits(run, server, monkeypatch, name, value):
    set_batch_limit(monkeypatch, server, name, value)
    assert run.collect_answers() == EXPECTED_ANSWERS
    assert 1 < len(server.batches.created_batches) < len(server.calls) == 7


def test_only_failed_requests_are_resubmitted(run, server):
    faults = ["server_error", "expired", "overloaded", "rate_limit"]
    server.decide_response = lambda call: faults.pop() if faults else ANSWER_BY_IMAGE[call.images[1]]
    assert run.collect_answers() == EXPECTED_ANSWERS
    assert [batch.request_count for batch in server.batches.created_batches] == [7, 4]
    assert_cleaned_up(run, server)


@pytest.mark.parametrize(
    ("fault", "expected_answer", "attempt_count"),
    [
        ("server_error", "error", retries.MAX_ATTEMPTS),
        ("bad_request", "error", 1),
        ("cancelled", "error", 1),
        ("truncated", "unreadable", 1),
        ("moderation_blocked", "refused", 1),
    ],
)
def test_persistent_failure_of_one_image_does_not_affect_others(run, server, fault, expected_answer, attempt_count):
    server.decide_response = lambda call: (
        fault if call.images[1] == IMAGE_BY_KEY[FIRST_KEY] else ANSWER_BY_IMAGE[call.images[1]]
    )
    assert run.collect_answers() == EXPECTED_ANSWERS | {FIRST_KEY: expected_answer}
    assert len(server.calls) == 6 + attempt_count


@pytest.mark.slow
def test_crash_at_any_point_submits_no_request_twice(run, server, monkeypatch):
    set_batch_limit(monkeypatch, server, "max_requests", 4)
    original_send = ProviderConnection.send_with_sdk

    async def send_with_crash_point(*arguments, **options):
        response = await original_send(*arguments, **options)
        run.on_crash_point()
        return response

    monkeypatch.setattr(ProviderConnection, "send_with_sdk", send_with_crash_point)
    for crash_index in itertools.count():
        run.replies.clear()
        server.calls.clear()
        server.batches.created_batches.clear()
        crash_points = itertools.count()
        has_crashed = run.run_until_crash(
            lambda crash_points=crash_points, crash_index=crash_index: next(crash_points) == crash_index
        )
        assert run.collect_answers() == EXPECTED_ANSWERS
        assert Counter(call.images[1] for call in server.calls) == Counter(IMAGE_BY_KEY.values())
        assert_cleaned_up(run, server)
        if not has_crashed:
            break
    assert crash_index > 30


def test_unconfirmed_batch_is_not_confused_with_that_of_another_judge(run, server):
    other_run = FakeRun(run.judge_config)
    assert run.run_until_crash(lambda: len(server.batches.created_batches) == 1)
    server.decide_response = lambda call: "refused"
    assert other_run.run_until_crash(lambda: len(server.batches.created_batches) == 2)
    assert run.collect_answers() == EXPECTED_ANSWERS
    assert set(other_run.collect_answers().values()) == {"refused"}
    assert len(server.batches.created_batches) == 2


def test_running_batch_is_polled_only_for_its_own_candidates(run, server):
    steps = []

    def pause_until_fifth_poll(step):
        steps.append(step)
        server.batches.is_paused = steps.count("poll") < 5

    assert run.run_until_crash(lambda: any('"batch_' in entry for entry in run.journal_entries.values()))
    assert run.collect_answers(keys=[]) == {}
    assert get_submitted_keys(run) == set(IMAGE_BY_KEY)
    server.batches.get_fault_before = pause_until_fifth_poll
    assert run.collect_answers() == EXPECTED_ANSWERS
    assert steps.count("poll") >= 5
    assert len(server.calls) == 7


@pytest.mark.parametrize("seed", range(3))
def test_transient_faults_at_every_step_lose_and_duplicate_no_requests(run, server, monkeypatch, seed):
    set_batch_limit(monkeypatch, server, "max_requests", 2)
    rng = random.Random(seed)
    server.batches.get_fault_before = lambda step: rng.choice(TRANSIENT_FAULTS) if rng.random() < 0.2 else None
    server.batches.get_fault_after = lambda step: (
        "dropped" if rng.random() < (0.6 if step == "create" else 0.1) else None
    )
    assert run.collect_answers() == EXPECTED_ANSWERS
    assert len(server.calls) == 7
    assert_cleaned_up(run, server)


def test_paid_results_are_collected_after_quota_error(run, server, monkeypatch):
    set_batch_limit(monkeypatch, server, "max_requests", 4)
    server.batches.get_fault_before = lambda step: (
        "no_quota" if step == "create" and server.batches.created_batches else None
    )
    with pytest.raises(SeatStopped, match="credit"):
        run.collect_answers()
    assert len(run.replies) == 4
    assert_cleaned_up(run, server)


@pytest.mark.parametrize(("fault", "expected_hint"), [("unknown_model", "name"), ("bad_request", "takes images")])
def test_invalid_settings_stop_the_judge(run, server, fault, expected_hint):
    server.decide_response = lambda call: fault
    with pytest.raises(SeatStopped, match=expected_hint):
        run.collect_answers()
    assert len(server.batches.created_batches) == 1
    assert_cleaned_up(run, server)


def test_invalid_key_leaves_no_journal_entry(run, server):
    server.batches.get_fault_before = lambda step: "bad_key"
    with pytest.raises(SeatStopped, match="API_KEY"):
        run.collect_answers()
    assert_cleaned_up(run, server)


def test_key_without_delete_permission_still_gets_votes(run, server):
    server.batches.get_fault_before = lambda step: "forbidden" if step == "delete" else None
    assert run.collect_answers() == EXPECTED_ANSWERS
    server.batches.get_fault_before = lambda step: None
    run.collect_answers()
    assert_cleaned_up(run, server)


def test_batch_is_resubmitted_after_queue_overflow(server):
    server.batches.get_validation_error = make_sequence_callback("token_limit_exceeded", None)
    assert set(FakeRun(make_api_judge_config("responses", server)).collect_answers().values()) == {"same"}


def test_only_default_endpoints_support_batches():
    judge_configs = [
        Seat("a", "anthropic/x"),
        Seat("a", "openai/x", base_url="http://127.0.0.1"),
        Seat("a", "local/siglip"),
    ]
    assert [get_provider(judge_config).can_batch(judge_config) for judge_config in judge_configs] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(("queue_limit", "expected_sizes"), [(3, [7, 3, 3, 1]), (1, [7, 3, 1, 1, 1, 1, 1, 1, 1])])
def test_batch_over_queue_limit_is_halved_and_submitted_sequentially(server, queue_limit, expected_sizes):
    server.decide_response, server.batches.queue_limit = lambda call: ANSWER_BY_IMAGE[call.images[1]], queue_limit
    run = FakeRun(make_api_judge_config("responses", server))
    assert run.collect_answers() == EXPECTED_ANSWERS
    assert ([batch.request_count for batch in server.batches.created_batches], len(server.calls)) == (expected_sizes, 7)
    assert_cleaned_up(run, server)


def test_zero_queue_limit_stops_the_judge(server):
    server.batches.queue_limit = 0
    with pytest.raises(SeatStopped, match="Run again later"):
        FakeRun(make_api_judge_config("responses", server)).collect_answers()
    assert [batch.request_count for batch in server.batches.created_batches] == [7, 3, 1]


def is_results_path(path):
    return bool(re.fullmatch(r"/v1/(files/.*/content|messages/batches/.*/results)", path))


def assert_batch_retained(run, server):
    (batch,) = server.batches.created_batches
    assert batch.results
    assert batch.api == "messages" or f"file-output-{batch.id}" in server.batches.files
    assert get_submitted_keys(run) == set(IMAGE_BY_KEY)


@pytest.mark.parametrize("step", ["poll", "results"])
def test_a_404_keeps_the_batch_for_the_next_run(run, server, step):
    server.batches.get_fault_before = lambda current_step: "unknown_model" if current_step == step else None
    for _ in range(2):
        with pytest.raises(SeatStopped, match=r"batch batch_\d+ could not be read.*--fresh"):
            run.collect_answers()
        assert_batch_retained(run, server)
    server.batches.get_fault_before = lambda step: None
    assert run.collect_answers() == EXPECTED_ANSWERS
    assert len(server.calls) == len(IMAGE_BY_KEY)
    assert_cleaned_up(run, server)


def test_a_404_for_one_batch_does_not_block_the_others(run, server, monkeypatch):
    set_batch_limit(monkeypatch, server, "max_requests", 4)
    get_results_fault = make_sequence_callback("unknown_model", None)
    server.batches.get_fault_before = lambda step: get_results_fault() if step == "results" else None
    with pytest.raises(SeatStopped, match="could not be read"):
        run.collect_answers()
    assert len(run.replies) == 3
    assert run.collect_answers() == EXPECTED_ANSWERS
    assert len(server.calls) == len(IMAGE_BY_KEY)


def test_incomplete_results_are_stored_and_the_batch_is_kept(run, server):
    server.decide_response = lambda call: (
        "missing" if call.images[1] == IMAGE_BY_KEY[FIRST_KEY] else ANSWER_BY_IMAGE[call.images[1]]
    )
    for _ in range(2):
        with pytest.raises(SeatStopped, match="1 of 7 results are missing"):
            run.collect_answers()
        assert set(run.replies) == set(IMAGE_BY_KEY) - {FIRST_KEY}
        assert_batch_retained(run, server)


def test_a_result_in_an_unknown_format_is_stored_and_not_resubmitted(run, server):
    server.build_response = lambda call, prompt, decision: (200, {"verdict": "yes"})
    assert set(run.collect_answers().values()) == {"error"}
    assert (run.replies[FIRST_KEY].raw, len(server.calls)) == ('{"verdict": "yes"}', len(IMAGE_BY_KEY))


def test_redirected_results_are_downloaded_without_the_api_key(run, server):
    with MockServer() as storage:
        server.get_redirect_url = lambda path: server.batches.copy_results(storage) if is_results_path(path) else None
        assert run.collect_answers() == EXPECTED_ANSWERS
    ((_, headers),) = storage.requests
    assert "authorization" not in headers
    assert len(server.batches.created_batches) == 1


def test_results_are_downloaded_from_results_url(server):
    server.decide_response = lambda call: ANSWER_BY_IMAGE[call.images[1]]
    server.batches.get_results_url = lambda batch_id: server.batches.copy_results(server)
    assert FakeRun(make_api_judge_config("messages", server)).collect_answers() == EXPECTED_ANSWERS
    assert [path for path, _ in server.requests if "results" in path] == ["/downloads/results"]


def test_a_batch_without_results_url_is_kept(server):
    server.batches.get_results_url = lambda batch_id: None
    run = FakeRun(make_api_judge_config("messages", server))
    with pytest.raises(SeatStopped, match="no results_url"):
        run.collect_answers()
    assert_batch_retained(run, server)
