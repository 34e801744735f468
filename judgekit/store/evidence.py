"""Queries for the measured ledger that go beyond a run's votes: corrections and retractions."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from judgekit.records.ledger_entries import Retraction
from judgekit.store.database import DatabaseRow, Store, get_utc_timestamp, load_record, load_records
from judgekit.store.votes import JudgeRequest, RecordedResponse

_REPLACED_REPLIES_SQL = """FROM ballots b JOIN replies r ON r.id = coalesce(b.reply, (
        SELECT max(id) FROM replies WHERE (run, trial, judge, repeat) = (b.run, b.trial, b.judge, b.repeat)
    ))
    JOIN replies old ON (old.run, old.trial, old.judge, old.repeat) = (r.run, r.trial, r.judge, r.repeat)
        AND old.id < r.id AND old.answer IN ('same', 'different')"""


@dataclass(frozen=True)
class TrialImageRow:
    """The image of a variant or stack trial, with the fields that identify its source."""

    run: str
    variant: str
    locks: str | None
    locked_colors: list[str]
    image: str
    origin: str | None
    source: str | None


def list_run_ids(store: Store, character_id: str) -> list[str]:
    """Return the ids of a character's runs, oldest first."""
    return [row["id"] for row in store.query("SELECT id FROM runs WHERE character = ? ORDER BY rowid", [character_id])]


def get_run_opened_at(store: Store, run_id: str) -> str:
    """Return the timestamp at which a command last started or resumed the run."""
    return str(store.query("SELECT coalesce(touched, started) AS at FROM runs WHERE id = ?", [run_id])[0]["at"])


def get_trial_images(store: Store, character_id: str) -> list[TrialImageRow]:
    """Return the variant and stack images behind findings, oldest run first and rebuilds last in each run."""
    rows = store.query(
        """SELECT t.run, t.variant, t.locks, t.locked_colors, json_extract(t.picture, '$.image') AS image,
            json_extract(t.picture, '$.origin') AS origin, json_extract(t.picture, '$.source') AS source
        FROM runs JOIN trials t ON t.run = runs.id
        WHERE runs.character = ? AND runs.kind IN ('run', 'core') AND t.role IN ('variant', 'stack')
        ORDER BY runs.rowid, t.locks IS NOT NULL, t.id""",
        [character_id],
    )
    return load_records(TrialImageRow, rows)


def get_corrected_votes(store: Store, run_id: str) -> dict[JudgeRequest, list[RecordedResponse]]:
    """Return, for each request, the votes that a person has since replaced, oldest first."""
    corrected = defaultdict(list)
    sql = f"""SELECT b.trial, b.judge, old.id, old.answer, old.sure, old.at {_REPLACED_REPLIES_SQL}
        WHERE b.run = ? ORDER BY old.id"""
    for row in store.query(sql, [run_id]):
        corrected[JudgeRequest(row["trial"], row["judge"])].append(_load_human_response(row))
    return corrected


def get_undone_votes(store: Store, run_id: str) -> dict[JudgeRequest, RecordedResponse]:
    """Return the last answer to each request that a person has undone and not answered again.

    A wrong answer on a control is skipped, since undoing it corrects a slip.
    """
    rows = store.query(
        """SELECT b.trial, b.judge, r.id, r.answer, r.sure, r.at FROM ballots b
        JOIN replies r ON (r.run, r.trial, r.judge, r.repeat) = (b.run, b.trial, b.judge, b.repeat)
        JOIN seats s ON (s.run, s.name) = (b.run, b.judge) JOIN trials t ON (t.run, t.id) = (b.run, b.trial)
        WHERE b.run = ? AND b.reply IS NULL AND s.is_person
            AND (t.role, r.answer) NOT IN (VALUES ('unrelated', 'same'), ('known-same', 'different'))
        ORDER BY r.id""",
        [run_id],
    )
    return {JudgeRequest(row["trial"], row["judge"]): _load_human_response(row) for row in rows}


def _load_human_response(row: DatabaseRow) -> RecordedResponse:
    return RecordedResponse(
        row["answer"],
        "",
        None,
        "",
        False,
        is_confident=bool(row["sure"]),
        is_final=True,
        reply_id=row["id"],
        timestamp=row["at"],
    )


def get_image_replies(store: Store, character_id: str, image_digest: str) -> list[tuple[str, int]]:
    """Return (judge, reply id) for each reply on an image in any run, including corrected replies."""
    image_filter = """JOIN trials t ON (t.run, t.id) = (b.run, b.trial) JOIN runs ON runs.id = t.run
        WHERE runs.character = ?1 AND json_extract(t.picture, '$.image') = ?2"""
    rows = store.query(
        f"""SELECT b.judge, b.reply FROM ballots b {image_filter} AND b.reply IS NOT NULL
        UNION SELECT b.judge, old.id {_REPLACED_REPLIES_SQL} {image_filter}""",
        [character_id, image_digest],
    )
    return [(row["judge"], row["reply"]) for row in rows]


def append_retraction(
    store: Store, character_id: str, retraction: Retraction, reply_ids: Collection[int]
) -> Retraction:
    """Store `retraction` of `reply_ids`, and return it with its timestamp."""
    timestamped = replace(retraction, at=get_utc_timestamp())
    with store.transaction():
        retraction_id = store.insert_row("retractions", {"character": character_id, **vars(timestamped)})
        for reply_id in reply_ids:
            store.insert_row("retracted_replies", {"reply": reply_id, "retraction": retraction_id})
    return timestamped


def get_retractions(store: Store, character_id: str) -> list[tuple[Retraction, frozenset[int]]]:
    """Return each retraction with the ids of the replies that it excludes, oldest first.

    Retracting a whole image also excludes later ratings of it in the runs that contained it at that time.
    """
    reply_ids_sql = """WITH taken AS (SELECT reply FROM retracted_replies WHERE retraction = ?1),
        held AS (SELECT run, trial FROM ballots WHERE ?2 AND reply IN taken)
        SELECT reply FROM taken UNION SELECT id FROM replies WHERE (run, trial) IN held"""
    return [
        (
            load_record(Retraction, row),
            frozenset(
                reply_row["reply"] for reply_row in store.query(reply_ids_sql, [row["id"], row["judge"] is None])
            ),
        )
        for row in store.query("SELECT * FROM retractions WHERE character = ? ORDER BY id", [character_id])
    ]
