"""Remove from the count each stored vote that contradicts itself, or whose reason says that an image was not seen."""

from sqlite_utils import Database

from judgekit.judges.replies import validate_reply
from judgekit.records.judging import VOTE_ANSWERS, Reply
from judgekit.store.migrations.m009_uncounted_votes import invalidate_runs_without_panel, mark_replies_refused


def migrate(db: Database) -> None:
    """Mark as refused, which is final and causes no call, each vote that the reply parser rejects."""
    votes = db.execute("SELECT id, answer, reason FROM replies WHERE answer IN ('same', 'different') AND score IS NULL")
    reply_ids = {
        reply_id
        for reply_id, answer, reason in votes.fetchall()
        if validate_reply(Reply(answer, reason or "")).answer not in VOTE_ANSWERS
    }
    invalidate_runs_without_panel(db, mark_replies_refused(db, reply_ids))
