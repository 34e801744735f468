"""Commands that check new art and compare generators."""

from typing import Any

import click

import judgekit
from judgekit.cli.check_output import print_calibration, print_check, print_identify_result, print_study
from judgekit.cli.options import (
    EXIT_BAD_INPUT,
    EXIT_CODES,
    EXIT_FLAGGED,
    add_store_options,
    fresh_option,
    judge_option,
    port_option,
    print_result,
)
from judgekit.cli.rate import open_rating_page
from judgekit.cli.terminal import print_to_stderr, show_progress
from judgekit.records.check_results import DEFAULT_POPULATION, POPULATION_DESCRIPTIONS

_POPULATION_CHOICE = click.Choice(list(POPULATION_DESCRIPTIONS), case_sensitive=False)
cast_option = click.option(
    "--cast", metavar="CAST", multiple=True, help="The rest of the cast, to tell the character from."
)


@click.command("check")
@click.argument("character")
@click.argument("images", metavar="IMAGE|DIR...", nargs=-1)
@cast_option
@click.option(
    "--box", metavar="[NAME=]L,T,R,B", multiple=True, help="Check this part of each picture; may be repeated."
)
@click.option("--boxes", metavar="CSV", help="Boxes for scenes: image, character, left, top, right, bottom.")
@click.option("--mask", metavar="IMAGE|DIR", help="White where the character is; a directory has one for each picture.")
@click.option(
    "--population",
    type=_POPULATION_CHOICE,
    default=DEFAULT_POPULATION,
    show_default=True,
    help="How the pictures were generated, which chooses the calibration.",
)
@click.option("--protocol", metavar="FILE", help="Send the unsure pictures on to this protocol's blind judges.")
@judge_option
@fresh_option
@add_store_options
def check_command(character: str, images: tuple[str, ...], **options: Any) -> None:
    """Pass or flag new pictures of a character.

    CHARACTER is a character or protocol file, or a name that the store or the cast knows. Exits with 1 if any picture
    is not same, or is off model.
    """
    with show_progress() as progress:
        result = judgekit.check(character, images, progress=progress, **options)
    print_result(result, print_check)
    for image in result.unreadable:
        print_to_stderr(f"{image.path}: {image.message}")
    escalation_codes = [EXIT_CODES[criteria.referral.status] for criteria in result.characters if criteria.referral]
    exit_code = (
        EXIT_BAD_INPUT
        if result.unreadable
        else max(escalation_codes, default=0) or (0 if result.passed else EXIT_FLAGGED)
    )
    click.get_current_context().exit(exit_code)


@click.command("identify")
@click.argument("cast")
@click.argument("images", metavar="IMAGE|DIR...", nargs=-1)
@click.option("--expect", metavar="CSV", help="Who should be in each picture: image, character.")
@add_store_options
def identify_command(cast: str, images: tuple[str, ...], **options: Any) -> None:
    """Say who is in each picture, and where.

    CAST is a directory with a subdirectory for each character, which holds its pictures or a character.toml. With
    --expect, exits with 1 if a character is missing or unexpected.
    """
    with show_progress() as progress:
        result = judgekit.identify(cast, images, progress=progress, **options)
    print_result(result, print_identify_result)
    for image in result.unreadable:
        print_to_stderr(f"{image.path}: {image.message}")
    click.get_current_context().exit(EXIT_BAD_INPUT if result.unreadable else 0 if result.passed else EXIT_FLAGGED)


@click.command("calibrate")
@click.argument("character")
@click.option("--labels", metavar="CSV", help="A person's labels: image, label, and perhaps population.")
@click.option("--rate", metavar="DIR", multiple=True, help="Label these pictures first, blind, in the browser.")
@click.option("--as", "name", metavar="NAME", help="Who is labelling.")
@click.option("--again", is_flag=True, help="With --rate: ask again about pictures labelled before, to correct them.")
@click.option(
    "--population",
    type=_POPULATION_CHOICE,
    help=f"Fit this one only. New labels that do not say are of this one, or else {DEFAULT_POPULATION}.",
)
@cast_option
@port_option
@add_store_options
def calibrate_command(character: str, **options: Any) -> None:
    """Fit the thresholds of `check` to a person's same/different labels.

    Without --labels, it uses what people have rated: with --rate, and with `judgekit rate` in this character's runs.
    """
    with show_progress() as progress:
        result = judgekit.calibrate(character, on_ready=open_rating_page, progress=progress, **options)
    print_result(result, print_calibration)


@click.command("compare")
@click.argument("study")
@judge_option
@fresh_option
@add_store_options
def compare_command(study: str, **options: Any) -> None:
    """Compare generators on identity, similarity, prompt adherence and rigidity."""
    with show_progress() as progress:
        result = judgekit.compare(study, progress=progress, **options)
    print_result(result, print_study)
    click.get_current_context().exit(EXIT_CODES[result.panel.status])


COMMANDS = (check_command, identify_command, calibrate_command, compare_command)
