"""Exit code 1 means a flagged image, and nothing else."""

import errno

import pytest

from judgekit.engine import blinded_image_cache


@pytest.mark.parametrize(
    ("error", "exit_code", "expected_message"),
    [
        (MemoryError(), 5, "out of memory"),
        (OSError(errno.ENOMEM, "Cannot allocate memory"), 5, "out of memory"),
        (RuntimeError("can't start new thread"), 5, "out of memory"),
        (RuntimeError("(-4:Insufficient memory) Failed to allocate 96000000 bytes"), 5, "out of memory"),
        (ZeroDivisionError(), 70, "a fault in judgekit"),
    ],
)
def test_error_maps_to_exit_code(workspace, monkeypatch, error, exit_code, expected_message):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(blinded_image_cache, "decode_image_file", raise_error)
    invocation = workspace.invoke_cli("run", "protocol.toml")
    assert invocation.exit_code == exit_code and expected_message in invocation.stderr
    assert ("Traceback" in invocation.stderr) == (exit_code == 70)
