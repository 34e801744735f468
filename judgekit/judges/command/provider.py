"""The provider of command judges. A protocol can select only executables named judgekit-judge-NAME on PATH."""

import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import override

from judgekit.judges.base import BlindJudge, JudgeKind
from judgekit.judges.instructions import IMAGES_FIRST_TRANSCRIPT
from judgekit.records.judging import Seat

EXECUTABLE_PREFIX = "judgekit-judge-"
_NAME_PATTERN = re.compile(r"\w[\w.-]{0,99}")


class CommandKind(JudgeKind):
    """The provider of `command/NAME` judges."""

    instruction = IMAGES_FIRST_TRANSCRIPT

    title = "Your own program"
    terms = "No charge through judgekit. The pictures go wherever the program sends them."
    how_to_get = (
        f"Wrap the command-line client of a chat subscription in a script named {EXECUTABLE_PREFIX}NAME, on your PATH."
    )
    examples = ("command/NAME",)

    @override
    def model_named(self, name: str) -> str:
        if not _NAME_PATTERN.fullmatch(name):
            raise ValueError(
                f"should be command/NAME, for the program {EXECUTABLE_PREFIX}NAME on PATH; it takes no path or option"
            )
        return name

    @override
    def found(self) -> list[str]:
        files = (
            file for directory in _list_path_directories() for file in Path(directory).glob(f"{EXECUTABLE_PREFIX}*")
        )
        names = {(file.stem if os.name == "nt" else file.name).removeprefix(EXECUTABLE_PREFIX) for file in files}
        return [f"command/{name}" for name in sorted(names) if find_executable(name)]

    @override
    def missing(self, seat: Seat) -> str | None:
        if find_executable(seat.model_id):
            return None
        filename = EXECUTABLE_PREFIX + seat.model_id
        return f"{seat.model} needs the program {filename}: put it on your PATH, and make it executable."

    @override
    def identity(self, seat: Seat) -> dict[str, object]:
        """Include the executable's digest: a wrapper script selects the model, so an edit can change the judge."""
        executable = find_executable(seat.model_id)
        is_readable = executable and os.access(executable, os.R_OK)
        digest = hashlib.sha256(executable.read_bytes()).hexdigest() if executable and is_readable else None
        return {"model": seat.model, "program": digest, "version": 1}

    @override
    def build(
        self, seat: Seat, references: Sequence[bytes] = (), others: Sequence[bytes] = (), panel: Sequence[Seat] = ()
    ) -> BlindJudge:
        from judgekit.judges.command.judge import CommandJudge

        return CommandJudge(find_executable(seat.model_id) or Path(EXECUTABLE_PREFIX + seat.model_id))


def find_executable(name: str) -> Path | None:
    """Return the path of judgekit-judge-`name` on PATH, or None.

    Each directory is searched separately, because Windows would otherwise search the current directory first, and a
    project's files are untrusted.
    """
    paths = (
        shutil.which(Path(directory, EXECUTABLE_PREFIX + name).absolute())
        for directory in _list_path_directories()
        if _NAME_PATTERN.fullmatch(name)
    )
    return next((Path(path) for path in paths if path), None)


def _list_path_directories() -> list[str]:
    return [directory for directory in os.get_exec_path() if directory]
