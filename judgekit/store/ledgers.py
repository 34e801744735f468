"""Storage for characters and their two append-only ledgers: measured findings and decisions."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from judgekit.records.errors import format_suggestion, make_input_error
from judgekit.records.identifiers import make_ledger_id
from judgekit.records.ledger_entries import Decision, Finding, StackFinding
from judgekit.records.search_results import Tolerance
from judgekit.store.database import Store, format_upsert, get_utc_timestamp, load_records

_TABLE_BY_ENTRY_TYPE = {Finding: "measured", StackFinding: "measured_stacks", Tolerance: "measured_tolerances"}
_DERIVED_FIELDS = (
    "stale",
    "retired",
    "unsure",
    "failed_before",
    "evidence",
    "impact",
    "impact_interval",
    "rank",
    "doubt_from",
    "dissents",
)


@dataclass(frozen=True)
class StoredCharacter:
    """A row of the `characters` table."""

    id: str
    name: str
    source: str  # path of the character file that was run last
    reference_digest: str
    elements: list[str]
    declared: str = ""  # the id that its file declares; a second "toy" is stored as "toy-2"
    beside: str = ""  # path of its own file relative to the store directory, so that both can move together


def list_stored_characters(store: Store) -> list[StoredCharacter]:
    """Return every stored character, oldest first."""
    return load_records(StoredCharacter, store.query("SELECT * FROM characters ORDER BY rowid"))


def get_stored_character(store: Store, character_id: str) -> StoredCharacter | None:
    """Return the character with `character_id`, or None."""
    return next(
        iter(load_records(StoredCharacter, store.query("SELECT * FROM characters WHERE id = ?", [character_id]))), None
    )


def save_character(store: Store, character: StoredCharacter) -> None:
    """Insert `character`, or update the row with its id."""
    row = vars(character)
    store.insert_row("characters", row, format_upsert(row))


def list_reference_digests(store: Store, character_id: str) -> list[str]:
    """Return the digest of every reference that a character has had."""
    sql = """SELECT reference_digest FROM characters WHERE id = ?1
        UNION SELECT reference_digest FROM runs WHERE character = ?1"""
    return [row["reference_digest"] for row in store.query(sql, [character_id])]


def match_stored_characters(store: Store, name: str) -> list[StoredCharacter]:
    """Return the characters whose id or, failing that, whose name is `name`."""
    characters, normalized_id = list_stored_characters(store), make_ledger_id(name)
    return (
        [c for c in characters if c.id == name]
        or [c for c in characters if c.declared == normalized_id]
        or [c for c in characters if c.id == normalized_id]
        or [c for c in characters if c.name.casefold() == name.casefold()]
    )


def find_stored_character(store: Store, name: str) -> StoredCharacter:
    """Return the character whose id or name is `name`. Raises InputError unless exactly one matches."""
    matches = match_stored_characters(store, name)
    if not matches:
        characters = list_stored_characters(store)
        raise make_input_error(
            f"has no character '{name}'.{format_suggestion(name, [c.id for c in characters])}", store.directory
        )
    if len(matches) > 1:
        choices = " or ".join(f"{c.id} ({_format_character_path(store, c)})" for c in matches)
        raise make_input_error(
            f"has more than one character '{name}'. Give its file or its id: {choices}", store.directory
        )
    return matches[0]


def _format_character_path(store: Store, character: StoredCharacter) -> str:
    return (
        os.path.normpath(store.directory / character.beside)
        if character.beside
        else character.source or "its file is not known"
    )


def append_decision(store: Store, character_id: str, decision: Decision, *, from_file: bool = False) -> Decision:
    """Store `decision`, and return it with its timestamp. A `keep` that is `from_file` is stored only once."""
    timestamped = replace(decision, at=get_utc_timestamp())
    store.insert_row(
        "decisions", {"character": character_id, "from_file": from_file, **vars(timestamped)}, "DO NOTHING"
    )
    return timestamped


def get_decision_history(store: Store, character_id: str) -> list[Decision]:
    """Return a character's decisions, oldest first."""
    return load_records(
        Decision, store.query("SELECT * FROM decisions WHERE character = ? ORDER BY id", [character_id])
    )


def append_measured_entries(store: Store, entries: Sequence[Finding | StackFinding | Tolerance]) -> None:
    """Append one run's own findings to the log. Current findings are derived from the votes, not from this log."""
    timestamp = get_utc_timestamp()
    with store.transaction():
        for entry in entries:
            row = {name: value for name, value in vars(entry).items() if name not in _DERIVED_FIELDS}
            store.insert_row(_TABLE_BY_ENTRY_TYPE[type(entry)], row | {"at": timestamp})
