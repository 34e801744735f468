"""Commands that show stored runs, and read and append to the two ledgers."""

from functools import partial

import click

import judgekit
from judgekit.cli.options import add_store_options, print_result
from judgekit.cli.run_output import print_ledger, print_run
from judgekit.cli.terminal import print_message, print_table
from judgekit.records.formatting import format_count
from judgekit.records.ledger_entries import Retraction
from judgekit.report.display_labels import format_label_with_name


@click.command("runs")
@add_store_options
def runs_command(runs: str) -> None:
    """List the stored runs."""
    summaries = judgekit.list_runs(runs=runs)
    rows = [
        [
            summary.run,
            summary.kind,
            summary.status,
            format_count(summary.trials, "trial"),
            summary.started[:16].replace("T", " "),
        ]
        for summary in summaries
    ]
    print_result({"runs": summaries}, lambda _: print_table(rows, empty_text=f"No runs in {runs} yet."))


@click.command("show")
@click.argument("run", required=False)
@add_store_options
def show_command(run: str | None, runs: str) -> None:
    """Show a run again (the latest by default)."""
    print_result(judgekit.show(run, runs=runs), print_run)


@click.command("ledger")
@click.argument("character")
@click.option("--history", is_flag=True, help="Show what changed, and through whose votes.")
@add_store_options
def ledger_command(character: str, history: bool, runs: str) -> None:
    """Show what was measured and what was decided. CHARACTER is a name, an id or a file."""
    print_result(judgekit.ledger(character, runs=runs), partial(print_ledger, history=history))


@click.command("decide")
@click.argument("character")
@click.argument("element")
@click.option("--keep", is_flag=True, help="Keep the element, whatever was measured.")
@click.option("--drop", is_flag=True, help="Let the element go.")
@click.option("--why", metavar="TEXT", required=True, help="The reason, for whoever asks later.")
@click.option("--who", metavar="NAME", help="Who decided; your login name by default.")
@click.option("--trial", metavar="RUN/NUMBER", help="The picture that it was decided on.")
@add_store_options
def decide_command(
    character: str, element: str, keep: bool, drop: bool, why: str, who: str | None, trial: str | None, runs: str
) -> None:
    """Record a decision. It never alters a verdict."""
    if keep == drop:
        raise click.UsageError("Give either --keep or --drop.")
    decision = judgekit.decide(character, element, "keep" if keep else "drop", why=why, who=who, trial=trial, runs=runs)
    message = f"Decided to {decision.decision} {decision.element}: {decision.why} ({decision.who})"
    print_result(decision, lambda _: print_message(message))


@click.command("retract")
@click.argument("character")
@click.argument("variant", required=False)
@click.option("--why", metavar="TEXT", required=True, help="The reason, which is kept.")
@click.option("--trial", metavar="RUN/NUMBER", help="This picture, in place of the variant's current one.")
@click.option("--tolerance", metavar="ELEMENT[.AXIS]", help="A sweep's tolerances, in place of a picture.")
@click.option("--judge", metavar="NAME", help="Only this judge's vote.")
@click.option("--who", metavar="NAME", help="Who retracts it; your login name by default.")
@add_store_options
def retract_command(
    character: str,
    variant: str | None,
    why: str,
    trial: str | None,
    tolerance: str | None,
    judge: str | None,
    who: str | None,
    runs: str,
) -> None:
    """Take a bad picture's votes out of the findings. VARIANT is like hair.short, or a stack's name."""

    def print_retraction(retraction: Retraction) -> None:
        attribution = f" by {retraction.judge}" if retraction.judge else ""
        print_message(
            f"Retracted {format_count(retraction.votes, 'vote')}{attribution} on {retraction.variant}: "
            f"{retraction.why} ({retraction.who})"
        )
        revisions = [
            revision for revision in judgekit.ledger(character, runs=runs).revisions if revision.at == retraction.at
        ]
        rows = [
            [
                revision.subject,
                f"was {format_label_with_name(revision.before or 'untested')}, "
                f"is now {format_label_with_name(revision.after)}",
            ]
            for revision in revisions
        ]
        print_table(rows, empty_text="No finding has changed.")
        if retraction.tolerance:
            print_message("Sweep with --fresh to measure it again.")
        elif not retraction.judge and (revisions or not retraction.trial):
            print_message(
                "Replace the picture or take it out of the character file, or a later run may ask about it again."
            )

    print_result(
        judgekit.retract(
            character, variant, why=why, judge=judge, who=who, trial=trial, tolerance=tolerance, runs=runs
        ),
        print_retraction,
    )


COMMANDS = (runs_command, show_command, ledger_command, decide_command, retract_command)
