"""Commands that make pages and files from stored runs."""

import click

import judgekit
from judgekit.cli.options import add_store_options, print_result
from judgekit.cli.terminal import print_message, print_table


@click.command("report")
@click.argument("run", nargs=-1)
@click.option("-o", "--output", "output_path", metavar="FILE", help="Write here instead of into the store.")
@add_store_options
def report_command(run: tuple[str, ...], output_path: str | None, runs: str) -> None:
    """Write a run's report again, or set several runs side by side."""
    path = judgekit.write_report(*run, output=output_path, runs=runs)
    print_result({"report": path}, lambda _: print_message(f"Report: {path}"))


@click.command("export")
@click.argument("run", required=False)
@click.option(
    "-o", "--output", "output_directory", metavar="DIR", help="Write here instead of into the run's directory."
)
@add_store_options
def export_command(run: str | None, output_directory: str | None, runs: str) -> None:
    """Write votes, trials and ledgers as CSV and JSON, a style guide and a model sheet."""
    paths = judgekit.export(run, output=output_directory, runs=runs)
    print_result({"files": paths}, lambda _: print_table([[str(path)] for path in paths]))


COMMANDS = (report_command, export_command)
