"""Reading a cast: a directory with one subdirectory for each character, containing images or a character.toml."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from judgekit.records.errors import ErrorCollector
from judgekit.records.filesystem import get_natural_sort_key, is_ignored_name, list_images
from judgekit.records.identifiers import make_ledger_id
from judgekit.spec.character import Character
from judgekit.spec.protocol import read_character_or_protocol

CHARACTER_FILENAME = "character.toml"
MAX_CAST_SIZE = 200
_CAST_LAYOUT_HINT = (
    f"a cast is a folder with a subfolder for each character, which holds its pictures or a {CHARACTER_FILENAME}"
)


@dataclass(frozen=True)
class CastEntry:
    """One character of a cast.

    Attributes:
        source: The character file, or the directory of images.
        character: The parsed character file; None for a directory that contains only images.
    """

    id: str
    name: str
    source: Path
    references: list[Path]
    character: Character | None = None

    @classmethod
    def from_character(cls, character: Character) -> CastEntry:
        """Return the entry for a parsed character file."""
        return cls(character.id, character.name, character.location.file, character.references, character)


def read_cast(paths: Sequence[Path], store_directory: Path) -> list[CastEntry]:
    """Read cast directories, single character directories and character files. Raises InputError with all errors."""
    errors, sources = ErrorCollector(), list[Path]()
    for path in dict.fromkeys(paths):
        if path.suffix.lower() == ".toml" and not path.is_dir():
            sources.append(path)
        elif not path.is_dir():
            errors.add(f"{'is not a folder' if path.exists() else 'was not found'}; {_CAST_LAYOUT_HINT}", path)
        elif (
            character_directories := [path]
            if _find_character_file(path)
            else _list_character_directories(path, store_directory)
        ):
            sources += character_directories
        else:
            errors.add(f"holds no character; {_CAST_LAYOUT_HINT}", path)
    if not paths:
        errors.add(f"is missing; {_CAST_LAYOUT_HINT}", "cast")
    if len(sources) > MAX_CAST_SIZE:
        errors.add(f"has {len(sources):,} characters, more than the limit of {MAX_CAST_SIZE}", paths[0])
    errors.raise_if_any()
    entries: list[CastEntry] = []
    for source in sources:
        with errors.capture_errors():
            entries += filter(None, [_read_cast_entry(source, errors)])
    for ledger_id, count in Counter(make_ledger_id(entry.id) for entry in entries).items():
        if count > 1:
            first, second, *_ = (entry.source for entry in entries if make_ledger_id(entry.id) == ledger_id)
            errors.add(f"has the same name as {first}; rename one, or give it its own `id`", second)
    errors.raise_if_any()
    return entries


def _list_character_directories(directory: Path, store_directory: Path) -> list[Path]:
    subdirectories = (path for path in directory.iterdir() if path.is_dir() and not is_ignored_name(path.name))
    candidates = (path for path in subdirectories if path.resolve() != store_directory.resolve())
    return sorted(
        (path for path in candidates if _find_character_file(path) or list_images(path, recursive=True)),
        key=get_natural_sort_key,
    )


def _find_character_file(directory: Path) -> Path | None:
    return next((path for path in directory.iterdir() if path.name.lower() == CHARACTER_FILENAME), None)


def _read_cast_entry(source: Path, errors: ErrorCollector) -> CastEntry | None:
    if file := _find_character_file(source) if source.is_dir() else source:
        character = read_character_or_protocol(file, errors)
        return CastEntry.from_character(character) if character else None
    return CastEntry(source.name, source.name, source, list_images(source, recursive=True))
