"""Downloads with the real hub client, from a loopback server into an empty cache."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

REVISION = "a" * 40
CONTENT = bytes(range(256)) * 1000
DOWNLOAD = f"""
from judgekit.vision.inference.hub import download_file
print(download_file("test/model", "model.safetensors", "{REVISION}"))
"""


class HubHandler(BaseHTTPRequestHandler):
    """Serve CONTENT at REVISION without range support, after the faults listed in `server.faults`."""

    def do_HEAD(self):
        self.send_headers(200 if f"/resolve/{REVISION}/" in self.path else 404)

    def do_GET(self):
        fault = self.server.faults.pop() if self.server.faults else None
        self.send_headers(429 if fault == "rate-limit" else 200)
        self.wfile.write(CONTENT[:1000] if fault == "disconnect" else CONTENT)

    def send_headers(self, status):
        self.send_response(status)
        self.send_header("X-Repo-Commit", REVISION)
        self.send_header("ETag", '"content"')
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()


@pytest.fixture
def hub_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.faults = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def download_in_subprocess(server, cache_directory, **variables):
    """Return the downloaded bytes. The hub client reads its settings on import, so this needs a new process."""
    variables |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_CACHE": str(cache_directory)}
    process = subprocess.run(
        [sys.executable, "-c", DOWNLOAD], env=os.environ | variables, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    path = Path(process.stdout.strip())
    assert path.is_relative_to(cache_directory)
    return path.read_bytes()


def test_download_caps_timeouts_that_would_overflow(hub_server, tmp_path):
    timeouts = {"HF_HUB_ETAG_TIMEOUT": "1500000000", "HF_HUB_DOWNLOAD_TIMEOUT": "1500000000"}
    assert download_in_subprocess(hub_server, tmp_path, **timeouts) == CONTENT


@pytest.mark.parametrize("fault", ["disconnect", "rate-limit"])
def test_download_recovers_from_transient_fault(hub_server, tmp_path, fault):
    hub_server.faults.append(fault)
    assert download_in_subprocess(hub_server, tmp_path) == CONTENT
    assert not hub_server.faults
