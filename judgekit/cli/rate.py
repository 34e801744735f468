"""The command through which people judge."""

import shlex
import sys

import click

import judgekit
from judgekit.api.rating import list_pending_raters, rename_rater
from judgekit.cli.options import EXIT_CODES, add_store_options, port_option, print_result
from judgekit.cli.run_output import print_run_and_exit
from judgekit.cli.terminal import print_message, print_to_stderr, show_progress
from judgekit.records.formatting import format_count
from judgekit.records.results import RunResult
from judgekit.report.review import build_store_arguments


@click.command("rate")
@click.argument("run", required=False)
@click.option("--as", "name", metavar="NAME", help="Who is judging.")
@click.option(
    "--export",
    "page",
    metavar="FILE",
    is_flag=False,
    flag_value="rating.html",
    help="Write one offline page to send to them.",
)
@click.option("--import", "answers", metavar="FILE", help="Take back the answers that such a page saved.")
@click.option("--rename", "old_name", metavar="NAME", help="Move the answers given under this mistyped name to --as.")
@port_option
@add_store_options
def rate_command(
    run: str | None,
    name: str | None,
    page: str | None,
    answers: str | None,
    old_name: str | None,
    port: int,
    runs: str | None,
) -> None:
    """Judge a run's pictures yourself, blind, in the browser."""
    if sum(map(bool, (page, answers, old_name))) > 1:
        raise click.UsageError("Give only one of --export, --import and --rename.")
    if answers:
        with show_progress() as progress:
            result = judgekit.import_rating(answers, run, name=name, runs=runs, progress=progress)
        print_run_and_exit(result)
    elif not name:
        raise click.UsageError("Say who is judging with --as NAME.")
    elif old_name:
        print_run_and_exit(rename_rater(old_name, name, run, runs=runs))
    elif page:
        judgekit.export_rating(page, run, name=name, runs=runs)
        print_result(
            {"page": page}, lambda _: print_message(f"Send {page} to {name}. Then: judgekit rate --import ANSWERS.json")
        )
    else:
        with show_progress() as progress:
            result = judgekit.rate(run, name=name, on_ready=open_rating_page, port=port, runs=runs, progress=progress)
        exit_if_rating_unfinished(result, name, runs)
        print_run_and_exit(result)


def exit_if_rating_unfinished(result: RunResult, name: str, store_directory: str | None) -> None:
    """If the person `name` has trials left, print how to resume instead of the findings, and exit."""
    judge_name = f"human/{name.strip().removeprefix('human/')}".casefold()
    matching_raters = (
        rater
        for rater in list_pending_raters(result.run, runs=store_directory)
        if judge_name in (rater.judge_name.casefold(), f"human/{rater.name}".casefold())
    )
    if not (rater := next(matching_raters, None)):
        return

    def print_resume_hint(_: RunResult) -> None:
        print_message(f"{rater.name} has {format_count(rater.remaining_count, 'picture')} left to rate.")
        print_message("The results are withheld, so that the rest is rated blind. To resume:")
        print_message(shlex.join(["judgekit", "rate", result.run, "--as", rater.name, *build_store_arguments(result)]))

    print_result(result, print_resume_hint)
    click.get_current_context().exit(EXIT_CODES[result.status])


def open_rating_page(url: str) -> None:
    """Print the rating page's URL, and open it in a browser if stderr is a terminal."""
    print_to_stderr(f"Open {url}")
    print_to_stderr("Every answer is saved at once. Ctrl-C stops, and the same command resumes.")
    if sys.stderr.isatty():
        click.launch(url)


COMMANDS = (rate_command,)
