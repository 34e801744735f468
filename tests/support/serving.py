"""Helpers that run a loopback server on a thread and send requests to it."""

import http.client
import queue
import threading
from contextlib import contextmanager
from unittest.mock import patch
from urllib.parse import urlsplit

import uvicorn


@contextmanager
def serve_in_thread(start_server):
    """Run the blocking `start_server(on_ready)` on a thread, yield the server's URL, and stop the server on exit."""
    url_queue, servers, server_class = queue.Queue(), [], uvicorn.Server

    def create_server(config):
        servers.append(server_class(config))
        return servers[-1]

    thread = threading.Thread(target=start_server, args=(url_queue.put,), daemon=True)
    with patch("uvicorn.Server", create_server):
        thread.start()
        url = url_queue.get(timeout=60)
    try:
        yield url
    finally:
        servers[0].should_exit = True
        thread.join(60)


def send_http_request(url, path="", message=None, **headers):
    """Send a GET, or a POST if `message` is not None, and return the response with its content in `body`."""
    url_parts = urlsplit(url)
    connection = http.client.HTTPConnection(url_parts.netloc, timeout=30)
    method = "GET" if message is None else "POST"
    try:
        connection.request(method, path if path.startswith("/") else url_parts.path + path, message, headers)
        response = connection.getresponse()
        response.body = response.read()
        return response
    finally:
        connection.close()
