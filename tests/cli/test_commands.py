import json
import subprocess
import sys
from pathlib import Path

import pytest

import judgekit
from tests.support.workspace import CLAUDE, ELEMENTS_TOML, GPT


def test_json_goes_to_stdout_and_progress_to_stderr(workspace):
    workspace.write_character(ELEMENTS_TOML + 'keep = "Brand color."')
    invocation = workspace.invoke_cli("run", "protocol.toml", "--json")
    document = json.loads(invocation.stdout)
    assert invocation.exit_code == 0 and "Estimated cost" in invocation.stderr
    assert (document["database"], document["report"]) == ("runs/judgekit.db", "runs/toy-0001/report.html")
    assert {"name": GPT, "model": GPT, "qualified": True}.items() <= document["judges"][0].items()
    assert {"id", "role", "variant", "verdict", "drift", "votes"} <= document["trials"][0].keys()
    assert {"element": "hair_color", "decision": "keep", "why": "Brand color."}.items() <= document["decisions"][
        0
    ].items()
    assert json.loads(workspace.invoke_cli("show", "--json").stdout) == document


@pytest.mark.parametrize(
    "command",
    [
        "plan protocol.toml --sheet",
        "run protocol.toml --no-judge",
        "sweep protocol.toml hair_color --axis Lightness",
        "core protocol.toml",
        "runs",
        "show toy-0001",
        "report toy-0001 toy-0001",
        "export",
        "ledger Toy --history",
        "decide Toy belt --keep --why because",
        "rate --as Ada --export page.html",
    ],
)
def test_every_command_prints_text_and_json(workspace, command):
    workspace.run_protocol()
    as_text, as_json = workspace.invoke_cli(*command.split()), workspace.invoke_cli(*command.split(), "--json")
    assert (as_text.exit_code, as_json.exit_code) == (0, 0)
    assert as_text.stdout.strip() and json.loads(as_json.stdout)


@pytest.mark.parametrize(("answer", "code"), [("same", 3), ("bad_key", 4)])
def test_exit_codes(workspace, answer, code):
    workspace.server.decide_response = lambda call: answer
    assert workspace.invoke_cli("run", "protocol.toml").exit_code == code


@pytest.mark.parametrize(
    "command",
    [
        "run missing.toml",
        "run layers",
        "run front.png",
        "show",
        "ledger Toy",
        "run protocol.toml --runs front.png",
        "init .",
    ],
)
def test_invalid_input_reports_error_and_exits_2(workspace, command):
    invocation = workspace.invoke_cli(*command.split(), "--json")
    assert invocation.exit_code == 2 and json.loads(invocation.stdout)["errors"][0]["message"] in invocation.stderr


def test_corrupt_or_newer_store_is_rejected(workspace):
    workspace.run_protocol()
    with judgekit.api.history.open_store("runs") as store:
        store.insert_row(
            "_sqlite_migrations", {"migration_set": "judgekit", "name": "from_the_future", "applied_at": ""}
        )
    assert "newer judgekit" in workspace.invoke_cli("show").stderr
    Path("runs/judgekit.db").write_bytes(b"not a database" * 100)
    assert workspace.invoke_cli("show").exit_code == 2


def test_control_characters_are_removed_from_output(workspace):
    workspace.write_character(ELEMENTS_TOML + 'keep = "\\u001b]0;owned\\u0007[red]"', name="../\x1b[2Jx")
    invocation = workspace.invoke_cli("run", "protocol.toml")
    assert invocation.exit_code == 0 and "[red]" in invocation.stdout and not {"\x1b", "\x07"} & set(invocation.output)
    assert Path(judgekit.show().report).parts[:2] == ("runs", "2jx-0001")


def test_help_and_show_import_nothing_heavy(workspace):
    workspace.run_protocol()
    for command in ("--help", "show"):
        traced = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "judgekit", command], capture_output=True, text=True, check=True
        )
        imported = {line.split("|")[-1].strip() for line in traced.stderr.splitlines()}
        assert "click" in imported and not imported & {
            "httpx2",
            "numpy",
            "cv2",
            "PIL",
            "onnxruntime",
            "jinja2",
            "rich",
        }


def test_output_reports_why_a_judge_failed(workspace, tmp_path, monkeypatch):
    (program := tmp_path / "judgekit-judge-chat").write_text("#!/bin/sh\necho 'not logged in' >&2\nexit 3\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    workspace.write_protocol(judges=(CLAUDE, "command/chat"))
    assert "ended with status 3: not logged in. Run again" in workspace.invoke_cli("run", "protocol.toml").stdout
