"""Fault names that `MockServer.decide_response` may return, and their error responses."""

import json

# Not billed, and retried automatically.
TRANSIENT_FAULTS = (
    *("rate_limit", "slow_down", "overloaded", "server_error", "bad_gateway", "request_timeout", "conflict"),
    *("dropped", "cut_off", "error_in_200", "malformed", "moderation_down"),
)
# Billed, but not a vote.
UNREADABLE_FAULTS = ("truncated", "context_exceeded", "empty", "hedged", "broken_json", "failed")
REFUSAL_FAULTS = ("refused", "content_filter", "moderation_blocked")
# The judge must stop.
PERMANENT_FAULTS = (
    "bad_key",
    "forbidden",
    "unknown_model",
    "no_quota",
    "spend_limit",
    "no_credit",
    *("usage_limit", "daily_quota", "no_mmproj"),
)
# Two faults are in no group: "bad_request" returns 400, and "hang" never responds.

_MESSAGE_ONLY_ERRORS = {  # status and message; only the message identifies these errors
    "usage_limit": (400, "You have reached your specified API usage limits. You will regain access on 2027-02-01."),
    "daily_quota": (429, "Rate limit reached on requests per day (RPD): Limit 200, Used 200, Requested 1."),
    "no_mmproj": (
        500,
        "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj",
    ),
    "moderation_down": (500, "The moderation service did not respond"),
}
_UPSTREAM_ERRORS = {  # upstream errors that OpenRouter forwards
    "upstream_rejected": {"message": "Image is too small", "code": "invalid_value"},
    "upstream_blocked": {"message": "It was flagged", "code": "content_policy_violation"},
}

_CODED_ERRORS = {  # status, OpenAI's code, Anthropic's code
    "rate_limit": (429, "rate_limit_exceeded", None),
    "slow_down": (429, "slow_down", "ramp_limit_exceeded"),
    "overloaded": (503, "server_is_overloaded", None),
    "server_error": (500, "server_error", None),
    "request_timeout": (408, None, None),
    "conflict": (409, None, None),
    "bad_request": (400, "invalid_value", "media_processing_failed"),
    "moderation_blocked": (400, "moderation_blocked", None),
    "bad_key": (401, "invalid_api_key", None),
    "forbidden": (403, None, None),
    "unknown_model": (404, "model_not_found", None),
    "no_quota": (429, "credit_balance_exhausted", "enforced_spend_limit_reached"),
    "spend_limit": (429, "project_spend_limit_exceeded", "contract_spend_limit_reached"),
    "no_credit": (402, None, None),
}
_ANTHROPIC_TYPE_BY_STATUS = {
    **{400: "invalid_request_error", 401: "authentication_error", 402: "billing_error", 403: "permission_error"},
    **{404: "not_found_error", 413: "request_too_large", 429: "rate_limit_error", 529: "overloaded_error"},
}


def build_error_body(api, status, message, code=None):
    """Return an error body in the format of `api`."""
    if api == "ollama":
        return {"error": message}
    if api == "messages":
        error = {"type": _ANTHROPIC_TYPE_BY_STATUS.get(status, "api_error"), "message": message}
        return {
            "type": "error",
            "error": error | ({"details": {"error_code": code}} if code else {}),
            "request_id": "r",
        }
    error_type = "server_error" if status >= 500 else "requests" if status == 429 else "invalid_request_error"
    if code in ("credit_balance_exhausted", "project_spend_limit_exceeded"):
        error_type = "insufficient_quota"
    return {"error": {"message": message, "type": error_type, "param": None, "code": code}}


def build_fault_response(fault, call):
    """Return the status and body for `fault`, or None if it is not an error response."""
    is_anthropic = call.api == "messages"
    if fault == "bad_gateway":
        return 502, "<html><h1>502 Bad Gateway</h1></html>"
    if fault == "malformed":
        return 200, '{"id": "resp_1", "outp'
    if fault == "error_in_200":
        return 200, {"error": {"code": 502, "message": "The upstream provider failed"}}
    if fault in _MESSAGE_ONLY_ERRORS:
        return _MESSAGE_ONLY_ERRORS[fault][0], build_error_body(call.api, *_MESSAGE_ONLY_ERRORS[fault])
    if fault in _UPSTREAM_ERRORS:
        metadata = {"raw": json.dumps({"error": _UPSTREAM_ERRORS[fault]}), "provider_name": "Upstream"}
        return 200, {"error": {"code": 400, "message": "Provider returned error", "metadata": metadata}}
    if fault not in _CODED_ERRORS or (is_anthropic and fault == "moderation_blocked"):
        return None
    status, openai_code, anthropic_code = _CODED_ERRORS[fault]
    status = 529 if is_anthropic and status == 503 else status
    # Some servers echo the API key.
    message = (
        f"Incorrect key: {call.headers.get('authorization')}" if fault == "bad_key" else "The call did not succeed"
    )
    body = build_error_body(call.api, status, message, anthropic_code if is_anthropic else openai_code)
    return status, [body] if call.api == "chat" and call.model.startswith("gemini") else body
