import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.judges.registry import get_provider, list_providers
from judgekit.judges.remote.responses import parse_provider_response
from judgekit.providers.prices import compute_cost, estimate_cached_tokens, estimate_calls_cost, estimate_max_call_cost
from judgekit.records.judging import DEFAULT_QUESTION, Price, Seat, Usage
from tests.support.mock_server.fixtures import make_api_judge_config, make_jpeg, query_judge

SONNET, TERRA = Seat("a", "anthropic/claude-sonnet-5-6"), Seat("b", "openai/gpt-6.1-terra")
CUSTOM_SERVER = Seat("c", "openai/gpt-6.1-terra", base_url="http://127.0.0.1/v1")
USAGE = Usage(input_tokens=3000, cached_tokens=1000, cache_write_tokens=400, output_tokens=100)


def test_configured_price_applies_to_each_token_type():
    judge_config = replace(SONNET, price=Price(input=3, output=20, cached_input=0.5))
    assert compute_cost(judge_config, USAGE) == pytest.approx((1600 * 3 + 400 * 3.75 + 1000 * 0.5 + 100 * 20) / 1e6)


@pytest.mark.parametrize("judge_config", [SONNET, TERRA, replace(SONNET, price=Price(3, 20))])
def test_a_batch_costs_half(judge_config):
    assert 0 < compute_cost(judge_config, USAGE, use_batch=True) == pytest.approx(compute_cost(judge_config, USAGE) / 2)


@pytest.mark.parametrize("judge_config", [Seat("a", "openai/unheard-of"), CUSTOM_SERVER])
def test_an_unknown_price_is_not_zero(judge_config):
    assert compute_cost(judge_config, USAGE) is None
    assert estimate_calls_cost(judge_config, 10, 1024) is None


def test_unknown_price_reserves_a_high_cost_unless_the_server_is_keyless():
    def estimate_max_cost(judge_config):
        return estimate_max_call_cost(judge_config, 1024, DEFAULT_QUESTION)

    assert estimate_max_cost(Seat("a", "openai/unheard-of")) > estimate_max_cost(Seat("a", "openai/gpt-6.3-astra"))
    assert estimate_max_cost(replace(CUSTOM_SERVER, api_key_env="CUSTOM_KEY")) > estimate_max_cost(TERRA)
    assert estimate_max_cost(CUSTOM_SERVER) == estimate_max_cost(Seat("a", "ollama/x")) == 0


def test_cache_lowers_estimate_only_above_the_minimum_prefix_length():
    assert estimate_calls_cost(TERRA, 200, 1024) < 0.75 * 200 * estimate_calls_cost(TERRA, 1, 1024)
    assert estimate_calls_cost(TERRA, 200, 512) == pytest.approx(200 * estimate_calls_cost(TERRA, 1, 512))


@given(st.sampled_from([SONNET, TERRA]), st.integers(1, 500), st.integers(64, 4096), st.booleans())
def test_an_estimate_is_under_the_upper_bound(judge_config, call_count, size_px, use_batch):
    assert (
        0
        < estimate_calls_cost(judge_config, call_count, size_px, use_batch=use_batch)
        < call_count * estimate_max_call_cost(judge_config, size_px, "", use_batch=use_batch)
    )


@pytest.mark.parametrize(("model", "is_cached"), [("opus-4-6", False), ("opus-4-7", False), ("opus-5-6", True)])
def test_cache_estimate_matches_provider_behavior(server, model, is_cached):
    judge_config = Seat("a", f"anthropic/claude-{model}")
    _, second = query_judge(judge_config, make_jpeg(50, 1024), make_jpeg(90, 1024), reference=make_jpeg(0, 1024))
    assert (second.usage.cached_tokens > 0) == (estimate_cached_tokens(judge_config, 1024) > 0) == is_cached


@pytest.mark.parametrize("size_px", [128, 2048])
@pytest.mark.parametrize("api", ["responses", "chat", "messages"])
def test_call_cost_never_exceeds_its_reservation(server, api, size_px):
    judge_config, question = make_api_judge_config(api, server, price=Price(3, 20), max_tokens=16), "同" * 100
    (reply,) = query_judge(judge_config, make_jpeg(50, size_px), reference=make_jpeg(0, size_px), question=question)
    text_bytes = re.sub(rb"/9j/[\w+/=]+", b"", server.calls[0].body).decode("unicode_escape").encode()
    tokens = reply.usage.input_tokens + len(text_bytes)  # upper bound: one more token for each byte outside the images
    max_usage = Usage(input_tokens=tokens, cache_write_tokens=tokens, output_tokens=16)
    assert compute_cost(judge_config, max_usage) < estimate_max_call_cost(judge_config, size_px, question)


def test_gemini_and_openrouter_have_prices_and_ollama_is_free():
    for provider in list_providers():
        judge_config = Seat("a", provider.models[0])
        assert (get_provider(judge_config).estimate(judge_config, 10, 1024) > 0) == provider.is_paid


@pytest.mark.parametrize(
    ("cost", "is_byok", "upstream_cost", "expected_usd"),
    [
        (0.001, True, 0.02, 0.021),
        (0, True, 0.02, 0.02),
        (0.02, False, 0.02, 0.02),
        (0.02, None, None, 0.02),
        (0.001, True, None, None),  # the fee alone would undercount, so the listed price applies
        (0.001, True, -1, None),
    ],
)
@pytest.mark.parametrize(
    "choice",
    [
        {"message": {"content": "Yes."}, "finish_reason": "stop"},
        {"message": {"refusal": "No."}, "finish_reason": "stop"},
        {"message": {}, "finish_reason": "content_filter"},
    ],
)
def test_openrouter_cost_adds_upstream_cost_only_for_byok(choice, cost, is_byok, upstream_cost, expected_usd):
    usage = {"cost": cost, "is_byok": is_byok, "cost_details": {"upstream_inference_cost": upstream_cost}}
    assert parse_provider_response("chat", {"choices": [choice], "usage": usage}).charged_usd == pytest.approx(
        expected_usd
    )
