"""The state of human raters: sealed and undone answers, exposure to the results, and renames."""

from collections import defaultdict

from judgekit.records.ledger_entries import Retraction
from judgekit.store import votes
from judgekit.store.database import Store, get_utc_timestamp
from judgekit.store.votes import JudgeRequest


def is_rater_sealed(store: Store, run_id: str, name: str) -> bool:
    """Return whether the rater's answers are final, as they are once a failed control has been disclosed."""
    return bool(store.query("SELECT 1 FROM seats WHERE run = ? AND name = ? AND sealed", [run_id, name]))


def withdraw_answer(store: Store, run_id: str, request: JudgeRequest) -> None:
    """Make `request` pending again, and record that its replies stop counting now."""
    with store.transaction():
        store.execute(
            """INSERT OR IGNORE INTO withdrawn_replies
            SELECT id, ? FROM replies WHERE (run, trial, judge, repeat) = (?, ?, ?, ?)""",
            [get_utc_timestamp(), run_id, *request],
        )
        votes.set_request_reply(store, run_id, request, None)


def get_withdrawals(store: Store, character_id: str) -> list[tuple[Retraction, frozenset[int]]]:
    """Return each undo on a variant or stack as the rater's own retraction, with its reply ids, oldest first."""
    rows = store.query(
        """SELECT w.reply, w.at, r.judge, t.variant FROM withdrawn_replies w CROSS JOIN replies r ON r.id = w.reply
        JOIN trials t ON (t.run, t.id) = (r.run, r.trial) JOIN runs ON runs.id = r.run
        WHERE runs.character = ? AND t.role IN ('variant', 'stack') ORDER BY w.at""",
        [character_id],
    )
    reply_ids = defaultdict(set)
    for row in rows:
        reply_ids[row["variant"], row["judge"], row["at"]].add(row["reply"])
    return [
        (Retraction(variant, judge, "The answer was undone.", judge, at=timestamp, votes=len(ids)), frozenset(ids))
        for (variant, judge, timestamp), ids in reply_ids.items()
    ]


def get_results_shown_at(store: Store, run_id: str, name: str) -> str | None:
    """Return when the results were first shown while the rater had trials left, or None."""
    rows = store.query("SELECT results_shown_at FROM seats WHERE run = ? AND name = ?", [run_id, name])
    return rows[0]["results_shown_at"] if rows else None


def list_unblinding_warnings(store: Store, run_id: str) -> list[str]:
    """Return a warning for each rater who answered after the results were shown during their rating."""
    rows = store.query(
        """SELECT name FROM seats s WHERE run = ? AND moved_to IS NULL AND results_shown_at IS NOT NULL AND EXISTS (
            SELECT 1 FROM replies r WHERE (r.run, r.judge) = (s.run, s.name) AND r.at > s.results_shown_at
        ) ORDER BY rowid""",
        [run_id],
    )
    return [
        f"{row['name']} went on rating after the results were shown, so the later answers may not be blind."
        for row in rows
    ]


def resolve_rater_name(store: Store, run_id: str, name: str) -> str:
    """Return the current name of the rater who answered as `name`, following renames."""
    rows = store.query("SELECT moved_to FROM seats WHERE run = ? AND name = ? AND moved_to IS NOT NULL", [run_id, name])
    return resolve_rater_name(store, run_id, rows[0]["moved_to"]) if rows else name


def mark_rater_moved(store: Store, run_id: str, name: str, moved_to: str) -> None:
    """Record that `name` was renamed to `moved_to`. Its replies stay stored, but no longer count."""
    with store.transaction():
        store.execute("DELETE FROM ballots WHERE run = ? AND judge = ?", [run_id, name])
        store.update_rows("seats", {"run": run_id, "name": name}, moved_to=moved_to)
