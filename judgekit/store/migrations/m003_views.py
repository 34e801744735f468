"""Views for browsing."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.executescript("""
    CREATE VIEW votes AS
        SELECT b.run, b.trial, t.role, t.variant, b.judge, b.repeat, r.answer, r.reason, r.score, r.model,
            r.run != b.run AS reused
        FROM ballots b JOIN trials t ON t.run = b.run AND t.id = b.trial LEFT JOIN replies r ON r.id = b.reply;
    CREATE VIEW verdicts AS
        SELECT t.run, t.id AS trial, t.role, t.variant, t.verdict, json_extract(t.inspection, '$.drift') AS drift,
            (SELECT group_concat(v.judge || ': ' || coalesce(v.answer, 'pending'), '; ') FROM votes v
                WHERE v.run = t.run AND v.trial = t.id AND v.repeat = 0) AS answers,
            'images/' || json_extract(t.picture, '$.image') || '.jpg' AS image
        FROM trials t;
    CREATE VIEW bills AS
        SELECT run, judge, count(*) AS calls, sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
            CASE WHEN count(cost_usd) = count(*) THEN sum(cost_usd) END AS cost_usd
        FROM replies GROUP BY run, judge;
    """)
