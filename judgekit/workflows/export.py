"""The `export` command and the model sheet: write a run and its character's ledgers as files."""

from contextlib import suppress
from pathlib import Path
from typing import get_args

from judgekit.blinding.normalization import crop_from_canvas
from judgekit.imaging.transforms import Pixels, decode_image
from judgekit.records.errors import InputError, make_input_error
from judgekit.records.ledger_entries import Ledger
from judgekit.records.output_paths import write_output_directory
from judgekit.records.search_results import ColorAxis
from judgekit.records.trials import ImageRef
from judgekit.report.export import build_export_files
from judgekit.report.model_sheet.content import ModelSheet, build_model_sheet
from judgekit.report.model_sheet.page import render_model_sheet_html
from judgekit.report.model_sheet.png_renderer import render_model_sheet_png
from judgekit.report.model_sheet.subject import ModelSheetElement, ModelSheetInput
from judgekit.store import runs
from judgekit.store.database import Store
from judgekit.store.history.character_identity import CurrentCharacter, resolve_current_character
from judgekit.store.history.ledger_reader import load_run_character, read_ledger, read_run_ledger
from judgekit.store.history.run_results import read_run_result
from judgekit.variants.artwork import Artwork, load_artwork


def export_run(store: Store, run_id: str | None, output_directory: Path | None) -> list[Path]:
    """Write the export files of `run_id` to `output_directory` (default: in the store), and return their paths."""
    result = read_run_result(store, run_id)
    ledger = read_run_ledger(store, result.run)
    files = build_export_files(result, ledger)
    if sheet_input := _load_sheet_input(store, load_run_character(store, runs.get_run(store, result.run))):
        sheet = _build_sheet(store, sheet_input, ledger)
        files |= {"model-sheet.html": render_model_sheet_html(sheet), "model-sheet.png": render_model_sheet_png(sheet)}
    return write_output_directory(
        output_directory or store.directory / result.run / "export", files, is_managed=output_directory is None
    )


def load_model_sheet(store: Store, character: str) -> ModelSheet:
    """Build the model sheet of `character`. Raises InputError if no reference image is available."""
    if sheet_input := _load_sheet_input(store, resolve_current_character(store, character)):
        return _build_sheet(store, sheet_input, read_ledger(store, character))
    raise make_input_error(
        f"has no picture of {character} any more; name the character's file instead", store.directory
    )


def _build_sheet(store: Store, sheet_input: ModelSheetInput, ledger: Ledger) -> ModelSheet:
    return build_model_sheet(sheet_input, ledger, lambda image: _load_cropped_image(store, image))


def _load_cropped_image(store: Store, image: ImageRef) -> Pixels | None:
    with suppress(FileNotFoundError):
        jpeg = store.read_image(image.image)
        return crop_from_canvas(jpeg, image.box, len(decode_image(jpeg)))
    return None


def _load_sheet_input(store: Store, current_character: CurrentCharacter) -> ModelSheetInput | None:
    """Load from the character file, or else from the latest run, which has a reference image but no regions."""
    if current_character.character and (artwork := load_artwork(current_character.character)):
        return _build_sheet_input(artwork)
    run = runs.get_run(store, current_character.stored_character.id)
    if (reference := _load_cropped_image(store, run.reference)) is None:
        return None
    elements = {name: ModelSheetElement(description) for name, description in run.elements.items()}
    return ModelSheetInput(run.name, run.spec["character"].get("description", ""), reference, elements)


def _build_sheet_input(artwork: Artwork) -> ModelSheetInput:
    character, elements = artwork.character, {}
    for name, element in character.elements.items():
        mask = None
        with suppress(InputError):  # it has no region, or is hidden
            mask = artwork.get_region_mask(name)
        limits = {axis: getattr(element.tolerance, axis, None) for axis in get_args(ColorAxis)}
        tolerances = {axis: limit * (1 if axis == "hue" else 100) for axis, limit in limits.items() if limit}
        elements[name] = ModelSheetElement(element.description, mask, element.region is not None, tolerances)
    return ModelSheetInput(character.name, character.description, artwork.reference, elements)
