"""Construction of vote requests in each API format."""

import base64
import io
import json
import os
from functools import cached_property
from typing import Any

from judgekit.judges.instructions import (
    IMAGES_FIRST_INSTRUCTION,
    REPLY_SCHEMA,
    TEXT_BEFORE_CANDIDATE,
    TEXT_BEFORE_REFERENCE,
)
from judgekit.providers.model_capabilities import (
    count_patches,
    get_max_output_tokens,
    get_max_tokens_parameter,
    get_reasoning_effort,
    supports_cache_breakpoint,
)
from judgekit.providers.services import get_api_format
from judgekit.records.judging import Seat

_NAMED_SCHEMA = {"name": "vote", "schema": REPLY_SCHEMA, "strict": True}
_DATA_URL_PREFIX = "data:image/jpeg;base64,"
_CACHE_CONTROL = {"cache_control": {"type": "ephemeral"}}
_CONTEXT_STEP_TOKENS = 4096


class RequestBuilder:
    """Builds the requests for one judge, reference and question. The reference is encoded once."""

    def __init__(self, judge_config: Seat, reference: bytes, question: str) -> None:
        self.reference, self.question = reference, question
        self._judge_config, self._api = judge_config, get_api_format(judge_config)
        self._encoded_reference = self._encode_image(reference)
        self._image_size_px = _read_max_dimension(reference) if self._api == "ollama" else 0

    def build_request(self, candidate: bytes) -> dict[str, Any]:
        """Return the JSON body of the vote request for the JPEG `candidate`."""
        images = (self._encoded_reference, self._encode_image(candidate))
        if self._api == "ollama":
            fields = _build_ollama_request(self._judge_config, images, self.question, self._image_size_px)
        else:
            build_fields = {
                "responses": _build_responses_request,
                "chat": _build_chat_request,
                "messages": _build_messages_request,
            }[self._api]
            fields = build_fields(self._judge_config, images, self.question)
        return {"model": self._judge_config.model_id, **fields}

    def encode_request(self, candidate: bytes) -> list[bytes]:
        """Return `build_request(candidate)` as consecutive chunks of JSON. All requests share the first and last."""
        prefix, suffix = self._json_template
        return [prefix, base64.b64encode(candidate), suffix]

    @cached_property
    def _json_template(self) -> list[bytes]:
        """The JSON before and after the candidate's base64 data."""
        placeholder = os.urandom(24)
        return json.dumps(self.build_request(placeholder)).encode().split(base64.b64encode(placeholder))

    def _encode_image(self, jpeg: bytes) -> str:
        prefix = _DATA_URL_PREFIX if self._api in ("responses", "chat") else ""
        return prefix + base64.b64encode(jpeg).decode("ascii")


def _build_content_parts(
    text_type: str, reference: dict[str, Any], candidate: dict[str, Any], question: str
) -> list[dict[str, Any]]:
    return [
        {"type": text_type, "text": TEXT_BEFORE_REFERENCE},
        reference,
        {"type": text_type, "text": TEXT_BEFORE_CANDIDATE},
        candidate,
        {"type": text_type, "text": question},
    ]


def _build_responses_request(judge_config: Seat, images: tuple[str, str], question: str) -> dict[str, Any]:
    reference, candidate = ({"type": "input_image", "image_url": url, "detail": "high"} for url in images)
    cache_breakpoint = (
        {"prompt_cache_breakpoint": {"mode": "explicit"}} if supports_cache_breakpoint(judge_config) else {}
    )
    request = {
        "input": [
            {
                "role": "user",
                "content": _build_content_parts("input_text", reference | cache_breakpoint, candidate, question),
            }
        ],
        "text": {"format": {"type": "json_schema", **_NAMED_SCHEMA}},
        "max_output_tokens": get_max_output_tokens(judge_config),
        "store": False,
    }
    if cache_breakpoint:  # otherwise each candidate is also written to the cache, at a higher price, and never read
        request["prompt_cache_options"] = {"mode": "explicit"}
    if effort := get_reasoning_effort(judge_config):
        request["reasoning"] = {"effort": effort}
    return request


def _build_chat_request(judge_config: Seat, images: tuple[str, str], question: str) -> dict[str, Any]:
    """Use only the parameters that all compatible servers accept: Gemini rejects `store`, and vLLM `detail`."""
    reference, candidate = ({"type": "image_url", "image_url": {"url": url}} for url in images)
    content = _build_content_parts("text", reference, candidate, question)
    if supports_cache_breakpoint(judge_config):
        # OpenRouter reads cache_control only on text parts, so mark the part after the reference.
        content[2] |= _CACHE_CONTROL
    request: dict[str, Any] = {
        "messages": [{"role": "user", "content": content}],
        "response_format": {"type": "json_schema", "json_schema": _NAMED_SCHEMA},
        get_max_tokens_parameter(judge_config): get_max_output_tokens(judge_config),
    }
    effort = get_reasoning_effort(judge_config)
    # Require upstreams that enforce the schema and the token limit, and do not train on the images.
    if judge_config.kind == "openrouter":
        request["provider"] = {"require_parameters": True, "data_collection": "deny"}
        if effort:
            request["reasoning"] = {"effort": effort}
    elif effort:
        request["reasoning_effort"] = effort
    return request


def _build_messages_request(judge_config: Seat, images: tuple[str, str], question: str) -> dict[str, Any]:
    reference, candidate = (
        {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": data}} for data in images
    )
    output_config: dict[str, Any] = {"format": {"type": "json_schema", "schema": REPLY_SCHEMA}}
    if effort := get_reasoning_effort(judge_config):
        output_config["effort"] = effort
    return {
        "messages": [
            {"role": "user", "content": _build_content_parts("text", reference | _CACHE_CONTROL, candidate, question)}
        ],
        "max_tokens": get_max_output_tokens(judge_config),
        "output_config": output_config,
    }


def _build_ollama_request(
    judge_config: Seat, images: tuple[str, str], question: str, image_size_px: int
) -> dict[str, Any]:
    """Send one message, since Ollama drops earlier ones to fit the context, and make any truncation an error."""
    prompt = f"{IMAGES_FIRST_INSTRUCTION}\n\n{question}"
    required_tokens = (
        2 * max(count_patches(image_size_px, 28), 1024) + len(prompt.encode()) + get_max_output_tokens(judge_config)
    )
    return {
        "messages": [{"role": "user", "images": list(images), "content": prompt}],
        "format": REPLY_SCHEMA,
        "stream": False,
        "think": judge_config.effort not in (None, "none"),
        "truncate": False,
        "shift": False,
        "options": {
            "num_ctx": (required_tokens // _CONTEXT_STEP_TOKENS + 1) * _CONTEXT_STEP_TOKENS,
            "num_predict": get_max_output_tokens(judge_config),
        },
    }


def _read_max_dimension(jpeg: bytes) -> int:
    from PIL import Image

    with Image.open(io.BytesIO(jpeg)) as image:
        return max(image.size)
