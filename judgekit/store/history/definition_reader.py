"""Reading of a character's region and recipe definitions, with the digests of the files that they name."""

from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from judgekit.analysis.definitions import Definitions, FileKind, extract_definitions
from judgekit.records.errors import InputError
from judgekit.records.serialization import to_builtins
from judgekit.store.database import Store
from judgekit.store.history import image_digests

if TYPE_CHECKING:
    from judgekit.spec.character import Character


def read_definitions(store: Store, character: Character) -> tuple[Definitions, list[Path]]:
    """Return the definitions of `character`, and the files that they depend on."""
    from judgekit.spec.paths import resolve_user_path

    files: list[Path] = []

    def get_digest(path_text: str, kind: FileKind) -> str:
        with suppress(ValueError, OSError, InputError):  # a swap can name a layer; a run reports an unreadable file
            path = resolve_user_path(character.location.file.parent, path_text) if kind == "swap" else Path(path_text)
            files.append(path)
            return (
                image_digests.get_pixel_digest(store, path) if kind == "mask" else image_digests.hash_file(store, path)
            )
        return ""

    with nullcontext() if store.is_read_only else store.transaction():  # one commit for all newly cached hashes
        return extract_definitions(to_builtins(character.to_resolved_dict()), get_digest), files
