"""Statement-level editing of TOML text that leaves every other line unchanged.

tomlkit parses and writes single statements. Given the whole file, it treats a comment above a header as part of the
previous table, and would move or delete the comment with that table.
"""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import tomlkit
from tomlkit.items import Item

from judgekit.spec.validation import normalize_key

type KeyPath = tuple[str, ...]


@dataclass
class _TomlStatement:
    text: str
    table: KeyPath  # the current table header; for a header, its own keys
    keys: KeyPath | None = None  # the full path from the root; None for a comment or a blank line

    @property
    def is_header(self) -> bool:
        return self.text.lstrip().startswith("[")

    def is_under(self, keys: KeyPath) -> bool:
        return self.keys is not None and self.keys[: len(keys)] == keys


class TomlEditor:
    """An editor for valid TOML text; `str()` returns the result. Keys match in any spelling that the spec accepts."""

    def __init__(self, text: str) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._parse_text(text.replace("\r\n", "\n"))

    def __str__(self) -> str:
        return self._text.replace("\n", self._newline)

    def get_value(self, *keys: str) -> Any:
        """Return the value at `keys` as built-in types, or None if there is none."""
        value: Any = self._data
        for key in self._resolve_key_spelling(keys):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def set_value(self, keys: KeyPath, value: object) -> None:
        """Set the value at `keys`, in place if it is already assigned, or else in the nearest enclosing table."""
        keys = self._resolve_key_spelling(keys)
        if assignment := self._find_assignment(keys):
            document = tomlkit.parse(assignment.text)
            *parent_keys, last_key = keys[len(assignment.table) :]
            table: Any = document
            for key in parent_keys:
                table = table.setdefault(key, tomlkit.inline_table())
            if isinstance(value, list) and isinstance(table.get(last_key), list):
                _update_array(table[last_key], value)
            else:
                table[last_key] = _to_inline_item(value)
            assignment.text = document.as_string()
        elif self.get_value(*keys) is not None:
            self.remove_key(keys)
            return self.set_value(keys, value)
        else:
            table = max(
                (statement.table for statement in self._statements if keys[: len(statement.table)] == statement.table),
                key=len,
                default=(),
            )
            table_positions = [
                position
                for position, statement in enumerate(self._statements)
                if statement.keys and statement.table == table
            ]
            self._insert_statement(
                table_positions[-1] + 1 if table_positions else 0, _format_assignment(keys[len(table) :], value)
            )
        self._reparse_statements()

    def add_table(self, keys: KeyPath, values: Mapping[str, object], *, is_array_item: bool = False) -> None:
        """Add a `[table]` after its last sibling, or a `[[table]]` if `is_array_item`. Inline parents stay inline."""
        keys = self._resolve_key_spelling(keys)
        if self._find_assignment(keys):
            return self.set_value(keys, [*self.get_value(*keys), dict(values)] if is_array_item else dict(values))
        name = tomlkit.key(list(keys)).as_string()
        header = f"\n[[{name}]]\n" if is_array_item else f"\n[{name}]\n"
        sibling_positions = [
            position
            for position, statement in enumerate(self._statements)
            if statement.keys and statement.table[:1] == keys[:1]
        ]
        self._insert_statement(sibling_positions[-1] + 1 if sibling_positions else len(self._statements), header)
        self._statements[sibling_positions[-1] + 1 if sibling_positions else -1].text += "".join(
            _format_assignment((key,), value) for key, value in values.items()
        )
        self._reparse_statements()

    def remove_key(self, keys: KeyPath) -> None:
        """Remove the value or table at `keys`, if it exists."""
        keys = self._resolve_key_spelling(keys)
        if self.get_value(*keys) is None:
            return
        if (assignment := self._find_assignment(keys)) and assignment.keys != keys:
            return self.set_value(
                keys[:-1], {key: value for key, value in self.get_value(*keys[:-1]).items() if key != keys[-1]}
            )
        self._remove_statements(
            [position for position, statement in enumerate(self._statements) if statement.is_under(keys)]
        )

    def remove_array_item(self, key: str, index: int) -> None:
        """Remove the `[[key]]` table, or the entry of the array `key`, at `index`."""
        keys = self._resolve_key_spelling((key,))
        if self._find_assignment(keys):
            return self.set_value(
                keys, [entry for position, entry in enumerate(self.get_value(key)) if position != index]
            )
        positions = [position for position, statement in enumerate(self._statements) if statement.is_under(keys)]
        item_starts = [position for position in positions if self._statements[position].keys == keys] + [
            len(self._statements)
        ]
        self._remove_statements(
            [position for position in positions if item_starts[index] <= position < item_starts[index + 1]]
        )

    def rename_key(self, keys: KeyPath, name: str) -> None:
        """Rename the last of `keys` to `name`, in every header and assignment that contains it."""
        keys = self._resolve_key_spelling(keys)
        if (assignment := self._find_assignment(keys)) and assignment.keys != keys:
            return self.set_value(
                keys[:-1],
                {name if key == keys[-1] else key: value for key, value in self.get_value(*keys[:-1]).items()},
            )
        for statement in self._statements:
            start = 0 if statement.is_header else len(statement.table)
            if statement.keys and statement.is_under(keys) and start < len(keys):
                renamed = (*keys[:-1], name, *statement.keys[len(keys) :])[start:]
                begin, end = _find_key_span(statement.text)
                statement.text = statement.text[:begin] + tomlkit.key(list(renamed)).as_string() + statement.text[end:]
        self._reparse_statements()

    def _resolve_key_spelling(self, keys: KeyPath) -> KeyPath:
        """Return `keys` as they are spelled in the text."""
        resolved_keys: list[str] = []
        table: Any = self._data
        for key in keys:
            table = table if isinstance(table, dict) else {}
            resolved_keys.append(
                key
                if key in table
                else next((candidate for candidate in table if normalize_key(candidate) == normalize_key(key)), key)
            )
            table = table.get(resolved_keys[-1])
        return tuple(resolved_keys)

    def _find_assignment(self, keys: KeyPath) -> _TomlStatement | None:
        """Return the assignment whose value is at `keys` or contains them."""
        return next(
            (
                statement
                for statement in self._statements
                if statement.keys and not statement.is_header and keys[: len(statement.keys)] == statement.keys
            ),
            None,
        )

    def _insert_statement(self, position: int, text: str) -> None:
        self._statements.insert(position, _TomlStatement(text, ()))

    def _remove_statements(self, positions: Sequence[int]) -> None:
        for position in reversed(positions):
            start = (
                position - 1
                if position and self._statements[position].is_header and self._statements[position - 1].text == "\n"
                else position
            )
            del self._statements[start : position + 1]
        self._reparse_statements()

    def _reparse_statements(self) -> None:
        self._parse_text("".join(statement.text for statement in self._statements))

    def _parse_text(self, text: str) -> None:
        self._text, self._data = text, tomllib.loads(text)
        self._statements = list(_split_statements(text))


def _split_statements(text: str) -> Iterator[_TomlStatement]:
    """Yield the headers, assignments, comments and blank lines of `text`."""
    table: KeyPath = ()
    pending = ""
    for line in text.removesuffix("\n").split("\n") if text else []:
        pending += f"{line}\n"
        try:
            parsed = tomllib.loads(pending)
        except tomllib.TOMLDecodeError:
            continue  # a multi-line array or string continues
        statement, pending = _TomlStatement(pending, table), ""
        if parsed:
            begin, end = _find_key_span(statement.text)
            keys = _parse_dotted_key(statement.text[begin:end])
            if statement.is_header:
                table = statement.table = statement.keys = keys
            else:
                statement.keys = table + keys
        yield statement


def _find_key_span(statement: str) -> tuple[int, int]:
    """Return the start and end of the statement's key, which ends at the first `=` or `]` outside quotes."""
    begin = len(statement) - len(statement.lstrip(" \t["))
    for end in (position for position, character in enumerate(statement) if character in "=]"):
        with suppress(tomllib.TOMLDecodeError):
            _parse_dotted_key(key := statement[begin:end].rstrip())
            return begin, begin + len(key)
    raise ValueError(f"statement has no key: {statement!r}")


def _parse_dotted_key(dotted_key: str) -> KeyPath:
    keys: list[str] = []
    table = tomllib.loads(f"{dotted_key} = 0")
    while table:
        ((key, table),) = table.items()
        keys.append(key)
    return tuple(keys)


def _format_assignment(keys: KeyPath, value: object) -> str:
    return f"{tomlkit.key(list(keys)).as_string()} = {_to_inline_item(value).as_string()}\n"


def _to_inline_item(value: Any) -> Item:
    if isinstance(value, dict):
        pairs = ", ".join(_format_assignment((key,), child).removesuffix("\n") for key, child in value.items())
        return tomlkit.value(f"{{ {pairs} }}" if pairs else "{}")
    if isinstance(value, list):
        return tomlkit.value(f"[{', '.join(_to_inline_item(child).as_string() for child in value)}]")
    item: Item = tomlkit.item(value)
    return item


def _update_array(entries: Any, values: list[object]) -> None:
    """Change `entries` to `values` in place, to preserve the comment on each line of a multi-line array."""
    for position in reversed(range(len(entries))):
        if entries[position] not in values:
            del entries[position]
    for position, entry in enumerate(values):
        if position == len(entries) or entries[position] != entry:
            entries.insert(position, _to_inline_item(entry))
    del entries[len(values) :]
