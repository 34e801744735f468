"""The two ledgers."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    provenance = """run TEXT NOT NULL REFERENCES runs(id), at TEXT NOT NULL,
        screen INTEGER NOT NULL, weak_control INTEGER NOT NULL"""
    db.executescript(f"""
    CREATE TABLE measured (
        id INTEGER PRIMARY KEY, element TEXT NOT NULL, finding TEXT NOT NULL, changes JSON TEXT NOT NULL,
        trials JSON TEXT NOT NULL, drift TEXT NOT NULL, {provenance}
    );
    CREATE TABLE measured_stacks (
        id INTEGER PRIMARY KEY, stack TEXT NOT NULL, elements JSON TEXT NOT NULL, verdict TEXT NOT NULL,
        trials JSON TEXT NOT NULL, drift TEXT NOT NULL, {provenance}
    );
    CREATE TABLE measured_tolerances (
        id INTEGER PRIMARY KEY, element TEXT NOT NULL, axis TEXT NOT NULL, "limit" REAL NOT NULL,
        same_to REAL NOT NULL, different_from REAL, summary TEXT NOT NULL, reference_color TEXT NOT NULL,
        same_color TEXT NOT NULL, different_color TEXT, brackets JSON TEXT NOT NULL, filmstrip JSON TEXT NOT NULL,
        {provenance}
    );
    CREATE TABLE decisions (
        id INTEGER PRIMARY KEY, character TEXT NOT NULL REFERENCES characters(id), element TEXT NOT NULL,
        decision TEXT NOT NULL CHECK (decision IN ('keep', 'drop')), why TEXT NOT NULL, who TEXT NOT NULL,
        at TEXT NOT NULL, from_file INTEGER NOT NULL
    );
    CREATE UNIQUE INDEX each_keep_once ON decisions(character, element, why) WHERE from_file;
    """)
    for table in ("replies", "measured", "measured_stacks", "measured_tolerances", "decisions"):
        for action in ("UPDATE", "DELETE"):
            db.execute(f"""
            CREATE TRIGGER {table}_no_{action.lower()} BEFORE {action} ON {table}
            BEGIN SELECT RAISE(ABORT, '{table} is only appended to'); END""")
