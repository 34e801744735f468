"""Matching of character files to stored characters, and loading of their current state."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING

from judgekit.analysis.definitions import Definitions
from judgekit.records.errors import InputError
from judgekit.records.filesystem import format_relative_path
from judgekit.records.identifiers import make_ledger_id
from judgekit.records.ledger_entries import Decision
from judgekit.store import ledgers
from judgekit.store.database import Store
from judgekit.store.history import image_digests, palettes
from judgekit.store.history.spec_summary_cache import (
    SpecSummary,
    parse_character_file,
    read_spec_summary,
    summarize_spec,
)
from judgekit.store.ledgers import StoredCharacter

if TYPE_CHECKING:
    from judgekit.spec.character import Character
    from judgekit.variants.artwork import Artwork


@dataclass(frozen=True)
class CurrentCharacter:
    """A stored character with the summary of its current file, which is None if the file is missing."""

    stored_character: StoredCharacter
    spec_summary: SpecSummary | None = None

    @property
    def reference_digest(self) -> str:
        """Return the digest of the current reference, or the last stored digest if the file is missing."""
        return self.spec_summary.reference if self.spec_summary else self.stored_character.reference_digest

    @property
    def definitions(self) -> Definitions | None:
        """Return the regions and recipes in the current file, or None if the file is missing."""
        return self.spec_summary.definitions if self.spec_summary else None

    @property
    def character(self) -> Character | None:
        """Parse and return the character with its stored id, or None. `location.errors` holds any errors."""
        return (
            _with_stored_id(parse_character_file(Path(self.spec_summary.file), strict=False), self.stored_character)
            if self.spec_summary
            else None
        )


def is_character_file(character: str) -> bool:
    """Return whether `character` is the path of a TOML file rather than a name or an id."""
    return character.lower().endswith(".toml")


def register_character(store: Store, artwork: Artwork) -> str | None:
    """Store the character that is being run, and set its stored id on `artwork.character`.

    Return a warning if another character has had the same name or file, or None.
    """
    summary = summarize_spec(artwork.character, artwork.digest)
    image_digests.cache_reference_digest(store, artwork)
    with store.transaction():
        existing = _match_stored_character(store, summary)
        predecessors = [
            other
            for other in ledgers.list_stored_characters(store)
            if _resolve_spec_path(store, other) == Path(summary.file)
        ]
        _save_character_and_keeps(store, stored := _build_stored_character(store, summary, existing), summary)
    artwork.character = _with_stored_id(artwork.character, stored)
    if existing is None and predecessors and not summary.id_given:
        return (
            f"This file held the character {predecessors[-1].id}, with another reference. It now has ledgers of its "
            f'own, as {stored.id}. If they are one character, add id = "{predecessors[-1].id}" to this file.'
        )
    if existing is None and stored.id != summary.id:
        return (
            f"Another character is named '{summary.name}' already, so this one has ledgers of its own, as "
            f'{stored.id}. If they are one character, add id = "{summary.id}" to this file.'
        )
    if (
        existing is None
        or existing.source in ("", summary.file)
        or _resolve_spec_path(store, existing) == Path(summary.file)
    ):
        return None
    if (
        existing.reference_digest == summary.reference and not _resolve_spec_path(store, existing).is_file()
    ):  # the file was moved
        return None
    return (
        f"The name '{summary.name}' is known from another file, {_format_short_path(Path(existing.source))}, "
        "and the two share their ledgers. If this is another character, give it its own `id`."
    )


def apply_stored_id(store: Store, artwork: Artwork) -> None:
    """Set on `artwork.character` the id that `register_character` would give it, without storing the character."""
    summary = summarize_spec(artwork.character, artwork.digest)
    palettes.cache_palette(store, artwork)
    stored = _build_stored_character(store, summary, _match_stored_character(store, summary))
    artwork.character = _with_stored_id(artwork.character, stored)


def resolve_current_character(store: Store, name: str, *, register: bool = False) -> CurrentCharacter:
    """Return the character for `name`, which is a name, an id or a file path.

    A second character with an existing name is stored only if `register` is True.
    """
    if not is_character_file(name):
        try:
            return load_current_character(store, ledgers.find_stored_character(store, name))
        except InputError:
            is_ambiguous = bool(ledgers.match_stored_characters(store, name))
            if is_ambiguous or (renamed := _find_renamed_character(store, name)) is None:
                raise
            return renamed
    summary = read_spec_summary(store, Path(name), strict=True)
    existing = _match_stored_character(store, summary)
    stored = _build_stored_character(store, summary, existing)
    is_own_file = (
        _resolve_spec_path(store, stored) == Path(summary.file) if existing else stored.id == summary.id or register
    )
    if is_own_file and not store.is_read_only:
        _save_character_and_keeps(store, stored, summary)
    return CurrentCharacter(stored, summary)


def load_current_character(store: Store, stored: StoredCharacter) -> CurrentCharacter:
    """Return `stored` with the summary of its file, if a readable file still matches it."""
    spec_path, source = _resolve_spec_path(store, stored), Path(stored.source)
    for summary in _read_valid_summaries(
        store, spec_path if _is_project_copy(store, spec_path, original=source) else source, spec_path
    ):
        if (match := _match_stored_character(store, summary)) and match.id == stored.id:
            return CurrentCharacter(stored, summary)
    return CurrentCharacter(stored)


def get_keep_decisions(summary: SpecSummary) -> list[Decision]:
    """Return a decision for each element that the character file marks `keep`."""
    return [
        Decision(element, "keep", reason, _format_short_path(Path(summary.file)))
        for element, reason in summary.keeps.items()
    ]


def _match_stored_character(store: Store, summary: SpecSummary) -> StoredCharacter | None:
    """Return the stored character that `summary` describes, or None.

    Without an explicit id, two of the name, the path and the artwork must agree. Element names are no evidence, since
    most characters have the same ones.
    """
    characters = ledgers.list_stored_characters(store)

    def has_same_path(stored: StoredCharacter) -> bool:
        return _resolve_spec_path(store, stored) == Path(summary.file)

    def has_had_reference(stored: StoredCharacter) -> bool:
        return summary.reference in ledgers.list_reference_digests(store, stored.id)

    def is_unchanged_file(stored: StoredCharacter) -> bool:
        return has_same_path(stored) and has_had_reference(stored)

    def is_redrawn(stored: StoredCharacter) -> bool:
        """Return whether the file of `stored` now has the reference of `summary`, as a revision of its own."""
        current_digests = (
            current.reference for current in _read_valid_summaries(store, _resolve_spec_path(store, stored))
        )
        return (has_same_path(stored) or summary.reference in current_digests) and not palettes.are_unrelated(
            store, stored.reference_digest, summary.reference
        )

    def is_renamed_with_file(stored: StoredCharacter) -> bool:
        is_file_gone = bool(stored.beside) and not _resolve_spec_path(store, stored).is_file()
        return is_file_gone and has_had_reference(stored) and set(summary.elements) <= set(stored.elements)

    namesakes = [stored for stored in characters if stored.declared == summary.id]
    if summary.id_given:
        # 0.1.0 dropped vowel marks from an explicit id. Only the file has them, so a migration cannot restore them.
        legacy_id = "-".join(re.findall(r"[^\W_]+", summary.id))
        legacy_matches = [stored for stored in characters if (stored.id, stored.name) == (legacy_id, summary.name)]
        exact_matches = [stored for stored in characters if stored.id == summary.id]
        return next(chain(exact_matches, filter(has_same_path, legacy_matches + namesakes)), None)
    matches = chain(
        filter(is_unchanged_file, namesakes + characters),
        filter(is_redrawn, filter(has_same_path, reversed(namesakes))),
        filter(has_had_reference, namesakes),
        filter(is_redrawn, namesakes),
        filter(is_renamed_with_file, characters),
    )
    return next(matches, None)


def _find_renamed_character(store: Store, name: str) -> CurrentCharacter | None:
    """Return the character whose file has been given `name` since it was last stored, or None."""
    current_characters = (load_current_character(store, stored) for stored in ledgers.list_stored_characters(store))
    return next(
        (
            current
            for current in current_characters
            if current.spec_summary and make_ledger_id(current.spec_summary.name) == make_ledger_id(name)
        ),
        None,
    )


def _build_stored_character(store: Store, summary: SpecSummary, existing: StoredCharacter | None) -> StoredCharacter:
    spec_path, directory = Path(summary.file), store.directory.resolve()
    if existing is None:
        ids = (summary.id if number == 1 else f"{summary.id}-{number}" for number in count(1))
        unused_id = next(
            candidate_id for candidate_id in ids if ledgers.get_stored_character(store, candidate_id) is None
        )
        existing = StoredCharacter(unused_id, "", "", "", [], summary.id)
    elif (existing_path := _resolve_spec_path(store, existing)).is_file() and not _is_project_copy(
        store, spec_path, original=existing_path
    ):
        spec_path = existing_path
    relative_path = format_relative_path(spec_path, directory)
    # Removed elements are retained, since the ledgers may name them.
    elements = list(dict.fromkeys([*summary.elements, *existing.elements]))
    declared = existing.declared if summary.id_given else summary.id
    return StoredCharacter(
        existing.id, summary.name, summary.file, summary.reference, elements, declared, relative_path
    )


def _save_character_and_keeps(store: Store, stored: StoredCharacter, summary: SpecSummary) -> None:
    with store.transaction():
        ledgers.save_character(store, stored)
        for keep in get_keep_decisions(summary):
            ledgers.append_decision(store, stored.id, keep, from_file=True)


def _read_valid_summaries(store: Store, *files: Path) -> Iterator[SpecSummary]:
    for file in filter(Path.is_file, dict.fromkeys(files)):
        with suppress(InputError, OSError):
            yield read_spec_summary(store, file, strict=False)


def _resolve_spec_path(store: Store, stored: StoredCharacter) -> Path:
    path = (store.directory.resolve() / stored.beside).resolve()
    return path if path.is_file() else Path(stored.source)


def _is_project_copy(store: Store, file: Path, *, original: Path) -> bool:
    """Return whether `file` belongs to a project copied with its store, and so supersedes `original`."""
    project = store.directory.resolve().parent
    return file.is_relative_to(project) and not original.is_relative_to(project)


def _with_stored_id(character: Character, stored: StoredCharacter) -> Character:
    return character if character.id == stored.id else replace(character, id=stored.id, id_given=True)


def _format_short_path(file: Path) -> str:
    return f"{file.parent.name}/{file.name}"
