"""A minimal mock server for speed benchmarks: python -m tests.support.mock_server --port 0 --delay 0.5

It prints its URL, accepts any key, validates nothing and stores no bodies. The first two requests after an idle period,
which are a run's controls, are judged by color. A later request with the same length and ending gets the same answer,
and the rest are answered "same". GET /stats returns call counts.
"""

import argparse
import asyncio
import base64
import json
import re
import socket
import time
from collections import Counter

from tests.support.mock_server.calls import RecordedCall, judge_by_colors
from tests.support.mock_server.replies import build_reply_body, format_event_stream
from tests.support.mock_server.server import API_BY_PATH

_MODEL_PATTERN = re.compile(rb'"model": ?"([^"]+)"')
_STREAM_PATTERN = re.compile(rb'"stream": ?true')
_BODY_EDGE_BYTES = 4096  # "model" and "stream" are near the start or end of the body
_receive_buffer = memoryview(bytearray(1 << 20))
_IDLE_SECONDS = 1.0
call_counts, requests_since_idle, last_request_times = Counter(), Counter(), {}
control_answers = {}  # by (content length, end of the body)


class BenchmarkHttpProtocol(asyncio.BufferedProtocol):
    """A minimal HTTP/1.1 server that reads into one shared buffer, since a web framework would copy each body."""

    def __init__(self, delay_seconds):
        self.delay_seconds, self.header_bytes, self.remaining_bytes, self.api = delay_seconds, b"", None, None

    def connection_made(self, transport):
        self.transport = transport

    def get_buffer(self, size_hint):
        return _receive_buffer

    def buffer_updated(self, byte_count):
        data = _receive_buffer[:byte_count]
        if self.remaining_bytes is None:
            self.header_bytes, separator, data = (self.header_bytes + data).partition(b"\r\n\r\n")
            if not separator:
                return
            self._start_request()
        self.remaining_bytes -= len(data)
        self.body_prefix += data[: _BODY_EDGE_BYTES - len(self.body_prefix)]
        self.body_suffix = (self.body_suffix + data[-_BODY_EDGE_BYTES:])[-_BODY_EDGE_BYTES:]
        if self.full_body is not None:
            self.full_body += data
        if self.remaining_bytes <= 0:
            self._finish_request()

    def _start_request(self):
        length_match = re.search(rb"(?i)content-length: *(\d+)", self.header_bytes)
        self.api = API_BY_PATH.get(self.header_bytes.split()[1].decode().partition("?")[0])
        self.remaining_bytes, self.header_bytes, self.body_prefix, self.body_suffix = (
            int(length_match[1]) if length_match else 0,
            b"",
            b"",
            b"",
        )
        now = time.monotonic()
        requests_since_idle[self.api] = (
            1 if now - last_request_times.get(self.api, 0) > _IDLE_SECONDS else requests_since_idle[self.api] + 1
        )
        last_request_times[self.api] = now
        self.content_length = self.remaining_bytes
        self.full_body = bytearray() if requests_since_idle[self.api] <= 2 else None

    def _finish_request(self):
        loop = asyncio.get_running_loop()
        body, self.remaining_bytes, response_time = (
            call_counts,
            None,
            loop.time() + (self.delay_seconds if self.api else 0),
        )
        if self.api:
            call_counts[self.api] += 1
            model_match = _MODEL_PATTERN.search(self.body_prefix + self.body_suffix)
            key = self.content_length, bytes(self.body_suffix)
            if self.full_body is not None:
                control_answers[key] = _decide_answer(self.full_body)
            model = model_match[1].decode() if model_match else ""
            body = build_reply_body(self.api, model, control_answers.get(key, "same"), 2700)
        self.full_body = None
        stream_match = _STREAM_PATTERN.search(self.body_prefix + self.body_suffix)
        reply = (
            ("text/event-stream", format_event_stream(self.api, body))
            if stream_match
            else ("application/json", json.dumps(body))
        )
        loop.call_at(response_time, self._send_response, *reply)

    def _send_response(self, content_type, body):
        headers = f"HTTP/1.1 200 OK\r\ncontent-type: {content_type}\r\ncontent-length: {len(body)}\r\n\r\n"
        if not self.transport.is_closing():
            self.transport.write((headers + body).encode())


def _decide_answer(body):
    images = [base64.b64decode(part[part.find(b"/9j/") :]) for part in body.split(b'"') if _is_jpeg(part)]
    return judge_by_colors(RecordedCall("", "", {}, b"", images)) if len(images) == 2 else "same"


def _is_jpeg(part):
    return part.startswith((b"/9j/", b"data:image/jpeg;base64,/9j/"))


async def run_benchmark_server(port, delay_seconds):
    """Print the server's URL, and serve until cancelled."""
    listener = socket.create_server(("127.0.0.1", port))
    server = await asyncio.get_running_loop().create_server(
        lambda: BenchmarkHttpProtocol(delay_seconds), sock=listener, backlog=512
    )
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--delay", type=float, default=0.5)
    options = parser.parse_args()
    asyncio.run(run_benchmark_server(options.port, options.delay))
