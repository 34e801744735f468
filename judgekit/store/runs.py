"""Storage for runs, their judges and their trials."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any

from judgekit.analysis.definitions import Definitions
from judgekit.records.drift_results import DriftInspection
from judgekit.records.errors import format_suggestion, make_input_error
from judgekit.records.judging import Seat
from judgekit.records.results import RunKind, RunStatus, RunSummary
from judgekit.records.trials import ImageRef, Trial
from judgekit.store.database import Store, get_utc_timestamp, load_record, load_records


@dataclass(frozen=True)
class NewRun:
    """The columns of a run that are fixed when it is created."""

    character: str
    name: str
    kind: RunKind
    subject: str
    question: str
    seed: int
    spec: dict[str, Any]
    elements: dict[str, str]
    reference: ImageRef
    reference_digest: str
    control_from_pool: bool
    fingerprint: str
    fresh: bool


@dataclass(frozen=True)
class StoredRun(NewRun):
    """A row of the `runs` table."""

    id: str
    status: RunStatus
    started: str
    valid_since: str | None
    all_proposed: bool
    unmade: list[str]
    notices: list[str]
    outcome: dict[str, Any]
    estimate_usd: float | None
    entered: str | None
    reported: str | None
    definitions: Definitions  # as of when the run was last opened
    unsafe_locks: list[str]  # the 0.1.0 color locks that may have reverted the tested change


@dataclass(frozen=True)
class StoredJudge:
    """A row of the `seats` table: one judge in one run."""

    run: str
    name: str
    model: str
    key: str
    stopped: str | None
    knew_character: bool | None
    reads_question: bool
    is_person: bool

    @property
    def judge_config(self) -> Seat:
        """Return a configuration with only the judge's name and model."""
        return Seat(self.name, self.model)


def create_run(store: Store, run: NewRun) -> str:
    """Insert `run`, and return its id: the character id and the lowest unused number."""
    with store.transaction():
        existing_ids = {row["id"] for row in store.query("SELECT id FROM runs")}
        run_id = next(name for number in count(1) if (name := f"{run.character}-{number:04d}") not in existing_ids)
        store.insert_row("runs", {"id": run_id, "started": get_utc_timestamp(), **vars(run)})
    return run_id


def get_run(store: Store, run_id: str | None = None, *, include_searches: bool = True) -> StoredRun:
    """Return the run with `run_id`, the latest run of the character with that id, or the latest of all if None.

    If `include_searches` is False, sweeps and core searches rank last. Raises InputError if no run matches.
    """
    rows = store.query(
        """SELECT * FROM runs WHERE coalesce(?, id) IN (id, character)
        ORDER BY id IS ? DESC, NOT ? AND kind IN ('sweep', 'core'), touched DESC LIMIT 1""",
        [run_id and run_id.casefold(), run_id and run_id.casefold(), include_searches],
    )
    if rows:
        return load_record(StoredRun, rows[0])
    if run_id is None:
        raise make_input_error("holds no runs yet. Start with `judgekit run`", store.directory)
    run_ids = [run.run for run in reversed(list_stored_runs(store))]
    raise make_input_error(f"has no run '{run_id}'.{format_suggestion(run_id, run_ids)}", store.directory)


def find_run_by_fingerprint(store: Store, fingerprint: str) -> tuple[StoredRun, bool] | None:
    """Return the latest run with `fingerprint`, and whether a run on its subject became valid later; or None."""
    rows = store.query(
        """SELECT *, EXISTS (SELECT 1 FROM runs later WHERE later.character = runs.character AND later.kind = runs.kind
            AND later.valid_since > runs.valid_since
            AND later.subject = runs.subject) AS superseded
        FROM runs WHERE fingerprint = ? ORDER BY rowid DESC LIMIT 1""",
        [fingerprint],
    )
    return (load_record(StoredRun, rows[0]), bool(rows[0]["superseded"])) if rows else None


def find_run_without_fingerprint(store: Store, character_id: str, kind: RunKind) -> StoredRun | None:
    """Return the character's latest run of `kind`, if a migration left it without a fingerprint."""
    sql = "SELECT * FROM runs WHERE character = ? AND kind = ? ORDER BY rowid DESC LIMIT 1"
    latest = load_records(StoredRun, store.query(sql, [character_id, kind]))
    return next((run for run in latest if run.fingerprint.startswith("unkeyed-")), None)


def list_stored_runs(store: Store) -> list[RunSummary]:
    """Return a summary of every run with its stored status, oldest first."""
    rows = store.query(
        """SELECT id AS run, character, kind, status, started,
            (SELECT count(*) FROM trials WHERE run = runs.id) AS trials FROM runs ORDER BY rowid"""
    )
    return load_records(RunSummary, rows)


def list_prior_invalid_run_ids(store: Store, run: StoredRun) -> list[str]:
    """Return the ids of the same character's invalid runs that precede `run`."""
    sql = """SELECT id FROM runs WHERE character = ? AND status = 'invalid'
        AND rowid < (SELECT rowid FROM runs WHERE id = ?) ORDER BY rowid"""
    return [row["id"] for row in store.query(sql, [run.character, run.id])]


def update_run(store: Store, run_id: str, **values: object) -> None:
    """Set the columns in `values` on a run."""
    store.update_rows("runs", {"id": run_id}, **values)


def add_run_judge(
    store: Store, run_id: str, judge_config: Seat, key: str, *, reads_question: bool = True, is_person: bool = True
) -> None:
    """Add a judge to a run, unless present. The defaults describe a person, since only people join late."""
    traits = {"reads_question": reads_question, "is_person": is_person}
    store.insert_row(
        "seats",
        {"run": run_id, "name": judge_config.name, "model": judge_config.model, "key": key, **traits},
        "DO NOTHING",
    )


def get_run_judges(store: Store, run_id: str) -> list[StoredJudge]:
    """Return a run's judges in the order they were added, excluding those renamed or merged."""
    return load_records(
        StoredJudge, store.query("SELECT * FROM seats WHERE run = ? AND moved_to IS NULL ORDER BY rowid", [run_id])
    )


def create_invitation(store: Store, run_id: str, judge_name: str) -> str:
    """Return the opaque token that links a person's answers to a run and judge name, creating it if needed."""
    store.insert_row("invitations", {"token": uuid.uuid4().hex, "run": run_id, "seat": judge_name}, "DO NOTHING")
    return str(
        store.query("SELECT token FROM invitations WHERE run = ? AND seat = ?", [run_id, judge_name])[0]["token"]
    )


def find_invitation(store: Store, token: str) -> tuple[str, str] | None:
    """Return the run id and judge name of `token`, or None."""
    rows = store.query("SELECT run, seat FROM invitations WHERE token = ?", [token])
    return (rows[0]["run"], rows[0]["seat"]) if rows else None


def update_run_judge(store: Store, run_id: str, name: str, **values: object) -> None:
    """Set the columns in `values` on one judge of a run."""
    store.update_rows("seats", {"run": run_id, "name": name}, **values)


def add_trials(store: Store, run_id: str, trials: Iterable[Trial]) -> None:
    """Insert `trials` in one transaction."""
    columns = ("id", "role", "variant", "elements", "change", "description", "picture", "locks", "locked_colors")
    with store.transaction():
        for trial in trials:
            store.insert_row("trials", {"run": run_id, **{column: getattr(trial, column) for column in columns}})


def get_trials(store: Store, run_id: str) -> list[Trial]:
    """Return a run's trials in id order, without votes or verdicts, which are derived."""
    rows = store.query("SELECT * FROM trials WHERE run = ? ORDER BY length(id), id", [run_id])
    for row in rows:
        row["inspection"] = row["inspection"] or {}
        row["drift"] = row["inspection"].get("drift", "not-checked")
        del row["verdict"]
    return load_records(Trial, rows)


def get_uninspected_trial_ids(store: Store, run_id: str) -> set[str]:
    """Return the ids of a run's trials that have no drift inspection."""
    return {row["id"] for row in store.query("SELECT id FROM trials WHERE run = ? AND inspection IS NULL", [run_id])}


def save_inspection(store: Store, run_id: str, trial_id: str, inspection: DriftInspection) -> None:
    """Store the drift inspection of a trial."""
    store.update_rows("trials", {"run": run_id, "id": trial_id}, inspection=inspection)


def save_verdicts(store: Store, run_id: str, trials: Iterable[Trial]) -> None:
    """Store the verdict of each of `trials`."""
    with store.transaction():
        for trial in trials:
            store.update_rows("trials", {"run": run_id, "id": trial.id}, verdict=trial.verdict)
