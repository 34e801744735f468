"""Selection, validation and redaction of API keys."""

import json
import re

from judgekit.providers.services import get_key_variable, get_service, read_variable
from judgekit.records.judging import GeneratorConfig, Seat

_PARTIALLY_MASKED_KEY_PATTERN = re.compile(r"\bsk-[\w*-]{8,}")
_MIN_KEY_CHARS = 4  # a shorter placeholder key, such as "x", would match ordinary text


def resolve_key_variable(settings: Seat | GeneratorConfig) -> str | None:
    """Return the name of the API key's environment variable. A custom `base_url` never gets the default key."""
    if settings.api_key_env or settings.base_url:
        return settings.api_key_env
    return get_key_variable(get_service(settings))


def get_api_key(settings: Seat | GeneratorConfig) -> str:
    """Return the API key for `settings`, or "" if there is none."""
    return read_variable(resolve_key_variable(settings))


def describe_api_key_error(settings: Seat | GeneratorConfig) -> str | None:
    """Return an error message if the required API key is missing or malformed, otherwise None."""
    variable, key = resolve_key_variable(settings), get_api_key(settings)
    if variable and not key:
        return f"{settings.model} needs an API key: set the environment variable {variable}."
    if not (key.isascii() and key.isprintable()):
        return f"{variable} holds characters that no API key has; copy the key again."
    return None


def redact_api_key(text: str, key: str) -> str:
    """Return `text` as valid Unicode with `key` and any "sk-" key redacted. Some servers echo the request's key."""
    if len(key) >= _MIN_KEY_CHARS:
        text = text.replace(key, "[key]").replace(json.dumps(key)[1:-1], "[key]")
    return _PARTIALLY_MASKED_KEY_PATTERN.sub("[key]", text).encode(errors="replace").decode()
