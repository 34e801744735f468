"""The supported services: their URLs, environment variables, APIs and SDKs."""

import os
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from judgekit.records.judging import GeneratorConfig, Seat

ApiFormat = Literal["responses", "chat", "messages", "ollama"]

# Relative to the base URL.
VOTE_PATHS: dict[ApiFormat, str] = {
    "responses": "/responses",
    "chat": "/chat/completions",
    "messages": "/v1/messages",
    "ollama": "/api/chat",
}

_OLLAMA_PORT = 11434
_GEMINI_PATH = "/v1beta/openai"
_GEMINI_ROOT_VARIABLE = "GOOGLE_GEMINI_BASE_URL"  # as in Google's SDK, its value has no API path
_AZURE_HOST_SUFFIXES = (".openai.azure.com", ".services.ai.azure.com", ".cognitiveservices.azure.com")


@dataclass(frozen=True)
class ServiceConfig:
    """The endpoint, environment variables and API format of one service."""

    default_url: str
    url_variable: str | None = None  # overrides `default_url`; unlike `base_url`, it still receives the default key
    key_variable: str | None = None
    pricing_provider_id: str | None = None  # its name in genai-prices
    api: ApiFormat = "chat"
    sdk: Literal["openai", "anthropic"] | None = None
    uses_sdk_environment: bool = False  # whether the SDK's organization, project and header variables apply
    fallback_url_variable: str | None = None
    fallback_key_variable: str | None = None


SERVICES = {
    "openai": ServiceConfig(
        "https://api.openai.com/v1",
        "OPENAI_BASE_URL",
        "OPENAI_API_KEY",
        pricing_provider_id="openai",
        api="responses",
        sdk="openai",
        uses_sdk_environment=True,
    ),
    "anthropic": ServiceConfig(
        "https://api.anthropic.com",
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_API_KEY",
        pricing_provider_id="anthropic",
        api="messages",
        sdk="anthropic",
        uses_sdk_environment=True,
        fallback_key_variable="ANTHROPIC_AUTH_TOKEN",
    ),
    "gemini": ServiceConfig(
        f"https://generativelanguage.googleapis.com{_GEMINI_PATH}",
        "GEMINI_BASE_URL",
        "GEMINI_API_KEY",
        pricing_provider_id="google",
        sdk="openai",
        fallback_url_variable=_GEMINI_ROOT_VARIABLE,
        fallback_key_variable="GOOGLE_API_KEY",
    ),
    "openrouter": ServiceConfig(
        "https://openrouter.ai/api/v1",
        "OPENROUTER_BASE_URL",
        "OPENROUTER_API_KEY",
        pricing_provider_id="openrouter",
        sdk="openai",
    ),
    "ollama": ServiceConfig(f"http://127.0.0.1:{_OLLAMA_PORT}", "OLLAMA_HOST", api="ollama"),
    "comfyui": ServiceConfig("http://127.0.0.1:8188"),
}


def get_service(settings: Seat | GeneratorConfig) -> ServiceConfig:
    """Return the service that the prefix of `settings.model` selects."""
    return SERVICES[settings.model.partition("/")[0]]


def get_api_format(judge_config: Seat) -> ApiFormat:
    """Return the judge's API format. A custom `base_url` uses Chat Completions, since few servers have Responses."""
    api = get_service(judge_config).api
    return "chat" if api == "responses" and judge_config.base_url else api


def read_variable(name: str | None) -> str:
    """Return the stripped value of the environment variable `name`, or "" if it is unset."""
    return os.environ.get(name, "").strip() if name else ""


def get_key_variable(service: ServiceConfig) -> str | None:
    """Return the name of the environment variable that supplies the service's API key."""
    return _select_variable(service.key_variable, service.fallback_key_variable)


def get_url_variable(service: ServiceConfig) -> str | None:
    """Return the name of the environment variable that overrides the service's URL."""
    return _select_variable(service.url_variable, service.fallback_url_variable)


def resolve_base_url(settings: Seat | GeneratorConfig) -> str:
    """Return `settings.base_url`, or else the URL from the environment, or else the service's default URL."""
    service = get_service(settings)
    variable = get_url_variable(service)
    override = read_variable(variable)
    if variable == _GEMINI_ROOT_VARIABLE:
        override = override.rstrip("/") + _GEMINI_PATH
    address = settings.base_url or override or service.default_url
    return _normalize_ollama_url(address) if service.api == "ollama" else address


def is_azure_endpoint(settings: Seat | GeneratorConfig) -> bool:
    """Return whether `base_url` is an Azure OpenAI or Microsoft Foundry resource."""
    return (urlsplit(settings.base_url or "").hostname or "").endswith(_AZURE_HOST_SUFFIXES)


def _select_variable(primary: str | None, fallback: str | None) -> str | None:
    return fallback if read_variable(fallback) and not read_variable(primary) else primary


def _normalize_ollama_url(address: str) -> str:
    """Return the root URL for `address`. OLLAMA_HOST is also a listen address, so it may be a bare host or wildcard."""
    if "://" not in address:
        is_bare_ipv6 = address.count(":") > 1 and "[" not in address
        parts = urlsplit(f"//[{address}]" if is_bare_ipv6 else f"//{address}")
        address = f"http://{parts.netloc}{'' if parts.port else f':{_OLLAMA_PORT}'}{parts.path}"
    for wildcard_host in ("//0.0.0.0", "//[::]"):
        address = address.replace(wildcard_host, "//127.0.0.1")
    return address.replace("//:", "//127.0.0.1:").rstrip("/").removesuffix("/v1")
