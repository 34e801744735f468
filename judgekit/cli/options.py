"""The options, output modes and exit codes that the commands share."""

from collections.abc import Callable
from typing import Any

import click

from judgekit.cli.verbose import log_to_stderr
from judgekit.records.results import RunStatus
from judgekit.records.serialization import to_json
from judgekit.store.location import resolve_store_directory

EXIT_CODES: dict[RunStatus, int] = {"valid": 0, "invalid": 3, "incomplete": 4}
EXIT_FLAGGED, EXIT_BAD_INPUT, EXIT_OUT_OF_MEMORY, EXIT_INTERNAL_ERROR, EXIT_INTERRUPTED = 1, 2, 5, 70, 130
JSON_OUTPUT_KEY = "judgekit.json"


def _save_json_flag(context: click.Context, _: click.Parameter, use_json: bool) -> None:
    context.meta[JSON_OUTPUT_KEY] = use_json


json_option = click.option(
    "--json", is_flag=True, expose_value=False, callback=_save_json_flag, help="Print one JSON document."
)
judge_option = click.option(
    "--judge", "judges", metavar="MODEL", multiple=True, help="Replace the panel; once for each judge."
)
fresh_option = click.option("--fresh", is_flag=True, help="Ask the judges again instead of reusing votes.")
port_option = click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="Serve on this port; a free one by default."
)


def _enable_logging(context: click.Context, _: click.Parameter, verbose: bool) -> None:
    if verbose:
        context.find_root().with_resource(log_to_stderr())


def build_verbose_option() -> click.Option:
    """Return the `--verbose` option, which every command accepts."""
    help_text = "Log each step and request to stderr."
    return click.Option(["--verbose", "-v"], is_flag=True, expose_value=False, callback=_enable_logging, help=help_text)


def _resolve_runs_option(_context: click.Context, _parameter: click.Parameter, runs: str | None) -> str:
    return str(resolve_store_directory(runs))


def add_store_options[F: Callable[..., Any]](command: F) -> F:
    """Add `--runs` and `--json` to `command`."""
    runs_option = click.option(
        "--runs",
        metavar="DIR",
        callback=_resolve_runs_option,
        help="The store's directory.  [default: the nearest runs]",
    )
    return runs_option(json_option(command))


def add_protocol_options[F: Callable[..., Any]](command: F) -> F:
    """Add the PROTOCOL argument, its overrides and the store options to `command`."""
    options = [
        click.argument("protocol"),
        click.option("--character", metavar="FILE", help="Run the protocol on this character instead."),
        judge_option,
        fresh_option,
    ]
    command = add_store_options(command)
    for option in reversed(options):
        command = option(command)
    return command


def print_result[T](document: T, print_text: Callable[[T], None]) -> None:
    """Print `document` as JSON if `--json` was given, and otherwise with `print_text`."""
    if click.get_current_context().meta.get(JSON_OUTPUT_KEY):
        click.echo(to_json(document, indent=2))
    else:
        print_text(document)
