"""Behavior that is specific to each service."""

import importlib
import json

import pytest

from judgekit.judges.remote.judge import RemoteJudge
from judgekit.providers import retries
from judgekit.providers.services import resolve_base_url
from judgekit.records.judging import Seat, SeatStopped
from tests.support.mock_server.fixtures import (
    REFERENCE_JPEG,
    make_api_judge_config,
    make_jpeg,
    make_sequence_callback,
    make_service_judge_config,
    query_judge,
)

parametrize_services = pytest.mark.parametrize("service", ["openai", "anthropic", "gemini", "openrouter", "ollama"])


@parametrize_services
def test_service_needs_only_a_model_name_and_reports_certainty(server, monkeypatch, service):
    server.decide_response = make_sequence_callback("same", "different_unsure", "unable", "cannot_see")
    replies = query_judge(make_service_judge_config(service, monkeypatch), *[make_jpeg(9)] * 4)
    assert [reply.answer for reply in replies] == ["same", "different", "refused", "unreadable"]
    assert [reply.sure for reply in replies[:2]] == [True, False]
    assert server.calls[0].images == [REFERENCE_JPEG, make_jpeg(9)] and '"unsure"' in server.calls[0].text
    assert "certainty" in replies[0].raw  # the mock server returns JSON only where the schema is enforced
    assert (replies[0].cost_usd > 0) == (service != "ollama")


@pytest.mark.parametrize("service", ["gemini", "openrouter", "ollama"])
def test_openai_key_and_headers_are_not_sent_to_other_services(server, monkeypatch, service):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private")
    query_judge(make_service_judge_config(service, monkeypatch))
    assert "private" not in str(server.calls[0].headers)


@pytest.mark.parametrize("api", ["responses", "messages"])
def test_sdk_environment_variables_apply_to_the_default_endpoint(server, monkeypatch, api):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: responses")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: messages")
    query_judge(make_api_judge_config(api, server))
    headers = server.calls[0].headers
    assert headers["user-agent"].startswith("AsyncOpenAI/" if api == "responses" else "AsyncAnthropic/")
    assert (headers["x-team"], headers.get("openai-organization")) == (api, "org-1" if api == "responses" else None)


@pytest.mark.parametrize("vendor", ["openai", "anthropic"])
def test_default_urls_match_the_sdks(vendor):
    sdk = importlib.import_module(vendor)
    with (sdk.OpenAI if vendor == "openai" else sdk.Anthropic)(api_key="none") as client:
        assert resolve_base_url(Seat("a", f"{vendor}/x")) == str(client.base_url).rstrip("/")


def test_invalid_url_stops_the_judge_and_names_its_variable(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "no address")
    with pytest.raises(SeatStopped, match="Check OPENAI_BASE_URL"):
        query_judge(make_api_judge_config("responses", server))


@pytest.mark.parametrize("decision", ["in_reasoning", "in_reasoning_content"])
def test_answer_in_reasoning_field_is_parsed_unless_truncated(server, monkeypatch, decision):
    for judge_config in (make_api_judge_config("chat", server), make_service_judge_config("ollama", monkeypatch)):
        server.decide_response = make_sequence_callback(decision, "thought_too_long")
        complete_reply, truncated_reply = query_judge(judge_config, make_jpeg(9), make_jpeg(9))
        assert (complete_reply.answer, truncated_reply.answer) == (
            "same",
            "unreadable",
        ) and "instruct" in truncated_reply.reason


def test_gemini_content_filter_is_a_refusal(server, monkeypatch):
    server.decide_response = lambda call: "gemini_block"
    (reply,) = query_judge(make_service_judge_config("gemini", monkeypatch))
    assert reply.answer == "refused" and "PROHIBITED_CONTENT" in reply.reason


def test_openrouter_upstream_error_is_quoted_and_classified(server, monkeypatch):
    server.decide_response = make_sequence_callback("same", "upstream_rejected", "upstream_blocked")
    _, rejected, blocked = query_judge(make_service_judge_config("openrouter", monkeypatch), *[make_jpeg(9)] * 3)
    assert (rejected.answer, blocked.answer) == ("error", "refused")
    assert rejected.reason == "Provider returned error: Image is too small (status 400)"


@pytest.mark.parametrize(
    ("model", "is_cached"), [("anthropic/claude-sonnet-5.6", True), ("openai/gpt-6.1-terra", False)]
)
def test_only_claude_on_openrouter_gets_cache_control(server, monkeypatch, model, is_cached):
    judge_config = make_service_judge_config("openrouter", monkeypatch, model=f"openrouter/{model}")
    first, second = query_judge(judge_config, make_jpeg(50, 1024), make_jpeg(100, 1024), reference=make_jpeg(0, 1024))
    assert first.usage.cache_write_tokens == second.usage.cached_tokens
    assert (second.usage.cached_tokens > 1200) == is_cached


def test_openrouter_reported_cost_is_used():
    choice = {"message": {"content": "Yes."}, "finish_reason": "stop"}
    body = {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 1, "cost": 0.25}}
    assert RemoteJudge(Seat("a", "openrouter/some/model")).parse_reply(body).cost_usd == 0.25


def test_persistent_rate_limit_stops_all_calls_after_few_attempts(server, monkeypatch):
    monkeypatch.setattr(retries, "RATE_LIMIT_TIMEOUT_SECONDS", 0.3)
    server.decide_response, server.retry_after_headers = (
        make_sequence_callback("same", "rate_limit"),
        {"retry-after-ms": "100"},
    )
    with pytest.raises(SeatStopped, match="rate limit"):
        query_judge(make_api_judge_config("responses", server), *[make_jpeg(9)] * 16, is_concurrent=True)
    assert len(server.calls) < 3 * 16


@pytest.mark.parametrize("size_px", [1024, 2048])
def test_ollama_context_fits_both_images_and_thinking_is_disabled(server, size_px):
    images = [make_jpeg(0, size_px), make_jpeg(9, size_px)]
    (reply,) = query_judge(Seat("a", "ollama/thinker"), images[1], reference=images[0])
    request = json.loads(server.calls[0].body)
    assert (reply.answer, server.calls[0].images, request["think"]) == ("same", images, False)
    assert request["options"]["num_ctx"] > reply.usage.input_tokens + request["options"]["num_predict"]


@pytest.mark.parametrize(
    ("model", "expected_message"),
    [
        ("llama3.2", "vision"),
        ("llama3.2-vision", "one picture"),
        ("moondream", "2048"),
        ("absent", "ollama pull absent"),
    ],
)
def test_ollama_model_without_two_image_support_receives_no_vote_request(server, model, expected_message):
    with pytest.raises(SeatStopped, match=expected_message):
        query_judge(Seat("a", f"ollama/{model}"))
    assert not server.calls


def test_settings_that_ollama_rejects_stop_the_judge(server, monkeypatch):
    with pytest.raises(SeatStopped, match="does not support thinking"):
        query_judge(make_service_judge_config("ollama", monkeypatch, effort="high"))


@pytest.mark.parametrize(
    ("host", "expected_url"),
    [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("::", "http://127.0.0.1:11434"),
        ("[::]:9000", "http://127.0.0.1:9000"),
        ("::1", "http://[::1]:11434"),
        (":9000", "http://127.0.0.1:9000"),
        ("studio-pc:9000", "http://studio-pc:9000"),
        ("https://studio-pc/v1/", "https://studio-pc"),
    ],
)
def test_ollama_host_is_parsed_in_each_format(monkeypatch, host, expected_url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert resolve_base_url(Seat("a", "ollama/x")) == expected_url
