"""A person's answers can move to their right name, and are final once they have been told of a failed control."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.executescript("""
    ALTER TABLE seats ADD COLUMN moved_to TEXT;
    ALTER TABLE seats ADD COLUMN sealed INTEGER NOT NULL DEFAULT 0;
    UPDATE seats SET sealed = 1 WHERE is_person AND (run, name) IN (
        SELECT run, judge FROM votes WHERE (role, answer) IN (VALUES ('unrelated', 'same'), ('known-same', 'different'))
    );
    """)
