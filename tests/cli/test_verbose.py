import logging

from judgekit.cli.main import judgekit as group
from judgekit.cli.verbose import log_to_stderr


def test_every_command_accepts_verbose(workspace):
    assert [name for name in group.commands if "--verbose" not in workspace.invoke_cli(name, "--help").stdout] == []


def test_log_holds_only_own_records_without_control_characters(capsys):
    with log_to_stderr():
        logging.getLogger("judgekit.engine").debug("variant %s", "a\x1b[2Jb")
        logging.getLogger("httpx2").debug("Authorization: Bearer secret")
    logging.getLogger("judgekit.engine").debug("after the block")
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith("DEBUG judgekit.engine: variant a [2Jb")
