"""Schema migrations, one per module, applied in name order. A released migration is never edited."""

import sqlite3
from importlib import import_module
from pkgutil import iter_modules

NAMES = sorted(module.name for module in iter_modules(__path__))


def get_applied_names(connection: sqlite3.Connection) -> set[str]:
    """Return the names of the applied migrations.

    This avoids sqlite-utils, whose import takes longer than most read-only commands.
    """
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = '_sqlite_migrations'").fetchall():
        return set()
    return {name for (name,) in connection.execute("SELECT name FROM _sqlite_migrations")}


def apply_migrations(connection: sqlite3.Connection) -> None:
    """Enable write-ahead logging, and apply the pending migrations."""
    from sqlite_utils import Database, Migrations

    migrations, database = Migrations("judgekit"), Database(connection, execute_plugins=False)
    for name in NAMES:
        migrations(name=name)(import_module(f"{__name__}.{name}").migrate)
    database.enable_wal()
    migrations.apply(database)
