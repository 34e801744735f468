"""Terminal output. Names and reasons come from users and judges, so control characters are removed."""

import re
import shutil
import sys
import textwrap
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, override

import click

from judgekit.records.progress import Progress

if TYPE_CHECKING:
    import rich.progress


def sanitize_text(text: str) -> str:
    """Replace control characters, bidirectional overrides and lone surrogates with spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]", " ", text)


def print_message(text: str = "", *, bold: bool = False) -> None:
    """Print one sanitized line to stdout."""
    click.secho(sanitize_text(text), bold=bold or None)


def print_to_stderr(text: str) -> None:
    """Print one sanitized line to stderr."""
    click.echo(sanitize_text(text), err=True)


def print_heading(text: str) -> None:
    """Print a blank line and a bold heading."""
    print_message()
    print_message(text, bold=True)


def print_paragraph(text: str) -> None:
    """Print a blank line and `text`, wrapped if stdout is a terminal."""
    print_message()
    width = min(shutil.get_terminal_size().columns, 110) if sys.stdout.isatty() else len(text) + 1
    for line in textwrap.wrap(sanitize_text(text), width, break_on_hyphens=False, break_long_words=False):
        print_message(line)


def print_table(rows: Sequence[Sequence[str]], *, empty_text: str = "none") -> None:
    """Print `rows` in aligned columns, or `empty_text` if there are none."""
    widths = [min(max(map(len, column)), 40) for column in zip(*rows, strict=True)]
    for row in rows:
        print_message("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    if not rows:
        print_message(f"  {empty_text}")


class _LineProgress(Progress):
    """Progress for a log file: notes, and one line for the first and every 50th step of a stage."""

    def __init__(self) -> None:
        self._lock, self._total_steps, self._completed_steps = threading.Lock(), Counter[str](), Counter[str]()

    @override
    def note(self, text: str) -> None:
        print_to_stderr(text)

    @override
    def expect(self, stage: str, steps: int) -> None:
        with self._lock:
            self._total_steps[stage] += steps

    @override
    def advance(self, stage: str) -> None:
        with self._lock:
            self._completed_steps[stage] += 1
            self._render_stage(stage)

    def close(self) -> None:
        pass

    def _render_stage(self, stage: str) -> None:
        if self._completed_steps[stage] % 50 == 0 or self._completed_steps[stage] == 1:
            print_to_stderr(f"{stage}: {self._completed_steps[stage]} of {self._total_steps[stage]}")


class _BarProgress(_LineProgress):
    """Progress bars. They are shown only during a stage, so that a model's download bar can use the terminal."""

    def __init__(self) -> None:
        from rich.console import Console

        super().__init__()
        self._console = Console(stderr=True)
        self._bars: rich.progress.Progress | None = None
        self._tasks: dict[str, rich.progress.TaskID] = {}

    @override
    def note(self, text: str) -> None:
        self._console.print(sanitize_text(text), markup=False, highlight=False, emoji=False)

    def close(self) -> None:
        if self._bars:
            self._bars.stop()
        self._bars, self._tasks = None, {}  # a restarted instance would erase the lines above it

    def _render_stage(self, stage: str) -> None:
        from rich import progress

        if self._completed_steps >= self._total_steps:
            self.close()
            return
        if self._bars is None:
            columns = (
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
            )
            self._bars = progress.Progress(*columns, console=self._console, transient=True, redirect_stdout=False)
            self._bars.start()
        if stage not in self._tasks:
            self._tasks[stage] = self._bars.add_task(sanitize_text(stage))
        self._bars.update(self._tasks[stage], completed=self._completed_steps[stage], total=self._total_steps[stage])


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a Progress that writes to stderr: bars on a terminal, and lines otherwise."""
    with closing(_BarProgress() if sys.stderr.isatty() else _LineProgress()) as progress:
        yield progress
