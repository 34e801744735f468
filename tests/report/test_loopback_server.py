import asyncio
import socket
import threading
from urllib.parse import urlsplit

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from judgekit.records.errors import InputError
from judgekit.report.loopback_server import serve_app, stop_server
from tests.support.serving import send_http_request, serve_in_thread


def serve_index(request):
    return PlainTextResponse(str(request.url_for("handle_stop")), headers={"Cache-Control": "private"})


def handle_stop(request):
    stop_server(request)
    return PlainTextResponse("bye")


APP = Starlette(routes=[Route("/", serve_index), Route("/stop", handle_stop, methods=["POST"])])


@pytest.fixture(scope="module")
def url():
    with serve_in_thread(lambda on_ready: serve_app(APP, on_ready)) as server_url:
        yield server_url


def test_app_is_mounted_under_secret_path_with_security_headers(url):
    response = send_http_request(url)
    assert urlsplit(url).hostname == "127.0.0.1"
    assert response.body.decode() == f"{url}stop"
    assert response.headers.get_all("Cache-Control") == ["private"]
    assert response.headers["Content-Security-Policy"] == "frame-ancestors 'self'"


def test_wrong_secret_host_or_origin_is_rejected(url):
    url_parts = urlsplit(url)
    assert send_http_request(url, Origin=f"http://{url_parts.netloc}").status == 200
    assert send_http_request(url, Host=f"localhost:{url_parts.port}").status == 200
    for path in ("/", "/wrong/", url_parts.path[:-2] + "/", url_parts.path[:-1] + "x/", "/%C3%A9/"):
        assert send_http_request(url, path).status == 403
    assert send_http_request(url, Host=f"example.test:{url_parts.port}").status == 403
    for origin in ("http://example.test", "null", "http://127.0.0.1"):
        assert send_http_request(url, "stop", "", Origin=origin).status == 403


def test_port_in_use_raises_input_error(url):
    port = urlsplit(url).port
    with pytest.raises(InputError, match=f"port {port} cannot be used"):
        serve_app(APP, print, port)


def test_server_stops_after_response_despite_idle_connection():
    stopped = threading.Event()
    with (
        serve_in_thread(lambda on_ready: (serve_app(APP, on_ready), stopped.set())) as url,
        socket.create_connection(("127.0.0.1", urlsplit(url).port)),
    ):
        assert send_http_request(url, "stop", "").body == b"bye"
        assert stopped.wait(20)


def test_server_starts_inside_running_event_loop():
    async def run_notebook_cell(on_ready):
        serve_app(APP, on_ready)

    with serve_in_thread(lambda on_ready: asyncio.run(run_notebook_cell(on_ready))) as url:
        assert send_http_request(url, "stop", "").body == b"bye"
