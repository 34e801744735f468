"""Actual and estimated costs in US dollars. An unknown cost is None, and is never reported as zero."""

from dataclasses import replace

from judgekit.providers.api_keys import resolve_key_variable
from judgekit.providers.model_capabilities import (
    estimate_image_tokens,
    estimate_max_image_tokens,
    get_max_output_tokens,
    get_min_cacheable_tokens,
    is_reasoning_model,
    supports_cache_breakpoint,
)
from judgekit.providers.services import get_service
from judgekit.records.judging import Price, Seat, Usage

_TOKENS_BEFORE_REFERENCE = 270  # the instructions and the schema
_TOKENS_AFTER_REFERENCE = 30
_MAX_PROMPT_OVERHEAD_TOKENS = 2000  # one per byte of the instructions and schema, plus the provider's template
_CACHE_WRITE_FACTOR = 1.25
_CACHE_MISS_CALL_COUNT = 2  # both controls are sent before the reference is cached
_FALLBACK_MAX_PRICE = Price(input=10, output=50)  # slightly above the prices of OpenAI's and Anthropic's largest models


def compute_cost(judge_config: Seat, usage: Usage, *, use_batch: bool = False) -> float | None:
    """Return the cost of `usage` at the configured price or else the list price, or None if neither is known."""
    if judge_config.price:
        return _compute_cost_at_price(judge_config.price, usage, use_batch)
    if not get_service(judge_config).pricing_provider_id:  # a local server is free, unless it requires an API key
        return None if judge_config.api_key_env else 0.0
    return _compute_list_cost(judge_config, usage, use_batch)


def estimate_usage(judge_config: Seat, canvas_size: int) -> Usage:
    """Estimate the tokens of one uncached call. The output is assumed to be one sentence, plus brief reasoning."""
    tokens = _TOKENS_BEFORE_REFERENCE + 2 * estimate_image_tokens(judge_config, canvas_size) + _TOKENS_AFTER_REFERENCE
    return Usage(
        input_tokens=tokens,
        output_tokens=min(157 if is_reasoning_model(judge_config) else 47, get_max_output_tokens(judge_config)),
    )


def estimate_cached_tokens(judge_config: Seat, canvas_size: int) -> int:
    """Estimate the tokens up to the end of the reference image, or return 0 if that prefix is not cached."""
    tokens = _TOKENS_BEFORE_REFERENCE + estimate_image_tokens(judge_config, canvas_size)
    return tokens if supports_cache_breakpoint(judge_config) and tokens >= get_min_cacheable_tokens(judge_config) else 0


def estimate_calls_cost(
    judge_config: Seat, call_count: int, canvas_size: int, *, use_batch: bool = False
) -> float | None:
    """Estimate the cost of `call_count` calls with one cached reference, or return None if the price is unknown."""
    usage, prefix_tokens = estimate_usage(judge_config, canvas_size), estimate_cached_tokens(judge_config, canvas_size)
    cache_miss_cost = compute_cost(judge_config, replace(usage, cache_write_tokens=prefix_tokens), use_batch=use_batch)
    cache_hit_cost = compute_cost(judge_config, replace(usage, cached_tokens=prefix_tokens), use_batch=use_batch)
    if cache_miss_cost is None or cache_hit_cost is None:
        return None if call_count else 0.0
    return cache_miss_cost * min(call_count, _CACHE_MISS_CALL_COUNT) + cache_hit_cost * max(
        call_count - _CACHE_MISS_CALL_COUNT, 0
    )


def estimate_max_call_cost(judge_config: Seat, canvas_size: int, question: str, *, use_batch: bool = False) -> float:
    """Return the cost to reserve for a call in flight, assuming no cache hit and a reply of the maximum length."""
    # No token is shorter than a byte.
    tokens = (
        _MAX_PROMPT_OVERHEAD_TOKENS + 2 * estimate_max_image_tokens(judge_config, canvas_size) + len(question.encode())
    )
    uncached_usage = Usage(input_tokens=tokens, output_tokens=get_max_output_tokens(judge_config))
    cache_write_usage = replace(uncached_usage, cache_write_tokens=tokens)
    costs = [
        cost
        for usage in (uncached_usage, cache_write_usage)
        if (cost := compute_cost(judge_config, usage, use_batch=use_batch)) is not None
    ]
    return max(
        costs,
        default=_compute_cost_at_price(_FALLBACK_MAX_PRICE, cache_write_usage, use_batch)
        if resolve_key_variable(judge_config)
        else 0.0,
    )


def _compute_cost_at_price(price: Price, usage: Usage, use_batch: bool) -> float:
    uncached_tokens = usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens
    micro_usd = (
        (uncached_tokens + usage.cache_write_tokens * _CACHE_WRITE_FACTOR) * price.input
        + usage.cached_tokens * (price.input if price.cached_input is None else price.cached_input)
        + usage.output_tokens * price.output
    )
    return micro_usd / 1e6 * (0.5 if use_batch else 1)


def _compute_list_cost(judge_config: Seat, usage: Usage, use_batch: bool) -> float | None:
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
    )
    context: genai_prices.types.PriceContext | None = {"processing": "batch"} if use_batch else None
    try:
        if judge_config.base_url:  # use that host's price, regardless of the model's vendor
            price = genai_prices.calc_price(tokens, judge_config.model_id, provider_api_url=judge_config.base_url)
        else:
            provider_id = get_service(judge_config).pricing_provider_id
            price = genai_prices.calc_price(
                tokens, judge_config.model_id, provider_id=provider_id, price_context=context
            )
    except LookupError:
        return None
    return float(price.total_price)
