"""The `judgekit studio` command."""

import signal
import subprocess
import sys

import pytest

from tests.support.serving import send_http_request
from tests.support.studio import (
    CHARACTER_URL_PATH,
    HTML_HEADERS,
    block_on_belt_variant,
    fetch_project_version,
    post_form,
)


@pytest.mark.slow
def test_sigkill_during_run_preserves_edits_and_votes(workspace, studio_url):
    blocked_event, release_event = block_on_belt_variant(workspace)
    workspace.write_protocol(judge_settings="concurrency = 1")
    command = [sys.executable, "-m", "judgekit", "studio", ".", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            assert post_form(url, f"{CHARACTER_URL_PATH}parts/delete", unwanted="badge").status == 200
            version = fetch_project_version(url)
            assert post_form(url, f"{CHARACTER_URL_PATH}run", priced=version).status == 200
            assert blocked_event.wait(60)
        finally:
            process.send_signal(signal.SIGKILL)
    release_event.set()
    (response_count,) = workspace.query_store("SELECT count(*) FROM replies")[0]
    assert response_count >= 2
    assert (
        b"Go on with the run"
        in send_http_request(studio_url, f"{CHARACTER_URL_PATH}judges/cost?version={version}", **HTML_HEADERS).body
    )
    result = workspace.run_protocol()
    assert (result.run, result.status, list(result.elements)) == ("toy-0001", "valid", ["belt", "hair_color"])
    # Each judge answers every trial, a sample of one and the closing controls.
    assert workspace.query_store("SELECT count(*) FROM replies") == [(2 * (len(result.trials) + 1 + 2),)]


def test_file_argument_is_rejected(workspace):
    result = workspace.invoke_cli("studio", "front.png", "--no-browser")
    assert result.exit_code == 2
    assert "opens a folder" in result.stderr
