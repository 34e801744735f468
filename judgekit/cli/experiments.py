"""Commands that set up and run experiments."""

from typing import Any, get_args

import click

import judgekit
from judgekit.cli.options import add_protocol_options, json_option, print_result
from judgekit.cli.run_output import print_plan, print_run_and_exit, print_scaffold
from judgekit.cli.terminal import show_progress
from judgekit.records.search_results import ColorAxis

batch_option = click.option("--batch", is_flag=True, help="Use the providers' batch APIs: half price, up to a day.")


@click.command("init")
@click.argument("directory", metavar="DIR")
@click.option(
    "--reference", metavar="IMG", help="Your character's picture or layers. Without it you get the bundled example."
)
@click.option("--variants", metavar="DIR", help="Pictures of the character with one thing changed in each.")
@json_option
def init_command(directory: str, reference: str | None, variants: str | None) -> None:
    """Write a commented protocol and character file, ready to run."""
    print_result(judgekit.init(directory, reference=reference, variants=variants), print_scaffold)


@click.command("plan")
@add_protocol_options
@click.option("--sheet", is_flag=True, help="Draw the regions and the variants on a contact sheet.")
@batch_option
def plan_command(protocol: str, **options: Any) -> None:
    """Check everything, list the trials and estimate the cost. Calls no judge."""
    print_result(judgekit.plan(protocol, **options), print_plan)


@click.command("run")
@add_protocol_options
@click.option("--no-judge", is_flag=True, help="Make the variants and stop at a contact sheet.")
@click.option("--regenerate", metavar="VARIANT", multiple=True, help="Have the generator make this variant again.")
@batch_option
def run_command(protocol: str, no_judge: bool, batch: bool, **options: Any) -> None:
    """Run or resume the experiment, and write its report."""
    if no_judge:
        with show_progress() as progress:
            plan = judgekit.make_variants(protocol, progress=progress, **options)
        print_result(plan, print_plan)
    else:
        with show_progress() as progress:
            result = judgekit.run(protocol, batch=batch, progress=progress, **options)
        print_run_and_exit(result)


@click.command("sweep")
@add_protocol_options
@click.argument("element")
@click.option(
    "--axis",
    "axes",
    type=click.Choice(get_args(ColorAxis), case_sensitive=False),
    multiple=True,
    help="Search this axis only; may be repeated.",
)
def sweep_command(protocol: str, element: str, **options: Any) -> None:
    """Find how far one element's color can move before the judges doubt it."""
    with show_progress() as progress:
        result = judgekit.sweep(protocol, element, progress=progress, **options)
    print_run_and_exit(result)


@click.command("core")
@add_protocol_options
@click.option("--hold-kept", is_flag=True, help="Leave the elements that are kept by decision in place.")
def core_command(protocol: str, **options: Any) -> None:
    """Find how many of the elements that passed alone can go at once."""
    with show_progress() as progress:
        result = judgekit.core(protocol, progress=progress, **options)
    print_run_and_exit(result)


COMMANDS = (init_command, plan_command, run_command, sweep_command, core_command)
