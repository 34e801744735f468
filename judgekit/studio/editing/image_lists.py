"""Editing of a character's image lists: references, controls and lookalikes."""

from collections.abc import Sequence
from pathlib import Path

from judgekit.imaging.transforms import encode_image
from judgekit.records.errors import make_input_error
from judgekit.records.filesystem import format_relative_path
from judgekit.spec.character import Character
from judgekit.spec.paths import resolve_image_paths
from judgekit.studio.editing.project_cache import LoadedProject, load_project_reference
from judgekit.studio.editing.transaction import EditTransaction
from judgekit.studio.editing.uploads import decode_upload, sanitize_file_name
from judgekit.studio.editing.views import ImageListName, Project, UploadedFile

_DIRECTORIES_BY_LIST: dict[ImageListName, str] = {"references": "art", "controls": "others", "lookalikes": "lookalikes"}


def list_gallery_images(character: Character, list_name: ImageListName) -> list[Path]:
    """Return the paths in one of the character's image lists, with glob patterns expanded."""
    return {
        "references": character.references,
        "controls": character.unrelated_paths,
        "lookalikes": character.lookalikes,
    }[list_name]


def add_gallery_images(transaction: EditTransaction, list_name: ImageListName, uploads: Sequence[UploadedFile]) -> None:
    """Save `uploads` and append those not yet listed to an image list. Raises `InputError` for an invalid image."""
    if not uploads:
        raise make_input_error("Choose at least one picture.")
    loaded_project, entries = transaction.loaded_project, _read_entries(transaction, list_name)
    if list_name == "references" and not entries:
        # The first reference is the one that is judged, so it must remain the composite of the layers.
        entries.append(
            transaction.attach_file("art", "from_layers.png", encode_image(loaded_project.decoded.reference, "PNG"))
        )
    for upload in uploads:
        _reject_conflicting_image(loaded_project, list_name, upload)
        path = transaction.attach_file(_DIRECTORIES_BY_LIST[list_name], sanitize_file_name(upload), upload.data)
        if transaction.project.character_path.parent / path not in [
            file for entry in entries for file in _resolve_entry(transaction, entry)
        ]:
            entries.append(path)
    transaction.character_toml.set_value((list_name,), entries)


def add_project_as_control(transaction: EditTransaction, other_project: Project) -> None:
    """Add the reference of `other_project` to the controls."""
    reference = load_project_reference(other_project)
    add_gallery_images(
        transaction, "controls", [UploadedFile(f"{other_project.key}.png", encode_image(reference, "PNG"))]
    )


def remove_gallery_image(transaction: EditTransaction, list_name: ImageListName, index: int) -> None:
    """Remove the image at `index` from an image list, keeping its file.

    A glob pattern that matched the image is replaced by its other matches. Raises `InputError` if `index` is out of
    range or is that of the reference under test.
    """
    paths = list_gallery_images(transaction.loaded_project.character, list_name)
    if not 0 <= index < len(paths):
        raise make_input_error("That picture is no longer in the list.")
    if list_name == "references" and index == 0 and not (transaction.loaded_project.decoded.layers and len(paths) == 1):
        raise make_input_error("The first picture is the one that is tested, so it stays.")
    entries, character_directory = [], transaction.project.character_path.parent
    for entry in _read_entries(transaction, list_name):
        files = _resolve_entry(transaction, entry)
        remaining_entries = [format_relative_path(file, character_directory) for file in files if file != paths[index]]
        entries += remaining_entries if paths[index] in files else [entry]
    transaction.character_toml.set_value((list_name,), entries)


def _reject_conflicting_image(loaded_project: LoadedProject, list_name: ImageListName, upload: UploadedFile) -> None:
    """Raise `InputError` if `upload` would be both a reference and another character.

    Such a control would disqualify every judge that answers correctly.
    """
    character, pixels = loaded_project.character, decode_upload(upload)
    if list_name == "references":
        if _matches_any_file(upload, [*character.unrelated_paths, *character.lookalikes]):
            raise make_input_error("is listed as another character; take it off that list first", upload.name)
    elif pixels.tobytes() == loaded_project.decoded.reference.tobytes() or _matches_any_file(
        upload, character.references
    ):
        raise make_input_error(f"is {character.name}'s own picture, but another character goes here", upload.name)


def _matches_any_file(upload: UploadedFile, files: Sequence[Path]) -> bool:
    return any(file.stat().st_size == len(upload.data) and file.read_bytes() == upload.data for file in files)


def _read_entries(transaction: EditTransaction, list_name: ImageListName) -> list[str]:
    """Return the paths and glob patterns of an image list as written in the character file."""
    value = transaction.character_toml.get_value(list_name) or []
    return [str(entry) for entry in (value if isinstance(value, list) else [value])]


def _resolve_entry(transaction: EditTransaction, entry: str) -> list[Path]:
    try:
        return resolve_image_paths(transaction.project.character_path.parent, entry)
    except ValueError:
        return []
