"""Retractions, the picture that a decision was made on, and what spares reading the art again."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.executescript("""
    ALTER TABLE decisions ADD COLUMN run TEXT NOT NULL DEFAULT '';
    ALTER TABLE decisions ADD COLUMN trial TEXT NOT NULL DEFAULT '';
    ALTER TABLE decisions ADD COLUMN variant TEXT NOT NULL DEFAULT '';
    CREATE TABLE retractions (
        id INTEGER PRIMARY KEY, character TEXT NOT NULL REFERENCES characters(id), variant TEXT NOT NULL,
        judge TEXT, why TEXT NOT NULL, who TEXT NOT NULL, at TEXT NOT NULL, votes INTEGER NOT NULL
    );
    CREATE TABLE retracted_replies (
        reply INTEGER NOT NULL REFERENCES replies(id), retraction INTEGER NOT NULL REFERENCES retractions(id),
        PRIMARY KEY (reply, retraction)
    );
    CREATE TABLE file_hashes (path TEXT PRIMARY KEY, stamp TEXT NOT NULL, hash TEXT NOT NULL);
    CREATE TABLE art_digests (key TEXT PRIMARY KEY, digest TEXT NOT NULL);  -- of pixels, by their files' hashes
    """)
    for table in ("retractions", "retracted_replies"):
        for action in ("UPDATE", "DELETE"):
            db.execute(f"""
            CREATE TRIGGER {table}_no_{action.lower()} BEFORE {action} ON {table}
            BEGIN SELECT RAISE(ABORT, '{table} is only appended to'); END""")
