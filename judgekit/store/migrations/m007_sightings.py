"""The models' descriptions of references, what was seen in new art, and how sure a person's label is."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.executescript("""
    -- Both are keyed by content and method, so anything in them can be worked out again.
    CREATE TABLE descriptions (key TEXT PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE worked_out (key TEXT PRIMARY KEY, record JSON TEXT NOT NULL);
    ALTER TABLE labels ADD COLUMN sure INTEGER NOT NULL DEFAULT 1;
    """)
