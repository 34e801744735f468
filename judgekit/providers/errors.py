"""Classification of provider errors as transient, specific to one image, or fatal."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal

ProviderErrorKind = Literal[
    "unreachable", "timeout", "busy", "rate-limit",  # transient
    "blocked", "rejected",  # specific to one image
    "key", "quota", "daily-quota", "not-found", "no-vision",
    "zero-quota", "account-disabled", "data-policy", "out-of-memory",
]  # fmt: skip
TRANSIENT_ERROR_KINDS: tuple[ProviderErrorKind, ...] = ("unreachable", "timeout", "busy", "rate-limit")

_QUOTA_PATTERN = re.compile(
    r"insufficient_quota|billing_not_active|billing_hard_limit|credit.balance|credits are depleted|spend_limit|"
    r"spending cap|specified .{0,20}usage limit"
)
_ZERO_QUOTA_PATTERN = re.compile(r"\blimit: 0(?!\.?\d)")  # Gemini: the account's tier does not include the model
_ACCOUNT_DISABLED_PATTERN = re.compile(r"organization_on_hold|organization has been disabled|account_deactivated")
_DATA_POLICY_PATTERN = re.compile(r"no endpoints .{0,80}data policy")
# Ollama's errors for a model that cannot be loaded. Other out-of-memory errors depend on load, and are retried.
_OUT_OF_MEMORY_PATTERN = re.compile(r"requires more (?:system|gpu) memory|memory layout cannot be allocated")
# The Responses API reports an unusable image in a 200 response with status "failed".
_INVALID_IMAGE_CODE_PATTERN = re.compile(r"(?:\w+_)?image(?:_\w+)?")
_DAILY_LIMIT_PATTERN = re.compile(r"per.?day|daily|\b[rt]pd\b")
_PER_MINUTE_LIMIT_PATTERN = re.compile(r"per.?min|\b[rt]pm\b")
_BLOCKED_PATTERN = re.compile(r"moderation|content_policy|content_filter|invalid_prompt")
_BLOCKED_CODE_PATTERN = re.compile(r"moderation_blocked|policy_violation|bio_policy|content_filter$|invalid_prompt")
_INVALID_KEY_PATTERN = re.compile(r"invalid_api_key|api_key_invalid|api key not valid|valid api key")
_NO_VISION_PATTERN = re.compile(
    r"mmproj|image input is not supported|required for image input|support image input|only supports one image|"
    r"not a multimodal model|does not support (?:vision|multimodal|image)|at most 1 image"
)
# Errors in a 200 response or in a batch result have a code or type, but no HTTP status.
_STATUS_BY_ERROR_CODE = {
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "model_not_found": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "token_limit_exceeded": 429,
    "invalid_api_key": 401,
    "invalid_request_error": 400,
    "data_residency_mismatch": 400,
}


class ProviderError(Exception):
    """A failed request. `kind` determines whether it is retried."""

    def __init__(
        self, kind: ProviderErrorKind, message: str, retry_after_seconds: float | None = None, body: Any = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after_seconds = retry_after_seconds
        self.body = body  # not redacted: redact any text taken from it

    @property
    def is_per_minute_limit(self) -> bool:
        """Return whether the response body mentions a per-minute rate limit."""
        return bool(_PER_MINUTE_LIMIT_PATTERN.search(str(self.body).lower()))


class GenerationError(Exception):
    """One image could not be generated. Other requests can still succeed."""


def get_nested(document: Any, *path: str | int) -> Any:
    """Return the value at `path` in a JSON document of any shape, or None if there is none."""
    try:
        for key in path:
            document = document[key]
    except LookupError, TypeError:
        return None
    return document


def parse_json(data: bytes | str) -> Any:
    """Return the parsed JSON `data`, or None if it is invalid."""
    try:
        return json.loads(data)
    except ValueError, RecursionError:
        return None


def parse_provider_error(
    body: Any, status: int | None = None, headers: Mapping[str, str] | None = None
) -> ProviderError:
    """Classify an error response. If `status` is None, infer it from `body`. The message is not redacted."""
    headers = headers or {}
    error = _unwrap_error(body)
    raw_upstream_error = get_nested(
        error, "metadata", "raw"
    )  # OpenRouter forwards the upstream provider's error as text
    upstream_error = _unwrap_error(
        parse_json(raw_upstream_error) or raw_upstream_error
        if isinstance(raw_upstream_error, str)
        else raw_upstream_error
    )
    provider_code, code = get_nested(error, "code"), get_nested(upstream_error, "code")
    if status is None:
        default_status = 400 if _INVALID_IMAGE_CODE_PATTERN.fullmatch(str(provider_code)) else 500
        inferred_status = _STATUS_BY_ERROR_CODE.get(str(provider_code)) or _STATUS_BY_ERROR_CODE.get(
            str(get_nested(error, "type")), default_status
        )
        status, code = provider_code if isinstance(provider_code, int) else inferred_status, code or provider_code
    kind = "blocked" if _BLOCKED_CODE_PATTERN.search(str(code)) else _classify_error(status, str(error).lower())
    if kind == "rejected" and headers.get("x-should-retry") == "true":
        kind = "busy"
    elif kind in TRANSIENT_ERROR_KINDS and headers.get("x-should-retry") == "false":
        kind = "rejected"
    message = ": ".join(str(get_nested(part, "message") or part) for part in (error, upstream_error) if part)
    retry_after_seconds = _parse_retry_after(headers)
    return ProviderError(
        kind,
        f"{message} (status {status})",
        _parse_retry_delay(error) if retry_after_seconds is None else retry_after_seconds,
        body,
    )


def _unwrap_error(body: Any) -> Any:
    return get_nested(body, "error") or get_nested(body, 0, "error") or body  # Gemini wraps its errors in a list


def _classify_error(status: int, error_text: str) -> ProviderErrorKind:
    if _ACCOUNT_DISABLED_PATTERN.search(error_text):
        return "account-disabled"
    if status == 402 or _QUOTA_PATTERN.search(error_text):
        return "quota"
    if status == 429 and _ZERO_QUOTA_PATTERN.search(error_text):
        return "zero-quota"
    if status == 429:
        return "daily-quota" if _DAILY_LIMIT_PATTERN.search(error_text) else "rate-limit"
    if _NO_VISION_PATTERN.search(error_text):
        return "no-vision"
    if _DATA_POLICY_PATTERN.search(error_text):
        return "data-policy"
    if _OUT_OF_MEMORY_PATTERN.search(error_text):
        return "out-of-memory"
    if status in (408, 409) or status >= 500:  # before the moderation check, since a moderation service can be down
        return "busy"
    if _BLOCKED_PATTERN.search(error_text) and status not in (401, 404):
        return "blocked"
    if status in (401, 403) or _INVALID_KEY_PATTERN.search(error_text):
        return "key"
    return "not-found" if status in (404, 405) or 300 <= status < 400 else "rejected"


def _parse_retry_delay(error: Any) -> float | None:
    """Return the retry delay in seconds that Gemini reports in the error body, or None."""
    delay_match = re.search(r"retryDelay': '(\d{1,6}(?:\.\d+)?)s", str(get_nested(error, "details")))
    return float(delay_match[1]) if delay_match else None


def _parse_retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the delay in seconds from the Retry-After headers, or None."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
