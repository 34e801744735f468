"""The `judgekit` entry point, and the mapping from exceptions to exit codes."""

import atexit
import gc
import io
import os
import re
import sqlite3
import sys
import traceback
from typing import Any, override

import click

from judgekit.cli import checks, experiments, history, rate, reports, studio
from judgekit.cli.options import (
    EXIT_BAD_INPUT,
    EXIT_CODES,
    EXIT_INTERNAL_ERROR,
    EXIT_INTERRUPTED,
    EXIT_OUT_OF_MEMORY,
    JSON_OUTPUT_KEY,
    build_verbose_option,
)
from judgekit.cli.terminal import print_to_stderr
from judgekit.records.errors import InputError, ValidationIssue
from judgekit.records.serialization import to_json

_GC_THRESHOLD_ALLOCATIONS = 50_000
_HEAP_BLOCK_BYTES = 12_000_000  # a 1024 px image's buffers, with room for temporary copies
_RESUME_HINT = "The answers so far are stored; run the same command to resume."
# The out-of-memory messages of the OS, OpenCV, ONNX Runtime and the dynamic loader.
_OUT_OF_MEMORY_PATTERN = re.compile(
    r"cannot allocate memory|insufficient memory|bad_alloc|failed to (allocate|map segment)|can't start new thread",
    re.IGNORECASE,
)


class _CommandGroup(click.Group):
    """A command group that lists commands in definition order, and turns exceptions into exit codes."""

    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    @override
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError, click.ClickException, click.Abort, click.exceptions.Exit:
            raise
        except KeyboardInterrupt:
            _exit_with_errors(ctx, EXIT_INTERRUPTED, ValidationIssue(f"Interrupted. {_RESUME_HINT}"))
        except Exception as error:
            _exit_with_errors(ctx, *_classify_error(error))


def _classify_error(error: Exception) -> tuple[int, *tuple[ValidationIssue, ...]]:
    """Return the exit code and messages for `error`. Python's default code, 1, would mean a flagged image."""
    if isinstance(error, InputError):
        return EXIT_BAD_INPUT, *error.problems
    if isinstance(error, MemoryError) or _OUT_OF_MEMORY_PATTERN.search(str(error)):
        return EXIT_OUT_OF_MEMORY, ValidationIssue(
            f"Ran out of memory. Close other programs, or use smaller pictures. {_RESUME_HINT}"
        )
    match error:
        case FileNotFoundError() | NotADirectoryError() | IsADirectoryError() | PermissionError():
            return EXIT_BAD_INPUT, ValidationIssue(str(error.strerror), error.filename or "")
        case OSError() | sqlite3.OperationalError():
            return EXIT_CODES["incomplete"], ValidationIssue(
                f"Could not write ({error}). Is the disk full? {_RESUME_HINT}"
            )
        case sqlite3.DatabaseError():
            return EXIT_BAD_INPUT, ValidationIssue(f"The store's database cannot be used ({error}).", "--runs")
    traceback.print_exception(error)
    return EXIT_INTERNAL_ERROR, ValidationIssue(
        f"This is a fault in judgekit; please report the lines above. {_RESUME_HINT}"
    )


def _exit_with_errors(ctx: click.Context, exit_code: int, *issues: ValidationIssue) -> None:
    if len(issues) > 1:
        print_to_stderr(f"{len(issues)} things to fix:")
    for issue in issues:
        print_to_stderr(f"{'  ' if len(issues) > 1 else ''}{issue}")
    if ctx.meta.get(JSON_OUTPUT_KEY):
        click.echo(to_json({"errors": issues}, indent=2))
    ctx.exit(exit_code)


@click.group(cls=_CommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="judgekit")
def judgekit() -> None:
    """Measure which parts of a character's design make it recognizable.

    Start with `judgekit studio`; or `judgekit init mine`, then `judgekit run mine/protocol.toml`.
    """


for module in (studio, experiments, history, reports, rate, checks):
    for command in module.COMMANDS:
        command.params.append(build_verbose_option())
        judgekit.add_command(command)


def _configure_output_encoding() -> None:
    """Write redirected output as UTF-8, and escape the characters that a terminal's encoding lacks.

    On Windows, redirected streams default to a legacy code page, which cannot encode most non-Latin names.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")


def tune_process() -> None:
    """Apply the process-wide performance settings that a library must leave to its caller."""
    # Most objects are modules, classes and results that live until exit, so collecting them only costs time.
    gc.set_threshold(_GC_THRESHOLD_ALLOCATIONS)
    atexit.register(gc.freeze)
    # Image threads hold the GIL only briefly, and should not wait the default 5 ms for it during an import.
    sys.setswitchinterval(0.0002)
    # Images are already processed in parallel, so the libraries' own threads would only compete with that.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    # Freeing a large block raises glibc's mmap and trim thresholds to fit it. Image buffers are then reused from the
    # heap, and not page-faulted in again for each image, which takes about a sixth of a run's CPU time.
    bytes(_HEAP_BLOCK_BYTES)


def main() -> None:
    """Configure the process, then run the command line."""
    tune_process()
    _configure_output_encoding()
    judgekit(prog_name="judgekit")
