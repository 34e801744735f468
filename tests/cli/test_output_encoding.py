"""Redirected output under a legacy code page, which is the default on Windows."""

import os
import subprocess
import sys


def test_redirected_output_is_utf8(workspace):
    workspace.write_character('[elements.sash]\nlayers = ["belt"]', name="美香")

    def run_cli(*arguments):
        environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
        return subprocess.run([sys.executable, "-m", "judgekit", *arguments], capture_output=True, env=environment)

    result = run_cli("plan", "protocol.toml")
    assert result.returncode == 0 and "美香".encode() in result.stdout
    assert "美香.toml".encode() in run_cli("plan", "美香.toml").stderr
