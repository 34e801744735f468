"""The `init` command: write a commented protocol and character file that run without editing."""

import os
import shutil
from pathlib import Path

from judgekit.engine.controls import EXAMPLES_DIRECTORY
from judgekit.imaging.decoding import read_image
from judgekit.imaging.foreground import compute_foreground_mask
from judgekit.imaging.transforms import Pixels, resize_image
from judgekit.judges.registry import load_provider, select_default_judges
from judgekit.records.errors import InputError, make_input_error
from judgekit.records.filesystem import LAYERED_SUFFIXES, format_relative_path, write_atomically
from judgekit.records.formatting import join_names
from judgekit.records.judging import DEFAULT_QUESTION
from judgekit.records.plans import ScaffoldResult
from judgekit.variants.artwork import get_region_mask_size
from judgekit.variants.layers.loader import read_layers
from judgekit.workflows.scaffold.element_discovery import (
    MASK_DIRECTORY,
    infer_elements_from_colors,
    infer_elements_from_layers,
    infer_elements_from_parts,
)
from judgekit.workflows.scaffold.element_template import ElementTemplate, format_toml_value
from judgekit.workflows.scaffold.filename_parser import infer_elements_from_file_names

_PROTOCOL_TEMPLATE = """\
# The method. It runs unchanged on another character: judgekit run protocol.toml --character FILE
character = "character.toml"
question = "{question}"
seed = 7             # orders the pictures and draws the controls
budget_usd = 5.00    # a run stops before it could spend more

# Two judges or more; the same remote model twice is two judges. Other kinds:
#   "openai/gpt-6.1-terra", "anthropic/claude-sonnet-5-6", "gemini/MODEL", "openrouter/MODEL"   need a key
#   "ollama/MODEL"   a vision model on this computer
#   "command/NAME"   your own program, judgekit-judge-NAME
#   "local/siglip", "local/dinov2"   no key; a likeness check, which does not read the question
#   "human/NAME"   a person, through `judgekit rate --as NAME`
{judges}
# An image model makes the variants that say edit = "...".
# [generator]
# model = "openai/gpt-image-2.6-flare"
"""
_CHARACTER_TEMPLATE = """\
# The design spec. Paths are relative to this file.
name = {name}    # the ledgers are filed under this name
{art}

# Unrelated characters in the same style make a run far more telling than the bundled ones do.
# controls = ["others/*.png"]

# Each variant should change its own element and nothing else. An element may also have:
#   description = "a navy work coat"
#   keep = "It is on all the merchandise."    a decision, never a measurement
"""
_COLOR_ELEMENTS_HINT = """
# The reference's main colors. Remove the # from one that the variants above should keep,
# and name it after what it is, such as hair_color: it is then watched for drift, and tested itself.
"""


def init_project(
    output_directory: Path, reference_path: Path | None, variants_directory: Path | None
) -> ScaffoldResult:
    """Write protocol.toml and character.toml to `output_directory`.

    Without `reference_path`, the example character is copied. Raises InputError rather than overwrite a file.
    """
    if variants_directory and not reference_path:
        raise make_input_error("needs --reference too: the picture that the variants are compared with", "--variants")
    if output_directory.is_file():
        raise make_input_error("is a file, but init takes a folder", output_directory)
    protocol_path = output_directory / "protocol.toml"
    character_path = output_directory / "character.toml"
    example_directory = EXAMPLES_DIRECTORY / "wren"
    example_files = (
        {}
        if reference_path
        else {
            output_directory / path.relative_to(example_directory): path
            for path in example_directory.rglob("*")
            if path.is_file()
        }
    )
    _require_absent(protocol_path, character_path, *example_files)
    _to_unicode_path(output_directory)
    notices: list[str] = []
    files = (
        _build_character_files(output_directory, reference_path, variants_directory, notices) if reference_path else {}
    )
    _require_absent(*files)

    judges = select_default_judges()
    try:
        for destination, source in example_files.items():
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, destination)
        for path, data in {**files, protocol_path: render_protocol_toml(judges).encode()}.items():
            write_atomically(path, data)
    except OSError as error:
        raise make_input_error(f"cannot be written ({error.strerror})", error.filename or output_directory) from None
    is_likeness_only = not all(load_provider(judge.partition("/")[0]).reads_question for judge in judges)
    return ScaffoldResult(protocol_path.as_posix(), character_path.as_posix(), judges, is_likeness_only, notices)


def render_protocol_toml(judges: list[str]) -> str:
    """Return the text of a protocol whose judges are the models in `judges`."""
    tables = "\n".join(f"[[judges]]\nmodel = {format_toml_value(model)}\n" for model in judges)
    return _PROTOCOL_TEMPLATE.format(question=DEFAULT_QUESTION, judges=tables)


def _build_character_files(
    output_directory: Path, reference_path: Path, variants_directory: Path | None, notices: list[str]
) -> dict[Path, bytes]:
    """Return the contents of character.toml and of its mask files, by path."""

    def format_path(file: Path) -> str:
        return _to_unicode_path(Path(format_relative_path(file.resolve(), output_directory.resolve())))

    stack = (
        read_layers(reference_path)
        if reference_path.is_dir() or reference_path.suffix.lower() in LAYERED_SUFFIXES
        else None
    )
    pixels = stack.render_image() if stack else read_image(reference_path)
    quoted_path = format_toml_value(format_path(reference_path))
    artwork_setting = f"layers = {quoted_path}" if stack else f"references = [{quoted_path}]    # judges see the first"
    text = _CHARACTER_TEMPLATE.format(
        name=format_toml_value(_to_unicode_path(Path(output_directory.resolve().name))), art=artwork_setting
    )
    if variants_directory:
        templates = infer_elements_from_file_names(variants_directory, reference_path, format_path)
        names = [template.name for template in templates]
        notices.append(
            f"The elements are named after your files: {join_names(names)}. Findings use these names, so rename each "
            "after the part of the reference that changes, such as costume for a picture in a raincoat."
        )
        hints = "\n".join(
            str(template) for template in infer_elements_from_colors(pixels) if template.name not in names
        )
        footer = (
            _COLOR_ELEMENTS_HINT + "".join(f"# {line}".rstrip() + "\n" for line in hints.splitlines()) if hints else ""
        )
    else:
        templates = (infer_elements_from_layers(stack, pixels) if stack else []) or _infer_flat_image_elements(
            pixels, reference_path, notices
        )
        footer = ""
    text += "".join(f"\n{template}" for template in templates) + footer
    masks = {output_directory / file: data for template in templates for file, data in template.files.items()}
    return masks | {output_directory / "character.toml": text.encode()}


def _infer_flat_image_elements(pixels: Pixels, reference_path: Path, notices: list[str]) -> list[ElementTemplate]:
    from judgekit.vision.segmentation.prepared_image import load_segmentation_models

    if not (pixels[..., 3] > 127).any():
        raise make_input_error("is transparent all over, so it shows no character", reference_path)
    try:
        load_segmentation_models()
    except InputError as error:
        notices.append(
            f"The elements are the picture's main colors, since the models that find its parts are missing: {error}"
        )
        return infer_elements_from_colors(pixels)
    templates = infer_elements_from_parts(pixels)
    notices.append(
        f"Found these parts: {join_names([template.name for template in templates])}. "
        f"Their masks are in the folder {MASK_DIRECTORY}. "
        "Findings use these names, so look at them first; `judgekit studio` corrects a part with a few clicks."
        if templates
        else "Found no part that can be recolored or removed. Pick the parts yourself in `judgekit studio`."
    )
    if compute_foreground_mask(resize_image(pixels, get_region_mask_size(pixels))) is None:
        notices.append(
            "The reference has no plain or transparent background, so a part may have taken in some scenery."
        )
    return templates


def _require_absent(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise make_input_error("exists already, and init overwrites nothing; name a new folder", path)


def _to_unicode_path(path: Path) -> str:
    """Return `path` as POSIX text. Raises InputError if it is not valid Unicode, which TOML requires."""
    decoded_path = os.fsencode(path.as_posix()).decode(errors="backslashreplace")
    if decoded_path != path.as_posix():
        raise make_input_error(
            "has a name in an old encoding, which a character file cannot hold; rename it", decoded_path
        )
    return decoded_path
