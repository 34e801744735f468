"""The store directory: one SQLite database, images named by content hash, and a subdirectory for each run."""

import json
import os
import sqlite3
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import is_dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from judgekit.records.errors import make_input_error
from judgekit.records.filesystem import write_atomically
from judgekit.records.identifiers import hash_content
from judgekit.records.serialization import from_builtins, to_json
from judgekit.store import migrations
from judgekit.store.location import DATABASE_FILENAME

DatabaseRow = dict[str, Any]

_LOCK_DIRECTORY_NAME = ".locks"
_BUSY_TIMEOUT_SECONDS = 60

sqlite3.register_converter("JSON", json.loads)


class Store:
    """An open, migrated store that is safe to share between threads and between processes.

    Raises InputError if the directory is a file, has a newer schema, or has no database while `create` is False.
    """

    def __init__(self, directory: Path, *, create: bool = True) -> None:
        self.directory, self.database_path = directory, directory / DATABASE_FILENAME
        if not (create or self.database_path.exists()):
            raise make_input_error(
                "holds no runs yet. Start with `judgekit run`, or name another folder with --runs", directory
            )
        if directory.is_file():
            raise make_input_error("is a file, but --runs takes the store's folder", directory)
        directory.mkdir(parents=True, exist_ok=True)
        self.is_read_only = self.database_path.exists() and not all(
            os.access(path, os.W_OK) for path in (directory, self.database_path)
        )
        self._lock = threading.RLock()
        with ExitStack() as exit_stack:
            path = _copy_database(self.database_path, exit_stack) if self.is_read_only else self.database_path
            self._connection = sqlite3.connect(
                path, timeout=_BUSY_TIMEOUT_SECONDS, detect_types=sqlite3.PARSE_DECLTYPES, check_same_thread=False
            )
            exit_stack.callback(self._connection.close)
            self._apply_migrations(path.parent)
            # With a write-ahead log, a process crash loses no committed vote, and a commit needs no disk flush.
            self._connection.execute("PRAGMA synchronous = NORMAL")
            self._connection.execute("PRAGMA foreign_keys = ON")
            self._connection.row_factory = sqlite3.Row
            self._exit_stack = exit_stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._exit_stack.close()

    def _apply_migrations(self, directory: Path) -> None:
        applied = migrations.get_applied_names(self._connection)
        if applied - set(migrations.NAMES):
            raise make_input_error("was written by a newer judgekit; upgrade to open it", self.database_path)
        if len(applied) < len(migrations.NAMES):
            from filelock import FileLock

            with FileLock(directory / _LOCK_DIRECTORY_NAME / "migrations"):
                migrations.apply_migrations(self._connection)

    def require_writable(self) -> None:
        """Raise InputError if the store is read-only."""
        if self.is_read_only:
            raise make_input_error(
                "is read-only, and this command adds to it; copy it, and name the copy with --runs", self.directory
            )

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Run the block in a write transaction. A nested call joins the enclosing transaction."""
        self.require_writable()
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            # A deferred BEGIN fails at once, instead of waiting, when another process writes after our first read.
            self._connection.execute("BEGIN IMMEDIATE")
            with self._connection:
                yield

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[DatabaseRow]:
        """Return the rows of a SELECT statement as dictionaries."""
        with self._lock:
            return [dict(row) for row in self._connection.execute(sql, parameters)]

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        """Execute a write statement in a transaction, and return the id of the last inserted row."""
        with self.transaction():
            return self._connection.execute(sql, [_to_sql_value(value) for value in parameters]).lastrowid or 0

    def insert_row(self, table: str, row: Mapping[str, object], on_conflict: str = "") -> int:
        """Insert `row`, and return its id. `on_conflict` is the SQL that follows ON CONFLICT."""
        columns, placeholders = ", ".join(f'"{column}"' for column in row), ", ".join("?" * len(row))
        conflict = f"ON CONFLICT {on_conflict}" if on_conflict else ""
        return self.execute(f"INSERT INTO {table} ({columns}) VALUES ({placeholders}) {conflict}", list(row.values()))

    def update_rows(self, table: str, where: Mapping[str, object], **values: object) -> None:
        """Set the columns in `values` on the rows whose columns equal `where`."""
        assignments, condition = (
            ", ".join(f"{name} = ?" for name in values),
            " AND ".join(f"{name} = ?" for name in where),
        )
        self.execute(f"UPDATE {table} SET {assignments} WHERE {condition}", [*values.values(), *where.values()])

    def save_image(self, data: bytes, suffix: str = ".jpg", *, existing_digest: str | None = None) -> str:
        """Store `data` under its content hash, and return that digest. `existing_digest` restores a lost file."""
        path = self.get_image_path(digest := existing_digest or hash_content(data), suffix)
        if not (path.exists() and path.stat().st_size == len(data)):
            write_atomically(path, data)
        return digest

    def read_image(self, digest: str, suffix: str = ".jpg") -> bytes:
        """Return the bytes of a stored image."""
        return self.get_image_path(digest, suffix).read_bytes()

    def get_image_path(self, digest: str, suffix: str = ".jpg") -> Path:
        """Return the path of the image with `digest`, which may not exist."""
        return self.directory / "images" / f"{digest}{suffix}"

    def get_report_path(self, run_id: str) -> Path:
        """Return the path of a run's HTML report."""
        return self.directory / run_id / "report.html"

    def get_lock_path(self, name: str) -> Path:
        """Return the path of the lock file called `name`."""
        return self.directory / _LOCK_DIRECTORY_NAME / name


def get_utc_timestamp() -> str:
    """Return the current UTC time in ISO 8601 format, with microseconds."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


def format_upsert(columns: Iterable[str]) -> str:
    """Return the `on_conflict` clause that overwrites `columns` of the existing row."""
    return "DO UPDATE SET " + ", ".join(f"{column} = excluded.{column}" for column in columns)


def load_record[T](record_type: type[T], row: object) -> T:
    """Convert a database row or decoded JSON value to `record_type`."""
    return from_builtins(record_type, row)


def load_records[T](record_type: type[T], rows: Iterable[object]) -> list[T]:
    """Convert each of `rows` to `record_type`."""
    return [from_builtins(record_type, row) for row in rows]


def _copy_database(database_path: Path, exit_stack: ExitStack) -> Path:
    """Copy a read-only database to a temporary directory, and return the copy's path.

    SQLite creates files next to a database even to read its log, and an older schema must be migrated.
    """
    temporary_directory = Path(exit_stack.enter_context(tempfile.TemporaryDirectory()))
    for file in (database_path, database_path.with_name(f"{database_path.name}-wal")):
        if file.exists():
            file.copy_into(temporary_directory)
    return temporary_directory / database_path.name


def _to_sql_value(value: object) -> object:
    if isinstance(value, dict | list | tuple) or is_dataclass(value):
        return to_json(value)
    # A reply or a file name can contain a lone surrogate, which SQLite rejects.
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
