"""The mock server, which runs on a thread of the test process."""

import asyncio
import json
import socket
import threading

from aiohttp import web

from tests.support.mock_server.batches import BatchEndpoints
from tests.support.mock_server.calls import RecordedCall, RequestRejectedError, require_condition
from tests.support.mock_server.clouds import CloudEndpoints
from tests.support.mock_server.faults import build_error_body, build_fault_response
from tests.support.mock_server.generators import GeneratorEndpoints
from tests.support.mock_server.ollama import OllamaEndpoints
from tests.support.mock_server.replies import build_reply_body
from tests.support.mock_server.rules import MODELS, get_cache_threshold_tokens, parse_prompt

API_BY_PATH = {"/v1/responses": "responses", "/v1/chat/completions": "chat", "/v1/messages": "messages"}
DEFAULT_API_KEYS = {"OPENAI_API_KEY": "sk-mock-openai-0123456789", "ANTHROPIC_API_KEY": "sk-ant-mock-9876543210"}
OPTIONAL_API_KEYS = {"GEMINI_API_KEY": "mock-gemini-0123456789", "OPENROUTER_API_KEY": "sk-or-mock-0123456789"}
_PROVIDER_BY_PATH = {"/v1beta/openai/chat/completions": "gemini", "/api/v1/chat/completions": "openrouter"}


class MockServer:
    """A loopback server whose attributes may change while it runs. Callbacks run on its thread and must not block.

    `decide_response(call)` returns "same", "different", "same_unsure", "different_unsure", "unable", a fault name,
    the literal reply text, or an integer `percent_yes`. An integer gives "yes" from 50, and "unsure" from 21 to 79.
    `edit_image(call)` returns a generated image as bytes, or a fault name; by default the input image is inverted.
    """

    def __init__(self, decide_response=lambda call: "same", delay_seconds=0.0, edit_image=None, port=0):
        self.decide_response, self.delay_seconds, self.edit_image = decide_response, delay_seconds, edit_image
        self.calls = []
        self.requests = []  # the path and headers of every HTTP request
        self.get_redirect_url = lambda path: None  # may return a URL, which is sent as a 307 redirect
        self.rejection_messages = []  # the errors of requests that failed validation
        self.peak_in_flight = self.in_flight = 0
        self.retry_after_headers = {"retry-after-ms": "20", "retry-after": "1"}  # sent with the fault "rate_limit"
        self.models = set(MODELS)  # Chat Completions accepts any model, and any key or none
        self.batches = BatchEndpoints(self)
        self._prompt_cache = set()
        self._handler_errors = []
        self._socket = socket.create_server(("127.0.0.1", port), backlog=512)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.env = {"OPENAI_BASE_URL": f"{self.url}/v1", "ANTHROPIC_BASE_URL": self.url, **DEFAULT_API_KEYS}
        self.env |= {"GEMINI_BASE_URL": f"{self.url}/v1beta/openai", "OPENROUTER_BASE_URL": f"{self.url}/api/v1"}
        self.env["OLLAMA_HOST"] = self.url
        self.generators = GeneratorEndpoints(self)

    def __enter__(self):
        self._ready = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)
        self._thread.start()
        assert self._ready.wait(30), "the mock server did not start"
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        if self._handler_errors:
            raise self._handler_errors[0]

    async def _serve(self):
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        app = web.Application(client_max_size=300_000_000, middlewares=[self._process_request])
        app.add_routes(
            [
                *(web.post(path, self._route_vote) for path in (*API_BY_PATH, *_PROVIDER_BY_PATH)),
                *self.batches.get_routes(),
            ]
        )
        app.add_routes(
            [*self.generators.get_routes(), *OllamaEndpoints(self).get_routes(), *CloudEndpoints(self).get_routes()]
        )
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True)
        await runner.setup()
        await web.SockSite(runner, self._socket, backlog=512).start()
        self._ready.set()
        await self._closing.wait()
        await runner.cleanup()

    @web.middleware
    async def _process_request(self, request, handler):
        """Record the request, apply redirects and authentication, and convert validation errors to responses."""
        is_anthropic = request.path.startswith("/v1/messages")
        self.requests.append((request.path, request.headers.copy()))
        if location := self.get_redirect_url(request.path):
            await request.read()
            raise web.HTTPTemporaryRedirect(location)
        try:
            if request.path.startswith("/v1/") and API_BY_PATH.get(request.path) != "chat":
                key = DEFAULT_API_KEYS["ANTHROPIC_API_KEY" if is_anthropic else "OPENAI_API_KEY"]
                authorization = request.headers.get("authorization")
                require_condition(authorization == f"Bearer {key}", f"Incorrect API key provided: {authorization}", 401)
                require_condition(
                    not is_anthropic or "anthropic-version" in request.headers, "anthropic-version is required"
                )
            if provider := _PROVIDER_BY_PATH.get(request.path):
                key = OPTIONAL_API_KEYS[f"{provider.upper()}_API_KEY"]
                require_condition(request.headers.get("authorization") == f"Bearer {key}", "API key not valid")
            return await handler(request)
        except RequestRejectedError as error:
            self.rejection_messages.append(str(error))
            api = "messages" if is_anthropic else "ollama" if request.path in ("/api/show", "/api/chat") else "openai"
            body = build_error_body(api, error.status, str(error), error.code)
            return web.json_response(body, status=error.status)
        except ConnectionError, web.RequestPayloadError:  # the client was killed
            return web.Response(status=400)
        except web.HTTPException:
            raise
        except Exception as error:  # re-raised on exit, so that a bug in a callback is not mistaken for a 500
            self._handler_errors.append(error)
            raise

    async def _route_vote(self, request):
        return await self.handle_vote(
            request, API_BY_PATH.get(request.path, "chat"), _PROVIDER_BY_PATH.get(request.path)
        )

    async def handle_vote(self, request, api, provider):
        """Validate an authenticated vote request, record it, and respond with the result of `decide_response`."""
        body = await request.read()
        require_condition(request.content_type == "application/json", "The body must be JSON")
        require_condition(len(body) <= (32e6 if api == "messages" else 50e6), "The request is too large", 413)
        call, prompt = self.accept_call(api, body, request.headers, provider=provider)
        decision = self.decide_response(call)
        await self.simulate_latency()
        return await self.send_response(request, decision, *self.build_response(call, prompt, decision))

    def accept_call(self, api, body, headers, is_batched=False, provider=None):
        """Validate and record a vote request, and return its RecordedCall and ParsedPrompt."""
        try:
            request = json.loads(body)
        except ValueError:
            raise RequestRejectedError("The body is not valid JSON") from None
        prompt = parse_prompt(api, request, self.models, provider)
        call = RecordedCall(
            api, request["model"], {}, body, prompt.images, "\n".join(prompt.texts), is_batched, provider=provider
        )
        return self.record_call(call, headers), prompt

    def record_call(self, call, headers):
        call.headers = {name.lower(): value for name, value in headers.items()}
        self.calls.append(call)
        return call

    async def simulate_latency(self):
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            await asyncio.sleep(self.delay_seconds)
        finally:
            self.in_flight -= 1

    def build_response(self, call, prompt, decision):
        """Return the status and body for `decision`, and update the simulated prompt cache."""
        if error := build_fault_response(decision, call):
            return error
        cached_tokens = cache_write_tokens = 0
        if prompt.cache_breakpoint and (prefix_tokens := prompt.cache_breakpoint[1]) >= get_cache_threshold_tokens(
            call.model
        ):
            cached_tokens, cache_write_tokens = (
                (prefix_tokens, 0)
                if (call.model, prompt.cache_breakpoint) in self._prompt_cache
                else (0, prefix_tokens)
            )
            self._prompt_cache.add((call.model, prompt.cache_breakpoint))
        return 200, build_reply_body(
            call.api, call.model, decision, prompt.token_count, cached_tokens, cache_write_tokens, prompt.schema
        )

    async def send_response(self, request, decision, status, body):
        """Return the HTTP response, or close the connection if `decision` is a transport fault."""
        if decision == "hang":
            await self._closing.wait()
        if decision in ("dropped", "cut_off", "hang") and request.transport:
            if decision == "cut_off":
                request.transport.write(b'HTTP/1.1 200 OK\r\ncontent-length: 900\r\n\r\n{"id":')
            request.transport.close()
        return web.Response(
            text=body if isinstance(body, str) else json.dumps(body),
            status=status,
            content_type="application/json",
            headers=self.retry_after_headers if decision == "rate_limit" else None,
        )
