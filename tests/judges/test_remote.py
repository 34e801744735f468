import asyncio
import base64
import json
import random
import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.judges.remote.judge import RemoteJudge
from judgekit.providers import retries
from judgekit.providers.api_keys import describe_api_key_error
from judgekit.providers.errors import ProviderError
from judgekit.providers.prices import estimate_calls_cost, estimate_max_call_cost
from judgekit.records.judging import DEFAULT_QUESTION, VOTE_ANSWERS, GeneratorConfig, Price, Seat, SeatStopped
from tests.support.mock_server import PERMANENT_FAULTS, REFUSAL_FAULTS, TRANSIENT_FAULTS, UNREADABLE_FAULTS
from tests.support.mock_server.fixtures import (
    REFERENCE_JPEG,
    make_api_judge_config,
    make_jpeg,
    make_sequence_callback,
    query_judge,
)

parametrize_apis = pytest.mark.parametrize("api", ["responses", "chat", "messages"])


@parametrize_apis
def test_reply_includes_reason_model_and_usage(server, api):
    server.decide_response = make_sequence_callback("same", "different", "**Yes.**")
    judge_config = make_api_judge_config(api, server)
    replies = query_judge(judge_config, make_jpeg(50), make_jpeg(100), make_jpeg(150))
    assert [reply.answer for reply in replies] == ["same", "different", "same"]
    assert (replies[0].reason, replies[0].model) == ("The face and colors match.", judge_config.model_id)
    assert json.loads(replies[0].raw)["usage"]
    assert replies[0].usage.input_tokens > 0
    assert (replies[0].cost_usd is None) == (api == "chat")
    assert (server.calls[0].api, server.calls[0].images) == (api, [REFERENCE_JPEG, make_jpeg(50)])


@parametrize_apis
def test_requests_differ_only_in_the_candidate(server, api):
    question = 'Same? "@image@" \\ 同じ'
    query_judge(make_api_judge_config(api, server), make_jpeg(50), make_jpeg(250, 64), question=question)
    first, second = (call.body.replace(base64.b64encode(call.images[1]), b"") for call in server.calls)
    assert first == second
    first, second = (call.headers | {"content-length": ""} for call in server.calls)
    assert first == second
    assert server.calls[0].text.endswith(question)


@pytest.mark.parametrize("api", ["responses", "messages"])
def test_reference_is_cached_and_cost_matches_estimate(server, api):
    judge_config = make_api_judge_config(api, server)
    cache_miss, cache_hit = query_judge(
        judge_config, make_jpeg(50, 1024), make_jpeg(100, 1024), reference=make_jpeg(0, 1024)
    )
    assert 1200 < cache_miss.usage.cache_write_tokens == cache_hit.usage.cached_tokens < 1700
    assert cache_hit.usage.cache_write_tokens == 0
    assert cache_hit.cost_usd < 0.6 * cache_miss.cost_usd
    assert cache_miss.cost_usd < estimate_max_call_cost(judge_config, 1024, DEFAULT_QUESTION)
    assert estimate_calls_cost(judge_config, 1, 1024) == pytest.approx(cache_miss.cost_usd, rel=0.2)


def test_openai_request_disables_storage_and_uses_low_effort(server):
    query_judge(make_api_judge_config("responses", server))
    request = json.loads(server.calls[0].body)
    assert (request["store"], request["reasoning"]) == (False, {"effort": "low"})


@pytest.mark.parametrize("model", ["openai/gpt-4.1", "openai/gpt-5.5", "anthropic/claude-haiku-4-5"])
def test_older_models_receive_no_unsupported_option(server, model):
    assert query_judge(Seat("old", model))[0].answer == "same"


def test_reasoning_model_at_base_url_receives_max_completion_tokens(server):
    query_judge(make_api_judge_config("chat", server, model="openai/gpt-6-luna", max_tokens=99, effort="high"))
    request = json.loads(server.calls[0].body)
    assert (request["max_completion_tokens"], request["reasoning_effort"]) == (99, "high")


@parametrize_apis
def test_unreadable_and_refused_replies_are_billed_once_and_are_not_votes(server, api):
    server.decide_response = make_sequence_callback(*UNREADABLE_FAULTS, *REFUSAL_FAULTS)
    unreadable_count = len(UNREADABLE_FAULTS)
    replies = query_judge(
        make_api_judge_config(api, server, price=Price(1, 1)),
        *[make_jpeg(9)] * (unreadable_count + len(REFUSAL_FAULTS)),
    )
    assert [reply.answer for reply in replies] == ["unreadable"] * unreadable_count + ["refused"] * len(REFUSAL_FAULTS)
    assert all(reply.cost_usd > 0 and reply.reason for reply in replies[:unreadable_count])
    assert len(server.calls) == len(replies)


@parametrize_apis
def test_every_transient_fault_is_retried(server, api):
    server.decide_response = make_sequence_callback(
        *[step for fault in TRANSIENT_FAULTS for step in (fault, "different")]
    )
    replies = query_judge(make_api_judge_config(api, server), *[make_jpeg(9)] * len(TRANSIENT_FAULTS))
    assert {reply.answer for reply in replies} == {"different"}
    assert len(server.calls) == 2 * len(replies)


@parametrize_apis
def test_thirty_percent_failure_rate_loses_no_vote(server, api):
    rng = random.Random(1)
    server.decide_response = lambda call: rng.choice(TRANSIENT_FAULTS) if rng.random() < 0.3 else "same"
    assert {
        reply.answer
        for reply in query_judge(make_api_judge_config(api, server), *[make_jpeg(9)] * 60, is_concurrent=True)
    } == {"same"}


@parametrize_apis
@pytest.mark.parametrize("fault", [*PERMANENT_FAULTS, "bad_request"])
def test_permanent_fault_stops_the_judge_without_retry(server, api, fault):
    server.decide_response = lambda call: fault
    expected_hints = {"bad_key": "key", "forbidden": "key", "unknown_model": "name", "bad_request": "takes images"}
    expected_hints |= {"daily_quota": "tomorrow", "no_mmproj": "vision model"}
    with pytest.raises(SeatStopped, match=expected_hints.get(fault, "credit")):
        query_judge(make_api_judge_config(api, server))
    assert len(server.calls) == 1


def test_error_wrapped_in_a_list_is_parsed(server):
    server.decide_response = lambda call: "no_quota"
    with pytest.raises(SeatStopped, match="Details: The call did not succeed"):
        query_judge(make_api_judge_config("chat", server, model="openai/gemini-3-flash"))


@pytest.mark.parametrize("fault", ["bad_request", "server_error"])
def test_failure_of_one_image_does_not_affect_others(server, fault):
    server.decide_response = lambda call: fault if call.images[1] == make_jpeg(100) else "same"
    replies = query_judge(make_api_judge_config("responses", server), make_jpeg(50), make_jpeg(100), make_jpeg(150))
    assert [reply.answer for reply in replies] == ["same", "error", "same"]


def test_server_outage_stops_the_judge(server):
    server.decide_response = make_sequence_callback("same", "server_error")
    with pytest.raises(SeatStopped, match="not answering"):
        query_judge(make_api_judge_config("messages", server), *[make_jpeg(9)] * 200)
    assert len(server.calls) == 1 + 2 * retries.MAX_ATTEMPTS


def test_closed_port_stops_the_judge(server):
    with socket.socket() as unlistened_socket:
        unlistened_socket.bind(("127.0.0.1", 0))
        with pytest.raises(SeatStopped, match="base_url"):
            query_judge(
                make_api_judge_config(
                    "chat", server, base_url=f"http://127.0.0.1:{unlistened_socket.getsockname()[1]}/v1"
                )
            )


def test_long_retry_after_stops_the_judge(server):
    server.decide_response, server.retry_after_headers = lambda call: "rate_limit", {"retry-after": "3600"}
    with pytest.raises(SeatStopped, match="rate limit"):
        query_judge(make_api_judge_config("messages", server))
    assert len(server.calls) == 1


@pytest.mark.slow
def test_concurrency_adapts_to_the_server_limit(server):
    server.delay_seconds, server.retry_after_headers = 0.01, {"retry-after-ms": "1"}
    server.decide_response = lambda call: "rate_limit" if server.in_flight >= 4 else "same"
    replies = query_judge(make_api_judge_config("responses", server), *[make_jpeg(9)] * 60, is_concurrent=True)
    assert {reply.answer for reply in replies} == {"same"}
    assert len(server.calls) < 240


@pytest.mark.parametrize("custom_key", [None, "own/secret-key"])
@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_base_url_receives_only_its_configured_key(server, monkeypatch, kind, custom_key):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv(f"{kind.upper()}_CUSTOM_HEADERS", "X-Team: private\nAuthorization: private\nUser-Agent: private")
    if kind == "anthropic" and not custom_key:
        with pytest.raises(SeatStopped, match=r"api_key_env.*provided: None"):
            query_judge(make_api_judge_config("messages", server, base_url=server.url))
        return
    custom_key = server.env["ANTHROPIC_API_KEY"] if kind == "anthropic" else custom_key
    monkeypatch.setenv("CUSTOM_KEY", custom_key or "")
    settings = {"api_key_env": custom_key and "CUSTOM_KEY"} | ({"base_url": server.url} if kind == "anthropic" else {})
    query_judge(make_api_judge_config("chat" if kind == "openai" else "messages", server, **settings))
    assert "private" not in str(server.calls[0].headers)
    assert server.calls[0].headers.get("authorization") == (custom_key and f"Bearer {custom_key}")


def test_keys_are_redacted_from_replies_and_errors(server, monkeypatch):
    monkeypatch.setenv("CUSTOM_KEY", "hunter2/secret")
    judge_config = make_api_judge_config("chat", server, api_key_env="CUSTOM_KEY")
    server.decide_response = make_sequence_callback("Yes. You sent hunter2/secret \ud800", "bad_key")
    (reply,) = query_judge(judge_config)
    assert reply.reason == "You sent [key] ?"
    assert b"hunter2" not in reply.raw.encode()
    with pytest.raises(SeatStopped, match=r"Check CUSTOM_KEY.*Bearer \[key\]"):
        query_judge(judge_config)


def test_api_key_error_names_the_variable(monkeypatch):
    assert "ANTHROPIC_API_KEY" in describe_api_key_error(Seat("a", "anthropic/claude-sonnet-5-6"))
    assert "OPENAI_API_KEY" in describe_api_key_error(GeneratorConfig("openai/gpt-image-2.6-flare"))
    assert "CUSTOM_KEY" in describe_api_key_error(
        Seat("a", "openai/x", base_url="http://127.0.0.1/v1", api_key_env="CUSTOM_KEY")
    )
    for keyless_config in (Seat("a", "openai/x", base_url="http://127.0.0.1/v1"), Seat("a", "ollama/x")):
        assert describe_api_key_error(keyless_config) is None
    assert describe_api_key_error(GeneratorConfig("comfyui")) is None
    monkeypatch.setenv("OPENAI_API_KEY", "“sk-pasted”")
    assert "copy the key again" in describe_api_key_error(Seat("a", "openai/x"))


def test_judge_is_reusable_across_event_loops(server):
    judge = RemoteJudge(make_api_judge_config("responses", server))
    judge.warm()
    judge.warm()

    async def query_and_close():
        reply = await judge.ask(REFERENCE_JPEG, make_jpeg(9), DEFAULT_QUESTION)
        await judge.close()
        return reply.answer

    assert [asyncio.run(query_and_close()), asyncio.run(query_and_close())] == ["same", "same"]


def test_constructor_imports_no_sdk():
    code = (
        "import sys; from judgekit.judges.remote.judge import RemoteJudge, Seat; RemoteJudge(Seat('a', 'openai/x'));"
        "assert not {'openai', 'anthropic', 'httpx2', 'genai_prices'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


RESPONSE_FIELDS = (
    "output content choices message usage error type text status stop_reason finish_reason input_tokens code"
)
json_documents = st.recursive(
    st.none() | st.integers() | st.sampled_from(["message", "text", "completed", "end_turn", "stop", ""]),
    lambda children: (
        st.lists(children, max_size=2) | st.dictionaries(st.sampled_from(RESPONSE_FIELDS.split()), children, max_size=4)
    ),
    max_leaves=8,
)


@pytest.mark.slow
@given(json_documents)
def test_malformed_body_raises_provider_error_or_is_not_a_vote(body):
    for judge_config in (
        Seat("a", "openai/x"),
        Seat("a", "anthropic/x"),
        Seat("a", "openai/x", base_url="http://127.0.0.1"),
    ):
        try:
            assert RemoteJudge(judge_config).parse_reply(body).answer not in VOTE_ANSWERS
        except ProviderError as error:
            assert str(error)
