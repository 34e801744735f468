"""Command-line helpers shared by the scripts."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, override

import click

from judgekit.records.errors import InputError

PROJECT_ROOT = Path(__file__).parents[1]
EXISTING_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)


class ScriptCommand(click.Command):
    """A command that reports an `InputError` as a usage error (exit status 2), without a traceback."""

    @override
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.UsageError(str(error), ctx) from None


def add_output_option[F: Callable[..., Any]](shipped_path: Path) -> Callable[[F], F]:
    """Return a decorator that adds `--output`, passed as `output_path`, with `shipped_path` as its default."""
    return click.option(
        "--output",
        "output_path",
        type=click.Path(dir_okay=False, writable=True, path_type=Path),
        default=shipped_path,
        help=f"File to write. By default, the shipped {shipped_path.name} is overwritten.",
    )
