"""Storage for judge requests (the `ballots` table) and append-only replies. A request points to its latest reply."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from judgekit.records.identifiers import compute_fingerprint
from judgekit.records.judging import FINAL_ANSWERS, Answer, Reply
from judgekit.records.trials import EXPECTED_CONTROL_ANSWERS, TrialRole
from judgekit.store.database import DatabaseRow, Store, get_utc_timestamp, load_records

MAX_UNREADABLE_ATTEMPTS = 5  # each attempt is billed, so the judge abstains after this many


class JudgeRequest(NamedTuple):
    """Identifies one request within a run, by trial id, judge name and repeat index."""

    trial: str
    judge: str
    repeat: int = 0


class RecordedResponse(NamedTuple):
    """The stored state of a request, from its latest reply."""

    answer: Answer | None  # None while pending
    reason: str
    score: float | None
    model: str
    is_reused: bool
    is_confident: bool = True
    is_final: bool = False  # a vote, a refusal, or MAX_UNREADABLE_ATTEMPTS unreadable replies; never retried
    reply_id: int | None = None  # increases with time
    timestamp: str = ""
    percent_yes: float | None = None


@dataclass(frozen=True)
class UsageTotals:
    """One judge's token usage and cost in one run."""

    judge: str
    input_tokens: int
    output_tokens: int
    priced_usd: float
    unpriced_calls: int
    failures: int
    max_call_cost_usd: float | None = None


@dataclass(frozen=True)
class ControlAnswer:
    """One reply on a control trial. `model` is the judge's configured model."""

    run: str
    trial: str
    judge: str
    repeat: int
    model: str
    role: TrialRole
    answer: Answer
    reply: int  # reply id; increases with time


def add_requests(store: Store, run_id: str, requests: Iterable[JudgeRequest]) -> None:
    """Insert those of `requests` that the run does not have yet."""
    with store.transaction():
        for request in requests:
            store.insert_row("ballots", {"run": run_id, **request._asdict()}, "DO NOTHING")


def delete_refused_repeats(store: Store, run_id: str) -> None:
    """Delete the unanswered repeats of every request that was refused or stayed unreadable."""
    store.execute(
        """DELETE FROM ballots WHERE run = ? AND repeat > 0 AND reply IS NULL AND (trial, judge) IN (
            SELECT trial, judge FROM votes WHERE run = ? AND repeat = 0
                AND (answer = 'refused' OR times_unreadable >= ?))""",
        [run_id, run_id, MAX_UNREADABLE_ATTEMPTS],
    )


def list_requests(store: Store, run_id: str) -> list[JudgeRequest]:
    """Return a run's requests in the order of their creation."""
    rows = store.query("SELECT trial, judge, repeat FROM ballots WHERE run = ? ORDER BY rowid", [run_id])
    return [JudgeRequest(**row) for row in rows]


def get_control_answers(store: Store, character_id: str) -> list[ControlAnswer]:
    """Return the control answers in all of a character's runs, oldest run first and in repeat order."""
    rows = store.query(
        """SELECT t.run, b.trial, b.judge, b.repeat, s.model, t.role, r.answer, b.reply
        FROM runs JOIN trials t ON t.run = runs.id JOIN ballots b ON (b.run, b.trial) = (t.run, t.id)
        JOIN seats s ON (s.run, s.name) = (b.run, b.judge) JOIN replies r ON r.id = b.reply
        WHERE runs.character = ? AND t.role IN (?, ?) ORDER BY runs.rowid, t.role DESC, b.repeat""",
        [character_id, *EXPECTED_CONTROL_ANSWERS],
    )
    return load_records(ControlAnswer, rows)


def get_recorded_responses(store: Store, run_id: str) -> dict[JudgeRequest, RecordedResponse]:
    """Return every request of a run with its response, including pending ones."""
    rows = store.query("SELECT * FROM votes WHERE run = ?", [run_id])
    return {JudgeRequest(row["trial"], row["judge"], row["repeat"]): _load_response(row) for row in rows}


def get_recorded_response(store: Store, run_id: str, request: JudgeRequest) -> RecordedResponse:
    """Return the response to one stored request."""
    sql = "SELECT * FROM votes WHERE (run, trial, judge, repeat) = (?, ?, ?, ?)"
    return _load_response(store.query(sql, [run_id, *request])[0])


def _load_response(row: DatabaseRow) -> RecordedResponse:
    return RecordedResponse(
        row["answer"],
        row["reason"] or "",
        row["score"],
        row["model"] or "",
        bool(row["reused"]),
        is_confident=row["sure"] != 0,
        is_final=row["answer"] in FINAL_ANSWERS or row["times_unreadable"] >= MAX_UNREADABLE_ATTEMPTS,
        reply_id=row["reply"],
        timestamp=row["at"] or "",
        percent_yes=row["percent_yes"],
    )


def record_reply(store: Store, run_id: str, request: JudgeRequest, key: str, reply: Reply) -> None:
    """Append `reply` under vote key `key`, and point `request` to it."""
    row = {
        "key": key,
        "run": run_id,
        "at": get_utc_timestamp(),
        **request._asdict(),
        **vars(reply),
        **vars(reply.usage),
    }
    del row["usage"]
    with store.transaction():
        set_request_reply(store, run_id, request, store.insert_row("replies", row))


def set_request_reply(store: Store, run_id: str, request: JudgeRequest, reply_id: int | None) -> None:
    """Point `request` to `reply_id`; None makes it pending again."""
    store.update_rows("ballots", {"run": run_id, **request._asdict()}, reply=reply_id)


def find_cached_responses(store: Store, key: str) -> list[tuple[str, str, RecordedResponse]]:
    """Return (run id, judge, response) for vote key `key`, latest first, excluding undone and retracted replies."""
    rows = store.query(
        """SELECT v.* FROM replies r
        JOIN votes v ON (v.run, v.trial, v.judge, v.repeat, v.reply) = (r.run, r.trial, r.judge, r.repeat, r.id)
        WHERE r.key = ? AND r.id NOT IN (SELECT reply FROM retracted_replies) ORDER BY r.id DESC""",
        [key],
    )
    return [(row["run"], row["judge"], _load_response(row)) for row in rows]


def get_usage_totals(store: Store, run_id: str) -> dict[str, UsageTotals]:
    """Return a run's usage totals by judge name."""
    rows = store.query(
        """SELECT judge, sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
            total(cost_usd) AS priced_usd, count(*) - count(cost_usd) AS unpriced_calls,
            sum(answer IN ('unreadable', 'error')) AS failures, max(cost_usd) AS max_call_cost_usd
        FROM replies WHERE run = ? GROUP BY judge""",
        [run_id],
    )
    return {usage.judge: usage for usage in load_records(UsageTotals, rows)}


def find_earlier_batches(store: Store, run_id: str) -> list[tuple[str, str]]:
    """Return (run id, judge) for each earlier run's outstanding batch whose replies `run_id` could reuse."""
    rows = store.query(
        """SELECT DISTINCT j.run, j.judge FROM batch_journal j
        JOIN runs earlier ON earlier.id = j.run JOIN seats theirs ON (theirs.run, theirs.name) = (j.run, j.judge)
        JOIN runs this ON this.id = ? JOIN seats ours ON (ours.run, ours.name) = (this.id, j.judge)
        WHERE earlier.rowid < this.rowid AND ours.key = theirs.key AND earlier.question = this.question
            AND json_extract(earlier.reference, '$.image') = json_extract(this.reference, '$.image')""",
        [run_id],
    )
    return [(row["run"], row["judge"]) for row in rows]


class BatchJournal:
    """Records one judge's submitted batches, so that a restart collects them instead of resubmitting."""

    def __init__(self, store: Store, run_id: str, judge: str) -> None:
        self._store, self._run_id, self._judge = store, run_id, judge

    def entries(self) -> dict[str, str]:
        """Return the journal's values by name, oldest first."""
        sql = "SELECT name, value FROM batch_journal WHERE run = ? AND judge = ? ORDER BY rowid"
        return {row["name"]: row["value"] for row in self._store.query(sql, [self._run_id, self._judge])}

    def put(self, name: str, value: str) -> None:
        """Store `value` under `name`, replacing any earlier value."""
        row = {"run": self._run_id, "judge": self._judge, "name": name, "value": value}
        self._store.insert_row("batch_journal", row, "DO UPDATE SET value = excluded.value")

    def remove(self, name: str) -> None:
        """Delete the entry called `name`."""
        sql = "DELETE FROM batch_journal WHERE run = ? AND judge = ? AND name = ?"
        self._store.execute(sql, [self._run_id, self._judge, name])


def compute_vote_key(judge_key: str, question: str, reference_digest: str, candidate_digest: str, repeat: int) -> str:
    """Return the key under which a vote is cached across runs."""
    return compute_fingerprint(judge_key, question, reference_digest, candidate_digest, repeat)
