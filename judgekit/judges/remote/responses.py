"""Parsing of response bodies in each API format. A body of any shape is accepted without an exception."""

from dataclasses import dataclass
from typing import Any, Literal

from judgekit.providers.errors import ProviderError, get_nested
from judgekit.providers.services import ApiFormat
from judgekit.records.judging import Reply, Usage

FinishReason = Literal["finished", "refused", "truncated", "failed"]

# Some compatible servers report a normal stop with no finish reason, or with a nonstandard one.
_CHAT_FINISH_REASONS: dict[str, FinishReason] = {
    "stop": "finished",
    "eos": "finished",
    "None": "finished",
    "length": "truncated",
}
_MESSAGES_FINISH_REASONS: dict[str, FinishReason] = {
    "end_turn": "finished",
    "refusal": "refused",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
}


@dataclass(frozen=True)
class ProviderResponse:
    """The fields of a response that are common to all API formats."""

    finish_reason: FinishReason
    text: str
    usage: Usage
    reasoning_text: str = ""  # a reasoning model may put its answer here
    charged_usd: float | None = None  # None unless the provider reports it


def parse_provider_response(api: ApiFormat, body: Any) -> ProviderResponse:
    """Extract the text, finish reason and token usage from `body`, which is in the format `api`."""
    parsers = {
        "responses": _parse_responses_body,
        "chat": _parse_chat_body,
        "messages": _parse_messages_body,
        "ollama": _parse_ollama_body,
    }
    return parsers[api](body)


def _parse_responses_body(body: Any) -> ProviderResponse:
    usage = _parse_openai_usage(get_nested(body, "usage"), "input_tokens", "output_tokens")
    items = [item for item in _coerce_to_list(get_nested(body, "output")) if get_nested(item, "type") == "message"]
    parts = [
        part
        for item in items
        if get_nested(item, "phase") != "commentary"
        for part in _coerce_to_list(get_nested(item, "content"))
    ]
    incomplete_reason = get_nested(body, "incomplete_details", "reason")
    if incomplete_reason == "content_filter" or any(get_nested(part, "type") == "refusal" for part in parts):
        return ProviderResponse("refused", _join_text_parts(parts, "refusal", "refusal"), usage)
    finish_reason: FinishReason = (
        "finished" if get_nested(body, "status") == "completed" else "truncated" if incomplete_reason else "failed"
    )
    return ProviderResponse(finish_reason, _join_text_parts(parts, "output_text"), usage)


def _parse_chat_body(body: Any) -> ProviderResponse:
    usage = _parse_openai_usage(get_nested(body, "usage"), "prompt_tokens", "completion_tokens")
    choice = get_nested(body, "choices", 0)
    charged_usd = _parse_charged_usd(get_nested(body, "usage"))
    if refusal := get_nested(choice, "message", "refusal"):
        return ProviderResponse("refused", str(refusal), usage, charged_usd=charged_usd)
    content = get_nested(choice, "message", "content")
    raw_finish_reason = str(get_nested(choice, "finish_reason"))
    if raw_finish_reason.startswith("content_filter"):  # Gemini appends the name of the filter
        return ProviderResponse(
            "refused", f"The provider blocked its reply ({raw_finish_reason}).", usage, charged_usd=charged_usd
        )
    finish_reason = _CHAT_FINISH_REASONS.get(raw_finish_reason, "failed")
    if not choice or get_nested(body, "error") or get_nested(choice, "error"):
        finish_reason = "failed"
    text = content if isinstance(content, str) else _join_text_parts(content, "text")
    reasoning_text = get_nested(choice, "message", "reasoning_content") or get_nested(choice, "message", "reasoning")
    return ProviderResponse(finish_reason, text, usage, str(reasoning_text or ""), charged_usd)


def _parse_charged_usd(usage: Any) -> float | None:
    """Return the total cost in US dollars that OpenRouter reports in `usage`, or None if it is missing or invalid.

    With the user's own upstream key (`is_byok`), `cost` is only OpenRouter's fee, and the upstream provider bills
    `upstream_inference_cost` separately. Otherwise `cost` already includes that amount.
    """
    amounts = [get_nested(usage, "cost")]
    if get_nested(usage, "is_byok") is True:
        amounts.append(get_nested(usage, "cost_details", "upstream_inference_cost"))
    is_valid = all(isinstance(amount, int | float) and 0 <= amount < 1e6 for amount in amounts)
    return sum(amounts) if is_valid else None


def _parse_ollama_body(body: Any) -> ProviderResponse:
    usage = Usage(
        input_tokens=_get_token_count(body, "prompt_eval_count"), output_tokens=_get_token_count(body, "eval_count")
    )
    finish_reason = (
        _CHAT_FINISH_REASONS.get(str(get_nested(body, "done_reason")), "failed")
        if get_nested(body, "done") is True
        else "failed"
    )
    text, reasoning_text = (str(get_nested(body, "message", part) or "") for part in ("content", "thinking"))
    return ProviderResponse(finish_reason, text, usage, reasoning_text)


def _parse_messages_body(body: Any) -> ProviderResponse:
    uncached_tokens, cached_tokens, cache_write_tokens, output_tokens = (
        _get_token_count(body, "usage", f"{name}_tokens")
        for name in ("input", "cache_read_input", "cache_creation_input", "output")
    )
    finish_reason = _MESSAGES_FINISH_REASONS.get(str(get_nested(body, "stop_reason")), "failed")
    text = str(get_nested(body, "stop_details", "explanation") or "") if finish_reason == "refused" else ""
    return ProviderResponse(
        finish_reason,
        text or _join_text_parts(get_nested(body, "content"), "text"),
        Usage(uncached_tokens + cached_tokens + cache_write_tokens, cached_tokens, cache_write_tokens, output_tokens),
    )


def _parse_openai_usage(usage: Any, input_name: str, output_name: str) -> Usage:
    input_tokens = _get_token_count(usage, input_name)
    cached_tokens = min(_get_token_count(usage, f"{input_name}_details", "cached_tokens"), input_tokens)
    cache_write_tokens = min(
        _get_token_count(usage, f"{input_name}_details", "cache_write_tokens"), input_tokens - cached_tokens
    )
    # Gemini bills reasoning tokens as output, but reports them only in `total_tokens`.
    return Usage(
        input_tokens,
        cached_tokens,
        cache_write_tokens,
        max(_get_token_count(usage, output_name), _get_token_count(usage, "total_tokens") - input_tokens),
    )


def _coerce_to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _join_text_parts(parts: Any, part_type: str, field: str = "text") -> str:
    return "".join(
        str(get_nested(part, field) or "") for part in _coerce_to_list(parts) if get_nested(part, "type") == part_type
    )


def _get_token_count(document: Any, *path: str) -> int:
    """Return the token count at `path`, or 0 if it is missing or invalid."""
    value = get_nested(document, *path)
    return value if isinstance(value, int) and 0 <= value < 2**31 else 0


def build_error_reply(error: ProviderError) -> Reply:
    """Return the reply that records `error`: a refusal if the provider blocked the request, otherwise an error."""
    return Reply("refused" if error.kind == "blocked" else "error", reason=str(error), raw=str(error))
