"""Storage for checks: cached embeddings and measurements, human labels, and the calibrations fitted to them."""

from dataclasses import dataclass, replace

from judgekit.records.check_results import Calibration, Label, Population
from judgekit.store.database import Store, format_upsert, get_utc_timestamp, load_record, load_records


@dataclass(frozen=True)
class StoredLabel:
    """A row of the `labels` table: one person's label on one image."""

    character: str
    reference_digest: str
    population: Population
    image: str  # digest of the blinded image
    who: str
    name: str
    answer: Label | None  # None if the label was undone
    sure: bool = True


def get_embedding(store: Store, key: str) -> bytes | None:
    """Return the serialized embedding stored under `key`, or None."""
    rows = store.query("SELECT data FROM descriptions WHERE key = ?", [key])
    return bytes(rows[0]["data"]) if rows else None


def save_embedding(store: Store, key: str, data: bytes) -> None:
    """Store a serialized embedding under `key`, replacing any earlier one."""
    store.insert_row("descriptions", {"key": key, "data": data}, "DO UPDATE SET data = excluded.data")


def get_cached_record[T](store: Store, record_type: type[T], key: str) -> T | None:
    """Return the record cached under `key`, or None. The key covers its type, cache version and inputs."""
    rows = store.query("SELECT record FROM worked_out WHERE key = ?", [key])
    return load_record(record_type, rows[0]["record"]) if rows else None


def save_cached_record(store: Store, key: str, record: object) -> None:
    """Cache `record` under `key`, replacing any earlier one."""
    store.insert_row("worked_out", {"key": key, "record": record}, "DO UPDATE SET record = excluded.record")


def save_label(store: Store, label: StoredLabel) -> None:
    """Store `label`, replacing the same person's earlier answer on that image."""
    on_conflict = format_upsert(["answer", "sure", "population", "at"])
    store.insert_row("labels", {**vars(label), "at": get_utc_timestamp()}, on_conflict)


def get_labels(store: Store, character_id: str, reference_digest: str) -> list[StoredLabel]:
    """Return the labels for one reference that have not been undone, oldest first."""
    sql = "SELECT * FROM labels WHERE character = ? AND reference_digest = ? AND answer IS NOT NULL ORDER BY rowid"
    return load_records(StoredLabel, store.query(sql, [character_id, reference_digest]))


def list_human_rated_run_ids(store: Store, character_id: str, reference_digest: str) -> list[str]:
    """Return the ids of the runs on one reference that have a human judge, oldest first."""
    sql = """SELECT id FROM runs WHERE character = ? AND reference_digest = ?
        AND EXISTS (SELECT 1 FROM seats WHERE run = runs.id AND model LIKE 'human/%') ORDER BY rowid"""
    return [row["id"] for row in store.query(sql, [character_id, reference_digest])]


def add_calibration(store: Store, character_id: str, scale: str, calibration: Calibration) -> Calibration:
    """Store `calibration`, and return it with its id and timestamp."""
    with store.transaction():
        number = store.query("SELECT count(*) + 1 AS n FROM calibrations WHERE character = ?", [character_id])[0]["n"]
        stored = replace(calibration, id=f"{character_id}-calibration-{number}", at=get_utc_timestamp())
        row = {"character": character_id, "population": stored.population, "scale": scale, "calibration": stored}
        store.insert_row("calibrations", row)
    return stored


def get_latest_calibration(
    store: Store, character_id: str, population: Population, scale: str
) -> tuple[Calibration, bool] | None:
    """Return the latest calibration on `scale`, or else on any scale, and whether it is stale; None if none."""
    rows = store.query(
        """SELECT calibration, scale != ? AS stale FROM calibrations WHERE character = ? AND population = ?
        ORDER BY stale, id DESC LIMIT 1""",
        [scale, character_id, population],
    )
    return (load_record(Calibration, rows[0]["calibration"]), bool(rows[0]["stale"])) if rows else None
