"""Request validation in the mock server, and its benchmark mode."""

import asyncio
import json
import socket
import subprocess
import sys

import httpx2
import pytest

from judgekit.judges.remote.judge import RemoteJudge
from judgekit.judges.remote.requests import RequestBuilder
from judgekit.records.judging import Seat
from tests.support.mock_server.fixtures import make_api_judge_config, make_jpeg
from tests.support.mock_server.server import API_BY_PATH
from tests.support.shared import REPOSITORY_ROOT


def build_body(server, api):
    request = RequestBuilder(make_api_judge_config(api, server), make_jpeg(0), "Same?").build_request(make_jpeg(9))
    return json.dumps(request, separators=(",", ":")).encode()


def post_vote(server, api, body):
    path = next(path for path, name in API_BY_PATH.items() if name == api)
    key = server.env["ANTHROPIC_API_KEY" if api == "messages" else "OPENAI_API_KEY"]
    headers = {"authorization": f"Bearer {key}", "anthropic-version": "2026-10-21"}
    return httpx2.post(server.url + path, json=json.loads(body), headers=headers).status_code


@pytest.mark.parametrize(
    ("api", "valid_fragment", "invalid_fragment"),
    [
        ("responses", b'"max_output_tokens":2000', b'"max_output_tokens":5'),
        ("responses", b'"additionalProperties":false', b'"additionalProperties":true'),
        ("responses", b"gpt-6.1-terra", b"gpt-5.5"),
        ("chat", b'"max_tokens"', b'"store":false,"max_tokens"'),
        ("chat", b'"url"', b'"detail":"high","url"'),
        ("messages", b'"max_tokens"', b'"temperature":0,"max_tokens"'),
        ("messages", b"image/jpeg", b"image/png"),
        ("messages", b'"role":"user"', b'"role":"assistant"'),
    ],
)
def test_invalid_request_is_rejected(server, api, valid_fragment, invalid_fragment):
    body = build_body(server, api)
    assert (post_vote(server, api, body), post_vote(server, api, body.replace(valid_fragment, invalid_fragment))) == (
        200,
        400,
    )


def test_server_survives_client_disconnect_during_request(server):
    with socket.create_connection(("127.0.0.1", httpx2.URL(server.url).port)) as client:
        client.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nhost: x\r\ncontent-length: 9000\r\n\r\n{")
    assert post_vote(server, "chat", build_body(server, "chat")) == 200
    assert len(server.calls) == 1


@pytest.mark.parametrize(("model", "path"), [("openai/x", "/v1"), ("anthropic/x", "")])
def test_benchmark_server_distinguishes_the_controls(model, path):
    async def collect_answers(url):
        judge = RemoteJudge(Seat("judge", model, base_url=url + path))
        reds = 25, 200, 200, 30  # two controls, a closing control and a variant
        answers = [(await judge.ask(make_jpeg(20, 2000), make_jpeg(red, 2000), "Same?")).answer for red in reds]
        await judge.close()
        return answers

    command = [sys.executable, "-m", "tests.support.mock_server", "--delay", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=REPOSITORY_ROOT) as process:
        try:
            assert asyncio.run(collect_answers(process.stdout.readline().strip())) == [
                "same",
                "different",
                "different",
                "same",
            ]
        finally:
            process.terminate()
