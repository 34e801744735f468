"""Runs, their pictures and their replies."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.executescript("""
    CREATE TABLE characters (
        id TEXT PRIMARY KEY, name TEXT NOT NULL, source TEXT NOT NULL,
        reference_digest TEXT NOT NULL, elements JSON TEXT NOT NULL
    );
    CREATE TABLE runs (
        id TEXT PRIMARY KEY, character TEXT NOT NULL REFERENCES characters(id), name TEXT NOT NULL,
        kind TEXT NOT NULL, status TEXT NOT NULL DEFAULT 'incomplete', started TEXT NOT NULL,
        touched TEXT, valid_since TEXT,
        question TEXT NOT NULL, seed INTEGER NOT NULL, spec JSON TEXT NOT NULL, elements JSON TEXT NOT NULL,
        reference JSON TEXT NOT NULL, reference_digest TEXT NOT NULL, control_from_pool INTEGER NOT NULL,
        subject TEXT NOT NULL,  -- the element of a sweep
        fingerprint TEXT NOT NULL, fresh INTEGER NOT NULL,
        all_proposed INTEGER NOT NULL DEFAULT 0,  -- no further round of pictures will follow
        unmade JSON TEXT NOT NULL DEFAULT '[]',  -- elements with a variant that has no picture
        notices JSON TEXT NOT NULL DEFAULT '[]', outcome JSON TEXT NOT NULL DEFAULT '{}',
        estimate_usd REAL, entered TEXT, reported TEXT  -- fingerprints of what the ledger and the report hold
    );
    CREATE INDEX runs_by_character ON runs(character);
    CREATE TABLE seats (
        run TEXT NOT NULL REFERENCES runs(id), name TEXT NOT NULL, model TEXT NOT NULL,
        key TEXT NOT NULL,  -- the seat's settings and calibration
        stopped TEXT, knew_character INTEGER,
        PRIMARY KEY (run, name)
    );
    CREATE TABLE invitations (token TEXT PRIMARY KEY, run TEXT NOT NULL REFERENCES runs(id), seat TEXT NOT NULL,
        UNIQUE (run, seat));
    CREATE TABLE trials (
        run TEXT NOT NULL REFERENCES runs(id), id TEXT NOT NULL, role TEXT NOT NULL, variant TEXT NOT NULL,
        elements JSON TEXT NOT NULL, change TEXT, description TEXT NOT NULL, picture JSON TEXT NOT NULL,
        locks TEXT, locked_colors JSON TEXT NOT NULL, inspection JSON TEXT,
        verdict TEXT NOT NULL DEFAULT 'incomplete',  -- a copy for browsing; judgekit derives it from the votes
        PRIMARY KEY (run, id), UNIQUE (run, role, variant)
    );
    CREATE TABLE replies (
        id INTEGER PRIMARY KEY, key TEXT NOT NULL,
        run TEXT NOT NULL, trial TEXT NOT NULL, judge TEXT NOT NULL, repeat INTEGER NOT NULL,
        answer TEXT NOT NULL, reason TEXT NOT NULL, score REAL, raw TEXT NOT NULL, model TEXT NOT NULL,
        input_tokens INTEGER NOT NULL, cached_tokens INTEGER NOT NULL, cache_write_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL, cost_usd REAL, at TEXT NOT NULL,
        FOREIGN KEY (run, trial) REFERENCES trials(run, id), FOREIGN KEY (run, judge) REFERENCES seats(run, name)
    );
    CREATE INDEX replies_by_key ON replies(key);
    CREATE INDEX replies_by_run ON replies(run, judge);
    CREATE TABLE ballots (  -- each question to be put, and the reply that answers it; none while pending
        run TEXT NOT NULL, trial TEXT NOT NULL, judge TEXT NOT NULL, repeat INTEGER NOT NULL,
        reply INTEGER REFERENCES replies(id),
        PRIMARY KEY (run, trial, judge, repeat),
        FOREIGN KEY (run, trial) REFERENCES trials(run, id), FOREIGN KEY (run, judge) REFERENCES seats(run, name)
    );
    CREATE TABLE batch_journal (
        run TEXT NOT NULL, judge TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL,
        PRIMARY KEY (run, judge, name), FOREIGN KEY (run, judge) REFERENCES seats(run, name)
    );
    CREATE TABLE blinded_files (key TEXT PRIMARY KEY, picture JSON TEXT NOT NULL, signature BLOB NOT NULL,
        animated INTEGER NOT NULL);
    CREATE TABLE generated (
        id INTEGER PRIMARY KEY, key TEXT NOT NULL, character TEXT NOT NULL, variant TEXT NOT NULL,
        prompt TEXT NOT NULL, model TEXT NOT NULL, image TEXT NOT NULL, cost_usd REAL, at TEXT NOT NULL,
        run TEXT REFERENCES runs(id)  -- the run on whose bill it stands
    );
    CREATE INDEX generated_by_key ON generated(key);
    """)
