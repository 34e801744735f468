"""Discovery and creation of the projects in a directory."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from judgekit.engine.controls import EXAMPLES_DIRECTORY
from judgekit.imaging.transforms import get_size
from judgekit.records.errors import InputError, make_input_error
from judgekit.records.filesystem import get_natural_sort_key
from judgekit.records.identifiers import compute_fingerprint, make_ledger_id
from judgekit.spec.paths import resolve_user_path
from judgekit.spec.validation import normalize_key, read_toml
from judgekit.store.location import DATABASE_FILENAME
from judgekit.studio.editing.identifiers import generate_unique_identifier
from judgekit.studio.editing.image_lists import add_gallery_images
from judgekit.studio.editing.project_cache import compute_project_version
from judgekit.studio.editing.transaction import EditTransaction, edit_project
from judgekit.studio.editing.uploads import (
    NEW_ART_DIRECTORY,
    decode_upload,
    is_layered,
    sanitize_file_name,
    save_unique_file,
)
from judgekit.studio.editing.views import Project, UploadedFile
from judgekit.variants.layers.tree import validate_layer_size
from judgekit.vision.segmentation.prepared_image import prepare_image
from judgekit.workflows.init import init_project

MAX_SEARCH_DEPTH = 2  # directory levels below the studio's root
_MAX_NAME_LENGTH = 80


def find_projects(root_directory: Path) -> list[Project]:
    """Return the projects up to `MAX_SEARCH_DEPTH` levels below `root_directory`, in natural order.

    A file named character.toml is included even if it is invalid, so that its errors can be displayed.
    """
    tables = {
        file: _read_top_level_table(file)
        for file in sorted(_find_toml_files(root_directory, MAX_SEARCH_DEPTH), key=get_natural_sort_key)
    }
    protocols_by_character: dict[Path, Path] = {}
    for file, table in tables.items():
        if isinstance(character_entry := table.get("character"), str) and "judges" in table:
            with suppress(ValueError):
                protocols_by_character.setdefault(resolve_user_path(file.parent, character_entry).resolve(), file)
    projects: dict[str, Project] = {}
    for file, table in tables.items():
        if file.name.lower() == "character.toml" or ("name" in table and table.keys() & {"references", "layers"}):
            relative_path = file.relative_to(root_directory).with_suffix("").as_posix().removesuffix("/character")
            key = (
                key
                if (key := make_ledger_id(relative_path)) not in projects
                else f"{key}-{compute_fingerprint(relative_path)[:6]}"
            )
            sibling_protocol = file.with_name("protocol.toml")
            protocol_path = (
                sibling_protocol
                if sibling_protocol.exists()
                else protocols_by_character.get(file.resolve(), sibling_protocol)
            )
            name = table["name"] if isinstance(table.get("name"), str) and table["name"].strip() else file.parent.name
            projects[key] = Project(key, name, file, protocol_path)
    return list(projects.values())


def create_project(
    root_directory: Path, name: str, uploads: Sequence[UploadedFile], *, as_layers: bool = False
) -> Project:
    """Create a project from one layered file, from images of the character, or from its layers if `as_layers`.

    Raises `InputError`, leaving no files behind, if `name` or an upload is invalid.
    """
    name = " ".join(name.split())
    if not uploads:
        raise make_input_error("Choose a picture or a layered file first.")
    if not name or len(name) > _MAX_NAME_LENGTH:
        raise make_input_error(f"Give the character a name, of up to {_MAX_NAME_LENGTH} letters.")
    layered_uploads = [upload for upload in uploads if is_layered(upload)]
    if len(layered_uploads) > 1 or (layered_uploads and as_layers):
        raise make_input_error("A character starts from one layered file. Drop them in one at a time.")
    primary_upload, *other_uploads = sorted(uploads, key=lambda upload: not is_layered(upload))
    flat_uploads = other_uploads if layered_uploads else uploads
    canvas_size = get_size(decode_upload(flat_uploads[0])) if as_layers else None
    for upload in flat_uploads:  # reject invalid images before the slow segmentation
        pixels = decode_upload(upload)
        if canvas_size:
            validate_layer_size(pixels, canvas_size, upload.name)
    with _create_project_directory(root_directory, name) as project_directory:
        if as_layers:
            for upload in uploads:
                artwork_path = save_unique_file(project_directory, "layers", sanitize_file_name(upload), upload.data)[
                    0
                ].parent
        else:
            artwork_path, _ = save_unique_file(
                project_directory, "art", sanitize_file_name(primary_upload), primary_upload.data
            )
        try:
            init_project(project_directory, artwork_path, None)
        except InputError as error:  # the copy is about to be deleted, so report the uploaded file's name
            issues = (
                replace(issue, file=primary_upload.name) if issue.file == artwork_path and not as_layers else issue
                for issue in error.problems
            )
            raise InputError(*issues) from None
        project = _find_project_in_directory(root_directory, project_directory)
        with edit_project(project, compute_project_version(project)) as transaction:
            transaction.character_toml.set_value(("name",), name)
            _rename_scaffolded_masks(transaction)
            if other_uploads and not as_layers:
                add_gallery_images(transaction, "references", other_uploads)
    return replace(project, name=name)


def preprocess_upload(upload: UploadedFile) -> None:
    """Precompute a flat image's segmentation features, the slow step of `create_project`."""
    if not is_layered(upload):
        prepare_image(decode_upload(upload))


def get_example_project() -> Project:
    """Return the bundled example in the package directory, which must not be edited."""
    return Project("wren", "Wren", EXAMPLES_DIRECTORY / "wren" / "character.toml", EXAMPLES_DIRECTORY / "demo.toml")


def create_example_project(root_directory: Path) -> Project:
    """Copy the bundled example into `root_directory` and return it, or return the existing copy."""
    if existing_project := next((project for project in find_projects(root_directory) if project.name == "Wren"), None):
        return existing_project
    with _create_project_directory(root_directory, "Wren") as project_directory:
        init_project(project_directory, None, None)
    return _find_project_in_directory(root_directory, project_directory)


@contextmanager
def _create_project_directory(root_directory: Path, name: str) -> Iterator[Path]:
    """Yield a new empty directory for the character `name`, and delete it if the block raises."""
    if duplicate := next(
        (project for project in find_projects(root_directory) if make_ledger_id(project.name) == make_ledger_id(name)),
        None,
    ):
        raise make_input_error(f"There is a character named {duplicate.name} here already. Choose another name.")
    existing_names = ["runs", NEW_ART_DIRECTORY, *(path.name for path in root_directory.iterdir())]
    project_directory = root_directory / generate_unique_identifier(name, existing_names, "untitled")
    project_directory.mkdir()
    try:
        yield project_directory
    except BaseException:
        shutil.rmtree(project_directory)
        raise


def _rename_scaffolded_masks(transaction: EditTransaction) -> None:
    """Give the initial masks content-addressed names, so that refining a part deletes its previous mask.

    Otherwise the user could paint on an obsolete mask file.
    """
    for name, element in transaction.loaded_project.character.elements.items():
        if element.region and (mask := element.region.mask):
            transaction.character_toml.set_value(
                ("elements", name, "region", "mask"), transaction.attach_mask(name, mask.read_bytes())
            )
            mask.unlink()


def _find_project_in_directory(root_directory: Path, project_directory: Path) -> Project:
    return next(
        project for project in find_projects(root_directory) if project.character_path.parent == project_directory
    )


def _find_toml_files(directory: Path, max_depth: int) -> Iterator[Path]:
    """Yield TOML files recursively. Symbolic links are skipped, because they may point outside `directory`."""
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            path = directory / entry.name
            if entry.name.startswith("."):
                continue
            if entry.is_file(follow_symlinks=False) and path.suffix.lower() == ".toml":
                yield path
            elif max_depth and entry.is_dir(follow_symlinks=False) and not (path / DATABASE_FILENAME).exists():
                yield from _find_toml_files(path, max_depth - 1)


def _read_top_level_table(file: Path) -> dict[str, Any]:
    try:
        return {normalize_key(key): value for key, value in read_toml(file).items()}
    except InputError:
        return {}
