"""The store records when a person undid an answer, and when the results were shown during their rating."""

from datetime import UTC, datetime

from sqlite_utils import Database


def migrate(db: Database) -> None:
    """Add `withdrawn_replies` and `seats.results_shown_at`. An undo that is pending gets the migration's timestamp."""
    db.executescript("""
    ALTER TABLE seats ADD COLUMN results_shown_at TEXT;
    CREATE TABLE withdrawn_replies (reply INTEGER PRIMARY KEY REFERENCES replies(id), at TEXT NOT NULL);
    """)
    db.execute(
        """INSERT INTO withdrawn_replies SELECT r.id, ? FROM seats s
        JOIN ballots b ON (b.run, b.judge) = (s.run, s.name)
        JOIN replies r ON (r.run, r.trial, r.judge, r.repeat) = (b.run, b.trial, b.judge, b.repeat)
        WHERE s.is_person AND b.reply IS NULL""",
        [datetime.now(UTC).isoformat(timespec="microseconds")],
    )
