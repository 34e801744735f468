"""The command that opens the studio."""

from contextlib import suppress

import click

from judgekit.cli.options import port_option
from judgekit.cli.terminal import print_message, print_to_stderr
from judgekit.studio import open_studio


@click.command("studio")
@click.argument("directory", default=".")
@port_option
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--runs", metavar="DIR", help="The store's directory.  [default: the nearest runs to DIRECTORY]")
def studio_command(directory: str, port: int, no_browser: bool, runs: str | None) -> None:
    """Do the whole job in your browser, on the characters in DIRECTORY."""

    def print_url(url: str) -> None:
        print_message(f"The studio is at {url}")
        print_to_stderr("Everything is saved as you go. Ctrl-C closes it.")

    with suppress(KeyboardInterrupt):
        open_studio(directory, port=port, browser=not no_browser, on_ready=print_url, runs=runs)


COMMANDS = (studio_command,)
