"""The real services' request validation and token counting, implemented independently of judgekit's rules."""

import base64
import hashlib
import io
import math
import re
from dataclasses import dataclass, field

from PIL import Image

from tests.support.mock_server.calls import RequestRejectedError, require_condition, require_known_keys

MODELS_WITHOUT_BREAKPOINTS = {"gpt-5.5", "gpt-5.4", "gpt-4.1", "gpt-4o"}
MODELS_WITHOUT_EFFORT = {"gpt-4.1", "gpt-4o", "claude-haiku-4-5"}
MODELS = {
    *("gpt-6.3-astra", "gpt-6.2-sol", "gpt-6.1-terra", "gpt-6-luna", "gpt-image-2.6-sunburst", "gpt-image-2.6-flare"),
    *("claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-5-5", "claude-fable-5-2"),
    *("claude-opus-4-6", "claude-opus-4-7"),
    *MODELS_WITHOUT_BREAKPOINTS,
    *MODELS_WITHOUT_EFFORT,
}
EFFORT_LEVELS = ("low", "medium", "high", "xhigh", "max")


@dataclass
class ParsedPrompt:
    """The validated content of a request, with its token count and cache breakpoint."""

    schema: dict | None = None  # the JSON schema that the service enforces on the reply
    images: list = field(default_factory=list)
    texts: list = field(default_factory=list)
    token_count: int = 10
    cache_breakpoint: tuple | None = None  # the digest and tokens of the prefix to cache
    digest: object = field(default_factory=hashlib.sha1)

    def add_text(self, text):
        require_condition(isinstance(text, str) and text.strip(), "Text must not be empty")
        self.texts.append(text)
        self.token_count += len(text) // 4 + 1
        self.digest.update(text.encode())

    def add_image(self, media_type, encoded, is_anthropic=False):
        require_condition(len(encoded) <= (10e6 if is_anthropic else 20e6 * 4 / 3), "Image is too large")
        try:
            data = base64.b64decode(encoded, validate=True)
            image = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "WEBP", "GIF"))
        except ValueError, OSError:
            raise RequestRejectedError("Could not process image", code="invalid_image") from None
        require_condition(image.get_format_mimetype() == media_type, "Image does not match its media type")
        patch_count = math.prod(math.ceil(dimension / (28 if is_anthropic else 32)) for dimension in image.size)
        require_condition(
            max(image.size) <= 8000 if is_anthropic else patch_count <= 30_000, "Image dimensions are too large"
        )
        self.images.append(data)
        self.token_count += min(patch_count, 4784) if is_anthropic else math.ceil(1.2 * min(patch_count, 2500))
        self.digest.update(data)

    def add_data_url(self, url):
        prefix_match = re.match(r"data:(image/\w+);base64,", url)
        require_condition(prefix_match, "Only data URLs are supported")
        self.add_image(prefix_match[1], url[prefix_match.end() :])

    def add_schema(self, schema):
        require_condition(schema.get("additionalProperties") is False, "additionalProperties must be false")
        require_condition(
            set(schema.get("required", ())) == set(schema["properties"]), "Every property must be required"
        )
        for part in (schema, *schema["properties"].values()):
            require_known_keys(part, "type properties required additionalProperties enum description")
        self.schema = schema
        self.token_count += len(str(schema)) // 3

    def set_cache_breakpoint(self):
        self.cache_breakpoint = self.digest.hexdigest(), self.token_count


def parse_prompt(api, request, models, provider=None):
    """Validate `request` and return its ParsedPrompt. Raises RequestRejectedError if the service would reject it."""
    try:
        is_known_model = (
            api == "chat"
            or provider in ("foundry", "bedrock")
            or (request["model"] in models and request["model"].startswith("claude-") == (api == "messages"))
        )
        require_condition(is_known_model, f"The model {request['model']} does not exist", 404, "model_not_found")
        if provider == "openrouter":
            return _parse_openrouter_request(request)
        if api == "chat":
            return _parse_chat_request(request, provider)
        return {"responses": _parse_responses_request, "messages": _parse_messages_request}[api](request)
    except (KeyError, TypeError, AttributeError) as error:
        raise RequestRejectedError(f"Missing or invalid parameter: {error}") from None


def get_cache_threshold_tokens(model):
    """Return the token count of the shortest prefix that `model` caches."""
    if model in ("claude-haiku-4-5", "claude-opus-4-5", "claude-opus-4-6"):
        return 4096
    return 2048 if model == "claude-opus-4-7" else 512 if model.startswith("claude-") else 1024


def _list_content_parts(messages):
    require_condition(messages[-1]["role"] == "user", "The conversation must end with a user message")
    return [part for message in messages for part in message["content"]]


def _check_effort(model, effort):
    allowed_efforts = (
        EFFORT_LEVELS if model.startswith("claude-") or "astra" in model else ("none", "minimal", *EFFORT_LEVELS)
    )
    require_condition(
        effort is None or (effort in allowed_efforts and model not in MODELS_WITHOUT_EFFORT),
        f"Unsupported effort: {effort}",
    )


def _parse_responses_request(request):
    require_known_keys(request, "model input text max_output_tokens store reasoning prompt_cache_options")
    prompt, model = ParsedPrompt(), request["model"]
    require_condition(request.get("max_output_tokens", 16) >= 16, "max_output_tokens must be at least 16")
    _check_effort(model, request.get("reasoning", {}).get("effort"))
    if output_format := request.get("text", {}).get("format"):
        require_known_keys(output_format, "type name schema strict")
        require_condition(output_format["type"] == "json_schema" and output_format["name"], "Invalid text.format")
        prompt.add_schema(output_format["schema"])
    for part in _list_content_parts(request["input"]):
        if part["type"] == "input_image":
            require_known_keys(part, "type image_url detail prompt_cache_breakpoint")
            require_condition(part["detail"] in ("low", "high", "auto", "original"), "Invalid detail")
            prompt.add_data_url(part["image_url"])
        else:
            require_condition(part["type"] == "input_text", "Invalid content type")
            prompt.add_text(part["text"])
        if "prompt_cache_breakpoint" in part:
            require_condition(part["prompt_cache_breakpoint"]["mode"] == "explicit", "Invalid breakpoint")
            prompt.set_cache_breakpoint()
    if model in MODELS_WITHOUT_BREAKPOINTS:
        require_condition(
            not prompt.cache_breakpoint and "prompt_cache_options" not in request, "Breakpoints are not supported"
        )
    elif request.get("prompt_cache_options", {}).get("mode") != "explicit":
        prompt.set_cache_breakpoint()
    return prompt


def _parse_chat_request(request, provider=None):
    """Reject any request that at least one compatible server would reject."""
    is_reasoning_model = provider == "azure" or re.match(r"(openai\.)?gpt-[5-9]", request["model"])
    max_tokens_parameter = "max_completion_tokens" if is_reasoning_model else "max_tokens"
    accepts_cache_control = provider == "openrouter" and request["model"].startswith("anthropic/")
    require_known_keys(request, f"model messages response_format reasoning_effort {max_tokens_parameter}")
    prompt = ParsedPrompt()
    if output_format := request.get("response_format"):
        require_condition(
            output_format["type"] == "json_schema" and output_format["json_schema"]["name"], "Invalid response_format"
        )
        prompt.add_schema(output_format["json_schema"]["schema"])
    for part in _list_content_parts(request["messages"]):
        require_known_keys(
            part, "type text cache_control" if accepts_cache_control and "text" in part else "type text image_url"
        )
        if part["type"] == "image_url":
            require_known_keys(part["image_url"], "url")
            prompt.add_data_url(part["image_url"]["url"])
        else:
            require_condition(part["type"] == "text", "Invalid content type")
            prompt.add_text(part["text"])
        if "cache_control" in part:
            require_condition(part["cache_control"]["type"] == "ephemeral", "Invalid cache_control")
            prompt.set_cache_breakpoint()
    return prompt


def _parse_openrouter_request(request):
    """Without `require_parameters`, OpenRouter may select an upstream provider that ignores the schema."""
    require_condition("/" in request["model"], f"{request['model']} is not a valid model ID")
    require_known_keys(routing := request.get("provider", {}), "require_parameters data_collection")
    require_known_keys(request.get("reasoning", {}), "effort")
    standard_fields = {name: value for name, value in request.items() if name not in ("provider", "reasoning")}
    prompt = _parse_chat_request(standard_fields, "openrouter")
    if not routing.get("require_parameters"):
        prompt.schema = None
    return prompt


def _parse_messages_request(request):
    require_known_keys(request, "model messages max_tokens output_config system")
    prompt, output_config = ParsedPrompt(), request.get("output_config", {})
    require_condition(request["max_tokens"] >= 1, "max_tokens must be at least 1")
    require_known_keys(output_config, "format effort")
    _check_effort(request["model"], output_config.get("effort"))
    if output_format := output_config.get("format"):
        require_known_keys(output_format, "type schema")
        prompt.add_schema(output_format["schema"])
    for part in _list_content_parts(request["messages"]):
        require_known_keys(part, "type text source cache_control")
        if part["type"] == "image":
            require_condition(part["source"]["type"] == "base64", "Invalid source")
            prompt.add_image(part["source"]["media_type"], part["source"]["data"], is_anthropic=True)
        else:
            require_condition(part["type"] == "text", "Invalid content type")
            prompt.add_text(part["text"])
        if "cache_control" in part:
            require_condition(part["cache_control"]["type"] == "ephemeral", "Invalid cache_control")
            prompt.set_cache_breakpoint()
    return prompt
