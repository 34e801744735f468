"""Render the example characters' PNG files from their SVG sources."""

import subprocess
from pathlib import Path
from xml.etree import ElementTree

import click

from judgekit.records.errors import make_input_error
from judgekit.records.filesystem import read_bytes, write_atomically
from scripts.command import EXISTING_DIRECTORY, PROJECT_ROOT, ScriptCommand


def run_filter(command: list[str], data: bytes) -> bytes:
    """Return the standard output of `command`, given `data` as its standard input."""
    try:
        return subprocess.check_output(command, input=data)
    except (OSError, subprocess.CalledProcessError) as error:
        raise make_input_error(f"could not be run ({error})", command[0]) from None


def render_drawing(svg_path: Path, output_directory: Path) -> None:
    """Render each top-level group of `svg_path` that has a `data-png` attribute, with the other groups hidden."""
    try:
        root = ElementTree.fromstring(read_bytes(svg_path, max_bytes=50_000_000))
    except ElementTree.ParseError as error:
        raise make_input_error(f"is not valid XML ({error})", svg_path) from None
    groups = root.findall("*[@data-png]")
    for visible_group in groups:
        for group in groups:
            group.set("display", "inline" if group is visible_group else "none")
        png = run_filter(["rsvg-convert"], ElementTree.tostring(root))
        if len(groups) == 1:
            # Layers keep their exact colors. A flattened image is a third of the size with a 256-color palette.
            png = run_filter(["pngquant", "--nofs", "--strip", "-"], png)
        write_atomically(output_directory / visible_group.attrib["data-png"], png)


@click.command(cls=ScriptCommand)
@click.argument("directory", type=EXISTING_DIRECTORY, default=PROJECT_ROOT / "protocols/drawings")
@click.option(
    "--output",
    "output_directory",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    default=PROJECT_ROOT / "protocols",
    help="Directory to write to. By default, the shipped images in protocols/ are overwritten.",
)
def main(directory: Path, output_directory: Path) -> None:
    """Render the SVG files under DIRECTORY (default: protocols/drawings).

    Each top-level group becomes the PNG file that its data-png attribute names, relative to the output directory.
    Requires the programs rsvg-convert and pngquant.
    """
    svg_paths = sorted(directory.rglob("*.svg"))
    if not svg_paths:
        raise make_input_error("contains no SVG files", directory)
    for svg_path in svg_paths:
        render_drawing(svg_path, output_directory)


if __name__ == "__main__":
    main()
