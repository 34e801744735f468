"""Errors in user input, collected so that they can be reported together."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ValidationIssue:
    """One error in user input, with the file and the key at which it occurred, where known."""

    message: str
    file: Path | str = ""
    key: str = ""

    def __str__(self) -> str:
        return ": ".join(str(part) for part in (self.file, self.key, self.message) if part)


class InputError(Exception):
    """Invalid user input. `problems` holds each `ValidationIssue`; the command line prints them and exits with 2."""

    def __init__(self, *problems: ValidationIssue) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


def make_input_error(message: str, file: Path | str = "", key: str = "") -> InputError:
    """Return an InputError with a single issue."""
    return InputError(ValidationIssue(message, file, key))


def format_suggestion(word: str, choices: Iterable[str], *, list_choices: bool = True) -> str:
    """Return a sentence to append to an error about the unknown `word`: the closest choice, all choices or ""."""
    names = {name.casefold(): name for name in choices}
    if matches := difflib.get_close_matches(word.casefold(), names, n=1):
        return f" Did you mean '{names[matches[0]]}'?"
    return f" Choose from: {', '.join(list(names.values())[:20])}." if names and list_choices else ""


class ErrorCollector:
    """Accumulates issues, so that the user can fix all of them at once."""

    def __init__(self) -> None:
        self.issues: list[ValidationIssue] = []

    def add(self, message: str, file: Path | str = "", key: str = "") -> None:
        """Record one issue."""
        self.issues.append(ValidationIssue(message, file, key))

    @contextmanager
    def capture_errors(self, file: Path | str = "", key: str = "") -> Iterator[None]:
        """Record the issues of an InputError from the block. An issue without a key is located at `file` and `key`."""
        try:
            yield
        except InputError as error:
            self.issues += [
                issue if issue.key or not file else ValidationIssue(str(issue), file, key) for issue in error.problems
            ]

    def raise_if_any(self) -> None:
        """Raise an InputError with the distinct recorded issues, if there are any."""
        if self.issues:
            raise InputError(*dict.fromkeys(self.issues))
