"""Scores, labels and calibrations."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.executescript("""
    CREATE TABLE looks (  -- keyed by the picture's content and all that its scores depend on
        key TEXT PRIMARY KEY, lenses JSON TEXT NOT NULL, isolated TEXT NOT NULL, animated INTEGER NOT NULL,
        thumbnail BLOB NOT NULL
    );
    CREATE TABLE color_readings (key TEXT PRIMARY KEY, readings JSON TEXT NOT NULL);
    CREATE TABLE labels (
        character TEXT NOT NULL REFERENCES characters(id), reference_digest TEXT NOT NULL, population TEXT NOT NULL,
        image TEXT NOT NULL, who TEXT NOT NULL, name TEXT NOT NULL, answer TEXT, at TEXT NOT NULL,
        PRIMARY KEY (character, reference_digest, image, who)
    );
    CREATE TABLE calibrations (
        id INTEGER PRIMARY KEY, character TEXT NOT NULL REFERENCES characters(id), population TEXT NOT NULL,
        scale TEXT NOT NULL,  -- the references, controls and method that the scores came from
        calibration JSON TEXT NOT NULL
    );
    """)
