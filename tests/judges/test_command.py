import asyncio
import json
import os
import re
import sys
import time
from pathlib import Path

import psutil
import pytest

import judgekit
from judgekit.judges.command import judge as command
from judgekit.judges.registry import get_provider
from judgekit.records.judging import Seat, SeatStopped
from tests.support.mock_server.fixtures import REFERENCE_JPEG, make_jpeg, query_judge
from tests.support.shared import REPOSITORY_ROOT
from tests.support.workspace import get_verdicts_by_variant

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the programs are shell scripts")

JUDGE_CONFIG = Seat("mine", "command/mine")
CLIENT_SCRIPT = f"""#!{sys.executable} -I
import os, pathlib, sys, time
if "new-session" in sys.argv:
    os.setsid()
pathlib.Path(sys.argv[0] + ".pid").write_text(str(os.getpid()))
time.sleep(60)
"""
RECORDING_SCRIPT = f"""#!{sys.executable} -I
import json, os, sys, uuid
from PIL import Image
def get_colors(path):
    color_counts = Image.open(path).resize((64, 64), 0).point(lambda value: value // 64).getcolors()
    return {{color for count, color in color_counts if count > 60}} - {{(3, 3, 3)}}
first, second = map(get_colors, sys.argv[1:])
record = dict(arguments=sys.argv[1:], input=sys.stdin.read(), cwd=os.getcwd(), files=os.listdir(), env=dict(os.environ))
with open(os.path.join(os.path.dirname(sys.argv[0]), uuid.uuid4().hex + ".json"), "w") as log:
    json.dump(record, log)
answer = "yes" if len(first & second) > len(first) / 2 else "no"
print(json.dumps(dict(answer=answer, certainty="unsure", reason="Hues.")))
"""


@pytest.fixture
def bin_directory(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("bin")
    monkeypatch.setenv("PATH", f"{directory}{os.pathsep}{os.environ['PATH']}")
    return directory


@pytest.fixture
def install_script(bin_directory):
    def write_script(script, name="judgekit-judge-mine"):
        (bin_directory / name).write_text(script if script.startswith("#!") else f"#!/bin/sh\n{script}\n")
        (bin_directory / name).chmod(0o755)

    return write_script


def test_executable_receives_two_paths_and_prompt_and_prints_reply(install_script, bin_directory):
    reply_json = '{"answer": "no", "certainty": "unsure", "reason": "髪"}'
    install_script(f'cat "$1" "$2" - > {bin_directory}/received; echo \'{reply_json}\'')
    (reply,) = query_judge(JUDGE_CONFIG, make_jpeg(9), question='Same? $(id) "髪"')
    assert (reply.answer, reply.sure, reply.reason, reply.cost_usd) == ("different", False, "髪", 0)
    received = (bin_directory / "received").read_bytes()
    assert received.startswith(REFERENCE_JPEG + make_jpeg(9)) and received.endswith('Same? $(id) "髪"\n'.encode())


@pytest.mark.slow
def test_command_judges_are_blinded_and_their_votes_are_cached(install_script, bin_directory, workspace, monkeypatch):
    install_script(RECORDING_SCRIPT)
    for name in ("PWD", "OLDPWD", "VIRTUAL_ENV"):
        monkeypatch.setenv(name, str(Path.cwd() / ".." / Path.cwd().name))
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{Path.cwd() / '.venv' / 'bin'}")
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    workspace.write_character('[elements.sash]\nlayers = ["belt"]', name="Zephyrine")
    workspace.write_protocol(judges=["command/mine"] * 2)
    for _ in range(2):
        result = workspace.run_protocol()
        assert (result.status, get_verdicts_by_variant(result)) == ("valid", {"sash.removed": "same"})
        assert [finding.finding for finding in result.measured] == ["boundary"]  # the judge answers "unsure"
        logs = [json.loads(path.read_text()) for path in bin_directory.glob("*.json")]
        assert len(logs) == 2 * (2 * 2 + 2)  # each judge: the opening and closing controls, and the variant twice
    assert not re.search(rf"(?i)zephyrine|sash|{re.escape(Path.cwd().name)}", str(logs))
    assert len({re.sub(r"judge-\w+", "", json.dumps(log)) for log in logs}) == 1
    assert logs[0]["files"] == [] and not Path(logs[0]["arguments"][0]).exists()


def test_failing_executable_reports_stderr_with_secrets_redacted(install_script, monkeypatch):
    monkeypatch.setenv("CHAT_TOKEN", "hunter2/secret")
    install_script('echo Yes.; echo "Please log in: $CHAT_TOKEN" >&2; exit 3')
    (reply,) = query_judge(JUDGE_CONFIG)
    assert (reply.answer, reply.reason) == ("error", "judgekit-judge-mine ended with status 3: Please log in: [key]")
    assert "hunter2" not in reply.raw
    with pytest.raises(SeatStopped, match="Please log in"):
        query_judge(JUDGE_CONFIG, *[make_jpeg(9)] * (command.MAX_CONSECUTIVE_FAILURES + 1))


@pytest.mark.parametrize(
    ("script", "expected_answer", "expected_reason"),
    [("true", "unreadable", "empty"), ("#!/not/there", "error", "first line"), ("yes", "error", "without end")],
)
def test_empty_output_launch_failure_or_unbounded_output_is_not_a_vote(
    install_script, script, expected_answer, expected_reason
):
    install_script(script)
    (reply,) = query_judge(JUDGE_CONFIG)
    assert reply.answer == expected_answer and expected_reason in reply.reason


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition, timeout=20):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"condition is still false after {timeout} seconds"
        time.sleep(0.01)


@pytest.mark.parametrize("is_cancelled", [False, True])
@pytest.mark.parametrize(
    "launch_command",
    ["{client} &", "({client} &)", "{client} new-session &"],
    ids=["child", "orphan", "child-in-new-session"],
)
def test_timeout_or_cancellation_kills_the_process_tree(
    install_script, bin_directory, monkeypatch, launch_command, is_cancelled
):
    pid_file = bin_directory / "client.pid"
    install_script(CLIENT_SCRIPT, "client")
    install_script(f"{launch_command.format(client=bin_directory / 'client')}\nsleep 60")
    monkeypatch.setattr(command, "TIMEOUT_SECONDS", 600 if is_cancelled else 0.1)
    create_subprocess, client_started = asyncio.create_subprocess_exec, asyncio.Event()

    async def create_subprocess_and_wait_for_client(*arguments, **options):
        """Delay the start of the timeout until the client runs, so that there is always a descendant to kill."""
        process = await create_subprocess(*arguments, **options)
        await asyncio.to_thread(wait_until, lambda: pid_file.exists() and pid_file.read_text())
        assert is_running(int(pid_file.read_text()))
        client_started.set()
        return process

    async def cancel_after_client_starts():
        task = asyncio.create_task(
            get_provider(JUDGE_CONFIG).build(JUDGE_CONFIG).ask(REFERENCE_JPEG, REFERENCE_JPEG, "Same?")
        )
        await asyncio.wait_for(client_started.wait(), 30)
        task.cancel()
        await task

    monkeypatch.setattr(asyncio, "create_subprocess_exec", create_subprocess_and_wait_for_client)
    if is_cancelled:
        with pytest.raises(asyncio.CancelledError):
            asyncio.run(cancel_after_client_starts())
    else:
        assert "no reply in 0.1 seconds" in query_judge(JUDGE_CONFIG)[0].reason
    wait_until(lambda: not is_running(int(pid_file.read_text())))


def test_calls_run_concurrently(install_script, bin_directory):
    install_script(
        f"touch {bin_directory}/$$.in; "
        f"until [ $(ls {bin_directory}/*.in | wc -l) -ge 3 ]; do sleep 0.05; done; echo Yes."
    )
    assert [reply.answer for reply in query_judge(JUDGE_CONFIG, *[make_jpeg(9)] * 3, is_concurrent=True)] == [
        "same"
    ] * 3


@pytest.mark.parametrize("name", ["../../bin/sh", "/bin/sh", "mine --flag", "mine;id", "..\\\\x"])
def test_model_name_with_path_or_option_is_rejected(workspace, name):
    workspace.write_protocol(judges=[f"command/{name}"] * 2)
    assert "takes no path or option" in workspace.get_input_errors()


def test_missing_executable_is_reported_before_any_call(workspace):
    workspace.write_protocol(judges=["command/absent", "openai/gpt-6.1-terra"])
    assert "judgekit-judge-absent" in workspace.get_input_errors()
    assert "judgekit-judge-absent" in " ".join(judgekit.plan("protocol.toml").notices)


def test_editing_the_executable_changes_the_judge_identity(install_script):
    install_script("client --model one")
    original_identity = get_provider(JUDGE_CONFIG).identity(JUDGE_CONFIG)
    install_script("client --model two")
    assert get_provider(JUDGE_CONFIG).identity(JUDGE_CONFIG) != original_identity


def test_the_documented_wrapper_works(install_script):
    install_script(
        re.search(r"```sh\n(#!.*?)```", (REPOSITORY_ROOT / "docs" / "custom-judges.md").read_text(), re.DOTALL)[1]
    )
    install_script('test -s "$3" && test -s "$5" && grep -q certainty && echo Yes.', name="chat-client")
    assert query_judge(JUDGE_CONFIG)[0].answer == "same"
