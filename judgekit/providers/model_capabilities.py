"""The supported options and image token counts of a model, inferred from its id."""

import math
import re
from typing import Literal

from judgekit.providers.services import get_api_format, is_azure_endpoint
from judgekit.records.judging import Seat

ModelFamily = Literal["gpt", "claude", "gemini", "other"]

_MODEL_ID_PATTERNS: dict[ModelFamily, re.Pattern[str]] = {
    "gpt": re.compile(r"gpt-(\d+)(?:\.(\d+))?"),
    "claude": re.compile(r"claude-[a-z]+-(\d+)(?:[-.](\d\d?)(?!\d))?"),
    "gemini": re.compile(r"gemini-(\d+)(?:\.(\d+))?"),
}
_VENDOR_PREFIX = re.compile(r".*(?:/|\b(?:openai|anthropic)\.)")  # OpenRouter's "openai/", Bedrock's "openai."
_FIRST_REASONING_VERSION = {"gpt": (5, 0), "claude": (4, 6), "gemini": (2, 5)}
_MIN_CACHEABLE_TOKENS = {"opus-4-5": 4096, "opus-4-6": 4096, "opus-4-7": 2048, "haiku-4-5": 4096}
_GEMINI_IMAGE_TOKENS = 1120  # for an image of any size, at the default resolution
_GPT_4O_MINI_IMAGE_TOKENS = 25_501  # this model bills 33 times the usual token count for an image


def _parse_model_id(judge_config: Seat) -> tuple[ModelFamily, tuple[int, int]]:
    """Return the model's family and its (major, minor) version."""
    name = _VENDOR_PREFIX.sub("", judge_config.model_id)
    for family, pattern in _MODEL_ID_PATTERNS.items():
        if id_match := pattern.match(name):
            return family, (int(id_match[1]), int(id_match[2] or 0))
    return "other", (0, 0)


def is_reasoning_model(judge_config: Seat) -> bool:
    """Return whether the model is known to generate reasoning tokens."""
    family, version = _parse_model_id(judge_config)
    return family in _FIRST_REASONING_VERSION and version >= _FIRST_REASONING_VERSION[family]


def get_reasoning_effort(judge_config: Seat) -> str | None:
    """Return the configured effort, or "low" for a reasoning model at its default endpoint, otherwise None.

    Reasoning tokens are billed as output, and a comparison of two images needs few.
    """
    return judge_config.effort or ("low" if is_reasoning_model(judge_config) and not judge_config.base_url else None)


def get_max_output_tokens(judge_config: Seat) -> int:
    """Return the configured output token limit, or a default that depends on the reasoning effort."""
    return judge_config.max_tokens or (2000 if judge_config.effort in (None, "none", "minimal", "low") else 8000)


def get_max_tokens_parameter(judge_config: Seat) -> str:
    """Return the Chat Completions parameter that limits output tokens.

    Compatible servers know only `max_tokens`, which OpenAI's reasoning models reject. An Azure deployment can have
    any name, so it always gets `max_completion_tokens`.
    """
    is_reasoning_gpt = _parse_model_id(judge_config)[0] == "gpt" and is_reasoning_model(judge_config)
    uses_completion_tokens = judge_config.kind == "openai" and (is_reasoning_gpt or is_azure_endpoint(judge_config))
    return "max_completion_tokens" if uses_completion_tokens else "max_tokens"


def supports_cache_breakpoint(judge_config: Seat) -> bool:
    """Return whether a request can mark the end of the prompt prefix to cache."""
    family, version = _parse_model_id(judge_config)
    if judge_config.kind == "openrouter":
        return family == "claude"
    return get_api_format(judge_config) == "messages" or (
        get_api_format(judge_config) == "responses" and version >= (5, 6)
    )


def get_min_cacheable_tokens(judge_config: Seat) -> int:
    """Return the token count of the shortest prefix that the provider caches."""
    family, version = _parse_model_id(judge_config)
    if family == "claude" and version >= (5, 5):
        return 512
    return next((tokens for name, tokens in _MIN_CACHEABLE_TOKENS.items() if name in judge_config.model_id), 1024)


def estimate_image_tokens(judge_config: Seat, image_size_px: int) -> int:
    """Estimate the input tokens of a square image. Providers downscale an image that exceeds their token limit."""
    family, version = _parse_model_id(judge_config)
    if family == "claude":
        return min(count_patches(image_size_px, 28), 4784 if version >= (4, 7) else 1568)
    if "gpt-4o-mini" in judge_config.model_id:
        return _GPT_4O_MINI_IMAGE_TOKENS
    return _GEMINI_IMAGE_TOKENS if family == "gemini" else math.ceil(1.2 * min(count_patches(image_size_px, 32), 2500))


def estimate_max_image_tokens(judge_config: Seat, image_size_px: int) -> int:
    """Return an upper bound on a square image's tokens, assuming no downscaling, and upscaling to fill tiles."""
    family, version = _parse_model_id(judge_config)
    if family == "claude" or (family == "gpt" and version >= (5, 5)):
        return math.ceil(1.25 * count_patches(image_size_px, 28))
    # No known model has patches smaller than 14 pixels.
    return max(count_patches(image_size_px, 14), 4096, estimate_image_tokens(judge_config, image_size_px))


def count_patches(image_size_px: int, patch_size_px: int) -> int:
    """Return the number of square patches that cover a square image."""
    return math.ceil(image_size_px / patch_size_px) ** 2
