"""A judge that runs an executable once per vote, with no project information in its arguments or environment."""

import asyncio
import os
import re
import signal
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import override

from judgekit.judges.base import BlindJudge
from judgekit.judges.instructions import IMAGES_FIRST_INSTRUCTION
from judgekit.judges.replies import parse_reply_text
from judgekit.providers.api_keys import redact_api_key
from judgekit.records.judging import Reply, SeatStopped

TIMEOUT_SECONDS = 600.0
MAX_CONSECUTIVE_FAILURES = 12
_MAX_OUTPUT_BYTES = 10_000_000
_MAX_STORED_OUTPUT_BYTES = 40_000
_MAX_REASON_CHARS = 400
# Variables that reveal the working directory, which is often named after the character.
_LOCATION_VARIABLE_PATTERN = re.compile(r"(OLD)?PWD|_|INIT_CWD|SUDO_COMMAND|VIRTUAL_ENV.*|DIRENV_.*|MAKEFLAGS")
_SECRET_VARIABLE_PATTERN = re.compile(r"(?i)KEY|TOKEN|SECRET|PASSWORD")
_MIN_SECRET_CHARS = 8


class CommandJudge(BlindJudge):
    """A judge that passes two JPEG paths as arguments and the prompt on stdin, and parses the reply from stdout."""

    def __init__(self, executable: Path) -> None:
        self._executable = executable
        self._environment = _build_blind_environment(executable)
        self._consecutive_errors: list[str] = []

    @override
    async def ask(self, reference: bytes, candidate: bytes, question: str) -> Reply:
        if len(self._consecutive_errors) >= MAX_CONSECUTIVE_FAILURES:
            raise SeatStopped(
                f"{self._executable.name} failed {MAX_CONSECUTIVE_FAILURES} times in a row. Mend it, then run again. "
                f"Details: {self._consecutive_errors[-1]}"
            )
        with tempfile.TemporaryDirectory(prefix="judge-", ignore_cleanup_errors=True) as temporary_path:
            directory = Path(temporary_path)
            (directory / "reference.jpg").write_bytes(reference)
            (directory / "candidate.jpg").write_bytes(candidate)
            (directory / "in").write_text(f"{IMAGES_FIRST_INSTRUCTION}\n\n{question}\n", encoding="utf-8")
            error_message = await self._run_process(directory)
            stdout_text, stderr_text = (
                self._read_output_tail(directory / "out"),
                self._read_output_tail(directory / "err"),
            )
        if error_message:
            details = " ".join((stderr_text.strip() or stdout_text).split())[-_MAX_REASON_CHARS:]
            self._consecutive_errors.append(
                reason := f"{self._executable.name} {error_message}{': ' if details else '.'}{details}"
            )
            return Reply("error", reason, raw=stderr_text or stdout_text, model=self._executable.name)
        self._consecutive_errors.clear()
        reply = parse_reply_text(stdout_text)
        reason = " ".join(reply.reason.split())[:_MAX_REASON_CHARS]
        return replace(reply, reason=reason, raw=stdout_text, model=self._executable.name)

    async def _run_process(self, directory: Path) -> str | None:
        """Run the executable on the files in `directory`, and return an error message, or None on success.

        The standard streams are files, because a background process that outlives the executable would keep pipes open.
        """
        (working_directory := directory / "empty").mkdir()
        with (
            (directory / "in").open("rb") as stdin,
            (directory / "out").open("wb") as stdout,
            (directory / "err").open("wb") as stderr,
        ):
            try:
                process = await asyncio.create_subprocess_exec(
                    *(self._executable, directory / "reference.jpg", directory / "candidate.jpg"),
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=working_directory,
                    env=self._environment | {"PWD": str(working_directory)},
                    start_new_session=True,
                )
            except OSError as error:
                return f"could not be started ({error.strerror}); a script's first line must name its interpreter"
            exit_future = asyncio.ensure_future(process.wait())
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    while not (await asyncio.wait([exit_future], timeout=0.2))[0]:
                        if max(os.fstat(file.fileno()).st_size for file in (stdout, stderr)) > _MAX_OUTPUT_BYTES:
                            return "printed without end"
            except TimeoutError:
                return f"gave no reply in {TIMEOUT_SECONDS:g} seconds"
            finally:
                if process.returncode is None:
                    _kill_process_tree(process)
                    await exit_future
        return f"ended with status {process.returncode}" if process.returncode else None

    def _read_output_tail(self, file: Path) -> str:
        """Return the end of `file` with secrets redacted, since a failing client may print its API key."""
        with file.open("rb") as stream:
            stream.seek(max(file.stat().st_size - _MAX_STORED_OUTPUT_BYTES, 0))
            text = stream.read(_MAX_STORED_OUTPUT_BYTES).decode(errors="replace")
        for name, value in self._environment.items():
            if _SECRET_VARIABLE_PATTERN.search(name) and len(value) >= _MIN_SECRET_CHARS:
                text = redact_api_key(text, value.strip())
        return redact_api_key(text, "")


def _kill_process_tree(process: asyncio.subprocess.Process) -> None:
    """Kill `process` and all its descendants, such as the client that a wrapper script started."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(process.pid)
        for member in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                member.kill()
    if sys.platform != "win32":
        # A descendant whose parent has exited is no longer in the tree, but is still in the process group.
        with suppress(ProcessLookupError, PermissionError):  # macOS raises EPERM if only zombies remain
            os.killpg(process.pid, signal.SIGKILL)


def _build_blind_environment(executable: Path) -> dict[str, str]:
    """Return the user's environment, which holds the client's credentials, without references to the project."""
    project_directory = Path.cwd()
    environment = {name: value for name, value in os.environ.items() if not _LOCATION_VARIABLE_PATTERN.fullmatch(name)}
    if Path.home().is_relative_to(project_directory):
        return environment
    directories = (Path(directory).absolute() for directory in os.get_exec_path())
    path = os.pathsep.join(
        str(entry) for entry in directories if entry == executable.parent or not entry.is_relative_to(project_directory)
    )
    return {name: value for name, value in environment.items() if value != str(project_directory)} | {"PATH": path}
