"""Certainty on votes, what each judge was, and keys that no longer depend on the wording of the instruction."""

import hashlib
import json

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.executescript("""
    ALTER TABLE replies ADD COLUMN sure INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE seats ADD COLUMN reads_question INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE seats ADD COLUMN is_person INTEGER NOT NULL DEFAULT 0;
    UPDATE seats SET reads_question = model NOT LIKE 'local/%', is_person = model LIKE 'human/%';
    ALTER TABLE blinded_files ADD COLUMN signature_method INTEGER NOT NULL DEFAULT 1;
    UPDATE runs SET fingerprint = 'unkeyed-' || fingerprint;  -- it hashed file names, and cannot be made again
    CREATE INDEX replies_by_ballot ON replies(run, trial, judge, repeat);
    DROP VIEW votes;
    CREATE VIEW votes AS
        SELECT b.run, b.trial, t.role, t.variant, b.judge, b.repeat, r.answer, r.sure, r.reason, r.score, r.model,
            r.run != b.run AS reused, b.reply, r.at,
            iif(r.answer = 'unreadable', (
                SELECT count(*) FROM replies u WHERE u.answer = 'unreadable'
                    AND (u.run, u.trial, u.judge, u.repeat) = (r.run, r.trial, r.judge, r.repeat)
            ), 0) AS times_unreadable
        FROM ballots b JOIN trials t ON t.run = b.run AND t.id = b.trial LEFT JOIN replies r ON r.id = b.reply;
    """)
    _key_remote_judges_anew(db)


def _key_remote_judges_anew(db: Database) -> None:
    for run, spec in db.execute("SELECT id, CAST(spec AS TEXT) FROM runs").fetchall():
        for seat in json.loads(spec)["protocol"]["seats"]:
            if seat["model"].startswith(("openai/", "anthropic/")):
                identity = {field: seat[field] for field in ("model", "base_url", "effort", "max_tokens")}
                key = _fingerprint(seat["name"].removesuffix("#1"), identity | {"version": 1})
                db.execute("UPDATE seats SET key = ? WHERE run = ? AND name = ?", [key, run, seat["name"]])
    db.conn.create_function("fingerprint", 5, _fingerprint)
    db.execute("DROP TRIGGER replies_no_update")
    db.execute("""
    UPDATE replies SET key = fingerprint(
        s.key, r.question, json_extract(r.reference, '$.image'), json_extract(t.picture, '$.image'), replies.repeat)
    FROM runs r, seats s, trials t
    WHERE r.id = replies.run AND (s.run, s.name) = (r.id, replies.judge) AND (t.run, t.id) = (r.id, replies.trial)""")
    db.execute("""
    CREATE TRIGGER replies_no_update BEFORE UPDATE ON replies
    BEGIN SELECT RAISE(ABORT, 'replies is only appended to'); END""")


def _fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
