"""An ASGI server that listens on the loopback interface only, under a secret URL path."""

import asyncio
import os
import secrets
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from judgekit.records.errors import make_input_error

# A response may override these. The resource policy is in each page's meta tag, so that a saved copy keeps it.
_DEFAULT_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with no-referrer, a form's Origin would be "null"
    "X-Content-Type-Options": "nosniff",
}
_STOP_SCOPE_KEY = "judgekit.stop"


def serve_app(app: ASGIApp, on_ready: Callable[[str], None], port: int = 0) -> None:
    """Serve `app` until a handler calls `stop_server` or the user presses Ctrl-C.

    `on_ready` receives the URL, whose path is the app's root path. A `port` of 0 selects a free port. Raise
    `InputError` if `port` cannot be bound.
    """
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise make_input_error(f"port {port} cannot be used ({reason}); choose another", "--port") from None

    def stop_serving() -> None:
        server.should_exit = True

    with listener:
        middleware = _AccessControlMiddleware(app, listener.getsockname()[1], stop_serving)
        # An access log would print the secret with every request.
        config = uvicorn.Config(
            middleware,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=3,
        )
        server = uvicorn.Server(config)
        on_ready(middleware.url)
        _run_server(server, listener)


def _run_server(server: uvicorn.Server, listener: socket.socket) -> None:
    """Run `server`, in a separate thread if this one already has an event loop, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        has_loop = False
    else:
        has_loop = True
    if not has_loop:
        return server.run([listener])
    with ThreadPoolExecutor(1) as executor:
        try:
            executor.submit(server.run, [listener]).result()
        finally:
            server.should_exit = True


def stop_server(request: Request) -> None:
    """Make `serve_app` return after the pending responses are sent."""
    request.scope[_STOP_SCOPE_KEY]()


class _AccessControlMiddleware:
    """Rejects a request with a wrong secret, Host or Origin, and adds `_DEFAULT_HEADERS` to every response."""

    def __init__(self, app: ASGIApp, port: int, stop_serving: Callable[[], None]) -> None:
        self._app, self._stop_serving, self._secret = app, stop_serving, secrets.token_urlsafe(24)
        self._allowed_hosts = [name if port == 80 else f"{name}:{port}" for name in ("127.0.0.1", "localhost")]
        self.url = f"http://{self._allowed_hosts[0]}/{self._secret}/"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _DEFAULT_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif self._is_authorized(scope):
            await self._app(
                {**scope, "root_path": f"/{self._secret}", _STOP_SCOPE_KEY: self._stop_serving},
                receive,
                send_with_headers,
            )
        else:
            response = PlainTextResponse("Open the whole address that judgekit printed.", 403)
            await response(scope, receive, send_with_headers)

    def _is_authorized(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        host, secret = headers.get("host"), scope["path"].removeprefix("/").partition("/")[0]
        return (
            host in self._allowed_hosts
            and headers.get("origin") in (None, f"http://{host}")
            and secrets.compare_digest(secret.encode(), self._secret.encode())
        )
