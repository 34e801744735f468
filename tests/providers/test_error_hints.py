"""Classification of provider errors, and the hint for each."""

from typing import get_args

import pytest
from openai.types.responses import ResponseError

from judgekit.providers.error_hints import get_error_hint
from judgekit.providers.errors import TRANSIENT_ERROR_KINDS, parse_provider_error
from judgekit.records.judging import Seat


def build_gemini_quota_error(limit, period):
    message = (
        "You exceeded your current quota, please check your plan and billing details.\n"
        f"* Quota exceeded for metric: generate_content_free_tier_requests, limit: {limit}\nPlease retry in 20s."
    )
    details = [{"violations": [{"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier"}]}]
    return [{"error": {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}}]


def build_error(message, **fields):
    return {"error": {"message": message, **fields}}


ORGANIZATION_ON_HOLD_BODY = build_error(
    "On hold.", type="invalid_request_error", details={"error_code": "organization_on_hold"}
)


@pytest.mark.parametrize(
    ("provider", "status", "body", "expected_hint"),
    [
        ("gemini", 429, build_gemini_quota_error(0, "Day"), "Enable billing"),
        ("gemini", 429, build_gemini_quota_error(0, "Minute"), "Enable billing"),
        ("gemini", 429, build_gemini_quota_error(20, "Day"), "tomorrow"),
        ("gemini", 429, [build_error("Your prepayment credits are depleted.")], "Add credit"),
        ("gemini", 429, [build_error("Your project has exceeded its monthly spending cap.")], "spending limit"),
        ("openrouter", 404, build_error("No endpoints found matching your data policy"), "privacy settings"),
        (
            "openrouter",
            404,
            build_error("No endpoints available matching your guardrail restrictions and data policy."),
            "privacy settings",
        ),
        ("openrouter", 404, build_error("No endpoints found for some/model."), "does not know this model"),
        ("ollama", 500, {"error": "model requires more system memory (9 GiB) than is available"}, "smaller model"),
        ("ollama", 500, {"error": "memory layout cannot be allocated"}, "smaller model"),
        ("anthropic", 400, ORGANIZATION_ON_HOLD_BODY, "disabled this account"),
        ("anthropic", None, ORGANIZATION_ON_HOLD_BODY, "disabled this account"),
        ("openai", 401, build_error("Deactivated.", code="account_deactivated"), "disabled this account"),
    ],
)
def test_permanent_error_is_not_retried_and_has_a_specific_hint(provider, status, body, expected_hint):
    kind = parse_provider_error(body, status).kind
    assert kind not in TRANSIENT_ERROR_KINDS
    assert expected_hint in get_error_hint(kind, Seat("judge", f"{provider}/model"))


@pytest.mark.parametrize("limit", [10, 0.5])
def test_nonzero_per_minute_quota_is_a_rate_limit(limit):
    assert parse_provider_error(build_gemini_quota_error(limit, "Minute"), 429).kind == "rate-limit"


def test_failed_response_is_retried_only_for_transient_error_codes():
    codes = get_args(ResponseError.model_fields["code"].annotation)
    kinds = {
        code: parse_provider_error({"status": "failed", **build_error("Failed.", code=code)}).kind for code in codes
    }
    retried_codes = {code for code, kind in kinds.items() if kind in TRANSIENT_ERROR_KINDS}
    assert retried_codes == {"server_error", "rate_limit_exceeded", "vector_store_timeout"}
    assert (kinds["image_parse_error"], kinds["image_content_policy_violation"]) == ("rejected", "blocked")
