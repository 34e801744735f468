"""A reply holds the judge's estimate of how many of 100 careful viewers would answer yes."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    """Add `percent_yes` to the replies and to the `votes` view. It is null for earlier replies."""
    db.executescript("""
    ALTER TABLE replies ADD COLUMN percent_yes REAL;
    DROP VIEW votes;
    CREATE VIEW votes AS
        SELECT b.run, b.trial, t.role, t.variant, b.judge, b.repeat, r.answer, r.sure, r.reason, r.score, r.model,
            r.run != b.run AS reused, b.reply, r.at,
            iif(r.answer = 'unreadable', (
                SELECT count(*) FROM replies u WHERE u.answer = 'unreadable'
                    AND (u.run, u.trial, u.judge, u.repeat) = (r.run, r.trial, r.judge, r.repeat)
            ), 0) AS times_unreadable,
            r.percent_yes
        FROM ballots b JOIN trials t ON t.run = b.run AND t.id = b.trial LEFT JOIN replies r ON r.id = b.reply;
    """)
