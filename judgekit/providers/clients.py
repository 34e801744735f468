"""Construction of the HTTP client and the official SDK client for one endpoint.

Importing this module loads httpx2. An SDK is imported only when a client for it is created.
"""

import gc
import importlib
import ssl
import threading
from dataclasses import dataclass
from functools import cache, partial
from types import ModuleType
from typing import Any

import httpx2

from judgekit.providers.services import (
    get_service,
    get_url_variable,
    is_azure_endpoint,
    resolve_base_url,
)
from judgekit.records.judging import GeneratorConfig, Seat

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_TIMEOUT = httpx2.Timeout(600, connect=4)
_USER_AGENT = "judgekit"
_PLACEHOLDER_KEY = "unused"  # the SDKs require a key; _restrict_headers removes this one from each request
_PROTOCOL_HEADERS = {
    *("host", "connection", "accept", "accept-encoding", "content-type", "content-length"),
    "anthropic-version",
    "x-stainless-raw-response",  # the SDKs read this back from the request to select the return type
}
_import_lock = threading.Lock()


class ClientConfigurationError(Exception):
    """The URL, proxy, certificate or header settings are invalid. The message names what to check."""


@dataclass(frozen=True)
class EndpointClients:
    """The clients of one endpoint. The SDK fields are None for Ollama and ComfyUI."""

    http_client: httpx2.AsyncClient
    sdk_client: Any = None  # AsyncOpenAI or AsyncAnthropic, which sends through http_client
    sdk_module: Any = None  # openai or anthropic, for the exception classes


def create_clients(settings: Seat | GeneratorConfig, key: str) -> EndpointClients:
    """Create the clients for `settings`, importing its SDK if needed. This blocks, and sends no request.

    Raises ClientConfigurationError if the URL or the environment is invalid.
    """
    service, url = get_service(settings), _parse_endpoint_url(settings)
    http_client = _create_http_client(url)
    if settings.base_url or not service.uses_sdk_environment:
        http_client.event_hooks["request"].append(partial(_restrict_headers, _build_auth_headers(settings, key)))
    if service.sdk is None:
        return EndpointClients(http_client)

    sdk_module = _import_sdk(service.sdk)
    options = {
        "api_key": key or _PLACEHOLDER_KEY,
        "base_url": url.copy_with(query=None),
        "default_query": dict(url.params),
        "http_client": http_client,
        "timeout": _TIMEOUT,
        "max_retries": 0,  # judgekit.providers.retries does the retrying
    }
    if service.sdk == "anthropic":
        sdk_client = sdk_module.AsyncAnthropic(**options, open_telemetry=False)
    else:
        sdk_client = sdk_module.AsyncOpenAI(**options)
    if not all(f"{name}{value}".isascii() for name, value in sdk_client.default_headers.items()):
        raise ClientConfigurationError(f"Check the {service.sdk.upper()}_* variables: HTTP headers must be ASCII.")
    return EndpointClients(http_client, sdk_client, sdk_module)


@cache
def _import_sdk(name: str) -> ModuleType:
    """Import an SDK, and exempt its thousands of classes from garbage collection, which would never free one."""
    with _import_lock:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return importlib.import_module(name)
        finally:
            gc.freeze()
            if was_enabled:
                gc.enable()


def _parse_endpoint_url(settings: Seat | GeneratorConfig) -> httpx2.URL:
    source = "base_url" if settings.base_url else get_url_variable(get_service(settings))
    try:
        url = httpx2.URL(resolve_base_url(settings))
    except (httpx2.InvalidURL, ValueError) as error:
        raise ClientConfigurationError(f"Check {source}: {error}") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise ClientConfigurationError(f"Check {source}: the URL must begin with http:// or https://")
    return url


def _create_http_client(url: httpx2.URL) -> httpx2.AsyncClient:
    is_remote = url.host not in _LOOPBACK_HOSTS
    try:
        tls_context = _create_tls_context(trust_env=is_remote or url.scheme == "https")
    except OSError as error:
        raise ClientConfigurationError(f"Check SSL_CERT_FILE: cannot load the CA certificates: {error}") from None
    try:
        return httpx2.AsyncClient(
            base_url=url.copy_with(query=None),
            headers={"accept": "application/json"},
            verify=tls_context,
            trust_env=is_remote,  # a proxy cannot reach a loopback server, and should not receive its images
            follow_redirects=False,  # images and keys go only to the configured URL
            timeout=_TIMEOUT,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
        )
    except ImportError:
        raise ClientConfigurationError(
            "ALL_PROXY, HTTPS_PROXY or HTTP_PROXY names a SOCKS proxy. Run `pip install socksio`, or unset it."
        ) from None
    except (httpx2.InvalidURL, ValueError) as error:
        raise ClientConfigurationError(f"Check ALL_PROXY, HTTPS_PROXY, HTTP_PROXY and NO_PROXY: {error}") from None


@cache
def _create_tls_context(*, trust_env: bool) -> ssl.SSLContext:
    return httpx2.create_ssl_context(trust_env=trust_env)


def _build_auth_headers(settings: Seat | GeneratorConfig, key: str) -> dict[str, str]:
    if not key:
        return {}
    if is_azure_endpoint(settings):
        return {"api-key": key, "x-api-key": key}
    return {"authorization": f"Bearer {key}"}


async def _restrict_headers(auth_headers: dict[str, str], request: httpx2.Request) -> None:
    """Replace all headers but the protocol's own with `auth_headers`.

    The SDKs add organization, project and custom headers from the environment to requests for any host.
    """
    for name in request.headers.keys() - _PROTOCOL_HEADERS:
        del request.headers[name]
    request.headers.update({"user-agent": _USER_AGENT, **auth_headers})
