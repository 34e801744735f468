"""The connection of one judge or generator to its server: clients, API key, retries and stop conditions."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

from judgekit.providers.api_keys import describe_api_key_error, get_api_key, redact_api_key
from judgekit.providers.error_hints import get_error_hint
from judgekit.providers.errors import TRANSIENT_ERROR_KINDS, ProviderError, parse_json, parse_provider_error
from judgekit.providers.retries import Throttle, run_with_retries
from judgekit.providers.services import get_service
from judgekit.records.judging import GeneratorConfig, Seat, SeatStopped

if TYPE_CHECKING:
    import httpx2

    from judgekit.providers.clients import EndpointClients

logger = logging.getLogger(__name__)

_MAX_MESSAGE_CHARS = 400


class RawResponse(Protocol):
    """The result of a `with_raw_response` method in either SDK."""

    @property
    def http_response(self) -> httpx2.Response:
        """Return the underlying HTTP response."""


type SdkOperation[Client] = Callable[[Client], Awaitable[RawResponse | httpx2.Response]]


class ProviderConnection:
    """The clients and retry state of one judge or generator. After a fatal error, requests raise SeatStopped."""

    def __init__(self, settings: Seat | GeneratorConfig) -> None:
        self._settings = settings
        self._key = get_api_key(settings)
        self._clients: EndpointClients | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._clients_lock = threading.Lock()
        self._throttle = Throttle()
        self._last_failure_time = -math.inf
        self._stop_message = describe_api_key_error(settings)

    def initialize_clients(self) -> None:
        """Import the SDK and create the clients. This blocks, and may be called from any thread."""
        from judgekit.providers.clients import ClientConfigurationError, create_clients

        with self._clients_lock:
            if self._clients is None and not self._stop_message:
                logger.info("Creating the client for %s", self._settings.model)
                try:
                    self._clients = create_clients(self._settings, self._key)
                except ClientConfigurationError as error:
                    self._stop_message = self.sanitize_message(str(error))

    async def close(self) -> None:
        """Close the HTTP client, unless it belongs to another event loop."""
        clients, loop, self._clients, self._loop = self._clients, self._loop, None, None
        if clients and loop in (None, asyncio.get_running_loop()):
            await clients.http_client.aclose()

    def redact_api_key(self, text: str) -> str:
        """Return `text` with this connection's API key redacted."""
        return redact_api_key(text, self._key)

    def sanitize_message(self, text: str) -> str:
        """Return `text` as one line of limited length, with the API key redacted."""
        return " ".join(self.redact_api_key(text).split())[:_MAX_MESSAGE_CHARS]

    @property
    def has_successful_response(self) -> bool:
        """Return whether any request has succeeded since the last `reset_throttle`."""
        return self._throttle.last_success_time > -math.inf

    def reset_throttle(self) -> None:
        """Clear the request history, since a successful metadata request does not show that vote requests are valid."""
        self._throttle = Throttle()

    async def call_with_retries[T](
        self, operation: Callable[[], Awaitable[T]], recover_result: Callable[[], Awaitable[T | None]] | None = None
    ) -> T:
        """Run `operation`, retrying transient errors. See `run_with_retries` for `recover_result`.

        Raises ProviderError if only this call failed, and SeatStopped if all later calls would fail too.
        """
        start_time = time.monotonic()
        try:
            return await run_with_retries(operation, self._throttle, recover_result)
        except ProviderError as error:
            if error.kind in ("blocked", "rejected"):
                raise
            if (
                error.kind in TRANSIENT_ERROR_KINDS
                and error.kind != "rate-limit"
                and not self._is_server_down(error, start_time)
            ):
                self._last_failure_time = time.monotonic()
                raise
            raise self.stop_requests(error) from None

    async def send_request(self, method: str, path: str, **request: Any) -> httpx2.Response:
        """Send one request with httpx2's arguments to a server that has no SDK. Raises ProviderError on failure."""
        clients = await self._get_clients()
        with self._translate_transport_errors(clients.sdk_module):
            response = await clients.http_client.request(method, path, **request)
        return self._check_status(response)

    async def send_with_sdk(self, operation: SdkOperation[Any], *, follow_redirects: bool = False) -> httpx2.Response:
        """Run `operation` once on the SDK client and read the response. Raises ProviderError unless it succeeds.

        `follow_redirects` is for downloads. A redirect to another origin drops the Authorization header.
        """
        import httpx2

        clients = await self._get_clients()
        with self._translate_transport_errors(clients.sdk_module):
            try:
                result = await operation(clients.sdk_client)
                response = result if isinstance(result, httpx2.Response) else result.http_response
            except clients.sdk_module.APIStatusError as error:
                response = error.response
            if follow_redirects and response.next_request:
                response = await clients.http_client.send(response.next_request, follow_redirects=True)
            await response.aread()
        return self._check_status(response)

    async def post_json(self, path: str, chunks: list[bytes]) -> httpx2.Response:
        """Post a JSON body once, through the service's SDK if it has one. Raises ProviderError on failure.

        Each of `chunks` is removed as it is sent, so that a request that awaits its response holds no image. The SDKs'
        `create` methods send the same request, but encode the reference again each time, at three times the CPU cost.
        """
        import httpx2

        async def stream_chunks() -> AsyncIterator[bytes]:
            while chunks:
                yield chunks.pop(0)

        headers = {"Content-Type": "application/json", "Content-Length": str(sum(map(len, chunks)))}
        sdk = get_service(self._settings).sdk
        if sdk is None:
            return await self.send_request("post", path, content=stream_chunks(), headers=headers)
        options: dict[str, object] = {"headers": headers}
        if sdk == "openai":
            options["security"] = {"bearer_auth": True}  # never send OPENAI_ADMIN_KEY
        return await self.send_with_sdk(
            lambda client: client.post(path, content=stream_chunks(), cast_to=httpx2.Response, options=options)
        )

    async def fetch_json(self, method: str, path: str, **request: Any) -> dict[str, Any]:
        """Send one request and return its JSON object. Raises ProviderError on failure."""
        return self.parse_json_object(await self.send_request(method, path, **request))

    def parse_json_object(self, response: httpx2.Response) -> dict[str, Any]:
        """Return the body of `response`. Raises ProviderError if it is not a JSON object, or holds an error."""
        body = parse_json(response.content)
        if not isinstance(body, dict) or body.get("error"):
            raise self.build_error(body or response.text)
        return body

    async def upload_files(self, path: str, fields: dict[str, str], files: dict[str, Any]) -> dict[str, Any]:
        """Post `fields` and `files` as a multipart form, and return the response's JSON object."""
        return await self.fetch_json("post", path, data=fields, files=files)

    def build_error(self, body: Any, status: int | None = None, headers: Any = None) -> ProviderError:
        """Classify an error response, and return it as a ProviderError with a sanitized message."""
        error = parse_provider_error(body, status, headers)
        return ProviderError(error.kind, self.sanitize_message(str(error)), error.retry_after_seconds, body)

    def stop_requests(self, error: ProviderError) -> SeatStopped:
        """Block further requests, and return the exception to raise, which includes a hint for `error`."""
        hint = get_error_hint(error.kind, self._settings)
        self._stop_message = self._stop_message or f"{hint} Details: {error}"
        return SeatStopped(self._stop_message)

    def resume_requests(self) -> None:
        """Undo `stop_requests`, so that a judge that cannot submit more requests can collect its paid results."""
        self._stop_message = describe_api_key_error(self._settings)

    async def _get_clients(self) -> EndpointClients:
        loop = asyncio.get_running_loop()
        if self._loop not in (None, loop):  # the pooled connections belong to an event loop that has ended
            self._clients = None
        self._loop = loop
        if self._clients is None:
            await asyncio.to_thread(self.initialize_clients)
        if self._stop_message or self._clients is None:
            raise SeatStopped(self._stop_message)
        return self._clients

    @contextmanager
    def _translate_transport_errors(self, sdk_module: Any) -> Iterator[None]:
        """Raise the timeouts and connection errors of httpx2, and of `sdk_module` if there is one, as ProviderError."""
        import httpx2

        timeout_errors = (httpx2.TimeoutException, *([sdk_module.APITimeoutError] if sdk_module else []))
        connection_errors = (httpx2.RequestError, *([sdk_module.APIConnectionError] if sdk_module else []))
        try:
            yield
        except timeout_errors:
            raise ProviderError("timeout", "no reply in time") from None
        except connection_errors as error:
            raise ProviderError("unreachable", self.sanitize_message(str(error) or "the connection broke")) from None

    def _check_status(self, response: httpx2.Response) -> httpx2.Response:
        request = response.request
        # Log only the path: the URL's userinfo and query may hold credentials.
        logger.debug("%s: %s %s: %d", self._settings.model, request.method, request.url.path, response.status_code)
        if not response.is_success:
            raise self.build_error(
                parse_json(response.content) or response.text, response.status_code, response.headers
            )
        return response

    def _is_server_down(self, error: ProviderError, start_time: float) -> bool:
        """Return whether `error` indicates a server outage and not a problem with one image.

        One image can cause a 5xx error on a working server. Two consecutive failed calls, or no success at all,
        indicate an outage.
        """
        last_success_time = self._throttle.last_success_time
        is_isolated_failure = (
            error.kind == "busy" and self.has_successful_response and self._last_failure_time < last_success_time
        )
        return last_success_time < start_time and not is_isolated_failure
