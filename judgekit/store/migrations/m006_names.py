"""Characters that shared a ledger are parted: two of one name, and names that differ only in their vowel marks."""

import re
import unicodedata
from itertools import count
from typing import Any

from sqlite_utils import Database

from judgekit.records.identifiers import make_ledger_id

type Row = dict[str, Any]

_RUNS = """SELECT id, name, reference_digest, notices LIKE '%is known from another file%' AS from_another_file,
    (SELECT json_group_array(key) FROM json_each(runs.elements)) AS elements
    FROM runs WHERE character = ? ORDER BY rowid"""

# A decision goes with the run that brought it in from the file, or else with the last one before it.
_MOVE_DECISIONS = """UPDATE decisions SET character = coalesce((
    SELECT character FROM (
        SELECT runs.character, iif(from_file, runs.rowid, -runs.rowid) AS nearness
        FROM runs, json_each(runs.elements) WHERE key = decisions.element AND runs.character IN ({})
            AND iif(from_file, started >= at, started <= at)
    ) ORDER BY nearness LIMIT 1), ?) WHERE character = ?"""


def migrate(db: Database) -> None:
    db.execute("ALTER TABLE characters ADD COLUMN declared TEXT NOT NULL DEFAULT ''")  # the id that its file asks for
    db.execute("ALTER TABLE characters ADD COLUMN beside TEXT NOT NULL DEFAULT ''")  # its file, from the store's folder
    db.execute("UPDATE characters SET declared = id")
    (trigger,) = db.execute("SELECT sql FROM sqlite_master WHERE name = 'decisions_no_update'").fetchone()
    db.execute("DROP TRIGGER decisions_no_update")
    for known in list(
        db.query("SELECT id, name, source, reference_digest, elements || '' AS elements FROM characters")
    ):
        _part(db, known)
    db.execute(trigger)


def _part(db: Database, known: Row) -> None:
    old = known["id"]
    groups = _groups([*db.query(_RUNS, [old]), known], old)
    if len(groups) == 1 and _declared(known["name"], old) == old:
        return
    db.execute("PRAGMA defer_foreign_keys = ON")
    db.execute("DELETE FROM characters WHERE id = ?", [old])
    ids, last = [], old
    for group in groups:
        row, declared = group[-1], _declared(group[-1]["name"], old)
        names = (declared if number == 1 else f"{declared}-{number}" for number in count(1))
        ids.append(new := next(id_ for id_ in names if not db["characters"].count_where("id = ?", [id_])))
        last = new if row is known else last
        db.execute(
            "INSERT INTO characters (id, name, source, reference_digest, elements, declared) VALUES (?, ?, ?, ?, ?, ?)",
            [new, row["name"], row.get("source", ""), row["reference_digest"], row["elements"], declared],
        )
        for run in (run for run in group if run is not known):
            db.execute("UPDATE runs SET character = ? WHERE id = ?", [new, run["id"]])
    db.execute(_MOVE_DECISIONS.format(", ".join("?" * len(ids))), [*ids, last, old])
    owner = "(SELECT character FROM runs WHERE id = run)"
    db.execute(f"UPDATE generated SET character = coalesce({owner}, ?) WHERE character = ?", [last, old])
    for table in ("labels", "calibrations"):
        db.execute(f"UPDATE {table} SET character = ? WHERE character = ?", [last, old])


def _groups(rows: list[Row], old: str) -> list[list[Row]]:
    """A run records the name in full, and that its file was another than the last run's."""
    groups: list[list[Row]] = []
    latest: dict[str, list[Row]] = {}
    for row in rows:
        declared = _declared(row["name"], old)
        group = latest.get(declared)
        if group and row.get("from_another_file") and _had_id(row["name"], old):
            namesakes = (other for other in groups if _declared(other[0]["name"], old) == declared)
            group = next((g for g in namesakes if row["reference_digest"] in [r["reference_digest"] for r in g]), None)
        if group is None:
            groups.append(group := [])
        group.append(row)
        latest[declared] = group
    return groups


def _declared(name: str, old: str) -> str:
    return make_ledger_id(name) if _had_id(name, old) else old


def _had_id(name: str, old: str) -> bool:
    """Whether the old id came from this name, and not from an `id` in the file."""
    short = re.sub(r"[\W_]+", "-", unicodedata.normalize("NFKC", name).casefold()).strip("-")
    return old == short or (len(short) > 48 and old.startswith(short[:39]))
