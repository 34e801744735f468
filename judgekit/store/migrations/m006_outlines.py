"""What a character file said when it was last read, and the files that this depends on."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.execute("CREATE TABLE outlines (key TEXT PRIMARY KEY, outline JSON TEXT NOT NULL)")
