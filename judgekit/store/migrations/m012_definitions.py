"""A run records its regions and recipes, and a retraction the image or the tolerance that it was made on."""

import json
from typing import Any

from sqlite_utils import Database

from judgekit.analysis.definitions import extract_definitions
from judgekit.records.serialization import to_json

# The extent of accidental drift, as the color correction guard of 0.2.0 defines it.
_MAX_DRIFT_BY_METRIC = {"chroma_change": 0.5, "hue_shift": 22, "lightness_shift": 13}
_MAX_DRIFT_DELTA_E = 6

# Only a 0.1.0 run is unkeyed, and one with an automatic color lock is never keyed later.
_UNGUARDED_LOCKS_SQL = """SELECT lock.run, lock.variant, CAST(lock.locked_colors AS TEXT), original.change,
        CAST(original.inspection AS TEXT)
    FROM trials lock JOIN runs ON runs.id = lock.run
    JOIN trials original ON (original.run, original.variant) = (lock.run, lock.locks)
    WHERE runs.fingerprint LIKE 'unkeyed-%'
        AND lock.variant = lock.locks || ' (color locked)'"""


def migrate(db: Database) -> None:
    """Add the columns. Earlier runs get their definitions from their specs, without file digests."""
    db.executescript("""
    ALTER TABLE runs ADD COLUMN definitions JSON TEXT NOT NULL DEFAULT '{}';
    ALTER TABLE runs ADD COLUMN unsafe_locks JSON TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE retractions ADD COLUMN run TEXT NOT NULL DEFAULT '';
    ALTER TABLE retractions ADD COLUMN trial TEXT NOT NULL DEFAULT '';
    ALTER TABLE retractions ADD COLUMN tolerance TEXT NOT NULL DEFAULT '';
    """)
    for run_id, spec in db.execute("SELECT id, CAST(spec AS TEXT) FROM runs WHERE kind IN ('run', 'core')").fetchall():
        definitions = extract_definitions(json.loads(spec)["character"], lambda _path, _kind: "")
        db.execute("UPDATE runs SET definitions = ? WHERE id = ?", [to_json(definitions), run_id])
    for run_id, variant, colors, change, inspection in db.execute(_UNGUARDED_LOCKS_SQL).fetchall():
        measurements = json.loads(inspection or "{}").get("readings", [])
        drifted_colors = {row["element"] for row in measurements if _is_accidental_drift(row.get("lenses"))}
        # 0.1.0 locked any watched color, including one that the variant had changed on purpose.
        if change == "color" or not set(json.loads(colors)) <= drifted_colors:
            sql = "UPDATE runs SET unsafe_locks = json_insert(unsafe_locks, '$[#]', ?) WHERE id = ?"
            db.execute(sql, [variant, run_id])


def _is_accidental_drift(metrics: dict[str, Any] | None) -> bool:
    return metrics is not None and (
        all(abs(metrics[name]) < limit for name, limit in _MAX_DRIFT_BY_METRIC.items())
        or metrics["delta_e"] < _MAX_DRIFT_DELTA_E
    )
