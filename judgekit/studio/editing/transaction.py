"""Transactional edits to a project's files, with validation, optimistic locking and undo."""

import re
import threading
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from judgekit.records.errors import InputError, ValidationIssue
from judgekit.records.filesystem import read_text, write_atomically
from judgekit.records.identifiers import hash_content
from judgekit.spec.toml_editor import TomlEditor
from judgekit.spec.validation import read_toml
from judgekit.studio.editing.project_cache import (
    compute_project_version,
    list_referenced_files,
    load_project,
    read_project_texts,
    try_load_character_data,
    try_load_project,
)
from judgekit.studio.editing.uploads import save_unique_file
from judgekit.studio.editing.views import EditConflictError, Project
from judgekit.workflows.init import render_protocol_toml

_MASK_NAME_PATTERN = re.compile(r".+\.([0-9a-f]{8})\.png")
_write_lock = threading.RLock()


@dataclass(frozen=True)
class UndoRecord:
    """The state needed to undo one edit and to detect later changes to its files."""

    project: Project
    previous_contents: dict[Path, bytes | None]  # None for a file that did not exist
    saved_digests: dict[Path, str | None]  # content hashes; None for a file that the edit deleted


class EditTransaction:
    """An uncommitted edit to a project. Use `edit_project` to create one."""

    def __init__(self, project: Project, version: str) -> None:
        self.project, self._original_texts, self.loaded_project = (
            project,
            read_project_texts(project),
            load_project(project),
        )
        self._original_issues = try_load_project(project, version)[1]
        self.character_toml = TomlEditor(read_text(project.character_path))
        self.undo_record: UndoRecord | None = None  # set by `commit` if anything changed
        self._created_files: list[Path] = []

    @cached_property
    def protocol_toml(self) -> TomlEditor:
        """Return the editor of the protocol file, starting from the default protocol if the file does not exist."""
        file = self.project.protocol_path
        if not file.exists():
            editor = TomlEditor(render_protocol_toml([]))
            editor.set_value(("character",), self.project.character_path.name)
            return editor
        read_toml(file)  # raises InputError with a readable message if the file is invalid
        return TomlEditor(read_text(file))

    def attach_file(self, subdirectory: str, name: str, data: bytes) -> str:
        """Save `data` under the character's directory, and return the relative path. A rollback deletes a new file."""
        character_directory = self.project.character_path.parent
        path, is_new = save_unique_file(character_directory, subdirectory, name, data)
        self._created_files += [path] if is_new else []
        return path.relative_to(character_directory).as_posix()

    def attach_mask(self, element: str, png: bytes) -> str:
        """Save a mask and return its relative path. The name includes a content hash, to detect manual edits."""
        return self.attach_file("parts", f"{element}.{hash_content(png)[:8]}.png", png)

    def is_generated_mask(self, mask: Path) -> bool:
        """Return whether `mask` was written by an edit and has not been modified since."""
        match = _MASK_NAME_PATTERN.fullmatch(mask.name)
        if not (match and mask.parent == self.project.character_path.parent / "parts"):
            return False
        return (_hash_file(mask) or "").startswith(match[1])

    def commit(self) -> None:
        """Validate and write the changes, delete obsolete generated masks, and set `undo_record`.

        Raises `InputError` if the edit introduces a validation issue, and `EditConflictError` if a TOML file changed on
        disk during the transaction.
        """
        project = self.project
        texts = {project.character_path: str(self.character_toml)}
        if "protocol_toml" in vars(self):
            texts[project.protocol_path] = str(self.protocol_toml)
        loaded_project, issues = try_load_character_data(
            project.character_path, tomllib.loads(texts[project.character_path])
        )
        original_messages = Counter(issue.message for issue in self._original_issues)
        if new_messages := Counter(issue.message for issue in issues) - original_messages:
            raise InputError(*(issue for issue in issues if issue.message in new_messages))
        assert loaded_project
        changed_texts = {file: text for file, text in texts.items() if not file.exists() or read_text(file) != text}
        unreferenced_files = set(list_referenced_files(self.loaded_project.character)) - set(
            list_referenced_files(loaded_project.character)
        )
        obsolete_masks = [
            file for file in unreferenced_files if self.is_generated_mask(file) and not self._is_mask_mentioned(file)
        ]
        previous_contents = {
            file: file.read_bytes() if file.exists() else None for file in [*changed_texts, *obsolete_masks]
        }
        # Segmentation can take seconds, during which the user may have saved a file in a text editor.
        if read_project_texts(project) != self._original_texts:
            raise _make_conflict_error(project)
        for file, text in changed_texts.items():
            write_atomically(file, text.encode())
        previous_contents |= dict.fromkeys(self._created_files)
        self._created_files = []
        for file in obsolete_masks:
            file.unlink()
        self.undo_record = (
            UndoRecord(project, previous_contents, {file: _hash_file(file) for file in previous_contents})
            if previous_contents
            else None
        )

    def _is_mask_mentioned(self, mask: Path) -> bool:
        """Return whether the mask's name occurs in a comment, or in a sibling TOML file such as a backup."""
        character_path = self.project.character_path
        sibling_contents = [
            file.read_bytes()
            for file in character_path.parent.glob("*.toml")
            if file != character_path and file.is_file()
        ]
        return any(mask.name.encode() in text for text in [str(self.character_toml).encode(), *sibling_contents])

    def rollback(self) -> None:
        """Delete the files that this transaction created."""
        while self._created_files:
            self._created_files.pop().unlink(missing_ok=True)


@contextmanager
def edit_project(project: Project, version: str) -> Iterator[EditTransaction]:
    """Yield a transaction that is committed when the block exits, or rolled back if it raises.

    `version` is the project version that the user was viewing. Raises `EditConflictError`, and writes nothing, if the
    files no longer match it.
    """
    with _write_lock:
        require_version(project, version)
        transaction = EditTransaction(project, version)
        try:
            yield transaction
            transaction.commit()
        except BaseException:
            transaction.rollback()
            raise


def require_version(project: Project, version: str) -> None:
    """Raise `EditConflictError` unless `version` is the project's current version."""
    if compute_project_version(project) != version:
        raise _make_conflict_error(project)


def undo_edit(undo_record: UndoRecord) -> None:
    """Restore the files of an edit. Raises `EditConflictError` if any of them has changed since."""
    with _write_lock:
        if any(_hash_file(file) != digest for file, digest in undo_record.saved_digests.items()):
            raise _make_conflict_error(undo_record.project)
        # Restore masks before the TOML file that references them, and delete new masks after it.
        for file, data in reversed(undo_record.previous_contents.items()):
            if data is not None:
                write_atomically(file, data)
        for file, data in undo_record.previous_contents.items():
            if data is None:
                file.unlink()


def _hash_file(file: Path) -> str | None:
    return hash_content(file.read_bytes()) if file.exists() else None


def _make_conflict_error(project: Project) -> EditConflictError:
    return EditConflictError(
        ValidationIssue(f"{project.name}'s files have changed on disk. That change stands, and this one was not made.")
    )
